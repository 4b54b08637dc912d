"""Files whose calls are stored in blocks before the lock is taken, and previews, which take no lock."""

import multiprocessing
import random
import sqlite3
import threading
from contextlib import closing, contextmanager

import psycopg
import pytest
from django.db import DatabaseError, connection

from ledger import positions, posting
from ledger.models import Entry, Position
from tests.books import Books, at_once, call, counts, everything_stored, sql
from tests.environment import SERVER_URL, database_url
from tests.rewriting import unguarded
from veritally.blocks.models import Block, IdentityKey, Row
from veritally.chains import engine, write_behind
from veritally.core.errors import InvalidInput, Unavailable
from veritally.ingest import staging
from veritally.ingest.loading import load
from veritally.ingest.models import Import, Usage
from veritally.ingest.overlap.choices import Choice
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE

HEADER = "id,date,provider,model,agent,cost,currency,input_tokens,output_tokens,gl\n"


@pytest.fixture
def in_blocks(monkeypatch):
    """Any file counts as large, and is prepared in this process."""
    monkeypatch.setattr(load, "LARGE", 1)
    monkeypatch.setattr(load, "cores", lambda: 1)
    monkeypatch.setattr(staging, "_CHARGES_PER_BATCH", 7)
    monkeypatch.setattr(engine, "_WINDOW", 10)
    monkeypatch.setattr(write_behind, "_ROWS_TOGETHER", 5)
    monkeypatch.setattr(positions, "_MANY", 0)
    monkeypatch.setattr(posting, "_ENTRIES_PER_INSERT", 2)
    monkeypatch.setattr(engine, "give_way", lambda seconds=0: None)


def calls(numbers, cost="1.25"):
    return HEADER + "".join(f"c{n},2026-06-0{n % 3 + 1},openai,gpt-4o,bot {n % 2},{cost},,,,\n" for n in numbers)


def mixed(rng, rows=60):
    """New calls, repeats, larger and smaller amounts, refunds, rows to price or hold, and text that JSON escapes."""

    def row():
        n = rng.randrange(150)
        cost = rng.choice([f"0.0{n:03}"] * 6 + ["5", "-1", ""])
        id, currency = rng.choice([f"c{n} %d\x01é"] * 9 + [""]), rng.choice([""] * 19 + ["EUR"])
        gl = rng.choice([""] * 30 + ["6000"] * 9 + ["none"])
        return f"{id},2026-0{n % 2 + 5}-0{n % 3 + 1},openai,gpt-4o,bot {n % 4},{cost},{currency},{n}00,7,{gl}\n"

    return HEADER + "".join(row() for _ in range(rows))


def facts(books):
    rows = Usage.of(books.tenant).values_list("identity", "day", "effect", "nanos", "input_tokens", "detail")
    return (
        sorted(map(repr, rows)),
        books.balances(),
        sorted(repr((row.identity, row.nanos, row.message)) for row in books.held()),
    )


def figures(result):
    return {name: value for name, value in result.items() if name not in ("import", "entries", "lines")}


def undo_last(books):
    undo_import(books.tenant, COMMAND_LINE, seq=Import.of(books.tenant).latest("seq").seq, reason="A mistake")


@pytest.mark.parametrize("seed", range(2))
def test_blocks_and_previews_give_what_booking_under_the_lock_gives(books, in_blocks, monkeypatch, seed):
    rng, ordinary = random.Random(seed), Books()
    for overlap in (Choice.POST, Choice.POST, Choice.REPLACE):
        content = mixed(rng)
        monkeypatch.setattr(load, "LARGE", 10**9)
        expected = ordinary.load(content, overlap=overlap)
        monkeypatch.setattr(load, "LARGE", 1)
        assert figures(books.load(content, overlap=overlap, dry_run=True)) == figures(expected)
        assert figures(books.load(content, overlap=overlap)) == figures(expected)
        assert facts(books) == facts(ordinary)
    assert Block.of(books.tenant).exists() and not Block.of(books.tenant).filter(decision=None).exists()
    undo_last(books), undo_last(ordinary)
    assert facts(books) == facts(ordinary)
    assert books.verify()["valid"]


def test_calls_in_blocks_are_known_to_live_usage_and_listed_in_order(books, in_blocks):
    books.send(call("1", id="first"), feed="generic")
    books.load(calls(range(40)))
    assert counts(books.send(call("1.25", id="c3", agent="bot 1"), call("1", id="last"), feed="generic")) == {
        "accepted": 1,
        "duplicates": 1,
    }
    api, address, seqs = books.api(), "/v1/usage?limit=9", []
    while address:
        page = api.get(address).json()
        seqs, address = seqs + [row["seq"] for row in page["results"]], page["next"]
    assert seqs == list(range(1, 43))


def test_what_is_written_after_the_calls_were_stored_still_counts_once(books, in_blocks, monkeypatch):
    def meanwhile(seconds=None):
        if seconds:
            return
        monkeypatch.setattr(engine, "give_way", lambda seconds=0: None)
        assert Row.objects.count() == 30 and books.balances() == {} and books.usage() == []
        assert books.verify()["valid"]
        books.send(call("1.25", id="c3", agent="bot 1"), feed="generic")

    monkeypatch.setattr(engine, "give_way", meanwhile)
    assert counts(books.load(calls(range(30)))) == {"accepted": 29, "duplicates": 1}
    assert books.balances()["6900"] == "37.50" and books.verify()["valid"]


