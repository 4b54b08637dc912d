"""The checklist, the lock, late spend and reopening."""

import pytest
from django.db import DatabaseError, connection

from adjustments import services
from ledger.models import Entry, PeriodChange
from ledger.posting import sweep_rounding
from tests.books import at_once, call, run, run_json, sql
from tests.pages import csv_rows
from veritally.chains import guards
from veritally.core.errors import Forbidden, InvalidInput, Refused
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE


def test_each_open_item_stops_the_close_until_it_is_waived_with_a_reason(books):
    books.send(call("10.004"), call("0.004", agent="other"), call("1", currency="EUR"))
    books.require_approval()
    books.reclassify("6000", amount="1", by=books.member("preparer").actor)
    decisions, refused = books.decisions(), run_json("close", "2026-06")["error"]
    assert {item["name"]: item["done"] for item in refused["details"]["checklist"]} == {
        "chains": True, "rounding": True, "approvals": False, "held": False, "unallocated": False, "invoices": False,
    }  # fmt: skip
    assert (run("close", "2026-06", "--dry-run").exit_code, books.decisions()) == (1, decisions)
    with pytest.raises(InvalidInput, match="reason for waiving"):
        books.close(waive=" ")
    assert run("close", "2026-06", "--waive", "Known", "--as", "preparer@default.example").exit_code == 1

    closed = run_json("close", "2026-06", "--waive", "The auditor knows")
    row = books.chain("decisions")[-1]
    assert (row["action"], row["decisionReason"]) == ("veritally.period.close", "The auditor knows")
    recorded = {line["code"]: line["closing"] for line in row["outputs"]["result"]["trial_balance"]}
    assert (recorded["2000"], recorded["6990"]) == ("-10.01", "0.01")
    assert closed["heads"]["ledger"]["hash"] == row["outputs"]["heads"]["ledger"]["hash"] == books.verify()["head"]


def test_a_broken_chain_cannot_be_waived(books):
    books.send(call("1"))
    guards.remove_guards()
    sql("UPDATE ledger_entry SET agent = 'changed'")
    guards.install_guards()
    with pytest.raises(Refused, match=r"cannot be waived\. Ledger entry 1 was changed"):
        books.close()


def test_months_close_in_order_once_they_have_ended_and_reopen_in_reverse(books):
    books.enter("top-up", "5", day="2026-04-30")
    books.send(call("1"), call("2", "2026-08-01"))
    with pytest.raises(Refused, match="Close 2026-06 first"):
        books.close("2026-08")
    books.close("2026-06")
    books.close("2026-08")
    for attempt, cause in (
        (lambda: books.close("2026-07"), "already closed"),
        (lambda: books.close(f"{books.tenant.today():%Y-%m}"), "has not ended"),
        (lambda: books.reopen("2026-06"), "Reopen 2026-08 first"),
        (lambda: books.reopen("2026-09"), "not closed"),
        (lambda: books.enter("accrual", "1", account="6000"), "is closed"),
    ):
        with pytest.raises(Refused, match=cause):
            attempt()
    books.reopen("2026-08")
    books.send(call("4"))
    assert str(Entry.of(books.tenant).latest("seq").ts) == "2026-07-01"


def test_reopening_takes_a_second_person_whatever_the_threshold_and_keeps_the_earlier_close(books):
    books.send(call("1"))
    books.close()
    books.require_approval(threshold_cents=10**9)
    maker, checker = books.member("approver").actor, books.member("admin").actor
    request = books.reopen(by=maker).request.seq
    with pytest.raises(Forbidden, match="their own"):
        services.approve(books.tenant, maker, request=request)
    books.send(call("2"))
    assert "Approve and reopen" in books.browser().get(f"{books.base}requests/{request}").text
    services.approve(books.tenant, checker, request=request)
    books.send(call("4"))
    assert books.balances(month="2026-06")["6900"] == "5.00"
    books.close()
    assert [change.kind for change in PeriodChange.of(books.tenant).order_by("seq")] == ["close", "reopening", "close"]
    assert "Closed earlier by command line" in books.browser().get(books.base + "close?month=2026-06").text


