"""FOCUS commitments: their use is spend, their purchase is prepaid, and the invoice still reconciles."""

import pytest

from tests.books import run
from tests.pages import press
from tests.services.contracts.test_contracts import add, month_end
from veritally.contracts.steps import plan_steps
from veritally.core.errors import Refused
from veritally.ingest.held.services import accept_conflicts
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE

HEADER = (
    "ChargePeriodStart,ChargeCategory,ServiceName,BilledCost,EffectiveCost,CommitmentDiscountId,"
    "CommitmentDiscountStatus,ProviderName,BillingCurrency\n"
)


def bill(*rows):
    return HEADER + "".join(f"{row},AWS,USD\n" for row in rows)


def purchase(amount, day="2026-06-01"):
    return f"{day},Purchase,Savings Plans,{amount},0,sp-1,"


def share(amount, day="2026-06-02"):
    return f"{day},Usage,Amazon Bedrock,0,{amount},sp-1,Used"


JUNE = (purchase(120000), share(9000), "2026-06-03,Usage,Savings Plans,0,1000,sp-1,Unused")


def test_a_purchase_is_prepaid_and_its_rows_are_chosen_and_undone_together(books):
    other = ("2026-06-01,Purchase,Savings Plans,500,0,sp-2,", "2026-06-02,Usage,Amazon EC2,0,40,sp-2,Used")
    content = bill(*JUNE, *other, "2026-06-04,Usage,Amazon Bedrock,25,25,,")
    assert books.load(content, dry_run=True, services={"Savings Plans": False})["posted_total"] == "25.00"
    assert books.load(content)["posted_total"] == "10025.00"
    assert books.load(content + "\n")["posted_total"] == "0.00"
    books.invoice("120025", provider="aws")
    with pytest.raises(Refused):
        books.true_up(provider="aws")
    month_end(books, "2026-06")
    assert books.balances() == {"1410": "110000.00", "2000": "-120025.00", "6900": "10025.00"}
    assert books.bill("aws")["state"] == "reconciled"
    assert "110,000.00 is still prepaid" in plan_steps(books.tenant, "2026-07")[0].note
    for seq in (2, 1):
        undo_import(books.tenant, COMMAND_LINE, seq=seq, reason="The wrong bill")
    month_end(books, "2026-06")
    assert books.balances() == {}
    assert books.verify()["valid"]


def test_before_the_run_a_covered_month_awaits_no_invoice_and_one_in_arrears_does(books):
    books.load(bill(*JUNE, share(10000, "2026-07-02")))
    add(books, provider="github", start="2026-07-01", end="2027-06-30", in_arrears=True)
    entered = run(
        *f"invoice add --provider aws --month 2026-06 --number 1 --total 120000 --tenant {books.tenant.slug}".split()
    )
    assert "Unexplained for 2026-06: 0.00." in entered.output
    month_end(books, "2026-06")
    page = books.browser().get(books.base + "close?month=2026-07").content.decode()
    assert "None yet from github." in page and 'aria-label="Total to pay, github"' in page


def test_partly_upfront_clears_to_the_cent_and_a_larger_payment_restates(books):
    books.load(bill(purchase(70), purchase(4, "2026-06-02"), share("33.333333333")))
    later = [row for day in ("2026-07-02", "2026-08-02") for row in (purchase(10, day), share("33.333333333", day))]
    assert books.load(bill(purchase(70), purchase(10, "2026-06-02"), share("33.333333333"), *later))["restated"] == 1
    month_end(books, "2026-08")
    assert books.balances(to="2026-07-31")["2000"] == "-90.00"
    assert "1410" not in books.balances()


def test_a_purchase_that_was_booked_as_spend_is_not_counted_twice(books):
    books.load(bill(*JUNE).replace("CommitmentDiscountId", "Unread"), services={"*": True})
    assert books.balances()["6900"] == "120000.00"
    assert books.load(bill(*JUNE))["held"] == 1
    assert "its purchase is not held as prepaid" in plan_steps(books.tenant, "2026-06")[0].note
    accept_conflicts(books.tenant, COMMAND_LINE, seqs=[books.held()[0].seq], reason="Amortise it")
    month_end(books, "2026-06")
    assert books.balances() == {"1410": "110000.00", "2000": "-120000.00", "6900": "10000.00"}


def test_a_purchase_from_before_the_books_takes_an_opening_balance(books):
    books.load(bill(share(10000)))
    assert [step.moves for step in plan_steps(books.tenant, "2026-06")] == [[]]
    browser, address = books.browser(), books.base + "contracts"
    assert press(browser, address, browser.get(address), "commitment-balance", amount="30000").status_code == 302
    month_end(books, "2026-06")
    assert books.balances() == {"1410": "20000.00", "2200": "-30000.00", "6900": "10000.00"}
    run("contract", "opening-balance", "sp-1", "--amount", "5", "--from", "6000", "--tenant", books.tenant.slug)
    assert books.balances()["6000"] == "-5.00"
