from datetime import timedelta

import pytest
from django.utils import timezone

from tests.books import call, sql
from veritally import tasks
from veritally.audit import status
from veritally.audit.models import LastCheck
from veritally.audit.status import chain_status, verify_now
from veritally.chains import guards


@pytest.fixture
def large(books, monkeypatch):
    """Books too large to be walked during a page view."""
    monkeypatch.setattr(status, "QUICK_RECORDS", 100)
    books.send(*[call("1")] * 100)
    return books


def edit_entry(seq, agent):
    guards.remove_guards()
    sql("UPDATE ledger_entry SET agent = %s WHERE seq = %s", agent, seq)
    guards.install_guards()


def shown(books):
    body = chain_status(books.tenant).as_json()
    return body["state"], body["valid"]


def test_large_books_have_their_totals_checked_beside_the_walk(books, monkeypatch):
    monkeypatch.setattr("veritally.audit.verification._MANY_ROWS", 0)
    books.send(call("1"))
    assert books.verify()["valid"]
    sql("UPDATE ledger_dailybalance SET debit_cents = 7")
    assert [problem["code"] for problem in books.verify()["problems"]] == ["wrong_summary"]


def test_small_books_are_walked_on_every_view(books):
    books.send(call("1"))
    assert shown(books) == ("verified", True)
    edit_entry(1, "changed")
    assert shown(books) == ("broken", False)


def test_unchecked_or_stale_books_are_never_shown_as_verified(large):
    assert shown(large) == ("unchecked", None)
    tasks.check_chains()
    assert shown(large) == ("verified", True)
    large.send(*[call("1")] * 100)
    assert shown(large) == ("stale", None)
    tasks.check_chains()
    assert "2 entries, 0 adjustments and 3 decisions" in chain_status(large.tenant).summary
    LastCheck.of(large.tenant).update(walked_at=timezone.now() - timedelta(hours=25))
    assert shown(large) == ("stale", None)


def test_new_rows_are_checked_on_top_of_the_last_full_walk(large):
    verify_now(large.tenant)
    large.send(call("1"))
    assert "and only newer rows" in chain_status(large.tenant).summary
    large.send(call("1"))
    edit_entry(3, "changed")
    LastCheck.of(large.tenant).update(guards=guards.guards_mark())
    assert chain_status(large.tenant).report["first_broken_seq"] == 3


def test_broken_stays_until_a_full_walk_passes(large):
    edit_entry(1, "changed")
    verify_now(large.tenant)
    edit_entry(1, "bot")
    large.send(call("1"))
    assert shown(large) == ("broken", False)
    verify_now(large.tenant)
    assert shown(large) == ("verified", True)
