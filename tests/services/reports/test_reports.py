import random
from decimal import Decimal
from urllib.parse import urlencode

import pytest
from django.core.cache import cache
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from adjustments.models import Request
from ledger.tenancy import change_settings
from tests.books import call, run_json, sql
from tests.pages import csv_rows, figure, parsed, sheet_rows, table_rows
from veritally.chains import guards
from veritally.tenants.roles import COMMAND_LINE
from veritally.web.views import reports

PAGES = [
    "",
    "trial-balance",
    "spend?by=agent",
    "ledger",
    "journal",
    "journal/L1",
    "journal/A1",
    "import",
    "held",
    "unallocated",
    "requests",
    "requests/1",
    "accounts",
    "rules",
    "members",
    "keys",
]


def fill(books, rows, seed=1):
    rng = random.Random(seed)
    days = [f"2026-0{month}-{day}" for month in (5, 6, 7) for day in ("01", "15", "30")]
    lines = []
    for number in range(rows):
        columns = [days, ["openai", "google"], "xy", ["a", "b", "", "(no agent)", f"agent {number}"], "pq"]
        lines.append(f"{seed}-{number},{','.join(map(rng.choice, columns))},{rng.randint(-500, 9000)}E-3\n")
    books.load("id,date,provider,model,agent,principal,cost\n" + "".join(lines))
    books.reclassify("6000=60%", "5100=40%", amount="9.99")
    books.reclassify("5100", source="6000", amount="1")


@pytest.mark.parametrize(
    "filters",
    [
        {},
        {"month": "2026-06"},
        {"from": "2026-05-15", "to": "2026-06-29"},
        {"agent": "a", "from": "2026-06-01"},
        {"agent": ""},
        {"agent": "(no agent)"},
        {"model": "x", "provider": "OpenAI", "account": "6900"},
    ],
)
def test_page_api_command_and_files_give_the_same_figures(books, filters):
    fill(books, 120)
    browser, query = books.browser(), urlencode(filters)
    in_page = urlencode(
        filters | {name: {"": "(no agent)", "(no agent)": '"(no agent)"'}.get(v, v) for name, v in filters.items()}
    )
    accounts = books.api().get(f"/v1/balances?{query}").json()["accounts"]
    expected = {a["code"]: [Decimal(a[name]) for name in ("opening", "debit", "credit", "closing")] for a in accounts}
    assert expected["6900"][2] > 0 or "to" in filters
    assert (
        run_json("balances", *(part for name, value in filters.items() for part in (f"--{name}", value)))["accounts"]
        == accounts
    )

    def get(route, **more):
        return browser.get(f"{books.base}{route}?{in_page}&{urlencode(more)}")

    assert {row[0][:4]: list(map(figure, row[1:])) for row in table_rows(get("trial-balance"))} == expected
    workbook = get("workbook").getvalue()
    for rows in (
        csv_rows(get("trial-balance", download="csv").getvalue()),
        sheet_rows(get("trial-balance", download="xlsx").getvalue(), "Trial balance"),
        sheet_rows(workbook, "Trial balance", 1)[:-1],
    ):
        assert {
            r["Account"]: [Decimal(str(r[name])) for name in ("Opening", "Debits", "Credits", "Closing")] for r in rows
        } == expected

    for lines in (
        csv_rows(get("journal", download="csv").getvalue()),
        csv_rows(books.export("csv", **filters)),
        sheet_rows(workbook, "Detail"),
    ):
        for code, (_, debit, credit, _) in expected.items():
            own = [line for line in lines if line["Account"] == code]
            assert [sum(Decimal(str(line[side] or 0)) for line in own) for side in ("Debit", "Credit")] == [
                debit,
                credit,
            ]

    spend = sum(debit - credit for code, (_, debit, credit, _) in expected.items() if code >= "5")
    for grouping in ("account", "agent", "principal", "model", "provider"):
        assert figure(table_rows(get("spend", by=grouping), "tfoot")[0][-1]) == spend
        assert (
            sum(Decimal(row["Net"]) for row in csv_rows(get("spend", by=grouping, download="csv").getvalue())) == spend
        )


@pytest.mark.parametrize(
    "query",
    [
        "",
        "by=agent",
        "by=principal",
        "by=agent&account=6900&from=2026-05-15",
        "by=model&account=5100&show=reclassified",
    ],
)
def test_every_figure_of_the_spend_page_links_to_entries_that_add_up_to_it(books, query):
    fill(books, 12)
    browser = books.browser()
    links = parsed(browser.get(f"{books.base}spend?{query}")).xpath("//table//td/a")
    assert len(links) > 8
    for link in links:
        lines = csv_rows(
            browser.get(link.get("href") + ("&" if "?" in link.get("href") else "?") + "download=csv").getvalue()
        )
        assert sum(Decimal(line["Net"]) for line in lines if line["Account"] != "2000") == figure(link.text)


