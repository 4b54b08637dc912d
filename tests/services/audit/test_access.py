"""Members, roles, keys and operators are checked against the decision chain."""

import pytest
from django.core.management import call_command
from django.db import connection
from django.test import Client

from tests.books import PASSWORD, Books, run, run_json
from tests.outside import ROOT, start
from tests.services.audit.test_access_report import report
from veritally.audit.verification import verify
from veritally.membership import keys
from veritally.tenants.models import ApiKey, Membership, Tenant, User
from veritally.tenants.roles import COMMAND_LINE

VIEWER = "viewer@example.com"
OUTSIDER = "(SELECT id FROM tenants_user WHERE email = 'out@example.com')"


def problems(tenant):
    return [problem.message for problem in verify(tenant).all_problems()]


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ("UPDATE tenants_membership SET role = 'admin'", f"{VIEWER} is admin in the database, but viewer in"),
        ("DELETE FROM tenants_membership", f"{VIEWER} is not a member in the database"),
        (
            f"INSERT INTO tenants_membership (tenant_id, user_id, role) SELECT id, {OUTSIDER}, 'viewer' "
            "FROM tenants_tenant WHERE slug = 'default'",
            "out@example.com is viewer in the database, but not a member",
        ),
        (f"UPDATE tenants_user SET is_operator = true WHERE id = {OUTSIDER}", "out@example.com is an operator in the"),
        ("UPDATE tenants_user SET is_active = false", f"{VIEWER} is switched off in the database"),
        ("UPDATE tenants_apikey SET role = 'admin'", "{live} is admin in the database, but viewer"),
        ("UPDATE tenants_apikey SET revoked_at = NULL", "{old} is in use in the database, but revoked"),
        (f"UPDATE tenants_apikey SET owner_id = {OUTSIDER}", "{live} is owned by out@example.com"),
        ("UPDATE tenants_apikey SET digest = 'other' WHERE name = 'live'", "{live} has another secret"),
        ("UPDATE tenants_apikey SET prefix = 'vt_new' WHERE name = 'live'", "(vt_new) is in the database, but not"),
        ("DELETE FROM tenants_apikey", "{live} is in the decision chain, but not in the database"),
    ],
)
def test_an_edit_is_named(books, edit, named):
    books.member("viewer", VIEWER)
    Books("other").member("admin", "out@example.com")
    keys.revoke_key(
        books.tenant, COMMAND_LINE, prefix=keys.create_key(books.tenant, COMMAND_LINE, role="viewer", name="old")
    )
    keys.create_key(books.tenant, COMMAND_LINE, role="viewer", name="live")
    named = named.format(**{key.name: key for key in ApiKey.of(books.tenant)})
    assert problems(books.tenant) == []
    with connection.cursor() as cursor:
        cursor.execute(edit)
    assert named in problems(books.tenant)[0]


def test_an_edit_is_settled_only_by_recording_that_very_thing(books):
    user = books.member("viewer", VIEWER).user
    User.objects.update(is_operator=True)
    Tenant.objects.update(unrecorded_access={"operators": [VIEWER]})
    run("user", "set", VIEWER, "--no-active")
    books.member("admin", user.email)
    assert problems(books.tenant) == [
        f"{VIEWER} is an operator in the database, but not an operator in the decision chain."
    ]
    run("user", "set", VIEWER, "--no-operator")
    assert problems(books.tenant) == []


def test_what_the_first_release_never_recorded_is_adopted_once(first_use):
    assert start("restore", ROOT / "tests/stored/0.1.0/backup.zip").wait() == 0
    call_command("migrate", "tenants", "0002", verbosity=0)
    User(email="root@example.com", is_operator=True).save()
    User.objects.filter(is_operator=False).update(is_active=False)
    call_command("migrate", verbosity=0)
    tenant = Tenant.objects.get()
    for _ in range(2):  # Before the chain has the note, and after.
        assert problems(tenant) == []
        found = {kind: rest for kind, *rest in report("Kind", "From (UTC)", "Why it ended", "Note")}
        assert (found["Operator"][0], found["Operator"][2][:20]) == ("", "Found at the upgrade")
        assert found["Member"][1].startswith("Found switched off")
        User.objects.update(is_operator=True)
        assert "is an operator in the database" in problems(tenant)[0]
        User.objects.exclude(email="root@example.com").update(is_operator=False)
        run("key", "create", "--role", "viewer")
    rows = run("export", "decisions", "-o", "-").stdout.splitlines()
    [adoption] = [row for row in rows if "veritally.access.adopt" in row]
    assert "root@example.com" in adoption
    assert run_json("verify")["valid"]


def test_the_upgrade_keeps_a_links_password_to_the_tenants_that_it_opened(books):
    link = books.browser().post(books.base + "members", {"action": "invite", "email": VIEWER, "role": "viewer"})
    Client().post(link.context["link"], {"password": PASSWORD, "again": PASSWORD})
    User.objects.filter(email=VIEWER).update(password=Membership.of(books.tenant).get(user__email=VIEWER).password)
    call_command("migrate", "tenants", "0002", verbosity=0)
    call_command("migrate", verbosity=0)
    later, client = Books("later"), Client()
    later.member("viewer", VIEWER)
    client.post("/login", {"username": VIEWER, "password": PASSWORD})
    assert [client.get(each.base).status_code for each in (books, later)] == [200, 404]
