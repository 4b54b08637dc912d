"""The second factor, and sessions that are left idle."""

import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.contrib.auth import SESSION_KEY
from django.core.cache import cache
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.books import PASSWORD, Books, everything_stored, run, run_json
from tests.pages import form_data, parsed, refusal
from tests.sign_in import app_code
from tests.strictness import approve, be_strict
from veritally.membership import idle

ANA = "ana@example.com"
NEW = {"password": "a fresh passphrase", "again": "a fresh passphrase"}


@pytest.fixture(autouse=True)
def no_earlier_attempts():
    cache.clear()


def with_password(password=PASSWORD, path="/login"):
    client = Client()
    client.answer = client.post(path, {"username": ANA, "password": password})
    return client


def set_up(client, address="/account/second-factor"):
    page = client.get(address)
    key = parsed(page).get_element_by_id("key").text
    wrong = client.post(address, form_data(page, "@method", code=app_code(key, 9)))
    assert (wrong.status_code, key in wrong.text) == (400, True)
    done = client.post(address, form_data(wrong, "@method", code=app_code(key)))
    return key, parsed(done).get_element_by_id("codes").text.split()


def gets_in(client, code):
    assert (client.answer.url, SESSION_KEY in client.session) == ("/login/code", False)
    client.post("/login/code", {"code": code})
    return SESSION_KEY in client.session


def link_for(books, action):
    sent = {"action": action, "email": ANA, "role": "viewer"}
    return books.browser().post(books.base + "members", sent).context["link"]


def through(link, **sent):
    client = Client()
    client.answer = client.post(link, sent)
    return client


def test_every_way_in_takes_a_code_and_each_code_works_once(books):
    books.member("admin", ANA)
    elsewhere, here = with_password(), with_password()
    key, codes = set_up(here)
    assert [client.get(books.base).status_code for client in (here, elsewhere)] == [200, 302]
    stored = everything_stored().decode("latin-1")
    assert [secret for secret in (key, *codes, *(code.replace("-", "") for code in codes)) if secret in stored] == []

    code = app_code(key, 1)
    assert [gets_in(with_password(), each) for each in (app_code(key, -1), code, code)] == [False, True, False]
    assert [gets_in(with_password(path="/admin/login/"), codes[0].upper()) for _ in range(2)] == [True, False]
    assert gets_in(through(link_for(books, "reset"), **NEW), codes[1])
    run("user", "set", ANA, "--operator")
    operator = through(run_json("user", "link", ANA)["link"])
    assert gets_in(operator, codes[2])

    renewed = parsed(operator.post("/account", {"action": "renew", "code": codes[3]})).get_element_by_id("codes")
    assert "wrong" in refusal(operator.post("/account", {"action": "remove", "code": codes[4]}))
    operator.post("/account", {"action": "remove", "code": renewed.text.split()[0]})
    assert with_password(NEW["password"]).answer.url == "/"


def test_wrong_codes_lock_the_factor_whatever_the_session_until_time_passes_or_an_operator_resets_it(
    books, monkeypatch
):
    books.member("viewer", ANA)
    key, codes = set_up(with_password())
    assert not any(gets_in(with_password(), "0") for _ in range(5))
    locked = with_password().post("/login/code", {"code": codes[0]})
    assert (locked.status_code, "15 minutes" in locked.text) == (429, True)
    later = timezone.now() + timedelta(minutes=16)
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert gets_in(with_password(), app_code(key))
    run("user", "reset-second-factor", ANA)
    assert (with_password().answer.url, books.chain("decisions")[-1]["action"]) == ("/", "veritally.factor.reset")


def test_a_clock_that_was_ahead_leaves_no_long_lock_and_no_hidden_link(books, monkeypatch):
    books.member("viewer", ANA)
    _, codes = set_up(with_password())
    ahead = timezone.now() + timedelta(hours=8)
    with monkeypatch.context() as clock:
        clock.setattr(timezone, "now", lambda: ahead)
        assert not any(gets_in(with_password(), "0") for _ in range(5))
        link = link_for(books, "reset")
    assert gets_in(with_password(), codes[0])
    assert Client().get(link).status_code == 404
    assert "Reset link, until" in books.browser().get(books.base + "members").text


def test_one_tenants_password_cannot_lock_a_login_out_of_another(books):
    theirs = Books("theirs")
    Client().post(link_for(theirs, "invite"), {"password": PASSWORD, "again": PASSWORD})
    set_up(through(link_for(books, "invite"), **NEW))
    assert with_password().get(theirs.base).status_code == 200
    assert with_password(NEW["password"]).answer.url == "/login/code"


def test_a_tenant_can_require_it_and_under_strict_one_person_cannot_undo_that(books):
    books.member("admin", ANA)
    open_already = with_password()
    be_strict(books)
    admin, address = with_password(), books.base + "settings"
    ticked = form_data(admin.get(address), ".//input[@name='currency']", require_second_factor="on")
    assert "Set up a second factor" in admin.post(address, ticked, follow=True).text
    assert open_already.get(books.base).status_code == 302
    client = with_password()
    assert (client.answer.url, SESSION_KEY in client.session) == ("/login/code", False)
    set_up(client, "/login/code")
    assert client.get(books.base).status_code == 200
    asked = run_json("tenant", "set", "--no-require-second-factor", "--as", ANA)
    assert "second factor from required to optional" in asked["message"]
    approve(books, 1)
    assert (run_json("tenant", "list")["tenants"][0]["require_second_factor"], books.verify()["valid"]) == (False, True)


def test_a_session_ends_when_idle_and_neither_polling_nor_a_write_keeps_it(books, monkeypatch):
    client, started, address = books.browser("viewer", ANA), time.time(), books.base + "accounts"

    def at(minutes, **headers):
        monkeypatch.setattr(idle, "time", SimpleNamespace(time=lambda: started + minutes * 60))
        return client.get(address, headers=headers).status_code

    at(0)  # The first page checks the chains, and stores that.
    with CaptureQueriesContext(connection) as queries:
        assert [at(50), at(100), at(150, hx_request="true")] == [200, 200, 200]
    assert [query for query in queries if query["sql"].startswith(("UPDATE", "INSERT", "DELETE"))] == []
    assert [at(161, hx_request="true"), at(161), at(162)] == [204, 302, 302]
    del client.cookies["last_active"]
    assert (at(162), "away for a while" in client.get("/login").text) == (302, True)
    client.post("/login", {"username": ANA, "password": PASSWORD})
    assert at(163) == 200