@pytest.mark.parametrize("query", ["account=6900&from=2026-06-01", "account=2000", "account=6000&model=x"])
def test_the_running_balance_carries_across_pages_to_the_closing_balance(books, monkeypatch, query):
    fill(books, 25)
    monkeypatch.setattr(reports, "PAGE_ROWS", 4)
    browser, address, balances = books.browser(), [f"{books.base}ledger?{query}"], []
    whole = csv_rows(browser.get(address[0] + "&download=csv").getvalue())
    while address:
        response = browser.get(address[0])
        forward, *rows = (figure(row[-1]) for row in table_rows(response))
        assert forward == (balances[-1] if balances else Decimal(whole[0]["Balance"]))
        balances, address = balances + rows, parsed(response).xpath("//a[@rel='next']/@href")
    assert balances == [Decimal(row["Balance"]) for row in whole[1:]]
    assert len(balances) > 4
    assert balances[-1] * 100 == response.context["balance"].closing


def test_the_journal_pages_through_every_item_once_and_can_be_searched(books, monkeypatch):
    fill(books, 25)
    books.send(call("777.77", agent="Needle"))
    monkeypatch.setattr(reports, "PAGE_ROWS", 7)
    browser, address, seen = books.browser(), [f"{books.base}journal"], []
    while address:
        response = browser.get(address[0])
        seen, address = (
            seen + [row[1] for row in table_rows(response)],
            parsed(response).xpath("//a[@rel='next']/@href"),
        )
    last = books.chain("ledger")[-1]
    assert sorted(seen) == sorted(
        [f"L{e['seq']}" for e in books.chain("ledger")] + [f"A{a['seq']}" for a in books.chain("adjustments")]
    )
    for search in ("needle", "$777.77", f"l{last['seq']}", last["hash"][:10]):
        assert [row[1] for row in table_rows(browser.get(f"{books.base}journal", {"q": search}))] == [f"L{last['seq']}"]
    assert {row[1][0] for row in table_rows(browser.get(f"{books.base}journal?q=because"))} == {"A"}


def test_a_pages_query_count_does_not_grow_with_its_rows(books, monkeypatch):
    browser, now = books.browser(), timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)  # Once a minute, a page stores its check of the books.

    def counts():
        cache.clear()  # Sums kept from an earlier view take a query to bring up to date.
        browser.get(books.base)
        for page in PAGES:
            with CaptureQueriesContext(connection) as queries:
                assert browser.get(books.base + page).status_code == 200
            yield page, len(queries)

    def grow(rows, seed):
        change_settings(books.tenant, COMMAND_LINE, single_person=True)
        fill(books, rows, seed)
        books.require_approval()
        maker = books.member("preparer").actor
        books.reverse(Request.of(books.tenant).count(), by=maker)
        books.reclassify("6000", by=maker, amount="1")
        books.reclassify("6900", source="5100", by=maker, amount="1")
        books.send(*[call("1", currency="EUR")] * rows)
        books.key("viewer", owner=books.member("viewer", f"{seed}@example.com").actor)

    grow(8, 1)
    few = dict(counts())
    for seed in range(2, 5):
        grow(60, seed)
    assert dict(counts()) == few


def test_a_broken_chain_is_named_on_every_page(books):
    fill(books, 8)
    browser = books.browser()
    guards.remove_guards()
    sql("UPDATE ledger_entry SET amount_cents = amount_cents + 1 WHERE seq = 3")
    for page in [*PAGES, "settings"]:
        assert (
            "Ledger entry 3 was changed" in parsed(browser.get(books.base + page)).find_class("alarm")[0].text_content()
        )
    assert "Does not match its hash" in browser.get(f"{books.base}journal/L3").text


def test_the_overview_compares_the_month_with_the_last_and_says_what_needs_attention(books):
    books.send(call("100", "2026-05-10", gl="6000"), call("150", agent="big"), call("1", currency="EUR"))
    text = " ".join(parsed(books.browser().get("/", follow=True)).text_content().split())
    for expected in (
        "Spend in Jun 2026 150.00 USD",
        "50.00 more (50%) than May 2026, 100.00",
        "150.00 unallocated",
        "1 row held",
        "Chains verified All 2 entries",
    ):
        assert expected in text


@pytest.mark.parametrize(
    "query",
    [
        "month=2000-01",
        "month=2099-12",
        "agent=%00&q=%00",
        "from=2026-06-01&to=2026-06-01",
        "account=1400",
        "month=June",
        "account=7777",
        "after=x&before=x&by=x",
        "download=pdf",
        "usage_month=2026-06&rounding=only&skip=999",
        "usage_month=June&rounding=x",
    ],
)
def test_no_address_that_a_user_can_type_breaks_a_page(books, query):
    fill(books, 8)
    browser = books.browser()
    assert {
        browser.get(f"{books.base}{page.partition('?')[0]}?{query}").status_code for page in [*PAGES, "workbook"]
    } <= {200, 400}
