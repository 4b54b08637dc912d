"""Accruals against their invoices, and what a month lacks."""

from collections import Counter
from decimal import Decimal

import pytest

from adjustments import services
from ledger.tenancy import change_settings
from tests.books import call, run, run_json
from tests.pages import csv_rows, form_data, table_rows
from tests.strictness import PREP, be_strict
from veritally.core.errors import Refused
from veritally.tenants.roles import COMMAND_LINE

MONTHS = ("2026-06", "2026-07", "2026-08")


def accrue(books, amount="250", month="2026-06", provider="github", account="6000"):
    return books.enter("accrual", amount, provider, month, account=account).request.seq


def costs(books, account="6000"):
    """Each month's own."""
    closing = [Decimal(books.balances(month=month).get(account, 0)) for month in MONTHS]
    return [now - before for now, before in zip(closing, [0, *closing], strict=False)]


def found(month, name):
    answer = run_json("close", month, "--dry-run")
    items = answer.get("checklist") or answer["error"]["details"]["checklist"]
    return [each["detail"] for item in items if item["name"] == name for each in item["findings"]]


def make_strict(books):
    change_settings(books.tenant, COMMAND_LINE, single_person=False, strict=True)


def test_a_silent_vendor_is_named_and_blocks_only_under_strict(books):
    books.send(call("100", gl="6000"), call("5000", provider="anthropic", gl="6000"))
    books.send(call("100", "2026-07-01", gl="6000"))
    books.invoice("100"), books.invoice("5000", "anthropic"), books.invoice("100", month="2026-07")
    books.close(waive=None)
    ready = run("close", "2026-07", "--dry-run")
    assert (ready.exit_code, "5,000.00 in 2026-06, and nothing in 2026-07" in ready.stdout) == (0, True)
    make_strict(books)
    with pytest.raises(Refused, match=r"anthropic, 2026-07: 5,000\.00 in 2026-06"):
        books.close("2026-07", waive=None)
    closing = run("close", "2026-07", "--waive-item", "silent:anthropic", "Cancelled")
    assert closing.exit_code == 0, closing.stderr


def test_an_empty_month_does_not_hide_a_silent_vendor(books):
    books.send(call("7", gl="6000"), call("1", "2026-08-01", provider="b", gl="6000"))
    books.close()
    assert found("2026-08", "silent") == ["openai, 2026-08: 7.00 in 2026-06, and nothing in 2026-08."]


@pytest.mark.parametrize("ending", ["invoiced", "accrued again", "waived"])
def test_a_reversed_accrual_is_named_until_it_is(books, ending):
    accrue(books)
    books.close(waive=None)
    named = ["github, 2026-06: the accrual of 250.00 reversed with no invoice."]
    assert found("2026-07", "accruals") == named
    books.close("2026-07", waive="No bill is coming" if ending == "waived" else None)
    if ending == "invoiced":
        assert found("2026-08", "accruals") == named
        books.invoice("250", "github")
        books.true_up(provider="github")
    elif ending == "accrued again":
        accrue(books, "200", "2026-08")
        assert "50.00 of the accrual of 250.00" in found("2026-08", "accruals")[0]
        accrue(books, "50", "2026-08")
    make_strict(books)
    books.close("2026-08", waive=None)
    assert costs(books) == [250, -250, 0 if ending == "waived" else 250]


def test_seats_accrued_beside_metered_spend_need_no_waiver_and_outlast_a_small_difference(books):
    books.send(call("100", gl="6000"))
    books.invoice("105")
    accrue(books, provider="openai", account="5100")
    assert books.bill()["unexplained"] == "5.00"
    books.true_up()
    books.close(waive=None)
    assert found("2026-07", "accruals")
    books.invoice("260")
    assert books.bill()["unexplained"] == "10.00"
    books.true_up()
    assert not found("2026-07", "accruals")
    assert (costs(books), costs(books, "5100")) == ([105, 0, 0], [250, 10, 0])