def test_two_imports_that_race_over_the_same_ids_count_each_once(books, monkeypatch):
    monkeypatch.setattr(load, "LARGE", 10)
    files = [calls(range(60)), calls(range(30, 90))]
    results = at_once(*(lambda file=file: Books.existing("default").load(file) for file in files))
    assert sorted(result["duplicates"] for result in results) == [0, 30]
    assert books.balances()["6900"] == "112.50" and books.verify()["valid"]


def test_a_write_that_fails_behind_the_booking_stores_nothing_after_it(books, in_blocks, monkeypatch):
    insert, tried = engine.insert_columns, []

    def failing(model, columns):
        if threading.current_thread() is not threading.main_thread():
            tried.append(model)
            if model is Entry:
                raise DatabaseError("the disk is full")
        insert(model, columns)

    before = everything_stored()
    with monkeypatch.context() as full, pytest.raises(DatabaseError, match="disk is full"):
        full.setattr(engine, "insert_columns", failing)
        books.load(calls(range(30)))
    assert tried.index(Entry) == len(tried) - 1 and everything_stored() == before
    assert counts(books.load(calls(range(30)))) == {"accepted": 30} and books.verify()["valid"]


def test_a_month_that_an_import_comes_back_to_keeps_its_positions(books, in_blocks):
    rows = "".join(f"c{n},2026-0{n % 3 + 4}-01,openai,gpt-4o,bot,0.004,,,,\n" for n in range(9))
    books.load(HEADER + rows)
    books.load(HEADER + rows.replace("c", "d").replace("-01,", "-02,"))
    assert Position.of(books.tenant).count() == 3
    assert books.balances()["6900"] == "0.06" and books.verify()["valid"]


def test_an_import_whose_second_process_is_killed_says_so_and_books_nothing(books, monkeypatch):
    def killing(seconds=0):
        for process in multiprocessing.active_children():
            process.kill()
            process.join()

    monkeypatch.setattr(load, "LARGE", 10)
    monkeypatch.setattr(load, "cores", lambda: 2)
    monkeypatch.setattr(engine, "give_way", killing)
    with pytest.raises(Unavailable, match="Nothing changed"):
        books.load(calls(range(30)))
    assert books.usage() == [] and not Row.objects.exists() and books.verify()["valid"]


def interrupted(seconds=0):
    raise KeyboardInterrupt


def test_blocks_that_were_never_published_are_cleared_away(books, in_blocks, monkeypatch):
    monkeypatch.setattr(staging, "_CHARGES_IN_MEMORY", 10)
    with pytest.raises(InvalidInput):
        books.load(calls(range(30)) + "c99,no date,openai,gpt-4o,bot,1,,,,\n")
    assert not Row.objects.exists()

    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        killed.setattr(load.Load, "_clear", lambda self: None)
        killed.setattr(engine, "give_way", interrupted)
        books.load(calls(range(30)))
    assert Row.objects.count() == IdentityKey.objects.count() == 30 and books.usage() == []
    assert counts(books.load(calls(range(5)))) == {"accepted": 5}
    assert Row.objects.count() == IdentityKey.objects.count() == 5


def test_the_database_refuses_to_change_a_published_block_and_verification_sees_an_edit(books, in_blocks):
    books.load(calls(range(10)))
    edits = {"block": "day = '2026-06-09'", "row": "nanos = 1", "caller": "position = 1", "identitykey": "key = 1"}
    for table, edit in edits.items():
        wipe = f"TRUNCATE blocks_{table}" if SERVER_URL else f"REPLACE INTO blocks_{table} SELECT * FROM blocks_{table}"
        for statement in (f"UPDATE blocks_{table} SET {edit}", f"DELETE FROM blocks_{table}", wipe):
            with pytest.raises(DatabaseError, match="never changed"):
                sql(statement)
    with unguarded():
        sql("UPDATE blocks_row SET identity = 'another' WHERE identity = 'c4'")
    assert not books.verify()["valid"]


@contextmanager
def another_writer():
    name = connection.settings_dict["NAME"]
    with closing(psycopg.connect(database_url(name)) if SERVER_URL else sqlite3.connect(name)) as other:
        other.execute("SELECT 1 FROM tenants_tenant FOR UPDATE" if SERVER_URL else "BEGIN IMMEDIATE")
        yield


def test_a_preview_needs_no_lock_and_stores_nothing(books):
    books.load(calls(range(6)))
    books.invoice("10")
    books.true_up()
    before, file = everything_stored(), calls(range(3, 9), cost="1.50") + "x,2026-06-01,openai,gpt-4o,bot,1,EUR,,,\n"
    sql("SET statement_timeout = 20000" if SERVER_URL else "PRAGMA busy_timeout = 0")
    with another_writer():
        previewed = books.load(file, dry_run=True)
    assert everything_stored() == before
    assert counts(previewed) == {"accepted": 3, "restated": 3, "held": 1}
    assert previewed | {"import": 2} == books.load(file)
