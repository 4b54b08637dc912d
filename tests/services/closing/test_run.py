"""The month-end run, and recurring accruals."""

import pytest

from adjustments import services
from ledger.accounts import create_account
from ledger.tenancy import change_settings
from tests.books import call, everything_stored, run, run_json
from tests.segments import open_departments
from tests.strictness import BOSS, PREP, approve, be_strict
from veritally.allocations.standing import Allocation, add_allocation, remove_allocation
from veritally.closing.close import close_month
from veritally.closing.recurring import add_recurring
from veritally.closing.run import post_run
from veritally.contracts.services import NewContract, add_contract
from veritally.core.errors import Forbidden, Refused
from veritally.tenants.roles import COMMAND_LINE, Actor

ANN = Actor.on_page("ann@example.com", "approver")


def set_up_june(books):
    """Something for every step."""
    tenant = books.tenant
    open_departments(books)
    create_account(tenant, COMMAND_LINE, code="1710", name="Software", type="asset")
    change_settings(tenant, COMMAND_LINE, tolerance_cents=100)
    for name, source, to in (
        ("Shared", "6900", ["6000/ENG=60%", "6000/SALES=40%"]),
        ("Built", "6000/ENG", ["1710=50%"]),
    ):
        add_allocation(tenant, COMMAND_LINE, allocation=Allocation(name, source, {"provider": "openai"}, to))
    seats = NewContract("Seats", "cursor", "1200", "2026-06-01", "2027-05-31", "6000/SUPPORT")
    add_contract(tenant, COMMAND_LINE, contract=seats)
    add_recurring(tenant, COMMAND_LINE, provider="github", amount="80", account="6000/ENG", first_month="2026-06")
    books.enter("top-up", "500", provider="anthropic", day="2026-06-01")
    books.send(call("1000"), call("200", provider="anthropic", gl="5100"))
    books.invoice("1000.50")


def post(books, month="2026-06", by=COMMAND_LINE):
    return post_run(books.tenant, by, month=month)


JUNE = {"1710/ENG": "300.15", "5100": "200.00", "6000/ENG": "300.15", "6000/SALES": "400.20", "6000/SUPPORT": "100.00"}


def test_a_run_posts_every_step_as_one_and_is_reversed_as_one(books):
    set_up_june(books)
    before, stored = (books.codings(), books.balances(month="2026-06")), everything_stored()
    preview = run_json("month-end", "2026-06", "--dry-run")
    assert [(step["title"], step["amount"]) for step in preview["steps"]] == [
        ("Allocation: Shared", "1000.00"),
        ("Allocation: Built", "300.00"),
        ("Contract: Seats", "100.00"),
        ("Accrual: github", "80.00"),
        ("True-up: openai", "0.50"),
        ("Drawdown: anthropic", "200.00"),
    ]
    assert run("month-end", "2026-06", "--expect", "other").exit_code == 1
    assert everything_stored() == stored
    with pytest.raises(Refused, match=r"run has 1,680\.50 left to post"):
        close_month(books.tenant, COMMAND_LINE, month="2026-06", waivers={"unallocated": "So", "invoices": "So"})

    posted = run_json("month-end", "2026-06", "--expect", preview["preview"])
    assert (posted["amount"], posted["steps"], books.codings()) == ("1680.50", preview["steps"], JUNE)
    stored, again = everything_stored(), run("month-end", "2026-06")
    assert (again.exit_code, "Nothing is left to post" in again.stdout, everything_stored()) == (0, True, stored)

    books.reverse(posted["request"])
    assert (books.codings(), books.balances(month="2026-06")) == before
    second = post(books)
    closed = books.close(waive=None)
    assert {"run": True, "contracts": True}.items() <= {item.name: item.done for item in closed.items}.items()

    recorded = {(each["code"], each["segments"]["department"]): each["closing"] for each in closed.record["codings"]}
    assert recorded["6000", "SALES"] == "400.20"

    june = books.balances(month="2026-06")
    books.reverse(second.request.seq)
    assert {move.ts for move in post(books).plan} == {"2026-07-01"}
    assert books.balances(month="2026-06") == june
    assert books.verify()["valid"]


