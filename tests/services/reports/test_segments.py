"""Segments in reports, filters, exports and statements."""

import io
import subprocess
from decimal import Decimal

import openpyxl
import pytest

from adjustments.planning import PlannedMove
from adjustments.posting import post_moves
from ledger.accounts import Chart, create_account
from ledger.segments import add_value
from tests.books import Books, call, run, run_json
from tests.databases import fill_once
from tests.outside import TOOLS
from tests.pages import csv_rows, parsed, refusal, table_rows
from tests.segments import open_departments, open_segment
from tests.services.reports.test_workbook import recalculated
from veritally.core.errors import InvalidInput
from veritally.decisions.services import recording
from veritally.mcp import tools
from veritally.reports.filters import parse_filters
from veritally.reports.queries.balances import total_of, trial_balance
from veritally.reports.queries.journal import count_lines
from veritally.reports.queries.spend import groupings, spend_by
from veritally.reports.writers.statements import sheet_names
from veritally.tenants.roles import COMMAND_LINE
from veritally.web.views import reports

JUNE = {"month": "2026-06"}


def fill(books):
    open_departments(books)
    open_segment(books, "location", US="United States")
    add_value(books.tenant, COMMAND_LINE, segment="department", code="ENG.2", name="R&D: it's [new]/old")
    create_account(books.tenant, COMMAND_LINE, code="1710", name="Capitalised software", type="asset")
    books.send(
        call("40", "2026-05-20", gl="6000/ENG"),
        call("100", gl="6000/SALES/US", principal="bob"),
        call("200", gl="6000/ENG", agent="coder", provider="anthropic"),
        call("7", gl="6000//US"),
        call("3", gl="5100/ENG.2"),
        call("50", agent="gateway"),
    )
    books.reclassify("/ENG", source="6000/SALES", amount="30")
    books.reclassify("1710", source="6000/ENG", agent="coder", amount="160")
    books.reclassify("5100/SUPPORT", amount="20")


@pytest.fixture
def coded(books):
    return fill_once(books, fill)


