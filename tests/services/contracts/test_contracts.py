"""Contracts: their schedules, their months in the run, and their tie to prepaid."""

from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adjustments.services import approve
from ledger.accounts import Chart, create_account
from tests.books import call, run, run_json
from tests.pages import press, refusal, sheet_rows, table_rows
from tests.segments import open_departments
from veritally.contracts.contracts import scheduled, standing_contracts
from veritally.contracts.schedule import earned, respread, spread
from veritally.contracts.services import Change, NewContract, add_contract, change_contract, end_contract
from veritally.contracts.steps import plan_steps
from veritally.contracts.ties import untied
from veritally.core.errors import InvalidInput, Refused
from veritally.tenants.roles import COMMAND_LINE, Actor

HEADCOUNT = "month,department,weight\n2026-09,ENG,60\n2026-09,SALES,25\n2026-09,SUPPORT,15\n"


def add(books, by=COMMAND_LINE, **typed):
    usual = {"name": "Seats", "provider": "openai", "amount": "1200", "start": "2026-06-01", "end": "2027-05-31"}
    return add_contract(books.tenant, by, contract=NewContract(**usual | {"to": "6000"} | typed))


def change(books, by=COMMAND_LINE, **typed):
    return change_contract(books.tenant, by, contract="Seats", change=Change(**typed), reason="")


def month_end(books, month):
    done = run("month-end", month, "--tenant", books.tenant.slug)
    assert done.exit_code == 0, done.output
    assert untied(books.tenant, month) == []
    assert not any(step.moves for step in plan_steps(books.tenant, month))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(1, 10**9), st.dates(date(2024, 1, 1), date(2028, 1, 1)), st.integers(0, 1200), st.data())
def test_a_schedule_adds_up_in_equal_months_and_a_change_keeps_the_past(units, start, days, data):
    smallest, end = data.draw(st.sampled_from([1, 100])), start + timedelta(days)
    cents, day = units * smallest, data.draw(st.dates(start, end))
    schedule, month = spread(cents, start, end, smallest), f"{day:%Y-%m}"
    assert sum(schedule.values()) == cents == earned(schedule, start, end, end, smallest)
    assert all(share >= 0 and share % smallest == 0 for share in schedule.values())
    assert units < 10**5 or len(set(list(schedule.values())[1:-1])) <= 1
    ended = respread(schedule, month, so_far := earned(schedule, start, end, day, smallest), start, day, smallest)
    assert sum(ended.values()) == so_far
    assert 0 <= ended.pop(month) <= schedule[month]
    assert ended == {each: share for each, share in schedule.items() if each < month}


def test_a_part_month_counts_by_its_days_and_the_last_takes_the_rounding():
    assert list(spread(120000, date(2026, 9, 16), date(2027, 9, 15)).values()) == [5000, *[10000] * 11, 5000]
    assert list(spread(10000, date(2026, 1, 1), date(2026, 3, 31), 100).values()) == [3300, 3300, 3400]


def test_the_worked_september_by_command_and_on_the_pages(books):
    open_departments(books, required=True)
    run("driver", "import", "headcount", books.file(HEADCOUNT))
    terms = "--provider openai --amount 144000 --start 2026-09-01 --end 2027-08-31 --to 6000 --driver headcount"
    assert run_json("contract", "add", "Seats", *terms.split())["status"] == "posted"
    assert untied(books.tenant, "2026-09") == [("Seats", 13200000, 14400000)]
    month_end(books, "2026-09")
    assert books.codings() == {"6000/ENG": "7200.00", "6000/SALES": "3000.00", "6000/SUPPORT": "1800.00"}
    assert run_json("contract", "list")["contracts"][0]["prepaid"] == books.balances()["1410"] == "132000.00"
    assert run_json("contract", "show", "seats")["schedule"][1]["left"] == "120000.00"
    assert scheduled(books.tenant, "2027-08", "2027-12")["2027-08", "openai", "6000/ENG"] == 720000
    row = sheet_rows(books.export("xlsx", month="2026-09"), "Prepaid contracts")[0]
    assert [row[title] for title in ("Paid", "Expensed", "Closing", "Difference")] == [144000, -12000, 132000, 0]

    browser, address = books.browser(), books.base + "contracts/1"
    assert "ties to the schedules" in browser.get(books.base + "clearing?month=2026-09").text
    page = browser.get(address)
    assert table_rows(page)[0] == ["Sep 2026", "12,000.00", "12,000.00", "132,000.00"]
    assert press(browser, address, page, "change-contract", amount="155,000").status_code == 302
    assert "changed while the page was open" in refusal(press(browser, address, page, "end-contract", day="2026-10-31"))
    assert "2026-10,13000.00" in b"".join(browser.get(address + "?download=csv")).decode()
    assert "Request 3 has since changed" in run("request", "reverse", 1, "--reason", "No").stderr
    assert books.verify()["valid"]


