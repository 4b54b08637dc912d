"""Single sign-on, against a stand-in for the provider. tests/browser has a real one."""

import json
import time

import pytest
from django.contrib.auth import SESSION_KEY
from django.core.cache import cache
from django.test import Client, override_settings

from tests.books import PASSWORD, Books, run, run_json
from tests.pages import form_data, refusal
from tests.segments import open_departments
from tests.sign_in import CLIENT_ID, CLIENT_SECRET, encoded, new_key, signed, standing_in
from veritally.audit.access import access_problems
from veritally.membership.first_admin import first_admin_token
from veritally.membership.keys import find_key
from veritally.tenants.models import GroupRole, Identity, Membership, User

ANA = "ana@example.com"
NEW = {"password": "a fresh passphrase", "again": "a fresh passphrase"}


@pytest.fixture
def provider():
    cache.clear()  # Of the address's attempts.
    with (
        standing_in() as server,
        override_settings(OIDC_ISSUER=server.issuer, OIDC_CLIENT_ID=CLIENT_ID, OIDC_CLIENT_SECRET=CLIENT_SECRET),
    ):
        yield server


def opens(client, *tenants):
    return [client.get(books.base + "accounts").status_code == 200 for books in tenants]


def link_for(books, email, action="invite", role="viewer"):
    return (
        books.browser().post(books.base + "members", {"action": action, "email": email, "role": role}).context["link"]
    )


def with_password(email, password=PASSWORD):
    client = Client()
    client.post("/login", {"username": email, "password": password})
    return client


def test_a_wrong_answer_or_an_unlinked_email_lets_nobody_in(books, provider):
    run("user", "group", "set", "finance", "--role", "admin")
    books.member("admin", ANA)
    before = books.chain("decisions")
    for fault, claims in {
        "issuer": {"iss": provider.issuer + "/other"},
        "audience": {"aud": "another-client"},
        "audience, with our name as the party": {"aud": "another-client", "azp": CLIENT_ID},
        "nonce": {"nonce": "another"},
        "expiry": {"exp": int(time.time()) - 90},
        "signature": {"sign": lambda claims: signed(claims, new_key())},
        "no signature": {
            "sign": lambda claims: (
                ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "none"}, claims)) + "."
            )
        },
        "no token": {"sign": lambda claims: None},
        "no subject": {"sub": ""},
        "unlinked email": {"email": "Ana@example.com", "email_verified": True},
        "unverified email": {"email_verified": False},
        "no group with a role": {"groups": ["sales"]},
        "groups left out": {"_claim_names": {"groups": "src1"}},
    }.items():
        client = provider.sign_in("bo", **{"groups": ["finance"]} | claims)
        assert (client.answer.status_code, SESSION_KEY in client.session) == (403, False), fault
    assert (Identity.objects.count(), User.objects.count(), books.chain("decisions")) == (0, 1, before)

    client, other = Client(), Client()
    callback = provider.callback(client, "bo", "/sso/start?next=//elsewhere.example", groups=["finance"])
    assert (other.get(callback).status_code, opens(other, books)) == (400, [False])
    assert (client.get(callback).url, opens(client, books)) == ("/", [True])
    assert (client.get(callback).status_code, User.objects.filter(is_operator=True).count()) == (400, 0)


def test_roles_follow_groups_and_the_chain_says_so(books, provider):
    open_departments(books)
    admin, address = books.browser(), books.base + "members"
    for group, role, limit in (("sales", "viewer", "Sales"), ("eng", "viewer", "ENG"), ("ap", "approver", "")):
        form = form_data(admin.get(address), ".//input[@name='group']", group=group, role=role, limit=limit)
        assert admin.post(address, form | {"action": "map"}).status_code == 302
    assert "nothing became approver" in refusal(admin.post(address, form | {"action": "map", "role": "admin"}))

    def given(*groups):
        provider.sign_in("ana", groups=groups)
        return Membership.all_tenants.filter(user__email=ANA).values_list("role", "segments").first()

    assert given("sales", "eng", "other") == ("viewer", {"department": ["ENG", "SALES"]})
    assert given("sales", "ap") == ("approver", {})
    row, key = books.chain("decisions")[-1], run_json("key", "create", "--role", "approver", "--owner", ANA)["key"]
    assert (row["agent"], row["inputs"]["groups"]) == ("single sign-on", ["ap", "sales"])
    count, session = len(books.chain("decisions")), provider.sign_in("ana", groups=["ap", "sales"])
    assert len(books.chain("decisions")) == count

    run("user", "password", ANA, "--password-stdin", stdin=PASSWORD)
    assert opens(with_password(ANA), books) == [False]
    assert "from their groups" in run("user", "create", ANA, "--role", "admin").stderr
    run("user", "group", "remove", "ap")
    assert (find_key(key), Membership.all_tenants.get(user__email=ANA).role) == (None, "viewer")
    assert "from sales" in admin.get(address).text
    assert (given(), opens(session, books), access_problems(books.tenant)) == (None, [False], [])
    assert books.chain("decisions")[-1]["decisionReason"] == "None of their groups has a role any more."

    books.member("preparer", ANA)
    assert given("sales") == given() == ("preparer", {})
    GroupRole.all_tenants.filter(group="eng").update(segments={})
    assert "The group eng is viewer in the database" in access_problems(books.tenant)[0].message


