import io
import random
from collections import Counter

import openpyxl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from ledger.tenancy import change_settings
from tests.books import call, run, run_json
from tests.segments import open_departments
from veritally.analysis.budget_import import import_budget
from veritally.analysis.budget_sheet import read_budget
from veritally.analysis.budgets import budget_report
from veritally.core.errors import InvalidInput
from veritally.reports.filters import parse_filters
from veritally.reports.queries.spend import spend_by
from veritally.tenants.roles import COMMAND_LINE


def upload(books, text, year=None):
    return import_budget(books.tenant, COMMAND_LINE, data=text.encode(), year=year)


def workbook(*rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def test_sheets_as_finance_keeps_them_give_the_same_budget(books):
    open_departments(books)
    sheets = [
        "account,department,2026-01,2026-02\n6000,ENG,1200,1500\n6000,SALES,0,2000\n",
        "AI budget FY2026\n\nAccount,Department,Jan,Feb,Q1,Full year,FY25 Actual,Notes\nExpenses\n"
        'AI Services,Engineering,"1,200","1,500","2,700","2,700",9,Total of seats\n'
        'Engineering total,,"1,200","1,500","2,700","2,700"\n6000 · AI Services,sales,-,"$2,000","2,000","2,000"\n'
        'Total,,"1,200","3,500","4,700","4,700"\n\nPrepared by the finance team\n',
        "Budget (in thousands)\nGL account,Jan-26,Feb-26\n6000,1.2,3.5\n6000/ENG,1.2,1.5\n6000/SALES,,2\n",
        "Account;Department;Jan 2026;Feb 2026\nTotal;;1.200;3.500\n6000;ENG;1.200;1.500\n6000;SALES;–;2.000\n",
        "Month,Account,Vendor,Amount (USD)\n2026-01,6000/ENG,a,1000\n2026-01,6000/ENG,b,200\n2026-01,6000/SALES,a,0\n"
        "Feb 2026,6000/ENG,a,1500\n2026-02-28,6000/SALES,a,2000\nTotal,,,4700\n",
    ]
    xlsx = workbook(
        ["Plan 2026"], ["Account", "January", "February"], ["6000/ENG", 1200, 1500.0], ["6000/SALES", None, 2000]
    )
    for data in [*map(str.encode, sheets), xlsx]:
        assert read_budget(books.tenant, data).months == {
            "2026-01": {"6000/ENG": 120000, "6000/SALES": 0},
            "2026-02": {"6000/ENG": 150000, "6000/SALES": 200000},
        }, data


def test_a_sheet_in_doubt_is_refused_by_line_and_nothing_is_stored(books):
    open_departments(books)
    before = books.decisions()
    for text, said in {
        "account,Jan 2026\n6000,10\n5100,20\nTotal,31\n": "Line 4.*says 31.00.*add up to 30.00",
        "account,Jan 2026\n6000,10\n,7\n": "Line 3.*says 7.00",
        "account,Jan 2026,Feb 2026,Total\n6000,10,20,40\n": "Line 2.*says 40.00.*add up to 30.00",
        "account,Jan 2026,Q1,Q2\n6000,10,10,25\n": "Line 2.*Q2",
        "account,Jan 2026\n6000,10\n6000,10\n": "Line 3.*already has a budget.*line 2",
        "account,Jan 2026\n7777,10\n": "Line 2.*no account",
        "account,Jan 2026\n2000,10\n": "Line 2.*not an expense",
        "department,Jan 2026\nLegal,10\n": "Line 2.*no value",
        "account,Jan 2026\n6000,tbd\n": "Line 2.*not an amount",
        "account,Jan 2026\n6000,€10\n": "Line 2.*EUR",
        "account,Jan 2026\n6000,1.200\n": "Line 2.*two ways",
        "All in euros\naccount,Jan 2026\n6000,10\n": "EUR",
        "account,Jan Actual,Jan Budget\n6000,1,2\n": "Line 1.*holds actuals",
        "account,Jan 2026,Feb (revised)\n6000,1,2\n": "Line 1.*may be a month",
        "account,Jan 2026,Jan 2026\n6000,1,2\n": "Line 1.*same month",
    }.items():
        with pytest.raises(InvalidInput, match=said):
            upload(books, text)
    assert books.decisions() == before


def test_months_follow_the_fiscal_year_and_a_later_sheet_replaces_its_own(books):
    change_settings(books.tenant, COMMAND_LINE, fiscal_start=11)
    books.send(call("5", "2025-10-31"), call("70", "2025-11-01", gl="6000"), call("130", "2026-02-10", gl="6000"))
    books.send(call("9", "2026-03-01"), call("90", "2026-03-31", gl="6000"))
    tenant = ("--tenant", books.tenant.slug)
    sheet = books.file("Budget FY26\naccount,Nov,Dec,Jan,Feb,Mar\n6000,100,100,100,100,100\n")
    assert "--year" in run("plan", "import", sheet, *tenant).stderr
    assert run_json("plan", "import", sheet, "--year", "2025", *tenant)["total"] == "500.00"
    before = books.decisions()
    assert "Nothing has changed" in run("plan", "import", sheet, "--year", "2025", *tenant).stdout
    assert books.decisions() == before
    assert upload(books, "account,2026-02,2026-03\n6000,,80\n").replaced == ["2026-03"]

    shown = run_json("plan", "show", "2026-03", *tenant)
    assert [(line["label"], line["month"]["actual"]) for line in shown.pop("lines")] == [
        ("6000 · AI Services", "90.00"),
        ("Unbudgeted", "9.00"),
    ]
    assert shown == {
        "month": {"budget": "80.00", "actual": "99.00", "variance": "19.00"},
        "quarter": {"budget": "180.00", "actual": "229.00", "variance": "49.00"},
        "year_to_date": {"budget": "480.00", "actual": "299.00", "variance": "-181.00"},
    }
    assert books.verify()["valid"]


def test_overlapping_lines_count_spend_once_under_any_filter(books):
    open_departments(books)
    rng, codings = random.Random(14), ["6000", "6000/ENG", "6000/SALES", "5100/ENG", "5100/SUPPORT", "6900"]
    books.send(*(call(str(rng.randint(1, 999)), gl=gl, agent=agent) for gl in codings for agent in "ab"))
    books.reclassify("6000/ENG", months=["2026-06"], agent="a")
    for _ in range(6):
        lines = rng.sample([*codings, "/ENG", "/SALES", "5100", "6000/-"], 5)
        upload(books, "account,2026-06\n" + "".join(f"{line},{10**n}\n" for n, line in enumerate(lines)))
        whole = budget_report(books.reader, parse_filters(books.reader, {}), "2026-06")
        for given in (
            {},
            {"account": "6000"},
            {"segment": "department=ENG"},
            {"segment": "department=-"},
            {"agent": "a"},
        ):
            filters = parse_filters(books.reader, given | {"month": "2026-06"})
            report = budget_report(books.reader, filters, "2026-06")
            spend = sum(row.net for row in spend_by(books.reader, filters, "account"))
            assert report.month.actual == sum(line.month.actual for line in report.lines) == spend
            assert not Counter(line for line in report.lines if line.pattern) - Counter(whole.lines)
            assert "segment" not in given or "SALES" not in str(report.lines)


def test_the_page_takes_a_sheet_and_gives_back_one_that_changes_nothing(books):
    open_departments(books)
    books.send(call("130", gl="6000/ENG"))
    browser, page = books.browser("preparer"), books.base + "budgets?month=2026-06"

    def send(data):
        return browser.post(page, {"action": "upload", "file": SimpleUploadedFile("b.csv", data)}, follow=True).text

    assert "Line 2" in send(b"account,Jun 2026\n7777,1\n")
    assert "Over</span>" in send(b"account,department,Jun 2026\n6000,ENG,100\n,SALES,5\n6000/-,,7\n")
    assert "Nothing has changed" in send(b"".join(browser.get(page + "&table=sheet&download=csv").streaming_content))
    assert b"100.00,130.00,30.00" in b"".join(browser.get(page + "&download=csv").streaming_content)
    assert "too little history" in browser.get(books.base + "budgets").text
