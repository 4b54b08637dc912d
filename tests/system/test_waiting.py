"""While an import holds a tenant's lock, others wait and then succeed. The import is held open, never timed."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial

import pytest
import requests
from django.db import connection

from tests.books import Books, call, sql
from tests.outside import http, serving
from tests.stack import session, signed_in, submit
from veritally.chains.engine import is_sqlite
from veritally.ingest.files.services import import_files
from veritally.server import queues
from veritally.tenants.roles import COMMAND_LINE

CROWD = 120
"""More than PostgreSQL's default of 100 connections, and than any pool of threads in the server."""
QUESTION = {"agent": "bot", "model": "gpt-4o", "estimate": "1"}


@contextmanager
def long_import(books):
    """A real import that has booked its row, and commits when the block ends."""
    path, booked, finish = (
        books.file("date,provider,cost\n2026-06-01,cursor,100\n"),
        threading.Event(),
        threading.Event(),
    )

    def work():
        try:
            files = [(path.name, path)]
            import_files(books.tenant, COMMAND_LINE, files=files, before_commit=lambda _: (booked.set(), finish.wait()))
        finally:
            connection.close()

    with ThreadPoolExecutor() as thread:
        importing = thread.submit(work)
        try:
            assert booked.wait(60)
            yield
        finally:
            finish.set()
        importing.result()


def test_a_crowd_of_writers_waits_for_an_import_and_holds_up_no_reader(books):
    other, email = Books("other"), books.member("admin").user.email
    key, second_key, others_key = books.key(), books.key("ingest"), other.key()
    with serving() as server, ThreadPoolExecutor(CROWD + 10) as clients:
        browser, usage = signed_in(server.url, email), f"{server.url}/v1/usage"
        tool = {"name": "ask_gate", "arguments": QUESTION}
        over_mcp = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}
        as_json = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        with long_import(books):
            writers = [
                *(clients.submit(http, usage, call("1", id=str(n)), [key, second_key][n % 2]) for n in range(CROWD)),
                clients.submit(http, f"{server.url}/v1/gate", QUESTION, key),
                clients.submit(http, f"{server.url}/mcp", over_mcp, key, as_json),
            ]
            form = clients.submit(submit, browser, f"{server.url}{books.base}settings", name="New")
            with pytest.raises(requests.Timeout):  # One that gives up must not stall the rest. It sends again below.
                session(key).post(usage, json=call("1", id="impatient"), timeout=(60, 1))
            independent = [
                clients.submit(signed_in, server.url, email),
                clients.submit(http, usage, call("7"), others_key),
                clients.submit(other.load, "date,provider,cost\n2026-06-02,cursor,2\n"),
            ]

            assert http(f"{server.url}/healthz") == (200, {"status": "ok"})
            assert http(f"{server.url}/v1/usage", key=key) == (200, {"results": [], "next": None})
            for page in ("", "journal", "import"):
                assert browser.get(server.url + books.base + page, timeout=60).status_code == 200
            if not is_sqlite():
                assert not wait(independent, timeout=60).not_done
                assert other.balances()["6900"] == "9.00"
                [(connections,)] = sql("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
                assert connections < queues.MAX_WRITERS
            assert not any(writer.done() for writer in writers)

        assert [writer.result()[0] for writer in writers] == [200] * len(writers)
        assert json.loads(writers[-1].result()[1]["result"]["content"][0]["text"])["decision"] == "allow"
        assert form.result().status_code < 500
        assert [each.exception() for each in independent] == [None] * 3
        assert http(usage, call("1", id="impatient"), key)[0] == 200
    assert (books.balances()["6900"], other.balances()["6900"]) == (f"{CROWD + 101}.00", "9.00")
    assert books.verify()["valid"]


def test_a_wait_that_runs_out_says_so_and_stores_nothing(books, monkeypatch):
    key = books.key()
    monkeypatch.setenv("VERITALLY_LOCK_WAIT_SECONDS", "1")
    with serving(may_log=True) as server, ThreadPoolExecutor(8) as clients:
        send = partial(http, f"{server.url}/v1/usage", call("1"), key)
        with long_import(books):
            answers = [each.result() for each in [clients.submit(send) for _ in range(8)]]
        assert {(status, body["error"]["code"]) for status, body in answers} == {(503, "busy")}
        assert send()[0] == 200
    assert books.balances()["6900"] == "101.00"
