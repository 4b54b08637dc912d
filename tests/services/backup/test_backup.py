"""Backups, restored by the real command into a new installation."""

import json
import os
import stat
import threading
import tracemalloc
import zipfile
from itertools import count

import pytest
from django.apps import apps
from django.conf import settings
from django.db import DatabaseError, connection

from tests.bitcoin import anchoring
from tests.books import Books, at_once, call, run, run_json, sql
from tests.databases import new_database
from tests.outside import start
from tests.rewriting import unguarded
from veritally.anchors.services import anchor
from veritally.audit.models import LastCheck
from veritally.backup.restoring import restore
from veritally.backup.saving import back_up
from veritally.chains.guards import unguarded_tables
from veritally.ingest.files.uploads import start_upload
from veritally.ingest.models import Upload, Usage
from veritally.pulls.services import set_pull
from veritally.tenants.roles import COMMAND_LINE


@pytest.fixture
def elsewhere(tmp_path):
    """Enters a new installation that has no tables yet."""
    numbers = count()

    def enter():
        folder = tmp_path / f"elsewhere-{next(numbers)}"
        (folder / "home").mkdir(parents=True)
        return new_database(folder)

    return enter


@pytest.fixture
def saved(books, tmp_path):
    books.send(call("12.50"))
    back_up(tmp_path / "books.backup")
    return tmp_path / "books.backup"


