"""Batches for the ERP, and the exports for other tools."""

import csv
import subprocess
from collections import Counter
from decimal import Decimal

import pytest

from ledger.accounts import create_account
from tests.books import Books, call, run, run_json
from tests.outside import TOOLS
from tests.pages import csv_rows, sheet_rows, table_rows
from veritally.closing.batches import unbatched
from veritally.core.days import add_months, month_of
from veritally.tenants.roles import COMMAND_LINE


def exported(kind, *options):
    result = run("export", kind, "-o", "-", *options)
    assert result.exit_code == 0, result.stderr
    return result.stdout_bytes


def test_each_layout_has_its_vendors_columns_and_the_decision_chains_head_once(books):
    books.send(call("1250", gl="6000"), call("-50", gl="5100"))
    run("erp", "map", "6000", "--code", "7100", "--name", "Software:AI, Services")
    decision = books.chain("decisions")[-1]
    memo = (
        f'"AI spend on Software:AI, Services, openai. VT-2026-06-01, decision {decision["seq"]} {decision["rowHash"]}"'
    )
    assert exported("quickbooks").decode().split("\r\n") == [
        "*JournalNo,*JournalDate,*AccountName,*Debits,*Credits,Description,Name,Currency,Location,Class",
        f'VT-2026-06-01,06/30/2026,"Software:AI, Services",1250.00,,{memo},,USD,,',
        'VT-2026-06-01,06/30/2026,AI Spend Clearing,,1200.00,"AI spend on AI Spend Clearing, openai",,USD,,',
        'VT-2026-06-01,06/30/2026,AI Cost of Sales,,50.00,"AI spend on AI Cost of Sales, openai",,USD,,',
        "",
    ]
    assert exported("xero").decode().split("\r\n")[2] == (
        'AI spend VT-2026-06-01,30/06/2026,"AI spend on AI Spend Clearing, openai",2000,Tax Exempt,-1200.00,,,,'
    )
    assert exported("netsuite").decode().split("\r\n")[:2] == [
        "External ID,Date,Subsidiary,Currency,Memo,Account,Debit,Credit,Line Memo,Department,Class,Location",
        f"VT-DEFAULT-2026-06-01,06/30/2026,,USD,AI spend VT-2026-06-01,7100,1250.00,,{memo},,,",
    ]
    assert exported("intacct").decode().split("\r\n")[1:3] == [
        f",GJ,06/30/2026,,AI spend VT-2026-06-01,VT-2026-06-01,1,7100,,,,{memo},1250.00,,,USD,Draft",
        ',,,,,,2,2000,,,,"AI spend on AI Spend Clearing, openai",,1200.00,,USD,',
    ]


def test_a_batch_never_changes_and_later_entries_go_in_the_next(books):
    books.send(call("10", gl="6000"), call("5", "2026-07-01", gl="6000"))
    first = exported("xero", "--month", "2026-06")
    run("erp", "setup", "--date-order", "ymd", "--tax-rate", "No VAT")
    run("erp", "map", "6000", "--code", "7100")
    books.invoice("10")
    books.enter("settlement", day="2026-06-30")
    books.enter("top-up", "100", day="2026-06-30")
    assert exported("xero", "--month", "2026-06") == first
    books.send(call("1", gl="6000"))
    second = [
        (row["*Narration"][9:22], row["*Date"], row["*AccountCode"], row["*Amount"])
        for row in csv_rows(exported("xero"))
    ]
    assert second == [
        ("VT-2026-06-02", "2026-06-30", "7100", "1.00"), ("VT-2026-06-02", "2026-06-30", "2000", "-1.00"),
        ("VT-2026-07-02", "2026-07-31", "7100", "5.00"), ("VT-2026-07-02", "2026-07-31", "2000", "-5.00"),
    ]  # fmt: skip
    assert (
        exported("xero", "--batch", "1")
        == books.browser("viewer").get(books.base + "erp/1?for=xero").getvalue()
        == first
    )
    assert "Withdraw it first" in run("erp", "withdraw", "1", "--reason", "Refused").stderr
    run("erp", "withdraw", "2", "--reason", "Refused")
    assert [row["*Amount"] for row in csv_rows(exported("xero"))] == [row[3] for row in second]
    assert [row["batch"] for row in run_json("erp", "batches")["journals"] if not row["withdrawn"]] == [1, 3, 3]


