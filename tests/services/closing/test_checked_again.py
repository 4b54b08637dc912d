"""A waiting request meets the checks of a new one, and an expiry takes no account of the tenant's own."""

import pytest

from adjustments import services
from tests.books import call, run
from veritally.core.errors import Refused
from veritally.tenants.roles import Actor

PREP, BOSS = Actor.on_page("prep@example.com", "preparer"), Actor.on_page("boss@example.com", "approver")
UNDO = ("imports", "undo", 1, "--reason", "Wrong")
EXPIRE = "prepaid expire --provider openai --amount 40 --date 2026-06-05 --reason Lapsed"


def book(books, account):
    books.load(f"id,date,provider,gl,cost\na,2026-06-01,openai,{account},50\n")


def cannot_post(books, state, why):
    browser = books.browser()
    before = books.decisions()
    with pytest.raises(Refused, match=why):
        services.approve(books.tenant, BOSS, request=state.request.seq)
    assert (books.decisions(), "Cannot post" in browser.get(books.base + "requests").text) == (before, True)


@pytest.fixture
def drawdown(books):
    book(books, "6000")
    books.enter("top-up", "100", day="2026-06-01")
    books.require_approval()
    return books.enter("drawdown", by=PREP)


def test_a_drawdown_after_its_spend_is_undone(books, drawdown):
    run(*UNDO)
    cannot_post(books, drawdown, "Cannot post 50.00. None of the month is left")


def test_a_drawdown_after_an_invoice_with_nothing_prepaid(books, drawdown):
    books.invoice("50")
    cannot_post(books, drawdown, "deducts no prepaid credits")


def test_a_drawdown_after_its_credits_expire(books, drawdown):
    expiry = books.enter("expiry", "70", day="2026-06-02", by=PREP)
    services.approve(books.tenant, BOSS, request=expiry.request.seq)
    cannot_post(books, drawdown, "20.00 more than is prepaid")


def test_an_expiry_or_a_top_ups_reversal_after_the_credits_are_drawn(books, drawdown):
    waiting = [books.enter("expiry", "70", day="2026-06-02", by=PREP), books.reverse(1, by=PREP)]
    services.approve(books.tenant, BOSS, request=drawdown.request.seq)
    for state in waiting:
        cannot_post(books, state, "more than is prepaid")


def test_more_spend_does_not_stop_a_drawdown(books, drawdown):
    books.send(call("5", "2026-06-09"))
    services.approve(books.tenant, BOSS, request=drawdown.request.seq)
    assert books.bill()["drawn"] == "50.00"


def test_a_settlement_that_a_reversal_has_made_too_large(books):
    books.invoice("50")
    books.enter("settlement", "50")
    books.invoice("-50")
    books.enter("settlement", "-50")
    books.invoice("50")
    books.require_approval()
    waiting = books.enter("settlement", by=PREP)
    services.approve(books.tenant, BOSS, request=books.reverse(2, by=PREP).request.seq)
    cannot_post(books, waiting, "None of the invoice is left to settle")


def test_a_spread_true_up_whose_accounts_have_changed(books):
    book(books, "6000")
    books.invoice("60")
    books.require_approval()
    waiting = books.true_up(by=PREP)
    run(*UNDO)
    book(books, "5100")
    cannot_post(books, waiting, "now post 10.00 of true-up to 5100, not 10.00 of true-up to 6000")


def test_an_expiry_asks_for_an_account_where_6950_is_the_tenants_own(books):
    run("account", "create", "6950", "Marketing AI")
    books.enter("top-up", "100", day="2026-06-01")
    refused = run(*EXPIRE.split())
    assert (refused.exit_code, "Marketing AI is your own" in refused.stderr, "--to" in refused.stderr) == (
        1,
        True,
        True,
    )
    assert '<option value="6950">' in books.browser().get(books.base + "clearing").text
    run("account", "create", "6960", "Expired credits")
    run(*EXPIRE.split())
    assert books.balances() == {"1400": "60.00", "2200": "-100.00", "6960": "40.00"}


def test_the_standard_account_for_expiries_may_be_renamed(books):
    books.enter("top-up", "100", day="2026-06-01")
    run(*EXPIRE.split())
    run("account", "rename", "6950", "Breakage")
    run(*EXPIRE.split())
    assert books.balances()["6950"] == "80.00"