def every_row():
    """But for the last check, which a restore makes anew."""
    models = [
        model for model in apps.get_models(include_auto_created=True) if model is not LastCheck and model._meta.managed
    ]
    return {model._meta.label: list(model._base_manager.order_by("pk").values()) for model in models}


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest, members)
    with zipfile.ZipFile(copy := path.with_name("changed.backup"), "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return copy


def test_a_restore_brings_back_every_row_and_the_books_carry_on(books, elsewhere, tmp_path):
    books.load('date,agent,cost,currency\n2026-06-01,"é\t\\N\n😀",10,\n2026-06-01,bot,10,EUR\n')
    books.reclassify("6000", amount="1")
    books.invoice("10", document=bytes(range(256)))
    books.use_gate()
    books.close()
    books.browser()
    books.key()
    set_pull(books.tenant, COMMAND_LINE, provider="openai", key="sk-admin-0123456789", since="2026-01-01")
    with anchoring():
        anchor(books.tenant, COMMAND_LINE)
    Books("other").send(call("3"))
    path, before = tmp_path / "books.backup", every_row()

    assert run_json("backup", path)["rows"] == sum(map(len, before.values())) + LastCheck.all_tenants.count()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with elsewhere():
        result = run_json("restore", path)
        assert (result["valid"], list(result["tenants"])) == (True, ["default", "other"])
        assert (every_row(), unguarded_tables()) == (before, [])
        with pytest.raises(DatabaseError, match="never changed or deleted"):
            sql(f"DELETE FROM {Usage._meta.db_table}")
        books.send(call("5", "2026-07-01"))
        Books("third").key()
        assert books.verify()["valid"]


def test_a_backup_made_while_calls_arrive_is_of_one_moment(books, elsewhere, tmp_path):
    finished, paths = threading.Event(), [tmp_path / f"{number}.backup" for number in range(2)]

    def write():
        while not finished.is_set():
            books.send(call("1"))

    def save():
        try:
            return [back_up(path).tables[Usage._meta.db_table]["rows"] for path in paths]
        finally:
            finished.set()

    failure, rows = at_once(write, save)
    assert (failure, rows[0] < rows[1]) == (None, True)
    with elsewhere():
        assert run_json("restore", paths[1])["valid"]
        assert books.balances()["6900"] == f"{rows[1]}.00"


def test_nothing_is_overwritten_and_no_empty_backup_is_made(books, saved, elsewhere, tmp_path):
    before, content = every_row(), saved.read_bytes()
    assert "already holds books" in run("restore", saved).stderr
    assert "already exists" in run("backup", saved).stderr
    assert "no folder" in run("backup", tmp_path / "missing" / "books.backup").stderr
    assert "No such file" in run("restore", tmp_path / "missing").stderr
    assert (every_row(), saved.read_bytes()) == (before, content)
    with elsewhere():
        assert "no books here" in run("backup", tmp_path / "empty.backup").stderr
        assert run_json("restore", saved)["valid"]  # Over the empty tables that the last command created.


def test_a_bad_backup_is_named_and_leaves_no_table(saved, elsewhere, tmp_path, monkeypatch):
    usage, content = f"tables/{Usage._meta.db_table}.jsonl", saved.read_bytes()
    with zipfile.ZipFile(saved) as archive:
        at = archive.getinfo(usage).header_offset + 30 + len(usage) + 30

    def refusal(path):
        result = run("restore", path)
        assert (result.exit_code, connection.introspection.table_names()) == (1, [])
        return result.stderr

    with elsewhere():
        for damaged in (b"date,cost\n", content[:-100], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            (path := tmp_path / "damaged.backup").write_bytes(damaged)
            assert "is damaged, or is not a Veritally backup" in refusal(path)
        assert "has 0 rows, not 1" in refusal(rewritten(saved, lambda _, members: members.update({usage: b""})))
        later = rewritten(saved, lambda manifest, _: manifest["migrations"].append(["ledger", "9999_later"]))
        assert "later Veritally" in refusal(later)
        monkeypatch.setenv("VERITALLY_SECRET_KEY", "another")
        assert "not the secret that this backup was made under" in refusal(saved)


@pytest.mark.only_on("sqlite")
def test_books_that_do_not_verify_are_restored_only_on_request(books, elsewhere, tmp_path):
    books.send(call("12.50"))
    with unguarded():
        sql(f"UPDATE {Usage._meta.db_table} SET nanos = 1")
    back_up(path := tmp_path / "books.backup")
    with elsewhere():
        assert "the books of default do not verify" in run("restore", path).stderr
        assert connection.introspection.table_names() == []
        kept = run("restore", path, "--keep-broken")
        assert (kept.exit_code, "default: Broken" in kept.stdout, books.usage()[0].nanos) == (1, True, 1)


def test_a_backup_from_before_a_migration_is_restored_and_migrated(books, saved, elsewhere):
    def as_before_sessions(manifest, members):
        manifest["migrations"].remove(["sessions", "0001_initial"])
        del manifest["tables"]["django_session"]

    with elsewhere():
        restore(rewritten(saved, as_before_sessions))
        assert books.browser().get(books.base).status_code == 200
        assert books.verify()["valid"]


@pytest.mark.only_on("sqlite")
def test_the_secret_comes_back_and_uploads_without_their_files_do_not(books, elsewhere, tmp_path, monkeypatch):
    member = books.member("preparer")
    start_upload(books.tenant, member.actor, user=member.user, files=[("a.csv", [b"a private prompt"])])
    back_up(path := tmp_path / "books.backup")
    monkeypatch.delenv("VERITALLY_SECRET_KEY")
    with elsewhere() as home:
        assert "default: Verified" in start("restore", path).communicate()[0]
        secret = home / "secret_key"
        assert (secret.read_text(), stat.S_IMODE(secret.stat().st_mode)) == (settings.SECRET_KEY, 0o600)
        assert Upload.all_tenants.get().state == "cancelled"


def test_a_backup_with_another_secret_is_refused_and_one_of_broken_books_warns(books, tmp_path, monkeypatch):
    books.send(call("1"))
    set_pull(books.tenant, COMMAND_LINE, provider="openai", key="sk-admin-not-a-real-key", since="2026-06-01")
    sql("DELETE FROM ledger_dailybalance")
    assert "default fails verification" in run("backup", tmp_path / "first.zip").stderr
    monkeypatch.setattr(settings, "SECRET_KEY", "another")
    assert "opens none of the stored admin keys" in run("backup", tmp_path / "second.zip").stderr


def test_a_database_that_a_later_version_migrated_is_refused(books):
    sql("INSERT INTO django_migrations (app, name, applied) VALUES ('ledger', '0099_later', '2030-01-01')")
    assert "A later Veritally has migrated" in run("account", "create", "6100", "More").stderr


def test_documents_pass_through_one_at_a_time(books, tmp_path):
    for _ in range(100):
        books.invoice("1", document=b"%PDF" + os.urandom(8) + bytes(1 << 18))
    tracemalloc.start()
    try:
        back_up(tmp_path / "books.backup")
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
