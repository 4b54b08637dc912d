"""The sidebar, the tabs and the Overview's two questions."""

from datetime import date, timedelta
from unittest.mock import patch

from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.books import call, run
from tests.pages import parsed
from veritally.tenants.models import Tenant


def links(page, nav):
    return {a.text.strip(): a.get("href") for a in page.xpath(f"//nav[@aria-label='{nav}']/a")}


def text(page, name):
    return " ".join(page.get_element_by_id(name).text_content().split())


def test_every_link_opens_for_its_role_and_a_feature_gets_its_tab_once_in_use(books):
    books.send(call("5"))
    viewer, admin = books.browser("viewer"), books.browser()
    jobs = links(parsed(viewer.get(books.base)), "Pages")
    assert " | ".join(jobs) == "Overview | Spend | Budget | Books | Import | Month end | Approvals | Audit | Set up"
    tabs = {name: url for job in jobs for name, url in links(parsed(viewer.get(jobs[job])), f"{job} pages").items()}
    more = {a.text: a.get("href") for a in parsed(viewer.get(jobs["Set up"])).xpath("//nav//details//a")}
    assert {"Gate", "Contracts", "Cost per customer", "Allocations", "Bitcoin anchors"} <= more.keys() - tabs.keys()
    for name, url in (tabs | more).items():
        page = parsed(viewer.get(url))
        assert name in more or page.xpath("//nav/a[@aria-current='page']/text()") == [name]
    assert links(parsed(admin.get(jobs["Set up"])), "Set up pages").keys() - tabs.keys() == {
        "Members", "API keys", "Settings",
    }  # fmt: skip

    books.use_gate()
    assert "Gate" in links(parsed(viewer.get(jobs["Budget"])), "Budget pages")
    assert "Gate" not in parsed(viewer.get(jobs["Set up"])).xpath("//nav//details//a/text()")


def test_the_overview_compares_like_with_like_forecasts_and_leads_to_a_spikes_calls(books, monkeypatch):
    monkeypatch.setattr(Tenant, "today", lambda tenant: date(2026, 6, 15))
    days = [str(date(2026, 4, 1) + timedelta(number)) for number in range(76)]
    browser = books.browser()
    books.send(call("100", days[-1], gl="6000"))
    page = parsed(browser.get(books.base))
    assert "no net spend in 1 to 15 May 2026" in text(page, "change")
    assert "No budget is set for Jun 2026" in text(page, "plan")

    books.send(*(call("100", day, gl="6000") for day in days[:-1]), call("900", "2026-06-10", agent="loop", gl="6000"))
    run("plan", "import", str(books.file("account,2026-05,2026-06\n6000,3000,3000\n")), "--tenant", books.tenant.slug)
    with patch("veritally.alerts.budgets.forecast") as second_forecast:
        page = parsed(browser.get(books.base))
    assert "is forecast to pass its budget of 3,000.00" in page.text_content()
    second_forecast.assert_not_called()
    assert "so far 2,400.00 USD 900.00 more (60%) than 1 to 15 May 2026, 1,500.00" in text(page, "change")
    assert "over a budget of 3,000.00" in text(page, "plan")
    assert "3,000.00 USD Spend: 100.00 over" in text(parsed(browser.get(books.base + "?month=2026-05")), "plan")
    assert "The same as 1 to 15 May" in text(parsed(browser.get(books.base + "?agent=bot")), "change")

    matters = {a[0].text: a.get("href") for a in page.xpath("//ul[@class='attention']//a")}
    assert matters["Month end"] == books.base + "close?month=2026-04"
    [entry] = parsed(browser.get(matters["Spike in spend"])).xpath("//tbody//a[starts-with(., 'L')]/@href")
    assert "900.00" in parsed(browser.get(entry)).xpath("string(//*[@aria-label='Calls'])")

    def queries():
        browser.get(books.base)
        with CaptureQueriesContext(connection) as made:
            browser.get(books.base)
        return [query["sql"] for query in made]

    few = queries()
    books.send(*(call("0.01", days[-1], gl="6000") for _ in range(200)))
    assert len(queries()) == len(few)
