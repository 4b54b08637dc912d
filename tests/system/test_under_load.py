"""A real server under a crowd, a kill, a wrong clock and a stopped worker. Slow work is held open, never timed."""

import json
import os
import resource
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from http.client import HTTPResponse
from pathlib import Path

import pytest
from django.conf import settings
from django.utils import timezone

from tests.books import call, sql
from tests.outside import COMMAND, http, serving, start
from tests.stack import children, signed_in, stack, until
from tests.system.test_waiting import QUESTION, long_import
from veritally import heartbeat
from veritally.audit.models import LastCheck
from veritally.audit.status import verify_now
from veritally.celery import Scheduler, app
from veritally.cli.web_worker import GRACE_SECONDS
from veritally.gate.models import Answer
from veritally.gate.reservations import open_reservations
from veritally.ingest.files.uploads import start_upload
from veritally.ingest.models import Upload
from veritally.pulls.models import Pull
from veritally.pulls.services import due_pulls, set_pull
from veritally.server.queues import MAX_WAITING
from veritally.tenants.models import User
from veritally.tenants.roles import COMMAND_LINE

pytestmark = pytest.mark.needs("prlimit")


def slowed(module, function, until_exists):
    """The command, with a function that says `held` and then waits for a file."""
    script = f"""
import django, importlib, os, time
os.environ["DJANGO_SETTINGS_MODULE"] = "veritally.settings"
django.setup()
module = importlib.import_module({module!r})
def held(*arguments, real=module.{function}):
    print("held", flush=True)
    while not os.path.exists({str(until_exists)!r}):
        time.sleep(0.05)
    return real(*arguments)
module.{function} = held
import veritally.__main__
"""
    return [sys.executable, "-c", script]