def test_no_write_moves_a_closed_month_and_each_lands_on_the_first_open_day(books):
    books.load("id,date,provider,agent,cost\n1,2026-06-01,openai,a,10\n2,2026-06-02,openai,b,20\n")
    books.load("id,date,provider,cost\n3,2026-06-20,x,7\n")
    books.send(call("1", currency="EUR", provider="y"))
    books.reclassify("6000", agent="a")
    books.require_approval()
    maker, checker = books.member("preparer").actor, books.member("admin").actor
    waiting = books.reclassify("5100", agent="b", by=maker).request.seq
    books.close()
    closed = books.export("csv", month="2026-06")

    assert services.approve(books.tenant, checker, request=waiting).plan[0].ts == "2026-07-01"
    services.approve(books.tenant, checker, request=books.reverse(1, by=maker).request.seq)
    restated = books.load("id,date,provider,agent,cost\n1,2026-06-01,openai,a,11\n")
    assert restated["notes"] == ["1.00 belongs to a closed month, and is dated 2026-07-01."]
    undo_import(books.tenant, COMMAND_LINE, seq=2, reason="Not ours")
    books.term("rate", "2026-01-01", currency="EUR", rate="2")
    books.send(call("0.004", agent="c"), call("0.004", agent="d"))
    sweep_rounding(books.tenant, COMMAND_LINE)
    books.invoice("32")
    services.approve(books.tenant, checker, request=books.true_up("6000", by=maker).request.seq)
    services.approve(books.tenant, checker, request=books.enter("settlement", by=maker, day="2026-06-30").request.seq)

    assert books.export("csv", month="2026-06") == closed
    assert {row["Date"] for row in csv_rows(books.export("csv", **{"from": "2026-07-01"}))} == {"2026-07-01"}
    late = csv_rows(books.browser().get(books.base + "out-of-period?download=csv").getvalue())
    assert [(row["Usage date"], row["Kind"], row["Amount"]) for row in late] == [
        ("2026-06-01", "usage", "1.00"), ("2026-06-01", "usage", "2.00"), ("2026-06-20", "usage", "-7.00"),
        ("2026-06-30", "true-up", "0.99"), ("2026-06-30", "rounding", "0.01"),
    ]  # fmt: skip
    assert books.verify()["valid"]


def test_an_invoice_for_a_closed_month_holds_up_the_next_close_until_it_is_booked(books):
    books.send(call("1", provider="waived", gl="6000"))
    books.enter("accrual", "800", account="6000")
    books.close()
    books.invoice("830")
    assert ": 30.00 is unexplained" in books.browser().get(books.base + "reconciliation?month=2026-07").text
    with pytest.raises(Refused, match=r"close\. openai, 2026-06: 30\.00 is unexplained; the accrual of 800\.00"):
        books.close("2026-07", waive=None)
    books.true_up("6000")
    books.close("2026-07", waive=None)
    assert books.balances()["6000"] == "831.00"


def test_after_a_reopening_no_undo_or_offset_is_dated_before_what_it_takes_back(books):
    books.send(call("1000", gl="6000"), call("100", provider="b", gl="6000"))
    books.invoice("1450")
    books.true_up()
    books.close()
    books.load("id,date,provider,cost,gl\nlate,2026-06-29,openai,120,5100\n")
    books.invoice("150", provider="b")
    books.true_up(provider="b")
    books.reopen()
    undo_import(books.tenant, COMMAND_LINE, seq=1, reason="Not ours")
    books.send(call("20", provider="b", gl="6000"))
    assert books.balances(month="2026-06") == {"2000": "-1570.00", "6000": "1570.00"}
    assert books.balances() == {"2000": "-1600.00", "6000": "1600.00"}


def test_the_database_itself_refuses_a_posting_in_a_closed_month(books):
    books.send(call("1"), call("1", "2026-07-01"))
    books.reclassify("6000", months=["2026-06"])
    books.close()
    attempts = [
        "UPDATE ledger_dailybalance SET debit_cents = 5 WHERE day = '2026-06-01'",
        "UPDATE ledger_dailybalance SET day = '2026-06-15' WHERE day = '2026-07-01'",
        "UPDATE ledger_dailybalance SET day = '2026-07-15' WHERE day = '2026-06-01'",
        "DELETE FROM ledger_dailybalance",
        "INSERT INTO ledger_dailybalance (tenant_id, day, account, debit_cents, credit_cents) "
        "VALUES (1, '2026-06-30', '5100', 1, 0)",
    ]
    for table in ("ledger_entry", "adjustments_adjustment", "adjustments_move"):
        columns = [c.name for c in connection.introspection.get_table_description(connection.cursor(), table)]
        rest = ", ".join(f'"{column}"' for column in columns if column not in ("id", "seq"))
        attempts.append(f"INSERT INTO {table} (seq, {rest}) SELECT 100, {rest} FROM {table} WHERE seq = 1")
    for attempt in attempts:
        with pytest.raises(DatabaseError, match="that month is closed"):
            sql(attempt)
    assert books.verify()["valid"]


def test_a_posting_that_races_a_close_lands_wholly_before_it_or_in_the_next_period(books):
    books.send(call("1"))

    def sender(number):
        return lambda: [
            books.send(*(call("1", f"2026-06-{day:02}", agent=f"{number}-{n}") for day in (1, 15, 30)))
            for n in range(6)
        ]

    closed, *sent = at_once(books.close, *map(sender, range(4)))
    assert not [result for result in (closed, *sent) if isinstance(result, Exception)]
    for entry in Entry.of(books.tenant):
        assert str(entry.ts) == (str(entry.usage_day) if entry.decision < closed.change.decision else "2026-07-01")
    recorded = {line["code"]: line["closing"] for line in closed.record["trial_balance"] if line["closing"] != "0.00"}
    assert (books.balances(month="2026-06"), books.balances()["6900"]) == (recorded, "73.00")