def test_a_transfer_shows_in_each_department_and_the_parts_add_up(coded):
    assert coded.balances() == {"1710": "160.00", "2000": "-400.00", "5100": "23.00", "6000": "187.00", "6900": "30.00"}
    assert coded.balances(segment="department=SALES") == {"6000": "70.00"}
    assert coded.balances(segment="Department=engineering") == {"1710": "160.00", "6000": "110.00"}
    assert coded.balances(segment="department=-") == coded.balances(segment="department=")
    assert coded.balances(segment="department=-") == {"6000": "7.00", "6900": "30.00"}
    assert coded.balances(account="6000/ENG/US") == coded.balances(segment=["department=ENG", "location=US"])
    assert coded.balances(account="6000/ENG/US") == {"6000": "30.00"}
    for wrong, cause in (
        ({"segment": "department"}, "KEY=CODE"),
        ({"segment": "team=ENG"}, "no segment"),
        ({"segment": "department=HR"}, "no value"),
        ({"segment": "department=ENG", "account": "6000/SALES"}, "two values"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            coded.balances(**wrong)


@pytest.mark.parametrize("scope", [{}, {"agent": "bot"}])
def test_every_report_ties_to_the_trial_balance_under_any_coding(coded, scope):
    for narrowed in (
        {},
        {"account": "6000"},
        {"account": "1710"},
        {"account": "6000/-/US"},
        {"account": "2000", "segment": "location=-"},
        {"segment": "department=ENG"},
        {"segment": "location=-"},
    ):
        filters = parse_filters(coded.reader, given := JUNE | scope | narrowed)
        balances, lines = trial_balance(coded.reader, filters), csv_rows(coded.export("csv", **given))
        expense = total_of(each for each in balances if each.type == "expense").movement
        for grouping in groupings(Chart(coded.tenant)):
            assert sum(row.net for row in spend_by(coded.reader, filters, grouping)) == expense, (given, grouping)
        for side in ("debit", "credit"):
            assert sum(Decimal(line[side.title()] or 0) for line in lines) * 100 == getattr(total_of(balances), side)
        assert len(lines) == count_lines(coded.reader, filters)
        spent = total_of(each for each in balances if each.code != "2000").movement
        assert sum(Decimal(row["BilledCost"]) for row in csv_rows(coded.export("focus", **given))) * 100 == spent


def test_the_command_the_api_and_mcp_split_and_filter_alike(coded):
    flags = ["--tenant", coded.tenant.slug, "--by", "department", "--by", "location", "--segment", "location=US"]
    accounts = run_json("balances", *flags)["accounts"]
    assert [(a["code"], a["segments"], a["closing"]) for a in accounts if a["closing"] != "0.00"] == [
        ("6000", {"department": "ENG", "location": "US"}, "30.00"),
        ("6000", {"department": "SALES", "location": "US"}, "70.00"),
        ("6000", {"department": None, "location": "US"}, "7.00"),
    ]
    assert "SALES" in run("balances", *flags).stdout
    api = coded.api()
    assert api.get("/v1/balances?by=department&by=location&segment=location=US").json()["accounts"] == accounts
    assert [row["amount"] for row in api.get("/v1/entries?segment=department=-").json()["results"]] == [7, 50]
    assert [row["amount"] for row in api.get("/v1/adjustments?account=6000/SALES").json()["results"]] == [30]
    token = tools.CALLER.set(lambda: (coded.tenant, COMMAND_LINE))
    try:
        assert tools.balances(by=["department", "location"], segment=["location=US"])["accounts"] == accounts
        spend = tools.spend(by="location", **JUNE)["rows"]
        assert [(row["location"], row["net"]) for row in spend] == [("US", "107.00"), (None, "93.00")]
        assert tools.segments()["segments"][1]["values"] == [{"code": "US", "name": "United States"}]
    finally:
        tools.CALLER.reset(token)
    posted = api.post("/v1/adjustments", {"from": "6900", "to": "6000/SALES", "reason": "So"}, "application/json")
    assert (posted.status_code, coded.codings()["6000/SALES"]) == (201, "30.00")


def test_pages_keep_the_segment_filter_and_figures_lead_to_their_lines(coded, monkeypatch):
    browser = coded.browser("viewer")

    def get(address):
        return browser.get(address if address.startswith("/") else coded.base + address)

    page = parsed(get("spend?by=department&segment=&segment=location%3DUS&month=2026-06"))
    assert page.xpath("//select[@name='segment']/option[@selected]/@value") == ["location=US"]
    links = page.xpath("//table[@class='pivot']/tbody/tr/td[last()]/a")
    assert [link.text for link in links] == ["70.00", "30.00", "7.00"]
    for link in links:
        assert parsed(get(link.get("href"))).xpath("//dt[.='Net spend']/../dd/text()") == [link.text]
    for link in parsed(get("trial-balance?by=department|location")).xpath("//tbody/tr/td[last()]/a"):
        assert parsed(get(link.get("href"))).xpath("//dt[.='Closing']/../dd/text()") == [link.text]
    assert "SALES · Sales → ENG · Engineering" in get("journal/A1").text
    assert "Spend by department" in get("").text
    assert "no segment" in refusal(get("trial-balance?by=team"))

    monkeypatch.setattr(reports, "PAGE_ROWS", 1)
    address, running = "ledger?account=6000", []
    while address:
        page = parsed(response := get(address))
        brought, *lines = (row[-1] for row in table_rows(response))
        assert brought == (running[-1] if running else "0.00")
        running += lines
        address = next(iter(page.xpath("//a[contains(@href, 'after=')]/@href")), None)
    assert running[-4:] == ["347.00", "377.00", "347.00", "187.00"]


def test_a_runs_lines_name_their_steps_and_count_by_their_positions(coded):
    seats = PlannedMove(None, "2026-06", "cursor", None, None, None, "2026-06-30", "1400", "6000", 1200)
    with recording(coded.tenant, COMMAND_LINE, "test") as write:
        plan = [seats._replace(to_account=f"6000/{code}", step="contract 1") for code in ("ENG", "SALES")]
        post_moves(write, Chart(coded.tenant), 3, [*plan, seats._replace(to_account="6000/ENG", step="accrual 1")])
    lines = csv_rows(coded.export("csv", segment="department=SALES", only="entries"))
    assert [(line["Source"], line["Policy"], line["Net"]) for line in lines] == [
        ("llm", "", "100.00"),
        ("contract", "contract 1", "12.00"),
    ]
    browser = coded.browser("viewer")
    assert "Contract 1 for cursor" in browser.get(coded.base + "journal").text
    rows = table_rows(browser.get(coded.base + "chargeback?month=2026-06&segment=department%3DENG"))
    assert ["cursor", "12.00", "12.00", "24.00", "0.00", "24.00"] in rows


@pytest.mark.only_on("postgresql")
@pytest.mark.needs("libreoffice")
def test_the_workbook_and_the_statements_tie_out_in_libreoffice(coded, tmp_path):
    downloaded = coded.browser("viewer").get(coded.base + "chargeback?month=2026-06&download=statements")
    found = recalculated(
        tmp_path,
        whole=coded.export("xlsx", **JUNE),
        part=coded.export("xlsx", segment="department=ENG"),
        statements=b"".join(downloaded.streaming_content),
    )
    for name in ("whole", "part"):
        assert [(row[3], row[5]) for row in list(found[name]["Checks"].values)[1:]] == [("yes", True)] * 8
    workbook = found["statements"]
    assert workbook.sheetnames == [
        "Summary", "ENG Engineering", "ENG.2 R&D it s new old", "SALES Sales", "SUPPORT Support", "(no department)",
        "About",
    ]  # fmt: skip
    assert [row[1:] for row in list(workbook["Summary"].values)[3:]] == [
        ("Direct", "Allocated", "Total", "May 2026", "Change", "Expensed", "Capitalised", "Its sheet (live)"),
        (200, 30, 230, 40, 190, 70, 160, 230),
        (3, 0, 3, 0, 3, 3, 0, 3),
        (100, -30, 70, 0, 70, 70, 0, 70),
        (0, 20, 20, 0, 20, 20, 0, 20),
        (57, -20, 37, 0, 37, 37, 0, 37),
        (360, 0, 360, 40, 320, 200, 160, 360),
        (None, None, 360, None, None, None, None, None),
        (None, None, 0, None, None, None, None, 0),
    ]
    assert ("6000 · AI Services", 200, -130, 70, 40, 30) in workbook["ENG Engineering"].values


def test_statements_by_command_take_any_segment_and_need_one(coded):
    result = run("export", "statements", "-o", "-", "--by", "location", "--tenant", coded.tenant.slug)
    names = openpyxl.load_workbook(io.BytesIO(result.stdout_bytes)).sheetnames
    assert names == ["Summary", "US United States", "(no location)", "About"]
    assert "there is none" in run("export", "statements", "-o", "-", "--tenant", Books().tenant.slug).stderr


def test_sheet_names_are_safe_and_unique():
    names = sheet_names(["summary", "History", "x" * 40, "X" * 41, "'a'/b\x07", "?"])
    assert names[:4] == ["summary (2)", "History (2)", "x" * 31, "X" * 24 + " (2)"]
    assert not set("".join(names)) & set("'/?\x07")
    assert all(names)


@pytest.mark.needs("hledger")
def test_hledger_finds_a_departments_spend_by_its_tag(coded):
    command = [TOOLS["hledger"], "-f", "-", "balance", "tag:department=^ENG$", "-O", "csv"]
    result = subprocess.run(command, input=coded.export("hledger", **JUNE), capture_output=True, check=True)
    assert [row["balance"] for row in csv_rows(result.stdout)] == ["160.00 USD", "110.00 USD", "270.00 USD"]


def test_exports_gain_a_column_only_with_a_segment(books):
    def headers():
        workbook = openpyxl.load_workbook(io.BytesIO(books.export("xlsx")))
        found = {name: [cell.value for cell in workbook[name][2]] for name in ("Detail", "Reclassifications")}
        return found | {kind: list(csv_rows(books.export(kind))[0]) for kind in ("csv", "focus")}

    books.send(call("1"))
    before = headers()
    assert ",".join(before["csv"]) == (
        "Date,Entry,Account,Account as posted,Debit,Credit,Net,Source,Usage month,Provider,Model,Agent,Principal,"
        "Policy,Request,Hash"
    )
    assert (before["Detail"], before["focus"][-1], len(before["focus"])) == (before["csv"], "x_Entry", 27)
    assert (before["Reclassifications"][-1], len(before["Reclassifications"])) == ("Approved by", 16)
    assert "segments" not in books.api().get("/v1/balances").json()["accounts"][0]
    open_segment(books, "source", WEB="Web")
    books.send(call("2", gl="6000/WEB"))
    assert {name: [title for title in titles if title not in before[name]] for name, titles in headers().items()} == {
        "Detail": ["Source (segment)"],
        "Reclassifications": ["From: Source", "To: Source"],
        "csv": ["Source (segment)"],
        "focus": ["x_Source"],
    }
    line = csv_rows(books.export("csv", account="6000"))[0]
    assert (line["Account"], line["Source (segment)"], line["Net"]) == ("6000", "WEB", "2.00")
