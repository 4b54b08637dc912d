"""Large books are checked a page at a time, in several processes. That must find just what the plain walk finds."""

import os
from contextlib import nullcontext
from operator import call as call_it

import orjson
import pytest
from django.db import connection
from hypothesis import given, strategies

from tests.books import at_once, call, sql
from tests.rewriting import unguarded
from veritally.audit import records, verification
from veritally.audit.verification import verify
from veritally.blocks.models import SPAN, Block
from veritally.chains import columns, engine, sharing
from veritally.ingest.loading import load
from veritally.ingest.models import Usage

EDITS = {
    "ledger_entry": [
        "UPDATE ledger_entry SET agent = 'x' WHERE seq = 5",
        "UPDATE ledger_entry SET position = -1 WHERE seq = 5",
        "UPDATE ledger_entry SET seq = 0 WHERE seq = 1",
        "DELETE FROM ledger_entry WHERE seq = 4",
    ],
    "ledger_position": [
        "UPDATE ledger_position SET exact_nanos = exact_nanos + 1 WHERE seq = 2",
        "UPDATE ledger_position SET posted_cents = 0 WHERE seq = 13",
        "UPDATE ledger_position SET last_posted = NULL WHERE seq = 6",
        "UPDATE ledger_position SET last_posted = '2026-06-30' WHERE seq = 6",
    ],
    "ledger_dailybalance": ["UPDATE ledger_dailybalance SET debit_cents = 7"],
    "blocks_row": [
        "UPDATE blocks_row SET nanos = 1 WHERE identity = 'c4'",
        "DELETE FROM blocks_row WHERE identity = 'c4'",
        "INSERT INTO blocks_row (id, caller, nanos) VALUES ({start} + 100, {start}, 1)",
    ],
    "blocks_caller": [
        "UPDATE blocks_caller SET position = 99 WHERE id = {start}",
        "DELETE FROM blocks_caller WHERE id = {start}",
        "INSERT INTO blocks_caller (id, position) VALUES ({start} + 100, 1)",
    ],
    "blocks_block": [
        "UPDATE blocks_block SET last_seq = last_seq + 1",
        "UPDATE blocks_block SET first_seq = first_seq - 1, last_seq = last_seq - 1 WHERE first_seq > 1",
        "UPDATE blocks_block SET decision = NULL WHERE first_seq = 1",
        "DELETE FROM blocks_block WHERE first_seq = 1",
        "INSERT INTO blocks_block SELECT id + 100, {rest} FROM blocks_block",
    ],
}
OF_ANOTHER_TYPE = {
    "ledger_entry": [
        f"UPDATE ledger_entry SET {change} WHERE seq = 2"
        for change in ("policy = x'00'", "amount_cents = 2.5", "amount_cents = 9e999", "seq = 2.5", "seq = 'x'")
    ],
    "ledger_position": [
        "UPDATE ledger_position SET exact_nanos = exact_nanos + 0.5 WHERE seq = 1",
        "UPDATE ledger_position SET exact_nanos = substr(exact_nanos, 1, 1) || '_' || substr(exact_nanos, 2)",
        "UPDATE ledger_position SET last_posted = replace(last_posted, '-', '') WHERE seq = 2",
    ],
    "blocks_row": ["UPDATE blocks_row SET item = x'00'", "UPDATE blocks_row SET input_tokens = 9e999"],
}


@pytest.fixture
def large(books, monkeypatch):
    """Pages of three rows, over blocks and rows stored whole, with names that JSON escapes."""
    monkeypatch.setattr(load, "LARGE", 1)
    monkeypatch.setattr(load, "cores", lambda: 1)
    monkeypatch.setattr(engine, "give_way", lambda seconds=0: None)
    monkeypatch.setattr(records, "PAGE", 3)
    monkeypatch.setattr(verification, "_MANY_ROWS", 0)
    rows = "".join(f"c{n},2026-06-0{n % 3 + 1},x,b\\{n} é€😀 %s,1.2{n}\n" for n in range(12))
    books.load("id,date,provider,agent,cost\n" + rows)
    books.send(call("2"))
    return books


@pytest.fixture
def helped(monkeypatch):
    """One real helper serves all of a test's walks, and has started before the first."""
    monkeypatch.setattr(sharing, "cores", lambda: 2)
    with sharing.helpers() as helpers:
        helpers.begin(int)()
        monkeypatch.setattr(helpers, "begin", lambda job, begin=helpers.begin: [begin(job)()].pop)
        monkeypatch.setattr(sharing, "helpers", lambda: nullcontext(helpers))
        yield helpers


def test_shared_work_comes_back_in_order(database, helped):
    assert list(helped.each(str, range(200))) == list(map(str, range(200)))
    processes = set(helped.each(call_it, [os.getpid] * 200))
    assert (len(processes), os.getpid() in processes) == (2, True)


def test_every_edit_is_reported_as_the_plain_walk_reports_it(large, helped, monkeypatch):
    fields = [
        column.name for column in connection.introspection.get_table_description(connection.cursor(), "blocks_block")
    ]
    names = {"start": Block.of(large.tenant).earliest("id").pk * SPAN, "rest": ", ".join(fields[1:])}
    with unguarded():
        monkeypatch.setattr(verification, "guard_problems", list)
        for table, statements in [*EDITS.items(), *(OF_ANOTHER_TYPE.items() if engine.is_sqlite() else ())]:
            sql(f"CREATE TEMPORARY TABLE kept AS SELECT * FROM {table}")
            for statement in statements:
                sql(statement.format(**names))
                ahead = verify(large.tenant).as_json()
                with monkeypatch.context() as patch:
                    patch.setattr(verification, "_MANY_ROWS", 10**9)
                    patch.setattr(records, "PAGE", 10**9)
                    assert (ahead, ahead["valid"]) == (verify(large.tenant).as_json(), False), statement
                sql(f"DELETE FROM {table}")
                sql(f"INSERT INTO {table} SELECT * FROM kept")
            sql("DROP TABLE kept")
        assert verify(large.tenant).valid


@pytest.mark.only_on("sqlite")
@pytest.mark.parametrize("looks_for_blobs", [False, True])
def test_sqlite_writes_any_text_as_a_digest_does(books, monkeypatch, looks_for_blobs):
    monkeypatch.setattr(columns, "_TAKES_BLOBS_FOR_JSON", looks_for_blobs or columns._TAKES_BLOBS_FOR_JSON)
    books.send(call("2"))

    @given(strategies.text() | strategies.text(strategies.characters(max_codepoint=0xA0)))
    def check(text):
        connection.cursor().execute("UPDATE ingest_usage SET item = %s", [text])
        found = columns.read_written(Usage, books.tenant.pk, ("seq", "item", "nanos"), range(1, 2), ["position"])
        assert found == (orjson.dumps([[1, text, "2000000000"]]), [[1]])

    with unguarded():
        check()
        sql("UPDATE ingest_usage SET item = x'00'")
        assert columns.read_written(Usage, books.tenant.pk, ("seq", "item"), range(1, 2), []) is None


def test_writes_during_the_walk_neither_wait_nor_fail_it(large, helped, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(verification, "position_problems", None)  # Intact totals are confirmed in passing.
        before, told = verify(large.tenant).as_json(), []

    def write(done, total):
        told.append((done, total))
        if len(told) == 1:
            at_once(lambda: large.send(call("3")))

    assert (verify(large.tenant, progress=write).as_json(), before["valid"]) == (before, True)
    assert (told, told[-1][0]) == (sorted(told), told[-1][1])
    assert verify(large.tenant).as_json()["entries_checked"] == before["entries_checked"] + 1