def posted(server, path, body, key, *, missing=0, kind="application/json"):
    """A connection on which a request has been sent, and its answer not read."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    connection = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), timeout=60)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\nContent-Type: {kind}\r\n"
    head += f"Accept: application/json, text/event-stream\r\nContent-Length: {len(body) + missing}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def answer_on(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.getheader("Retry-After"), json.loads(response.read())


def temporary_files(*folders):
    found = [
        path for folder in folders for partial in folder.glob(".veritally-*") for path in [partial, *partial.glob("*")]
    ]
    return {path for path in found if path.is_file()}


def test_a_crowd_queues_in_order_within_a_bound_and_only_those_who_stay_reserve(books, tmp_path):
    key, email = books.key(), books.member("admin").user.email
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    command = slowed("veritally.web.downloads", "write_csv", written := tmp_path / "written")
    with serving(command=command, may_log=True) as server, ThreadPoolExecutor(8) as clients:
        browser, threads = signed_in(server.url, email), Path(f"/proc/{server.process.pid}/task")
        tool = {"name": "ask_gate", "arguments": QUESTION | {"agent": "over-mcp"}}
        over_mcp = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}

        def settle():
            assert http(f"{server.url}/v1/balances", key=key)[0] == 200

        for path, body in ("/v1/gate", QUESTION), ("/mcp", over_mcp):
            assert answer_on(posted(server, path, body, key))[0] == 200
        with long_import(books):
            leaving = [posted(server, "/v1/gate", QUESTION, key)]  # This one waits for the lock itself.
            settle()
            leaving += [posted(server, "/mcp", over_mcp, key), posted(server, "/v1/usage", call("5"), key)]
            settle()
            staying = [posted(server, "/v1/gate", QUESTION | {"agent": f"bot-{n}"}, key) for n in range(10)]
            leaving += [posted(server, "/v1/gate", QUESTION, key) for _ in range(MAX_WAITING - 11)]
            settle()
            status, retry_after, body = answer_on(posted(server, "/v1/gate", QUESTION, key))
            assert (status, retry_after, body["error"]["code"]) == (503, "2", "busy")
            assert len(list(threads.iterdir())) < 30
            for connection in leaving:
                connection.close()
            settle()
        assert [answer_on(connection)[2]["id"] for connection in staying] == list(range(3, 13))
        assert Answer.of(books.tenant).count() == 12
        until(lambda: books.balances()["6900"] == "105.00", "the usage of a sender who left")

        address = server.url + books.base
        downloads = [clients.submit(browser.get, f"{address}journal?download=csv", timeout=60) for _ in range(8)]
        assert server.process.stdout.readline().startswith("held")
        for page in ("", "journal", "spend"):
            assert browser.get(address + page, timeout=60).status_code == 200
        assert not any(download.done() for download in downloads)
        written.touch()
        assert [download.result().status_code for download in downloads] == [200] * 8


@pytest.mark.only_on("sqlite")
def test_a_stopped_server_discards_a_stalled_upload_and_the_next_start_clears_only_what_the_dead_left(
    books, tmp_path, monkeypatch
):
    key, elsewhere, system, go = books.key(), tmp_path / "elsewhere", tmp_path / "system", tmp_path / "go"
    elsewhere.mkdir()
    system.mkdir()
    monkeypatch.setenv("TMPDIR", str(system))
    folders, rows = (settings.DATA_FOLDER, elsewhere, system), b"date,provider,cost\n2026-06-01,cursor,1\n"
    form = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n%s\r\n--x--\r\n'
    with ExitStack() as running:

        def held(*arguments):
            process = running.enter_context(start(*arguments, command=slowed("os", "replace", go)))
            running.callback(process.kill)
            assert process.stdout.readline() == "held\n", process.stderr.read()
            return process

        survivor = held("backup", elsewhere / "kept.zip")
        in_use = temporary_files(*folders)
        doomed = [held("backup", elsewhere / "lost.zip"), held("export", "xlsx", "--output", elsewhere / "lost.xlsx")]
        with serving(may_log=True) as server, long_import(books):
            large = form % (rows + b"\n" * (3 << 20))  # Django keeps one of this size in a file of its own.
            running.enter_context(posted(server, "/v1/imports", large, key, kind="multipart/form-data; boundary=x"))
            stalled = running.enter_context(posted(server, "/v1/imports", rows, key, missing=99, kind="text/csv"))
            until(lambda: temporary_files(system) and temporary_files(settings.DATA_FOLDER), "the upload's files")
            server.process.terminate()
            server.process.wait(GRACE_SECONDS + 30)
            assert select.select([stalled], [], [], 60)[0]
        for process in doomed:
            process.kill()
            process.wait()
        assert len(temporary_files(*folders) - in_use) >= 4
        assert running.enter_context(start("--version")).wait() == 0
        assert temporary_files(*folders) == in_use
        go.touch()
        assert survivor.wait() == 0
    assert ([path.name for path in elsewhere.iterdir()], list(system.iterdir())) == (["kept.zip"], [])
    assert books.balances()["6900"] == "100.00"


def test_what_was_dated_while_the_clock_was_ahead_is_due(books, monkeypatch):
    key, member, now = books.key(), books.member("admin"), timezone.now()
    ahead = now + timedelta(days=400)
    with monkeypatch.context() as clock:
        clock.setattr(timezone, "now", lambda: ahead)
        reserved = books.api().post("/v1/gate", QUESTION, content_type="application/json").json()
        verify_now(books.tenant)
    assert reserved["status"] == "reserved"
    upload = start_upload(books.tenant, member.actor, user=member.user, files=[("a.csv", [b""])])
    Upload.of(books.tenant).update(state=Upload.State.READY, changed_at=ahead)
    with serving() as server:
        assert http(f"{server.url}/v1/gate/{reserved['id']}", key=key)[1]["status"] == "expired"
        until(lambda: LastCheck.of(books.tenant).get().walked_at <= timezone.now(), "the background walk")
        until(lambda: not upload.folder.exists(), "the preview to be discarded")
    assert not open_reservations(books.tenant, now.isoformat()).exists()

    pull = set_pull(books.tenant, COMMAND_LINE, provider="openai", key="sk-admin-test", since="2026-06-01")
    resting = {"due_at": now + timedelta(hours=6), "ran_at": now, "running_until": None}
    for times in {}, {"due_at": ahead}, {"ran_at": ahead}, {"due_at": now, "running_until": ahead}:
        Pull.of(books.tenant).update(**resting | times)
        assert due_pulls() == [pull.pk] * bool(times)


@pytest.mark.only_on("sqlite")
@pytest.mark.needs("setpriv")
def test_the_message_for_read_only_books_is_a_command_that_backs_them_up(books):
    books.send(call("5"))
    # Root ignores modes until it gives up its capabilities. Another user might not reach this Python.
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (home := folder / "read only").mkdir()
        (home / "secret_key").write_text(settings.SECRET_KEY)
        sql("VACUUM INTO %s", str(home / "veritally.sqlite3"))
        for path in (*home.iterdir(), home):
            path.chmod(0o555)
        environment = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}

        def shell(line):
            options = {"env": environment | {"VERITALLY_HOME": str(home)}, "cwd": folder}
            line = line.replace("veritally backup", f"{shlex.join(COMMAND)} backup")
            return subprocess.run(
                [*unprivileged, "sh", "-c", line], capture_output=True, text=True, check=False, **options
            )

        refused = shell("veritally backup books.zip")
        assert (refused.returncode, "are read-only" in refused.stderr) == (1, True), refused.stderr
        made = shell(refused.stderr.partition("delete: ")[2])
        assert "default: Verified. All 1 entry" in made.stdout, made.stderr
        assert (folder / "books.zip").exists()


@pytest.mark.only_on("sqlite")
@pytest.mark.needs("redis-server")
def test_a_stopped_worker_or_beat_is_reported_but_a_busy_one_is_not(books):
    member = books.member("admin")
    User.objects.update(is_operator=True)
    files = {name: settings.DATA_FOLDER / f"{name}-heartbeat" for name in (heartbeat.WORKER, heartbeat.BEAT)}

    def age():
        for file in files.values():
            file.touch()
            os.utime(file, (0, 0))

    # Beat last ran under a clock that was ahead.
    schedule = Scheduler(app, schedule_filename=str(settings.DATA_FOLDER / "beat-schedule"))
    for entry in schedule.schedule.values():
        entry.last_run_at += timedelta(days=400)
    schedule.close()
    with stack() as running:
        running.environment = dict(os.environ)
        running.add_celery(["worker"])
        running.add_server()
        health, browser = f"{running.url}/healthz", signed_in(running.url, member.user.email)
        until(lambda: all(file.exists() for file in files.values()), "both heartbeats")
        for pid in children(running.processes["worker"].pid):
            os.kill(pid, signal.SIGSTOP)
        with long_import(books):
            age()
            until(lambda: http(health) == (200, {"status": "ok"}), "heartbeats beside an import")
        assert "is late" not in browser.get(running.url + books.base).text

        running.kill("worker")
        running.kill("beat")
        age()
        status, body = http(health)
        assert (status, body["status"], body["background"]) == (200, "ok", "late")
        assert "from the worker and beat" in body["message"]
        for page in (books.base, "/admin/"):
            assert body["message"] in browser.get(running.url + page).text
        upload = start_upload(books.tenant, member.actor, user=member.user, files=[("a.csv", [b""])])
        working = browser.get(f"{running.url}{books.base}import/{upload.pk}", headers={"HX-Request": "true"})
        assert "Background work is late" in working.text