def test_the_true_up_of_a_month_that_closed_unallocated_leaves_nothing_for_a_second_run(books):
    books.send(call("100", "2026-05-01"))
    books.close("2026-05")
    add_allocation(books.tenant, COMMAND_LINE, allocation=Allocation("All", "6900", {}, ["6000"]))
    change_settings(books.tenant, COMMAND_LINE, tolerance_cents=100)
    books.invoice("100.50", month="2026-05")
    first = post(books)
    assert (books.codings(), post(books).plan) == ({"6900": "100.50"}, [])
    books.reverse(first.request.seq)
    assert [move.step for move in post(books).plan] == ["true-up openai 2026-05"]


def test_a_waiting_run_survives_live_usage_and_the_next_takes_only_what_arrived(books):
    add_allocation(books.tenant, COMMAND_LINE, allocation=Allocation("Part", "6900", {}, ["6000=80%"]))
    books.send(call("100"))
    be_strict(books)
    assert run("month-end", "2026-06").exit_code == 1  # Nobody is named.
    first = post(books, by=ANN).request.seq
    assert "is waiting for approval" in run("month-end", "2026-06", *PREP).stderr
    with pytest.raises(Forbidden):
        services.approve(books.tenant, ANN, request=first)
    books.send(call("10"))
    approve(books, first)
    assert books.codings() == {"6000": "80.00", "6900": "30.00"}
    second = post(books, by=ANN)
    with pytest.raises(Refused, match="Decide on it first"):
        books.reverse(first, by=ANN)
    approve(books, second.request.seq)
    assert books.codings() == {"6000": "88.00", "6900": "22.00"}


def test_approval_refuses_a_run_that_the_books_have_overtaken(books):
    set_up_june(books)
    books.require_approval()

    def by_hand(state):
        approve(books, state.request.seq)

    for change, why in (
        (lambda: books.invoice("80", provider="github"), "“Accrual: github” is no longer due"),
        (lambda: by_hand(books.reclassify("5100", amount="1", by=ANN)), "no longer on 6900"),
        (lambda: books.send(call("0.25")), "no longer reaches the invoice"),
        (lambda: books.send(call("-5", provider="anthropic", gl="5100")), "“Drawdown: anthropic” is no longer due"),
        (lambda: remove_allocation(books.tenant, COMMAND_LINE, name="Built"), "“Allocation: Built” has been changed"),
    ):
        seq = post(books, by=ANN).request.seq
        change()
        with pytest.raises(Refused, match=why):
            approve(books, seq)
        services.reject(books.tenant, BOSS, request=seq, comment="Stale")

    june, july = (post(books, month, by=ANN).request.seq for month in ("2026-06", "2026-07"))
    approve(books, july)  # It catches the contract's June up.
    with pytest.raises(Refused, match="“Contract: Seats” is no longer due"):
        approve(books, june)


def test_a_recurring_accrual_stands_in_until_the_invoice_comes(books):
    adding = ("recurring", "add", "--provider", "github", "--amount", "80", "--from", "2026-05")
    assert run_json(*adding, "--to", "6000")["accrual"] == 1
    assert "already accrues" in run(*adding, "--to", "6000").stderr
    assert "only metered spend" in run(*adding, "--to", "6900").stderr
    run("recurring", "end", 1, "--until", "2026-08")
    assert run_json("recurring", "list")["accruals"][0]["until"] == "2026-08"

    def steps(month):
        return [(step["amount"], step["note"]) for step in run_json("month-end", month)["steps"]]

    assert (steps("2026-04"), steps("2026-05"), steps("2026-05")) == ([], [("80.00", None)], [])
    assert (books.balances(month="2026-05"), books.balances()) == ({"2100": "-80.00", "6000": "80.00"}, {})
    [(amount, note)] = steps("2026-06")
    assert (amount, "The invoice for 2026-05 has not come either" in note) == ("80.00", True)
    books.enter("accrual", "95", provider="github", month="2026-07", account="6000")
    assert steps("2026-07") == [("0.00", "95.00 is accrued for this month already.")]
    assert steps("2026-09") == []

    books.invoice("80", provider="github", month="2026-05")
    assert steps("2026-05") == [("80.00", None)]  # The true-up, in the accrual's place.
    assert books.balances(month="2026-05") == {"2000": "-80.00", "6000": "80.00"}
    with pytest.raises(Refused, match="already replaced this accrual"):
        books.reverse(1)
