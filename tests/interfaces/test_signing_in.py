from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from tests.books import PASSWORD, Books, run
from veritally.membership.first_admin import first_admin_token
from veritally.membership.keys import find_key
from veritally.tenants.models import Link, Membership, User
from veritally.web.views.signing_in import AddressThrottle

NEW = {"password": "a fresh passphrase", "again": "a fresh passphrase"}


def sign_in(email, password, path="/login"):
    return Client().post(path, {"username": email, "password": password}).status_code


def issue(browser, books, action, email, role="approver"):
    return browser.post(books.base + "members", {"action": action, "email": email, "role": role})


def test_the_first_admin_link_works_once(database):
    link, client = f"/setup/{first_admin_token()}", Client()
    assert client.post(link + "x", NEW | {"email": "a@example.com"}).status_code == 404
    assert "too short" in client.post(link, {"email": "a@example.com", "password": "abc", "again": "abc"}).text
    assert "Welcome to Veritally" in client.post(link, NEW | {"email": "A@example.com"}, follow=True).text
    assert Client().post(link, NEW | {"email": "b@example.com"}).status_code == 404
    assert (list(User.objects.values_list("email", "is_operator")), first_admin_token()) == (
        [("a@example.com", True)],
        None,
    )


def test_ten_failures_lock_an_email_on_both_sign_in_pages_until_its_password_is_reset(books):
    books.member("admin", "a@example.com")
    books.member("viewer", "b@example.com")
    attempts = [
        sign_in(email, "wrong", path)
        for email in ("a@example.com", " A@Example.com")
        for path in ("/login", "/admin/login/")
    ]
    attempts += [sign_in("a@example.com", "wrong") for _ in range(6)]
    assert attempts == [200] * 9 + [429]
    assert (sign_in("a@example.com", PASSWORD), sign_in("b@example.com", PASSWORD)) == (429, 302)
    run("user", "password", "a@example.com", "--password-stdin", stdin=PASSWORD)
    assert sign_in("a@example.com", PASSWORD) == 302


def test_one_address_cannot_try_many_emails(database, monkeypatch):
    monkeypatch.setattr(AddressThrottle, "rate", "3/min")
    assert [sign_in(f"{number}@example.com", "x\x00") for number in range(4)] == [200, 200, 200, 429]


def test_an_invitation_makes_a_member_once_and_is_stored_only_as_a_hash(books):
    link = issue(books.browser(), books, "invite", "New@example.com").context["link"]
    assert link[-40:] not in str(list(Link.all_tenants.values())) + str(books.chain("decisions"))
    assert "differ" in Client().post(link, NEW | {"again": "other"}).text
    assert Client().post(link, NEW).url == books.base
    assert Membership.of(books.tenant).get(user__email="new@example.com").role == "approver"
    assert Client().post(link, NEW).status_code == 404
    assert [row["action"] for row in books.chain("decisions")[-2:]] == ["veritally.link.invite", "veritally.member.set"]


@pytest.mark.parametrize("ending", ["expired", "withdrawn", "issuer demoted"])
def test_a_link_lapses(books, ending):
    admin = books.browser(email="issuer@example.com")
    link = issue(admin, books, "invite", "new@example.com").context["link"]
    if ending == "expired":
        Link.all_tenants.update(expires_at=timezone.now() - timedelta(seconds=1))
    elif ending == "withdrawn":
        issue(admin, books, "withdraw", "new@example.com")
    else:
        books.member("admin")
        books.member("viewer", "issuer@example.com")
    assert Client().post(link, NEW).status_code == 404


def test_an_invitation_cannot_take_over_an_existing_login(books):
    theirs = Books("other").browser("admin", "them@example.com")
    link = issue(books.browser(), books, "invite", "them@example.com").context["link"]
    assert Client().post(link, NEW).url.startswith("/login")
    assert sign_in("them@example.com", NEW["password"]) == 200
    page = theirs.post(link, follow=True).text
    assert 'href="/t/other/"' in page
    assert "Nothing is booked in Default" in page


def test_a_reset_link_sets_the_password_and_ends_old_sessions(books):
    old = books.browser("viewer", "v@example.com")
    link = issue(books.browser(), books, "reset", "v@example.com").context["link"]
    Client().post(link, NEW)
    assert (sign_in("v@example.com", PASSWORD), sign_in("v@example.com", NEW["password"])) == (200, 302)
    assert old.get(books.base).status_code == 302


def test_an_admin_cannot_reset_their_way_into_another_tenant(books):
    admin = books.browser()
    books.member("viewer", "both@example.com")
    link = issue(admin, books, "reset", "both@example.com").context["link"]
    Books("other").member("admin", "both@example.com")
    assert issue(admin, books, "reset", "both@example.com").status_code == 403
    assert Client().post(link, NEW).status_code == 403


def test_lowering_a_role_or_removing_a_member_revokes_keys_that_outrank_them(books):
    admin, owner = books.browser(), books.member("approver", "o@example.com").actor
    strong, weak = books.key("approver", owner), books.key("viewer", owner)
    issue(admin, books, "role", "o@example.com", "viewer")
    assert (find_key(strong), bool(find_key(weak))) == (None, True)
    issue(admin, books, "remove", "o@example.com")
    assert find_key(weak) is None


def test_changing_a_password_needs_the_current_one_and_keeps_the_session(books):
    browser = books.browser("viewer", "v@example.com")
    assert "not your current" in browser.post("/password", NEW | {"current": "wrong"}).text
    assert "Your password is changed" in browser.post("/password", NEW | {"current": PASSWORD}, follow=True).text
    assert sign_in("v@example.com", NEW["password"]) == 302
