"""Running as docs/operations.md describes: headers, logs, the proxy, and the whole stack under a restricted role."""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from django.test import Client

from ledger.models import Entry, PeriodChange
from tests.books import call, run
from tests.outside import ROOT, SAMPLES, http, serving, start
from tests.stack import children, session, stack, until
from veritally.ingest.files.uploads import start_upload

PUBLIC = {"VERITALLY_HTTPS": "on", "VERITALLY_ALLOWED_HOSTS": "books.example.com"}
PROXIED = {"Host": "books.example.com", "X-Forwarded-Proto": "https", "X-Forwarded-For": "203.0.113.7"}


@pytest.mark.only_on("sqlite")
def test_the_deployment_check_is_clean_and_only_a_trusted_proxy_is_believed(first_use, monkeypatch):
    for name, value in (PUBLIC | {"VERITALLY_TRUSTED_PROXIES": "192.0.2.1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("DJANGO_ALLOW_ASYNC_UNSAFE")
    check = start("check", "--deploy", "--fail-level", "WARNING", command=[sys.executable, ROOT / "manage.py"])
    with serving() as server:
        assert session().get(f"{server.url}/login", headers=PROXIED, allow_redirects=False).status_code == 301
        assert http(f"{server.url}/healthz") == (200, {"status": "ok"})
    printed = "".join(check.communicate())
    assert ("no issues" in printed, check.returncode) == (True, 0), printed
    assert "roles are PostgreSQL's" in run("grant", "app").stderr


@pytest.mark.only_on("sqlite")
@pytest.mark.needs("initdb", "redis-server")
def test_books_move_from_sqlite_to_a_production_stack_that_cannot_drop_its_guards(books, tmp_path):
    books.load(SAMPLES / "anthropic_cost.csv")
    books.send(call("12.50", "2026-05-01", agent="é😀\t\\N"))
    books.reclassify("6000", amount="1", months=["2026-05"])
    books.invoice("10", month="2026-05", document=bytes(range(256)))
    books.close("2026-05")
    key, member = books.key(), books.member("admin")
    start_upload(books.tenant, member.actor, user=member.user, files=[("a.csv", [b""])])
    Client().post("/login", {"username": "someone", "password": "wrong", "typed": "\0"})
    chains, report = {kind: books.export(kind).decode().strip() for kind in ("ledger", "decisions")}, books.verify()
    run("backup", backup := tmp_path / "books.backup")

    with stack() as running:
        running.environment |= PUBLIC | {"VERITALLY_LOG_FORMAT": "json", "VERITALLY_LOG_LEVEL": "info"}
        running.add_postgresql()
        assert "Migrations are pending. Run `veritally migrate`" in running.run("serve").stderr
        assert running.as_owner("restore", backup, "--json")["tenants"] == {"default": report}
        assert (
            "could drop the guards" in running.run("grant", "owner", DATABASE_URL=running.database_url("owner")).stderr
        )
        running.as_owner("grant", "app")
        running.add_celery(["first worker", "second worker"])
        running.add_server("--workers", "2")
        client = session(key)
        client.headers.update(PROXIED)
        for kind, lines in chains.items():
            assert running.output("export", kind, "-o", "-") == lines

        the_role_is_bound_by_the_guards(running)
        the_proxy_is_believed(running, client)
        both_web_processes_book_calls(running, client)
        until(lambda: "succeeded" in running.log("first worker") + running.log("second worker"), "beat and a worker")
        a_database_restart_is_a_clear_error_and_then_over(running, client)
        assert client.get(f"{running.url}/v1/verify").json()["valid"]

        for name in ("server", "first worker", "second worker", "beat"):
            log = running.log(name)
            assert all(line[:1] == "{" and json.loads(line)["level"] for line in log.split("\n")[:-1]), log
            assert not [secret for secret in (key, running.password, "one-time-secret") if secret in log], name

        # Killing only the first process must free the port too.
        workers = list(children(running.processes["server"].pid))
        running.processes["server"].kill()
        until(lambda: not any(map(is_running, workers)), "the web processes to stop")


def is_running(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def the_role_is_bound_by_the_guards(running):
    entries, periods = Entry._meta.db_table, PeriodChange._meta.db_table
    with psycopg.connect(running.database_url("app"), autocommit=True) as app:
        [trigger] = app.execute("SELECT min(tgname) FROM pg_trigger WHERE tgrelid = %s::regclass", [entries]).fetchone()
        for statement in (
            f"DROP TRIGGER {trigger} ON {entries}",
            f"ALTER TABLE {entries} DISABLE TRIGGER ALL",
            f"DROP TABLE {entries}",
            f"TRUNCATE {entries}",
            "DROP FUNCTION veritally_refuse CASCADE",
            "SET session_replication_role = replica",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                app.execute(statement)
        with pytest.raises(psycopg.IntegrityError, match="never changed or deleted"):
            app.execute(f"DELETE FROM {entries}")
        app.execute(f"CREATE TEMPORARY TABLE {periods} (LIKE {periods})")
        app.execute(f"CREATE TEMPORARY TABLE copied AS SELECT * FROM {entries} ORDER BY ts LIMIT 1")
        app.execute("UPDATE copied SET id = id + 9999, seq = seq + 9999")
        with pytest.raises(psycopg.IntegrityError, match="that month is closed"):
            app.execute(f"INSERT INTO {entries} SELECT * FROM copied")


def the_proxy_is_believed(running, client):
    page = client.get(f"{running.url}/login")
    assert (page.status_code, "Secure" in page.headers["Set-Cookie"]) == (200, True)
    assert page.headers["Strict-Transport-Security"].startswith("max-age=31536000")
    plain = client.get(f"{running.url}/login", headers={"X-Forwarded-Proto": "http"}, allow_redirects=False)
    assert plain.headers["Location"] == "https://books.example.com/login"
    assert client.get(f"{running.url}/link/one-time-secret").status_code == 404
    assert '"route": "/link/<secret>", "status": 404' in running.log("server")
    assert '"client": "203.0.113.7"' in running.log("server")


def both_web_processes_book_calls(running, client):
    def send(_):
        return http(f"{running.url}/v1/usage", call("1"), headers=client.headers)[0]

    def both_have():
        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(send, range(8))) == {200}
        lines = map(json.loads, running.log("server").split("\n")[:-1])
        return len({line["process"] for line in lines if line.get("route") == "/v1/usage"}) == 2

    until(both_have, "both web processes")


def a_database_restart_is_a_clear_error_and_then_over(running, client):
    running.processes["postgresql"].send_signal(signal.SIGINT)
    running.processes["postgresql"].wait()
    for answer in (client.get(f"{running.url}/healthz"), client.post(f"{running.url}/v1/usage", json=call("1"))):
        assert (answer.status_code, answer.json()["error"]["code"]) == (503, "database_unreachable")
    page = client.get(f"{running.url}/t/default/", cookies={"sessionid": "a" * 32})
    assert (page.status_code, "may be restarting" in page.text) == (503, True)
    running.await_postgresql()
    assert client.post(f"{running.url}/v1/usage", json=call("1")).status_code == 200
