"""Following a figure, a filter or a colour from one page to the next."""

from datetime import date

import pytest

from ledger.accounts import create_account
from tests.books import call
from tests.pages import csv_rows, figure, parsed, sheet_rows, table_rows
from veritally.tenants.models import Tenant
from veritally.tenants.roles import COMMAND_LINE


def totals(response):
    return {term.text: figure(term.getnext().text) for term in parsed(response).xpath("//dl[@class='counts']//dt")}


def words(response):
    return " ".join(parsed(response).text_content().split())


@pytest.fixture
def rounded(books):
    """Three agents whose fractions of a cent leave one cent of rounding."""
    books.load("date,provider,agent,cost\n" + "".join(f"2026-06-01,x,{agent},1.004\n" for agent in ("a", "b", "")))
    return books


def test_a_queue_row_links_to_its_usage_month_whenever_that_was_reclassified(books):
    books.send(call("100"), call("40", "2026-07-01"), call("5", agent=None))
    books.reclassify("6000", agent="bot", months=["2026-06"], amount="30", day="2026-07-15")
    browser = books.browser()
    for query in ("", "?month=2026-06", "?by=model"):
        links = parsed(browser.get(f"{books.base}unallocated{query}")).xpath("//td[contains(@class, 'num')]/a")
        assert len(links) > 1
        assert [totals(browser.get(link.get("href")))["Net spend"] for link in links] == [figure(a.text) for a in links]
    assert [figure(link.text) for link in links] == [75, 40]
    behind = browser.get(links[0].get("href"))
    assert [row[1] for row in table_rows(behind)] == ["A1", "L2", "L1"]
    assert parsed(behind).xpath("//input[@name='usage_month'][@checked]/@value") == ["2026-06"]


@pytest.mark.parametrize("query", ["", "month=2026-06", "agent=bot", "account=6900", "account=2000"])
def test_the_trial_balances_totals_and_movements_are_on_the_pages_that_they_link_to(books, query):
    books.send(call("100"), call("-8", "2026-07-01"), call("5", agent="other", gl="6000"))
    books.reclassify("5100", amount="30")
    browser = books.browser()
    page = browser.get(f"{books.base}trial-balance?{query}")
    [[_, _, debit, credit, _]] = table_rows(page, "tfoot")
    journal = parsed(page).xpath("//tfoot//a/@href")[0]
    shown = totals(browser.get(journal))
    assert (shown["Debits"], shown["Credits"]) == (figure(debit), figure(credit))
    parts = [totals(browser.get(f"{books.base}journal?{query}&only={only}")) for only in ("entries", "adjustments")]
    assert [sum(part.get(side, 0) for part in parts) for side in ("Debits", "Credits")] == [
        figure(debit),
        figure(credit),
    ]
    for bar in parsed(page).xpath("//ul[@class='bars']//a"):
        assert totals(browser.get(bar.get("href")))["Net movement"] == figure(bar[-1].text)


@pytest.mark.parametrize("grouping", ["agent", "principal", "model"])
def test_rounding_is_a_row_of_its_own_and_links_to_its_own_entries(rounded, grouping):
    rounded.reclassify("6000", source="6990")
    browser, unknown = rounded.browser(), 1 if grouping == "agent" else 3
    page = browser.get(f"{rounded.base}spend?by={grouping}")
    net = {row[0]: figure(row[-1]) for row in table_rows(page)}
    assert (net[f"(no {grouping})"], net["(rounding)"]) == (unknown, figure("0.01"))
    for link in parsed(page).xpath("//tbody/tr/td[last()]/a"):
        assert totals(browser.get(link.get("href")))["Net spend"] == figure(link.text)
    moved = table_rows(browser.get(f"{rounded.base}spend?by={grouping}&account=6000"))
    assert moved == [["(rounding)", "0.01", "0.00", "0.01", "0.01"]]


def test_a_providers_row_keeps_its_rounding_and_so_equals_its_bill(rounded):
    assert table_rows(rounded.browser().get(f"{rounded.base}spend?by=provider")) == [
        ["x", "3.01", "3.01", "0.00", "3.01"]
    ]


