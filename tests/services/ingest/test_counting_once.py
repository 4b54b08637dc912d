import pytest
from django.db import connection, transaction

from ledger.accounts import create_account
from ledger.attribution import add_rule
from tests.books import Books, call, counts
from veritally.ingest.held.services import accept_conflicts, dismiss_held, retry_held
from veritally.ingest.history import open_held_rows
from veritally.ingest.overlap.finding import Choice
from veritally.ingest.undo import undo_import
from veritally.policies.rules import Rule
from veritally.tenants.roles import COMMAND_LINE


def test_a_replay_adds_nothing_not_even_a_decision(books):
    assert counts(books.send(call("1", id="a"), call("1.00", id="a"))) == {"accepted": 1, "duplicates": 1}
    assert counts(books.send(call("1", id="a"))) == {"duplicates": 1}
    assert (books.balances()["6900"], books.decisions()) == ("1.00", 2)


@pytest.mark.parametrize("no_id", [None, "", "None", "null", "N/A", "-"])
def test_rows_without_an_id_are_each_a_charge(books, no_id):
    books.send(call("1", id=no_id), call("1", id=no_id))
    books.send(call("1", id=no_id))
    assert books.balances()["6900"] == "3.00"


def test_a_restatement_posts_the_difference_where_the_row_was_booked(books):
    books.send(call("1", id="a"))
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Later", "6000", {}))
    result = books.send(call("1.25", id="a"), call("1.75", id="a"))
    assert (counts(result), result["exact_total"]) == ({"restated": 2}, "0.75")
    assert books.balances() == {"2000": "-1.75", "6900": "1.75"}


@pytest.mark.parametrize(
    "change",
    [
        {"cost": "0.99"},
        {"date": "2026-07-01"},
        {"provider": "google"},
        {"model": "o3"},
        {"agent": "other", "cost": "9"},
    ],
)
def test_a_known_id_that_differs_is_held_once_as_a_conflict(books, change):
    books.send(call("1", id="a"))
    for _ in range(2):
        assert books.send(call("1", id="a") | change)["held_reasons"] == {"conflict": 1}
    assert (books.balances()["6900"], open_held_rows(books.tenant).count()) == ("1.00", 1)


def test_ids_are_matched_within_one_feed_of_one_tenant(books):
    books.send(call("1", id="a"))
    assert counts(Books().send(call("1", id="a"))) == {"accepted": 1}
    assert counts(books.send(call("1", id="a"), feed="Gateway")) == {"accepted": 1}
    assert counts(books.send(call("1", id="a"), feed=" gateway")) == {"duplicates": 1}
    assert counts(
        books.load("id,date,provider,model,agent,cost\na,2026-06-01,OpenAI,gpt-4o,bot,1\n", overlap=Choice.POST)
    ) == {"duplicates": 1}


def test_what_cannot_be_booked_is_held_and_never_zero(books):
    result = books.send(
        call(None, model="ours", input_tokens=10), call("1", currency="eur"), call("1", gl="7777"), call("1", gl="2000")
    )
    assert result["held_reasons"] == {"no price": 1, "no exchange rate": 1, "no usable account": 2}
    assert books.chain("ledger") == []
    assert books.verify()["valid"]


def test_held_rows_post_once_their_account_exists_and_can_be_dismissed(books):
    books.send(call("1", gl="7777"), call("2", gl="8888"), call(None, model="ours", input_tokens=10))
    assert (retry_held(books.tenant, COMMAND_LINE).held, books.decisions()) == (3, 2)
    create_account(books.tenant, COMMAND_LINE, code="7777", name="New")
    assert counts(retry_held(books.tenant, COMMAND_LINE).as_json()) == {"accepted": 1, "held": 2}
    assert retry_held(books.tenant, COMMAND_LINE).accepted == 0
    assert dismiss_held(books.tenant, COMMAND_LINE, seqs=None, reason="Not ours") == 2
    assert (books.balances()["7777"], open_held_rows(books.tenant).count()) == ("1.00", 0)
    assert books.verify()["valid"]


def test_a_held_row_that_was_booked_meanwhile_leaves_the_queue(books):
    books.send(call("1", id="a", gl="7777"))
    create_account(books.tenant, COMMAND_LINE, code="7777", name="New")
    books.send(call("1", id="a", gl="7777"))
    assert (open_held_rows(books.tenant).count(), retry_held(books.tenant, COMMAND_LINE).rows) == (0, 0)
    assert books.balances()["7777"] == "1.00"


def test_a_dry_run_reports_everything_and_stores_nothing(books):
    content = "date,cost\n2026-06-01,1.005\n"
    rehearsed = books.load(content, dry_run=True)
    assert books.decisions() == 1
    assert books.load(content) == rehearsed | {"import": 1}


def test_an_id_repeated_in_one_file_with_a_larger_amount_is_pointed_out(books):
    result = books.load("id,date,cost\nINV-1,2026-06-01,5\nINV-1,2026-06-01,7\n")
    assert (result["exact_total"], "give each its own id" in result["notes"][0]) == ("7.00", True)


def test_a_smaller_amount_can_be_accepted_and_undone(books):
    books.send(call("5", id="a"))
    books.send(call("3", id="a"))
    result = accept_conflicts(books.tenant, COMMAND_LINE, seqs=[1], reason="Credit note")
    assert (result.restated, books.balances()["6900"], books.held()) == (1, "3.00", [])
    assert counts(books.send(call("3", id="a"))) == {"duplicates": 1}
    undo_import(books.tenant, COMMAND_LINE, seq=1, reason="No")
    assert (books.balances()["6900"], len(books.held()), books.verify()["valid"]) == ("5.00", 1, True)


def test_a_reused_id_can_be_accepted_as_another_call_and_is_then_known(books):
    books.send(call("5", id="a"), call("3", "2026-06-02", id="a"))
    accept_conflicts(books.tenant, COMMAND_LINE, seqs=[1], reason="The counter restarted")
    assert counts(books.send(call("5", id="a"), call("3", "2026-06-02", id="a"))) == {"duplicates": 2}
    assert (books.balances()["6900"], books.held()) == ("8.00", [])


def test_a_dismissed_conflict_is_not_raised_again(books):
    books.send(call("5", id="a"), call("3", id="a"))
    dismiss_held(books.tenant, COMMAND_LINE, seqs=[1], reason="Older")
    assert books.send(call("3", id="a"))["skipped_reasons"] == {"a conflict that was dismissed before": 1}
    assert counts(books.send(call("2", id="a"))) == {"held": 1}


@pytest.mark.only_on("postgresql")
def test_looking_for_duplicates_leaves_the_planner_as_it_was(books):
    with transaction.atomic(), connection.cursor() as cursor:
        assert counts(books.send(call("1", id="a"))) == {"accepted": 1}
        cursor.execute("SELECT name FROM pg_settings WHERE name ~ '^(jit|enable_)' AND setting <> reset_val")
        assert cursor.fetchall() == []
