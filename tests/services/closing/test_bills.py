"""Invoices, true-ups, settlements, prepaid credits and accruals."""

import hashlib
import io
import subprocess
from zipfile import ZipFile

import pytest

from adjustments import services
from ledger.models import Entry
from tests.books import call, run, run_json, sql
from tests.outside import TOOLS
from tests.pages import csv_rows, sheet_rows, table_rows
from veritally.closing.differences import comparisons
from veritally.closing.invoices import void_invoice
from veritally.core.errors import Forbidden, InvalidInput, Refused
from veritally.ingest.overlap.finding import Choice
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE


def test_a_true_up_follows_net_spend_and_loses_no_cent(books):
    books.send(call("100", gl="6000"), call("200"), call("50", provider="anthropic", gl="6000"))
    books.reclassify("5100", amount="100", provider="openai")
    books.invoice("300.10")
    assert (books.bill()["unexplained"], books.bill()["state"]) == ("0.10", "unexplained")
    books.true_up()
    assert books.balances() == {"2000": "-350.10", "5100": "100.04", "6000": "150.03", "6900": "100.03"}
    assert (books.bill()["true_up"], books.bill()["state"]) == ("0.10", "reconciled")
    assert [(row["source"], row["attributed"]) for row in books.chain("ledger")[3:]] == [
        ("invoice", True), ("invoice", True), ("invoice", False),
    ]  # fmt: skip
    with pytest.raises(Refused, match="already agree"):
        books.true_up()
    assert run_json("sweep")["entries"] == 0
    assert books.verify()["valid"]


def test_tax_credits_and_prepaid_bring_clearing_to_the_invoice_and_settling_empties_it(books):
    books.send(call("1000.004", gl="6000"), call("0.004", agent="other", gl="6000"))
    books.enter("top-up", "300", day="2026-05-31")
    books.invoice("740", tax="80", credits="50", prepaid="300")
    assert books.bill()["unexplained"] == "9.99"
    books.true_up("5100")
    books.enter("drawdown")
    assert books.balances()["2000"] == "-740.00"
    with pytest.raises(Refused, match=r"740\.00 of the invoice is left to settle"):
        books.enter("settlement", "740.01")
    books.enter("settlement", day="2026-07-10")
    assert books.balances() == {"2200": "-1040.00", "5100": "39.99", "6000": "1000.00", "6990": "0.01"}
    assert run_json("reconcile", "2026-07")["roll_forward"] == [
        {
            "provider": "openai",
            "opening": "740.00",
            "metered": "0.00",
            "true_up": "0.00",
            "settled": "-740.00",
            "closing": "0.00",
        }
    ]


@pytest.mark.parametrize(
    ("invoice", "late", "true_up", "unexplained"),
    [
        ("1450", "120", "330.00", "0.00"),
        ("1450", "600", "0.00", "-150.00"),
        ("1450", "-20", "450.00", "20.00"),
        ("800", "-50", "-150.00", "0.00"),
        ("800", "50", "-200.00", "-50.00"),
    ],
)
def test_late_usage_is_offset_as_far_as_the_true_up_covered_it(books, invoice, late, true_up, unexplained):
    books.send(call("1000", gl="6000"))
    books.invoice(invoice)
    books.true_up()
    before = books.balances()
    books.load(f"id,date,provider,cost,gl\nlate,2026-06-29,openai,{late},6000\n")
    assert (books.bill()["true_up"], books.bill()["unexplained"]) == (true_up, unexplained)
    undo_import(books.tenant, COMMAND_LINE, seq=1, reason="Not ours")
    assert books.balances() == before
    assert books.verify()["valid"]


def test_reversing_a_true_up_takes_back_what_is_left_of_it_and_restores_the_one_before(books):
    books.send(call("100", gl="6000"))
    books.invoice("110")
    books.true_up()
    books.invoice("50", tax="5")
    books.true_up("5100")
    books.send(call("4", gl="6000"))
    with pytest.raises(Refused, match="Request 2 builds on this true-up"):
        books.reverse(1)
    books.reverse(2)
    assert (books.balances(), books.bill()["true_up"]) == ({"2000": "-114.00", "6000": "114.00"}, "10.00")
    books.reverse(1)
    books.send(call("1", gl="6000"))
    assert books.balances() == {"2000": "-105.00", "6000": "105.00"}