def test_history_before_the_first_month_is_never_batched_however_late_it_posts(books):
    books.send(call("10"), call("5", "2026-07-01", gl="6000"))
    books.enter("accrual", "3", account="6000")
    books.close()
    run("erp", "setup", "--start", "2026-07")
    books.send(call("2"))
    books.reclassify("5100")
    assert "nothing for 2026-06" in run("export", "xero", "-o", "-", "--month", "2026-06").stderr
    assert [row["*Amount"] for row in csv_rows(exported("xero"))] == ["5.00", "-5.00"]
    assert "fixed once a batch is made" in run("erp", "setup", "--start", "").stderr


def test_what_an_erp_cannot_take_is_refused_and_makes_no_batch(books):
    create_account(books.tenant, COMMAND_LINE, code="61000000001", name="=cmd()")
    books.send(call("1", gl="61000000001"))
    for kind, cause in (("quickbooks", "would run as a formula"), ("xero", "at most 10 characters")):
        assert cause in run("export", kind, "-o", "-").stderr
    assert "only filter is --month" in run("export", "xero", "-o", "-", "--agent", "bot").stderr
    assert "cannot start with" in run("erp", "map", "6000", "--name", "@x").stderr
    assert run_json("erp", "batches")["journals"] == []


@pytest.mark.needs("hledger")
@pytest.mark.parametrize("period", [{}, {"month": "2026-07"}])
def test_hledger_computes_the_same_balances_whatever_the_names(books, tmp_path, period):
    names = [
        "R&D:  two spaces",
        "(virtual)",
        "a ; date:2026-01-01",
        "研究\tタブ\u00a0x",
        "* [2026-01-01] | = 1",
        "line\nbreak",
    ]
    for number, name in enumerate(names):
        create_account(books.tenant, COMMAND_LINE, code=f"61.{number}", name=name)
        books.send(
            *(
                call(f"1,00{number}.5", day, agent=name, model=name, gl=f"61.{number}")
                for day in ("2026-06-01", "2026-07-01")
            )
        )
    books.send(call("-0.07", "2026-07-02"))
    books.reclassify("5100", source="61.2")
    books.enter("accrual", "8", month="2026-07", account="61.1")
    (path := tmp_path / "books.journal").write_bytes(books.export("hledger", **period))

    def hledger(*arguments):
        command, environment = [TOOLS["hledger"], "-f", path, "--strict", *arguments, "-O", "csv"], {"LANG": "C.UTF-8"}
        done = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, check=False)
        assert done.returncode == 0, done.stderr
        return list(csv.reader(done.stdout.splitlines()))[1:-1]

    assert {name.split()[0]: amount.split()[0] for name, amount in hledger("balance")} == books.balances(**period)
    assert {name.split()[0] for name, _ in hledger("balance", "-e", "2026-07-01", "-b", "2026-01-01", "not:2000")} >= {
        "61.0"
    }


