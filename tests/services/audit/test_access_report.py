"""The access report: who could do what, from when to when, and who granted and ended it."""

import csv
import io
from datetime import timedelta
from zipfile import ZipFile

import pytest

from tests.books import run
from tests.packs import edited, problem, swap, unpacked, verdict
from tests.segments import open_departments
from veritally.membership import keys, members
from veritally.membership.logins import change_login
from veritally.tenants.models import Membership, Tenant
from veritally.tenants.roles import COMMAND_LINE


def report(*columns):
    rows = csv.DictReader(io.StringIO(run("export", "access", "-o", "-").stdout_bytes.decode("utf-8-sig")))
    return [tuple(row[name] for name in columns) for row in rows]


def come_and_go(books, monkeypatch):
    open_departments(books)
    tenant, today, ann, bob = books.tenant, books.tenant.today(), "ann@example.com", "bob@example.com"
    admin, member = books.member("admin", ann).actor, books.member("preparer", bob)
    keys.create_key(tenant, admin, role="preparer", name="=bot", owner=member.actor)
    keys.create_key(tenant, admin, role="viewer", name="brief", expires_on=today)
    for limit in ({"department": ["SALES"]}, {"department": ["SALES"]}, {}):
        members.set_role(tenant, admin, user=member.user, role="viewer", segments=limit)
    for change in ({"active": False}, {"active": True}, {"operator": True}, {"operator": False}):
        change_login(COMMAND_LINE, member.user, **change)
    members.remove_member(tenant, admin, email=bob)
    monkeypatch.setattr(Tenant, "today", lambda self: today + timedelta(1))
    return today, ann, bob


def test_each_stretch_of_access_has_its_start_and_its_end(books, monkeypatch):
    today, ann, bob = come_and_go(books, monkeypatch)
    line = "command line"
    assert report("Kind", "Role", "Limited to", "Granted by", "Ended by", "Why it ended") == [
        ("Member", "admin", "", line, "", ""),
        ("Member", "preparer", "", line, ann, "Role changed"),
        ("Member", "viewer", "department=SALES", ann, ann, "Limit changed"),
        ("Member", "viewer", "", ann, line, "Login switched off"),
        ("Member", "viewer", "", line, ann, "Removed"),
        ("Operator", "admin", "", line, line, "No longer an operator"),
        ("Key", "preparer", "", ann, ann, "Its owner's access ended or narrowed"),
        ("Key", "viewer", "", ann, "", "Expired"),
    ]
    rows = report("Who", "From (UTC)", "Until (UTC)", "Key owner", "Could")
    assert rows[1][2] == rows[2][1] == rows[6][2]
    assert (rows[2][4], rows[6][0][:5], rows[6][3]) == ("read their own spend", "'=bot", bob)
    assert rows[7][2] == f"{today + timedelta(1)}T00:00:00.000Z"

    download = books.browser("admin", ann).get(books.base + "members?download=csv").getvalue()
    assert download == books.export("access")
    assert download == ZipFile(io.BytesIO(books.export("evidence"))).read("reports/access.csv")
    Membership.all_tenants.update(role="viewer")  # It reads the chain, and not the tables.
    assert download == books.export("access")


@pytest.mark.needs("node")
def test_the_verifier_works_the_same_report_out(books, monkeypatch, tmp_path):
    for name in ("\U0001f600", "\uffee, é"):  # UTF-16 would sort them the other way round.
        keys.create_key(books.tenant, COMMAND_LINE, role="ingest", name=name)
    come_and_go(books, monkeypatch)
    pack = unpacked(books, tmp_path / "pack")
    found = verdict("--pack", pack)
    assert found["valid"], found
    assert "access.csv" not in " ".join(found["notConfirmed"])
    assert "access.csv does not follow" in problem("--pack", edited(pack, "reports/access.csv", swap("Expired", "")))
    assert "wrong about when" in problem("--pack", edited(pack, "manifest.json", swap("T00:00:00.0", "T15:00:00.0")))