def test_a_true_up_waits_for_approval_and_cannot_post_once_the_month_has_changed(books):
    books.send(call("100", gl="6000"))
    invoice = books.invoice("110")
    books.require_approval()
    maker, checker = books.member("approver").actor, books.member("admin").actor
    assert books.true_up(by=maker).status == "pending"
    with pytest.raises(Forbidden, match="their own"):
        services.approve(books.tenant, maker, request=1)
    for attempt in (
        lambda: books.true_up(by=maker),
        lambda: books.enter("settlement", by=maker),
        lambda: void_invoice(books.tenant, maker, seq=invoice.seq, reason="Wrong"),
    ):
        with pytest.raises(Refused, match="waiting for approval"):
            attempt()
    books.send(call("3", gl="6000"))
    with pytest.raises(Refused, match="no longer reaches the invoice"):
        services.approve(books.tenant, checker, request=1)
    services.reject(books.tenant, checker, request=1, comment="Stale")
    services.approve(books.tenant, checker, request=books.true_up(by=maker).request.seq)
    assert Entry.of(books.tenant).get(source="invoice").amount_cents == 700


def test_an_invoice_number_is_unique_per_provider_until_it_is_voided(books):
    first = books.invoice("1", number="INV-1")
    books.invoice("1", number="INV-1", provider="anthropic")
    with pytest.raises(Refused, match="already entered, for 2026-06"):
        books.invoice("1", number=" inv-1", provider="OpenAI, LLC", month="2026-07")
    assert run("invoice", "void", first.seq, "--reason", "Mistyped").exit_code == 0
    books.invoice("$1,234.50", number="INV-1")
    assert books.bill()["invoice"] == "1234.50"
    for bad, cause in (({"total": "1.234"}, "cents|two ways"), ({"total": "1", "credits": "-5"}, "minus sign")):
        with pytest.raises(InvalidInput, match=cause):
            books.invoice(**bad)


def test_a_changed_document_is_refused_and_fails_verification(books):
    books.invoice("0", document=b"%PDF real")
    browser, address = books.browser("viewer"), books.base + "invoices/1/document"
    response = browser.get(address)
    assert (response.getvalue(), response["Content-Disposition"]) == (
        b"%PDF real",
        'attachment; filename="invoice.pdf"',
    )
    assert books.chain("decisions")[1]["sources"][0]["sha256"] == hashlib.sha256(b"%PDF real").hexdigest()
    sql("UPDATE chains_document SET content = %s", b"%PDF forged")
    assert browser.get(address).status_code == 409
    with pytest.raises(Refused, match="Decision row 2 committed a document that was since changed"):
        books.close()


def test_prepaid_credits_are_never_overdrawn_on_any_day(books):
    books.send(call("80", gl="6000"))
    with pytest.raises(Refused, match="Enter the top-up first"):
        books.enter("drawdown")
    books.enter("top-up", "50", day="2026-06-01")
    books.enter("top-up", "50", day="2026-07-01")
    with pytest.raises(Refused, match=r"On 2026-06-30, that would take 30\.00 more"):
        books.enter("drawdown", "80")
    books.enter("drawdown", "50")
    with pytest.raises(Refused, match=r"50\.00 more than is prepaid"):
        books.reverse(1)
    with pytest.raises(Refused, match=r"0\.01 more"):
        books.enter("expiry", "50.01", day="2026-08-01")
    assert "6950" not in [account["code"] for account in run_json("balances")["accounts"]]
    books.enter("expiry", "50", day="2026-08-01")
    assert books.balances() == {"2000": "-30.00", "2200": "-100.00", "6000": "80.00", "6950": "50.00"}


def test_an_accrual_reverses_itself_is_spend_as_posted_and_cannot_be_reclassified(books):
    books.enter("accrual", "800", provider="github", account="6000")
    assert (books.balances(month="2026-06"), books.balances()) == ({"2100": "-800.00", "6000": "800.00"}, {})
    browser = books.browser()
    for grouping in ("account", "provider", "agent"):
        totals = table_rows(browser.get(f"{books.base}spend?month=2026-06&by={grouping}"), "tfoot")
        assert totals == [["Total", "800.00", "800.00", "0.00", "800.00"]]
    [line, _] = csv_rows(browser.get(f"{books.base}journal?month=2026-06&only=entries&download=csv").getvalue())
    assert (line["Source"], line["Provider"]) == ("accrual", "github")
    assert "accrual of 800.00 USD" in browser.get(books.base + "requests/1").text
    assert browser.get(books.base + "journal/A1").status_code == 200
    with pytest.raises(Refused, match="Nothing remains"):
        books.reclassify("5100", source="6000")
    books.invoice("790", provider="github")
    books.true_up("6000", provider="github")
    with pytest.raises(Refused, match="already replaced this accrual"):
        books.reverse(1)
    assert books.bill("github")["state"] == "reconciled"
    assert books.balances(month="2026-06") == books.balances() == {"2000": "-790.00", "6000": "790.00"}


