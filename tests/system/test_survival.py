"""Killed processes and a full disk. benchmarks/crashes.py is the long form of the first."""

import os
import resource
from functools import partial

import pytest
from django.db import connection

from benchmarks.crashes import crash
from tests.books import call, run, sql
from tests.outside import http, serving, start
from tests.stack import signed_in, submit
from veritally.ingest.models import Upload

NO_LIMIT = resource.RLIM_INFINITY
LARGE_FILE = "id,date,provider,cost\n" + "".join(f"{n:0200},2026-06-01,cursor,0.01\n" for n in range(15_000))


@pytest.mark.only_on("sqlite")
def test_killing_the_server_and_an_import_loses_nothing():
    result = crash(2, seed=1, sqlite=True, file_rows=2000)
    assert (result["kills"], result["faults"]) == ({"import": 1, "server": 1}, [])
    assert {"gate", "import", "retried", "upload"} <= result["acknowledged"].keys()


@pytest.mark.only_on("postgresql")
@pytest.mark.needs("initdb", "redis-server")
def test_killing_the_server_a_worker_an_import_and_postgresql_loses_nothing():
    result = crash(4, seed=1, sqlite=False, file_rows=2000)
    assert (result["kills"], result["faults"]) == ({"import": 1, "postgresql": 1, "server": 1, "worker": 1}, [])
    assert {"gate", "import", "retried", "upload"} <= result["acknowledged"].keys()


@pytest.mark.only_on("sqlite")
def test_an_import_that_fills_the_database_says_so_and_works_once_there_is_room(books):
    path = books.file(LARGE_FILE)
    sql(f"PRAGMA max_page_count = {sql('PRAGMA page_count')[0][0] + 50}")
    refused = run("import", path)
    assert (refused.exit_code, "The disk is full" in refused.stderr, books.balances()) == (1, True, {})
    connection.close()
    assert run("import", path).exit_code == 0
    assert (books.balances()["6900"], books.verify()["valid"]) == ("150.00", True)


@pytest.mark.only_on("sqlite")
@pytest.mark.needs("prlimit")
def test_a_server_whose_files_cannot_grow_says_so_and_recovers_by_itself(books, database):
    key, email = books.key(), books.member("admin").user.email
    calls = [call("0.01", id=f"{n:0200}") for n in range(3000)]
    with serving(may_log=True) as server:
        browser = signed_in(server.url, email)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1 << 20, NO_LIMIT))
        for route, body in (("usage", calls), ("imports", LARGE_FILE.encode()[: 2 << 20])):
            status, answer = http(f"{server.url}/v1/{route}", body, key)
            assert (status, answer["error"]["code"]) == (503, "disk_full")
        for size in (2 << 20, len(LARGE_FILE)):  # Django keeps the first in memory, and the second in a file.
            page = submit(browser, f"{server.url}{books.base}import", {"files": ("a.csv", LARGE_FILE[:size])})
            assert (page.status_code, "The disk is full" in page.text) == (503, True)
        assert (books.balances(), Upload.all_tenants.count(), list(database.glob("uploads/*"))) == ({}, 0, [])

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (NO_LIMIT, NO_LIMIT))
        assert http(f"{server.url}/v1/usage", calls, key)[0] == 200
    assert (books.balances()["6900"], books.verify()["valid"]) == ("30.00", True)


def test_a_backup_without_room_says_so_and_leaves_no_file(books, tmp_path):
    books.invoice("1", document=b"%PDF" + os.urandom(2 << 20))
    (folder := tmp_path / "backups").mkdir()
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    process = start("backup", folder / "books.backup", preexec_fn=limit)
    assert ("The disk is full" in process.communicate()[1], process.returncode, list(folder.iterdir())) == (True, 1, [])