def test_a_late_contract_catches_up_and_changes_only_in_open_months(books):
    books.send(call("1"))
    books.close()
    add(books)
    assert "catching up 2026-06 (closed) on 2026-07-01" in plan_steps(books.tenant, "2026-07")[0].title
    month_end(books, "2026-07")
    assert "1410" not in books.balances(to="2026-06-30")
    assert books.balances(to="2026-07-31")["1410"] == "1000.00"
    with pytest.raises(Refused, match=r"200\.00 of this contract is expensed"):
        books.reverse(1)
    with pytest.raises(Refused, match="2026-06 is closed"):
        change(books, from_month="2026-06", amount="2400")
    recoding = change(books, from_month="2026-07", to="5100")
    month_end(books, "2026-07")
    assert books.balances()["5100"] == "100.00"
    books.reverse(recoding.request.seq)
    month_end(books, "2026-09")
    with pytest.raises(Refused, match=r"have taken 200\.00"):
        end_contract(books.tenant, COMMAND_LINE, contract=1, day="2026-08-31", refund="1100", reason="")
    end_contract(books.tenant, COMMAND_LINE, contract=1, day="2026-08-31", refund="600", reason="")
    month_end(books, "2026-09")
    assert books.balances() == {"2000": "-1.00", "2200": "-600.00", "6000": "600.00", "6900": "1.00"}


def test_a_month_in_arrears_reconciles_beside_usage_and_an_early_end_drops_the_rest(books):
    books.send(call("7"))
    browser, address = books.browser(), books.base + "contracts"
    typed = {"name": "Seats", "provider": "OpenAI", "amount": "1,200", "start": "2026-06-01", "end": "2027-05-31"}
    press(browser, address, browser.get(address), "add-contract", **typed, to="6000", billed="arrears")
    end_contract(books.tenant, COMMAND_LINE, contract=1, day="2026-09-15", reason="")
    books.invoice("107")
    month_end(books, "2026-06")
    assert books.bill()["state"] == "reconciled"
    [rolled] = run_json("reconcile", "2026-06", "--tenant", books.tenant.slug)["roll_forward"]
    assert (rolled["contracts"], rolled["settled"], rolled["closing"]) == ("100.00", "0.00", "107.00")
    month_end(books, "2026-11")
    assert books.balances() == {"2000": "-357.00", "6000": "350.00", "6900": "7.00"}


def test_without_figures_a_month_goes_to_its_own_coding_until_the_driver_has_some(books):
    open_departments(books)
    load = lambda text: run("driver", "import", "headcount", books.file(text), "--tenant", books.tenant.slug)  # noqa: E731
    load(HEADCOUNT)
    add(books, driver="Headcount")
    assert "has no figures, so 2026-06 is all on 6000" in plan_steps(books.tenant, "2026-06")[0].note
    month_end(books, "2026-06")
    load(HEADCOUNT + "2026-06,ENG,1\n")
    month_end(books, "2026-06")
    assert books.codings() == {"6000/ENG": "100.00"}


def test_a_prepayments_invoice_is_no_bill_even_while_its_contract_waits(books):
    ann, bob = (Actor.on_page(f"{name}@example.com", "approver") for name in ("ann", "bob"))
    books.require_approval()
    request, slug = add(books, ann, provider="acme").request.seq, ("--tenant", books.tenant.slug)
    listed = books.file("Vendor,Number,Period,Total\nAcme Inc.,A-1,2026-06,1200\n")
    said = run("invoice", "import", listed, *slug).stdout
    assert "No invoice was entered" in said and "waits for approval: line 2, Acme Inc.\n" in said
    approve(books.tenant, bob, request=request)
    books.invoice("1200", provider="acme")
    assert "a true-up would expense it twice" in run("month-end", "2026-06", "--dry-run", *slug).stdout
    assert "\\n" not in run("contract", "show", "Seats", *slug).stdout


def test_a_contract_counts_once_approved_and_leaves_the_tenants_own_1410_alone(books):
    create_account(books.tenant, COMMAND_LINE, code="1410", name="Deposits", type="asset")
    ann, bob = (Actor.on_page(f"{name}@example.com", "approver") for name in ("ann", "bob"))
    for typed, cause in [({"end": "2026-05-31"}, "before it starts"), ({"amount": "0"}, "above zero")]:
        with pytest.raises(InvalidInput, match=cause):
            add(books, **typed)
    books.require_approval()
    first = add(books, ann).request.seq
    assert standing_contracts(books.tenant) == []
    approve(books.tenant, bob, request=first)
    assert books.balances() == {"1411": "1200.00", "2200": "-1200.00"}
    assert [each.code for each in Chart(books.tenant).bearers() if each.type == "asset"] == ["1410"]
    one, other = (change(books, ann, amount=amount).request.seq for amount in ("1300", "1400"))
    approve(books.tenant, bob, request=one)
    with pytest.raises(Refused, match="has changed since"):
        approve(books.tenant, bob, request=other)
    for request in (one, first):
        approve(books.tenant, bob, request=books.reverse(request, ann).request.seq)
    assert (books.balances(), standing_contracts(books.tenant)) == ({}, [])