def test_a_name_that_reads_like_an_unknown_one_is_told_apart_without_a_backslash(books):
    books.send(call("3", agent=None), call("2", agent="(no agent)"), call("1", agent='"(no agent)"'))
    browser, expected = books.browser(), {"(no agent)": 3, '"(no agent)"': 2, '""(no agent)""': 1}
    page = browser.get(books.base + "spend?by=agent")
    assert {row[0]: figure(row[-1]) for row in table_rows(page)} == expected
    assert {
        name: totals(browser.get(books.base + "journal", {"agent": name}))["Debits"]
        for name in browser.get(books.base + "names/agent?suggest=shown").json()["names"]
    } == expected
    books.reclassify("6000", amount="3")
    for route in ("", "unallocated", "journal", "ledger", "journal/L1", "journal/A1", "requests/1", "rules"):
        text = words(browser.get(books.base + route))
        assert ("(none)" in text, "\\" in text) == (False, False), route


def test_a_filter_for_an_account_without_spend_is_explained_or_set_aside(books):
    books.send(call("10", "2026-05-01"), call("12"))
    browser = books.browser()
    assert [row[-1] for row in table_rows(browser.get(books.base + "unallocated?account=2000"))] == ["12.00", "10.00"]
    assert "The filter (account 2000) hides this month’s spend of 12.00" in words(
        browser.get(books.base + "?account=2000")
    )
    books.send(call("1", agent="new"))
    assert "No spend in May 2026 matches this filter" in words(browser.get(books.base + "?agent=new"))


def test_the_overview_never_opens_on_a_month_that_has_not_begun(books, monkeypatch):
    monkeypatch.setattr(Tenant, "today", lambda tenant: date(2026, 6, 20))
    books.send(call("12"), call("1", "2026-09-01"))
    assert "Spend in Jun 2026 so far 12.00" in words(books.browser().get(books.base))


def test_searching_for_an_amount_finds_its_refund_too(books):
    books.send(call("25", agent="a"), call("-25", agent="b"), call("2.50", agent="c"))
    browser = books.browser()
    for search, found in (("25.00", {"25.00", "(25.00)"}), ("-25", {"(25.00)"}), ("(25.00)", {"(25.00)"})):
        assert {row[-1] for row in table_rows(browser.get(books.base + "journal", {"q": search}))} == found


def test_an_account_has_one_colour_on_every_page(books):
    books.send(call("5", gl="5100"), call("7", gl="6000", agent="other"), call("9"), call("2", "2026-07-01"))
    browser = books.browser()

    def colour(route):
        page = parsed(browser.get(books.base + route))
        [found] = page.xpath("(//figcaption/span | //ul[@class='bars']//a)[contains(., '6900')]//rect/@class")
        return found

    first = colour("spend")
    create_account(books.tenant, COMMAND_LINE, code="5000", name="Opened later")
    routes = ("", "spend?month=2026-07", "spend?agent=bot", "ledger?account=6900", "journal", "trial-balance")
    assert set(map(colour, routes)) == {first}


def test_the_spend_download_is_the_grid_on_screen(books):
    books.send(call("10", agent="a"), call("4", "2026-07-01", agent="a"), call("30", "2026-07-01", agent=None))
    books.reclassify("6000", agent="a", amount="7")
    browser = books.browser()
    for show, title in (("net", "Net"), ("reclassified", "Reclassified")):
        page = browser.get(f"{books.base}spend?by=agent&account=6900&show={show}")
        on_screen = [[name, *map(figure, figures)] for name, *figures in table_rows(page)]
        xlsx, csv = (
            browser.get(url).getvalue() for url in parsed(page).xpath("//a[contains(@href, 'download')]/@href")
        )
        for rows in (sheet_rows(xlsx, "Spend by month"), csv_rows(csv)):
            assert list(rows[0]) == [
                "Agent",
                f"{title} Jun 2026",
                f"{title} Jul 2026",
                "As posted",
                "Reclassified",
                "Net",
            ]
            assert [
                [name, *(figure(str(f)) for f in figures)] for name, *figures in map(dict.values, rows)
            ] == on_screen


def test_the_api_refuses_a_filter_that_is_given_twice(books):
    for route in ("balances?agent=a&agent=b", "entries?limit=1&limit=1"):
        response = books.api().get(f"/v1/{route}")
        assert (response.status_code, "given more than once" in response.json()["error"]["message"]) == (400, True)
