"""Signing in through a real OpenID provider, and with an authenticator app."""

import json
import os
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.books import PASSWORD, run
from tests.browser.browsing import fill, press
from tests.outside import PROVIDER, TOOLS, serving, start
from tests.sign_in import CLIENT_ID, CLIENT_SECRET, app_code


@contextmanager
def real_provider(accounts):
    process = start(accounts, CLIENT_ID, CLIENT_SECRET, command=[TOOLS["node"], PROVIDER / "serve.mjs"])
    try:
        issuer = process.stdout.readline().strip()
        assert issuer, process.stderr.read()
        given = {"ISSUER": issuer, "CLIENT_ID": CLIENT_ID, "CLIENT_SECRET": CLIENT_SECRET, "SCOPES": "groups"}
        yield os.environ | {f"VERITALLY_OIDC_{name}": value for name, value in given.items()}
    finally:
        process.kill()
        process.communicate()


def at_the_provider(page, link, account):
    press(page, link, "link")
    page.fill("[name=login]", account)
    page.fill("[name=password]", "any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


@pytest.mark.only_on("sqlite")
@pytest.mark.needs("chromium", "node", "oidc-provider")
def test_a_real_provider_signs_in_a_group_and_a_linked_login(books, open_page, tmp_path):
    accounts = tmp_path / "accounts.json"
    accounts.write_text(json.dumps({"u1": {"email": "bo@example.com", "groups": ["finance"]}, "u2": {}}))
    run("user", "group", "set", "finance", "--role", "approver")
    run("tenant", "set", "--require-second-factor")
    books.member("admin", "ana@example.com")
    with real_provider(accounts) as environment, serving(env=environment) as server:
        page = open_page(f"{server.url}{books.base}accounts")
        at_the_provider(page, "Continue with single sign-on", "u1")
        expect(page.locator(".who")).to_have_text("bo@example.comApprover")
        assert page.url == f"{server.url}{books.base}accounts"

        page = open_page(f"{server.url}/account")
        fill(page, username="ana@example.com", password=PASSWORD)
        press(page, "Sign in")
        expect(page.locator("form svg")).to_be_visible()
        fill(page, code=app_code(page.inner_text("#key")))
        press(page, "Switch it on")
        press(page, "I have kept them", "link")
        at_the_provider(page, "Link it to single sign-on", "u2")
        expect(page.get_by_role("status")).to_have_text("Your login is linked to single sign-on.")

        page = open_page(server.url)
        at_the_provider(page, "Continue with single sign-on", "u2")
        expect(page.locator(".who")).to_have_text("ana@example.comAdmin")
    assert books.verify()["valid"]
