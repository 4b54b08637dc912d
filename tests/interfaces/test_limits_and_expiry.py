"""Giving viewers and keys a limit, and keys a last day."""

from datetime import timedelta

from django.test import Client

from tests.books import run, run_json
from tests.pages import form_data, press, refusal
from tests.segments import open_departments, open_segment
from veritally.audit.access import access_problems
from veritally.membership import members
from veritally.membership.keys import find_key
from veritally.tenants.models import ApiKey, Membership, Tenant

HEAD = "head@example.com"
SALES = {"department": ["SALES"]}


def limit_of(books, email=HEAD):
    return members.actor_in(books.tenant, members.get_user(email)).segments


def give(role, *flags):
    return run("user", "create", HEAD, "--role", role, *flags)


def test_a_limit_stays_until_it_is_lifted_in_so_many_words_and_binds_the_owners_keys(books):
    open_departments(books)
    open_segment(books, "region", US="States")
    for wrong in ("department=LEGAL", "team=SALES", "department=", ""):
        assert give("viewer", "--segment", wrong).exit_code == 1
    assert "Only a viewer" in give("preparer", "--segment", "department=SALES").stderr
    give("viewer", "--segment", "Department=sales", "--segment", "department=Engineering", "--segment", "region=US")
    wide = {"department": ["ENG", "SALES"], "region": ["US"]}
    assert "They see only department=ENG, SALES; region=US." in give("viewer").stdout
    assert ("--no-limit" in give("approver").stderr, limit_of(books)) == (True, wide)

    make = ("key", "create", "--role", "viewer", "--owner", HEAD)
    inherited, narrow = run_json(*make)["key"], run_json(*make, "--segment", "department=SALES")["key"]
    assert find_key(inherited).actor.segments == wide
    assert "more than its owner" in run(*make, "--segment", "department=SUPPORT").stderr
    give("viewer", "--segment", "department=SALES")
    assert (find_key(inherited), find_key(narrow).actor.segments) == (None, wide | SALES)
    assert access_problems(books.tenant) == []

    Membership.all_tenants.update(segments={})
    ApiKey.all_tenants.update(segments=["SALES"])
    member, key = (problem.message for problem in access_problems(books.tenant))
    assert "is viewer in the database, but viewer, limited to department=SALES in" in member
    assert "damaged limit" in key
    give("viewer", "--segment", "department=SALES")
    give("approver", "--no-limit")
    assert limit_of(books) == {}


def test_the_pages_set_a_limit_and_an_invitation_carries_it(books):
    open_departments(books)
    admin, address = books.browser(), books.base + "members"
    link = press(admin, address, admin.get(address), "invite", email=HEAD, limit="Sales").context["link"]
    Client().post(link, {"password": "a fresh passphrase", "again": "a fresh passphrase"})
    assert limit_of(books) == SALES
    row, page = f".//input[@value='{HEAD}'] and .//select", admin.get(address)
    assert "Only a viewer" in refusal(
        admin.post(address, {"action": "role", "email": HEAD, "role": "admin", "limit": "Sales"})
    )
    assert "lift the limit" in refusal(admin.post(address, {"action": "role", "email": HEAD, "role": "admin"}))
    assert 'value="department=SALES"' in page.text
    admin.post(address, form_data(page, row, action="role", role="admin", limit=""))
    assert limit_of(books) == {}
    made = admin.post(books.base + "keys", {"name": "BI", "role": "viewer", "limit": "SALES", "expires": "2099-01-31"})
    assert find_key(made.context["secret"]).segments == SALES
    assert ("Viewer, limited to department=SALES" in made.text, "2099-01-31" in made.text) == (True, True)


def test_a_key_works_through_its_last_day(books, monkeypatch):
    today = books.tenant.today()
    assert "has passed" in run("key", "create", "--role", "viewer", "--expires", today - timedelta(1)).stderr
    key = run_json("key", "create", "--role", "viewer", "--expires", today)["key"]
    client = Client(headers={"Authorization": f"Bearer {key}"})
    assert client.get("/v1/balances").status_code == 200
    monkeypatch.setattr(Tenant, "today", lambda tenant: today + timedelta(1))
    refused = client.get("/v1/balances")
    assert (refused.status_code, f"expired at the end of {today}" in refused.text) == (401, True)
    assert (run_json("key", "list")["keys"][0]["expired"], access_problems(books.tenant)) == (True, [])
    ApiKey.all_tenants.update(expires_on=None)
    assert "valid for ever in the database" in access_problems(books.tenant)[0].message