@pytest.mark.parametrize(
    ("invoice", "steps", "expected", "june_clearing"),
    [
        ("250", "invoice true-up close", [250, 0, 0], 250),
        ("260", "invoice true-up close", [260, 0, 0], 260),
        ("250", "invoice close true-up", [250, 0, 0], 0),
        ("240", "close invoice true-up", [250, -10, 0], 0),
        ("260", "close july invoice true-up", [250, -250, 260], 0),
    ],
)
def test_an_invoice_is_set_against_its_accrual_and_costs_once(books, invoice, steps, expected, june_clearing):
    accrue(books)
    sent = Counter()

    def send():
        result = run("export", "xero", "-o", "-")
        for row in csv_rows(result.stdout_bytes) if "again" not in result.stderr else []:
            sent[row["*AccountCode"]] += Decimal(row["*Amount"])

    for step in steps.split():
        if step == "invoice":
            books.invoice(invoice, "github")
            assert Decimal(books.bill("github")["unexplained"]) == int(invoice) - 250
        elif step == "true-up":
            assert books.true_up(provider="github").request.amount_cents == int(invoice) * 100
        else:
            books.close("2026-07" if step == "july" else "2026-06", waive=None)
        send()
    assert (books.bill("github")["state"], costs(books)) == ("reconciled", expected)
    assert sum(Decimal(row["closing"]) for row in run_json("reconcile", "2026-06")["roll_forward"]) == june_clearing
    assert run_json("reconcile", "2026-08")["roll_forward"][0]["closing"] == f"{invoice}.00"
    assert {code: str(amount) for code, amount in sent.items() if amount} == books.balances()
    assert books.verify()["valid"]


def test_the_reversals_month_does_not_close_while_the_invoice_is_unposted(books):
    accrue(books)
    books.invoice("250", "github")
    browser = books.browser()
    row = table_rows(browser.get(books.base + "reconciliation?month=2026-06"))[0]
    assert (row[0], row[3], row[-1]) == ("github Invoiced as accrued", "250.00", "250.00")
    books.close(waive=None)
    with pytest.raises(Refused, match="has reversed, and the invoice's true-up is not posted"):
        books.close("2026-07", waive=None)


def test_reversing_the_true_up_puts_the_accrual_back(books):
    accrual = accrue(books)
    books.invoice("260", "github")
    true_up = books.true_up(provider="github").request.seq
    books.send(call("20", provider="github", gl="6000"))
    assert costs(books) == [260, 0, 0]
    books.reverse(true_up)
    assert (costs(books), books.bill("github")["accrued"]) == ([270, -250, 0], "250.00")
    books.reverse(accrual)
    assert costs(books) == [20, 0, 0]


def test_a_waiting_true_up_cannot_post_once_its_accrual_has_changed(books):
    accrue(books)
    books.invoice("250", "github")
    books.require_approval(threshold_cents=10_000)
    maker, checker = books.member("preparer").actor, books.member("admin").actor
    waiting = books.true_up(provider="github", by=maker).request.seq
    books.enter("accrual", "5", "github", by=maker, account="6000")
    with pytest.raises(Refused, match="accrual has changed"):
        services.approve(books.tenant, checker, request=waiting)


def test_an_accrual_of_what_is_already_booked_is_still_open(books):
    books.invoice("250", "github")
    books.true_up("6000", "github")
    accrue(books)
    assert "may be the same cost" in found("2026-06", "invoices")[0]


def test_the_page_posts_the_true_up_as_accrued_and_reports_count_it_once(books):
    accrue(books)
    books.invoice("260", "github")
    browser, address = books.browser(), books.base + "reconciliation/provider?month=2026-06&provider=github"
    form = form_data(browser.get(address), ".//button[@value='true-up']", action="true-up", reason="The bill")
    assert browser.post(address, form).status_code == 302
    for report in ("spend?month=2026-06&by=provider", "chargeback?month=2026-06&account=6000"):
        assert table_rows(browser.get(books.base + report), "tfoot")[0][-1] == "260.00"
    assert [row[1:] for row in table_rows(browser.get(books.base + "requests/2"))][:3] == [
        ["2100 · Accrued AI Spend", "6000 · AI Services", "250.00"],
        ["6000 · AI Services", "2100 · Accrued AI Spend", "250.00"],
        ["6000 · AI Services", "2000 · AI Spend Clearing", "260.00"],
    ]


def test_a_waiting_file_holds_up_its_own_month_at_its_amount(books):
    books.load("date,provider,gl,cost\n2026-06-01,openai,6000,100\n")
    books.invoice("100")
    be_strict(books)
    refund = books.file("date,provider,gl,cost\n2026-07-02,openai,6000,-50\n")
    assert run("import", str(refund), *PREP).exit_code == 0
    books.close(waive=None)
    assert found("2026-07", "approvals") == ["Request 1 is waiting, for 50.00."]