def test_focus_adds_up_to_net_spend_by_account_and_reads_back_as_a_bill(books):
    books.send(call("10", agent='a "b"'), call("5", "2026-06-02", gl="6000"))
    books.reclassify("5100", amount="4")
    books.invoice("17", tax="1")
    books.true_up("6000")
    books.close()
    books.send(call("3", "2026-06-03", gl="6000"))
    rows, net = csv_rows(content := books.export("focus")), Counter()
    for row in rows:
        net[row["x_Account"]] += Decimal(row["BilledCost"])
    assert {code: str(amount) for code, amount in net.items()} | {"2000": "-19.00"} == books.balances()
    assert (rows[0]["Tags"], rows[0]["ChargePeriodEnd"]) == ('{"agent": "a \\"b\\""}', "2026-06-02T00:00:00Z")
    assert [(row["ChargeCategory"], row["ChargeClass"]) for row in rows[2:5]] == [
        ("Adjustment", ""), ("Tax", ""), ("Usage", "Correction"),
    ]  # fmt: skip
    assert Books().load(content)["posted_total"] == "19.00"


def test_a_chargeback_statement_agrees_with_the_trial_balance_on_the_page_and_the_sheet(books):
    books.send(call("10", agent="=bot"), call("5", agent="other", gl="6000"), call("99", "2026-07-01", gl="6000"))
    books.reclassify("6000=60%", "5100")
    books.invoice("16")
    books.true_up("6000")
    books.enter("accrual", "2", provider="github", account="6000")
    browser = books.browser("viewer")
    page = browser.get(books.base + "chargeback?month=2026-06&account=6000")
    assert table_rows(page, "tfoot") == [["Total", "8.00", "6.00", books.balances(month="2026-06")["6000"]]]
    sheet = sheet_rows(books.export("chargeback", month="2026-06", account="6000"), "Chargeback")
    assert [(row["Agent"], row["For"], row["Net"]) for row in sheet] == [
        ("=bot", "gpt-4o", 6), ("other", "gpt-4o", 5),
        ("(no agent)", "Accrual", 2), ("(no agent)", "Invoice true-up", 1),
    ]  # fmt: skip
    assert table_rows(browser.get(books.base + "chargeback?agent=%3Dbot"), "tfoot") == [
        ["Total", "10.00", "0.00", "10.00"]
    ]
    assert ["=bot", "10.00"] in table_rows(browser.get(books.base + "chargeback"))
    assert "one account or one agent" in run("export", "chargeback", "-o", "-").stderr


def test_an_open_or_future_month_is_named_before_the_erp_gets_it(books):
    books.send(call("100", gl="6000"))
    this_month = month_of(books.tenant.today())
    books.enter("accrual", "250", month=this_month, account="6000")
    warnings = ["2026-06 is still open", f"{this_month} has not ended", f"{add_months(this_month, 1)} has not begun"]
    page, said = books.browser().get(books.base + "erp").text, run("export", "quickbooks", "-o", "-").stderr
    assert [text for text in warnings if text in page and f"Warning: {text}" in said] == warnings
    books.close()
    assert "Warning" not in run("export", "quickbooks", "-o", "-", "--month", "2026-06").stderr


def test_yen_journals_have_no_decimals(books):
    run("tenant", "set", "--currency", "JPY")
    books.tenant.refresh_from_db()
    books.load("id,date,provider,gl,cost\na,2026-06-01,openai,6000,1234.56\n")
    for kind, debit, credit in (("quickbooks", "*Debits", "*Credits"), ("netsuite", "Debit", "Credit")):
        assert [(row[debit], row[credit]) for row in csv_rows(exported(kind))] == [("1235", ""), ("", "1235")]
    assert [row["*Amount"] for row in csv_rows(exported("xero"))] == ["1235", "-1235"]


def test_yen_books_that_hold_decimals_give_balanced_batches_that_never_drift(books):
    days = ["2026-06-01", "2026-07-01", "2026-08-01", "2026-09-01"]
    books.send(*(call("10.50", day, gl=account) for day in days for account in ("5100", "6000")))
    books.tenant.currency, sent = "JPY", Counter()
    for journal in unbatched(books.tenant):
        assert sum(line.cents for line in journal.lines) == 0 == sum(line.cents % 100 for line in journal.lines)
        sent.update({line.account: line.cents // 100 for line in journal.lines})
    assert sent == Counter({"5100": 42, "6000": 42, "2000": -84})
