"""Access ends when it is removed, everyone who has it is shown, and a password opens only what it was set for."""

import pytest
from django.core.management import call_command
from django.test import Client

from tests.books import PASSWORD, Books, run, run_json
from tests.pages import form_data, table_rows
from veritally.membership.first_admin import first_admin_token
from veritally.membership.keys import find_key
from veritally.membership.members import create_user
from veritally.tenants.models import Link, Membership, User

CFO, OP = "cfo@example.com", "op@example.com"


def chosen(password):
    return {"password": password, "again": password}


def act(browser, books, action, email, role="approver"):
    return browser.post(books.base + "members", {"action": action, "email": email, "role": role})


def link_for(browser, books, action, email, role="approver"):
    return act(browser, books, action, email, role).context["link"]


def signed_in(email, password):
    client = Client()
    client.post("/login", {"username": email, "password": password})
    return client


def opens(client, *books):
    return [client.get(each.base + "accounts").status_code == 200 for each in books]


def operator(email=OP):
    create_user(email=email, password=PASSWORD, operator=True)
    return signed_in(email, PASSWORD)


def tick(browser, email, *boxes, **more):
    path = f"/admin/tenants/user/{User.objects.get(email=email).pk}/change/"
    assert browser.post(path, dict.fromkeys(boxes, "on") | more).status_code == 302


def last_row(books):
    row = books.chain("decisions")[-1]
    return row["action"].removeprefix("veritally."), row["agent"], row["inputs"]


def verified(*books):
    return all(run_json("verify", "--tenant", each.tenant.slug)["valid"] for each in books)


def test_an_operator_is_neither_demoted_nor_removed_until_that_is_ended(books):
    first, setup = Client(), f"/setup/{first_admin_token()}"
    first.post(setup, chosen(PASSWORD) | {"email": OP})
    admin = books.browser()
    for action in ("role", "remove"):
        assert "is an operator" in act(admin, books, action, OP, "viewer").context["error"].message
    assert f"user set {OP} --no-operator" in run("user", "remove", OP).stderr
    assert run("user", "set", OP, "--no-operator").exit_code == 0
    assert act(admin, books, "remove", OP).status_code == 302
    assert opens(first, books) == [False]
    assert "not a member" in run("account", "create", "6100", "X", "--as", OP).stderr
    assert Client().get(setup).status_code == 404
    assert Client().get(f"/setup/{first_admin_token()}").status_code == 200
    assert verified(books)


def test_the_page_and_the_command_list_operators_and_logins_that_are_switched_off(books):
    operator()
    alpha = Books("alpha")
    admin = alpha.browser(email="a@example.com")
    alpha.member("viewer", CFO)
    run("user", "set", CFO, "--no-active")
    shown = [row[0] for row in table_rows(admin.get(alpha.base + "members"))]
    assert shown == ["a@example.com", f"{CFO} Switched off", f"{OP} Operator"]
    assert run_json("user", "list", "--tenant", "alpha")["members"][1:] == [
        {"email": CFO, "role": "viewer", "operator": False, "active": False},
        {"email": OP, "role": "admin", "operator": True, "active": True},
    ]
    assert verified(books, alpha)


@pytest.mark.parametrize("kept", ["is_active", "is_operator"])
def test_keys_and_links_end_for_good_with_their_owners_access(books, kept):
    boss, leaving = operator("boss@example.com"), operator()
    key = leaving.post(books.base + "keys", {"name": "k", "role": "admin"}).context["secret"]
    link, api = link_for(leaving, books, "invite", CFO), Client(headers={"Authorization": f"Bearer {key}"})
    assert api.get("/v1/balances").status_code == 200
    tick(boss, OP, kept)
    assert (opens(leaving, books), api.get("/v1/balances").status_code) == ([False], 401)
    tick(boss, OP, "is_active", "is_operator")
    assert (find_key(key), Client().get(link).status_code, verified(books)) == (None, 404, True)


def test_a_key_that_was_left_unrevoked_stops_and_does_not_come_back(books):
    key = operator().post(books.base + "keys", {"name": "k", "role": "viewer"}).context["secret"]
    User.objects.update(is_operator=False)
    assert find_key(key) is None
    books.member("admin", OP)
    assert find_key(key) is None


def test_changes_to_a_login_are_rows_in_the_tenants_that_they_affect(books, monkeypatch):
    boss, alpha = operator(), Books("alpha")
    alpha.member("admin", CFO)
    tick(boss, CFO, "is_active", "is_operator")
    assert last_row(books) == last_row(alpha) == ("login.change", OP, {"email": CFO, "operator": True, "active": True})
    tick(boss, CFO)
    assert last_row(books)[2] == last_row(alpha)[2] == {"email": CFO, "operator": False, "active": False}
    elsewhere = books.chain("decisions")
    tick(boss, CFO, "is_active")
    assert last_row(alpha)[2] == {"email": CFO, "active": True}
    run("user", "password", CFO)
    monkeypatch.setattr("veritally.membership.management.commands.changepassword.getpass", lambda prompt: PASSWORD)
    call_command("changepassword", CFO)
    assert [row["action"] for row in alpha.chain("decisions")[-2:]] == ["veritally.password.reset"] * 2
    assert books.chain("decisions") == elsewhere
    call_command("createsuperuser", email="root@example.com", interactive=False)
    assert last_row(alpha)[2] == {"email": "root@example.com", "operator": True, "active": True}
    assert verified(books, alpha)