def test_an_identity_opens_only_what_was_open_to_whoever_linked_it(books, provider):
    theirs, third = Books("theirs"), Books("third")
    Client().post(link_for(theirs, ANA, role="admin"), NEW)
    run("user", "group", "set", "staff", "--role", "viewer", "--tenant", "third")
    holder = provider.follow(link_for(books, ANA), "holder", groups=["staff"])
    assert opens(holder, books, theirs, third) == [True, False, False]
    provider.follow("/account", "holder", holder)
    run("user", "set", ANA, "--operator")
    assert opens(holder, books, theirs, third) == [True, False, False]
    run("user", "set", ANA, "--no-operator")

    run("user", "password", ANA, "--password-stdin", stdin=PASSWORD)
    assert opens(provider.sign_in("holder"), books, theirs) == [True, False]
    own = with_password(ANA)
    assert own.get("/sso/connect?page=from-another-site").status_code == 403
    provider.follow("/account", "ana", own)
    session = provider.sign_in("ana", email="renamed@example.com", groups=["staff"])
    assert opens(session, books, theirs, third) == [True, True, True]
    assert provider.follow(link_for(books, "bo@example.com"), "ana").answer.status_code == 409
    run("user", "unlink", ANA)
    assert (opens(session, books), opens(own, books, third)) == ([False], [True, False])
    assert [access_problems(each.tenant) for each in (books, theirs, third)] == [[], [], []]


def test_an_identity_for_one_tenant_cannot_reset_an_operator(books, provider):
    for email in (ANA, "op@example.com"):
        run("user", "create", email, "--role", "admin", "--operator")
    Membership.of(books.tenant).filter(user__email=ANA).delete()
    link = link_for(books, ANA, role="admin")
    with override_settings(SSO_REQUIRED=True):
        holder = provider.follow(link, "holder")
    assert holder.post(books.base + "members", {"action": "reset", "email": "op@example.com"}).status_code == 403


def test_where_it_is_required_no_password_or_link_is_a_way_round(books, provider):
    books.member("admin", ANA)
    old, setup = with_password(ANA), f"/setup/{first_admin_token()}"
    invitation, reset = link_for(books, "bo@example.com"), link_for(books, ANA, "reset")
    with override_settings(SSO_REQUIRED=True):
        assert opens(old, books) == [False]
        for address in ("/login", "/admin/login/", setup, invitation, reset):
            client = Client()
            assert 'type="password"' not in client.get(address).text
            refused = client.post(address, NEW | {"username": ANA, "email": "new@example.com"})
            assert (refused.status_code, SESSION_KEY in client.session) == (403, False), address
        for address, subject in ((invitation, "bo"), (reset, "ana"), (setup, "op")):
            assert opens(provider.follow(address, subject), books) == [True]
            assert Client().get(address).status_code == 404
        assert provider.sign_in("op").get("/admin/tenants/user/").status_code == 200

        assert "not an operator" in run("user", "link", ANA).stderr
        link, operator = run_json("user", "link", "op@example.com")["link"], Client()
        assert (operator.get(link).status_code, opens(operator, books)) == (200, [False])
        operator.post(link)
        assert (operator.get("/admin/tenants/user/").status_code, Client().post(link).status_code) == (200, 404)
    assert books.chain("decisions")[-1]["action"] == "veritally.link.operator_used"
    assert books.verify()["valid"]


def test_nothing_is_offered_until_a_provider_is_named(books):
    assert ("/sso/" in Client().get("/login").text, Client().get("/sso/start").status_code) == (False, 404)


def test_the_log_says_which_groups_a_newcomer_without_a_role_came_with(books, provider, caplog):
    assert "named no groups" in provider.sign_in("bo", groups=[]).answer.text
    assert "VERITALLY_OIDC_SCOPES" in caplog.text
    assert provider.sign_in("bo", groups=["Finance"]).answer.status_code == 403
    assert "has a role: Finance" in caplog.text