def test_usage_that_a_further_invoice_waits_for_is_not_offset(books):
    books.send(call("1000", gl="6000"))
    books.invoice("1450")
    books.true_up()
    books.invoice("200")
    books.send(call("230", gl="6000"))
    assert [books.bill()[name] for name in ("true_up", "unexplained")] == ["420.00", "0.00"]


def test_a_month_is_not_reconciled_while_drawdowns_settlements_or_accruals_do_not_fit_its_invoice(books):
    books.send(call("900", gl="6000"))
    books.enter("top-up", "1000", day="2026-06-01")
    wrong = books.invoice("900")
    with pytest.raises(Refused, match="deducts no prepaid credits"):
        books.enter("drawdown")
    books.enter("settlement")
    void_invoice(books.tenant, COMMAND_LINE, seq=wrong.seq, reason="Part was prepaid")
    books.invoice("400", prepaid="500")
    for state, fix in (("prepaid to draw", "drawdown"), ("too much settled", "settlement")):
        assert books.bill()["state"] == state
        books.enter(fix)
    assert (books.bill()["state"], books.bill()["in_clearing"]) == ("reconciled", "0.00")
    books.send(call("50", provider="b"))
    books.enter("top-up", "50", provider="b", day="2026-06-01")
    books.enter("drawdown", provider="b")
    books.send(call("-20", provider="b"))
    assert books.bill("b")["state"] == "too much drawn"
    books.enter("drawdown", provider="b")
    books.enter("accrual", "30", provider="b", account="6000")
    assert (books.bill("b")["drawn"], books.bill("b")["state"]) == ("30.00", "accrued and booked")


def test_differences_are_against_the_latest_export_of_the_feed_kept_for_reconciling(books):
    books.send(call("10"), call("5", "2026-06-02", model="o3"))
    for cost in ("11", "12"):
        rows = f"date,provider,model,cost\n2026-06-01,openai,gpt-4o,{cost}\n2026-06-02,openai,o3,5\n"
        books.load(rows, feed="bill", overlap=Choice.CHECK)
    [found] = comparisons(books.tenant, "openai", "2026-06")
    assert [(str(row.day), row.model, row.figures[2][1]) for row in found.by_day_and_model] == [
        ("2026-06-01", "gpt-4o", 200)
    ]
    page = books.browser().get(books.base + "reconciliation/provider?month=2026-06&provider=openai")
    assert ["Total", "15.00", "17.00", "2.00"] in table_rows(page, "tfoot")


@pytest.mark.needs("node")
def test_the_evidence_pack_of_a_closed_month_has_its_record_and_verifies(books, tmp_path):
    books.send(call("100", gl="6000"))
    books.invoice("110", document=b"%PDF")
    books.true_up()
    books.enter("accrual", "5", provider="github", account="6000")
    books.close(waive=None)
    books.send(call("3", gl="6000"))
    ZipFile(io.BytesIO(books.export("evidence", month="2026-06"))).extractall(pack := tmp_path / "pack")
    reports = {path.name: path.read_bytes() for path in (pack / "reports").rglob("*.*")}
    assert reports[f"{hashlib.sha256(b'%PDF').hexdigest()}.pdf"] == b"%PDF"
    assert [row["True-up"] for row in csv_rows(reports["reconciliation.csv"])] == ["0.00", "7.00"]
    assert csv_rows(reports["roll-forward.csv"])[0]["Closing"] == "110.00"
    assert "Invoices reconciled" in [row["Item"] for row in csv_rows(reports["close.csv"])]
    verdict = subprocess.run([TOOLS["node"], pack / "verify-mesh-ledger.mjs", "--pack", pack], capture_output=True)
    assert verdict.returncode == 0, verdict.stdout


def test_the_workbook_has_the_reconciliation_the_roll_forward_and_the_close(books):
    books.send(call("100", gl="6000"))
    books.invoice("110", number="=INV")
    books.true_up()
    books.close(waive=None)
    workbook = books.export("xlsx", month="2026-06")
    [bill], [rolled] = sheet_rows(workbook, "Reconciliation"), sheet_rows(workbook, "Roll-forward")
    assert [bill[title] for title in ("Metered", "True-up", "Invoice", "Invoice numbers")] == [100, 10, 110, "=INV"]
    assert list(rolled.values()) == ["openai", 0, 100, 10, 0, 110]
    close = {row["Item"]: row["Closing balance"] or row["Detail"] for row in sheet_rows(workbook, "Close")}
    assert (close["Invoices reconciled"], close["6000 · AI Services"]) == ("Done", 110)
    assert sheet_rows(workbook, "About", 1)[2]["AI spend subledger"].startswith("Closed")