def test_a_stale_admin_page_does_not_bring_an_operator_back(books):
    boss = operator("boss@example.com")
    operator()
    path = f"/admin/tenants/user/{User.objects.get(email=OP).pk}/change/"
    stale = form_data(boss.get(path), "@id='user_form'")
    run("user", "set", OP, "--no-operator")
    assert boss.post(path, stale).status_code == 302
    assert not User.objects.get(email=OP).is_operator


@pytest.fixture
def claimed(books):
    """The admin of `books` has invited the CFO, used the link, and is signed in with that password."""
    claimant = Client()
    claimant.post(link_for(books.browser(), books, "invite", CFO), chosen("known to alpha"))
    return claimant


def test_a_links_password_opens_no_other_tenant_and_the_other_link_still_works(books, claimed):
    beta, real = Books("beta"), Client()
    assert real.post(link_for(beta.browser(), beta, "invite", CFO, "admin"), chosen("known to beta")).url == beta.base
    for client in (claimed, signed_in(CFO, "known to alpha")):
        assert opens(client, books, beta) == [True, False]
        assert client.get("/admin/tenants/membership/").status_code == 302
        assert beta.base not in client.get(books.base).text
    claimed.post("/password", chosen("changed by alpha") | {"current": "known to alpha"})
    assert opens(claimed, books, beta) == opens(signed_in(CFO, "changed by alpha"), books, beta) == [True, False]
    assert opens(real, books, beta) == opens(signed_in(CFO, "known to beta"), books, beta) == [False, True]
    real.post("/password", chosen("changed by alpha") | {"current": "known to beta"})
    assert opens(signed_in(CFO, "changed by alpha"), books, beta) == [True, True]
    assert verified(books, beta)


def test_a_role_given_by_command_comes_with_its_own_password_which_that_admin_can_reset(books, claimed):
    beta = Books("beta")
    given = signed_in(CFO, run_json("user", "create", CFO, "--role", "approver", "--tenant", "beta")["password"])
    assert (opens(claimed, books, beta), opens(given, books, beta)) == ([True, False], [False, True])
    Client().post(link_for(beta.browser(), beta, "reset", CFO), chosen("known to beta"))
    assert (opens(claimed, books), given.get(beta.base).status_code) == ([True], 302)
    assert opens(signed_in(CFO, "known to beta"), books, beta) == [False, True]


def test_a_links_password_never_acts_as_an_operator(books, claimed):
    beta = Books("beta")
    books.member("admin", CFO)
    operator()
    books.member("admin", OP)
    assert "need a password" in run("user", "set", CFO, "--operator").stdout
    assert opens(claimed, books, beta) == [True, False]
    assert (claimed.get("/admin/tenants/user/").status_code, act(claimed, books, "reset", OP).status_code) == (403, 403)
    real = signed_in(CFO, run_json("user", "password", CFO)["password"])
    assert (opens(claimed, books, beta), opens(real, books, beta)) == ([False, False], [True, True])


def test_a_password_from_a_reset_link_opens_no_tenant_joined_later(books):
    books.member("viewer", CFO)
    claimant, beta = Client(), Books("beta")
    claimant.post(link_for(books.browser(), books, "reset", CFO), chosen("known to alpha"))
    run("user", "create", CFO, "--role", "approver", "--tenant", "beta")
    assert opens(claimant, books, beta) == [True, False]
    assert opens(signed_in(CFO, PASSWORD), books, beta) == [False, False]


def test_removal_deletes_the_links_for_and_by_the_member(books):
    admin, leaving = books.browser(), books.browser("admin", CFO)
    made = [link_for(admin, books, "reset", CFO), link_for(leaving, books, "invite", "friend@example.com", "admin")]
    act(admin, books, "remove", CFO)
    assert not Link.all_tenants.exists()
    run("user", "create", CFO, "--role", "admin")
    assert [Client().post(link, chosen("a fresh passphrase")).status_code for link in made] == [404, 404]


@pytest.mark.parametrize("by_command", [True, False])
def test_a_new_password_ends_open_reset_links(books, by_command):
    member = books.browser("viewer", CFO)
    link = link_for(books.browser(), books, "reset", CFO)
    if by_command:
        run("user", "password", CFO)
    else:
        member.post("/password", chosen("a fresh passphrase") | {"current": PASSWORD})
    assert Client().post(link, chosen("another passphrase")).status_code == 404


@pytest.mark.parametrize("action", ["role", "remove"])
def test_a_member_who_changed_while_the_page_was_open_is_left_alone(books, action):
    admin = books.browser()
    books.member("approver", CFO)
    row = f"@id and .//input[@name='email' and @value='{CFO}']"
    stale = form_data(admin.get(books.base + "members"), row, action=action)
    books.member("viewer", CFO)
    answer = admin.post(books.base + "members", stale)
    assert f"{CFO}: approver became viewer" in answer.text
    assert Membership.of(books.tenant).get(user__email=CFO).role == "viewer"
    assert admin.post(books.base + "members", form_data(answer, row, action=action)).status_code == 302
