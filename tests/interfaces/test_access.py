"""Every route against every role, a member of another tenant, and a stranger."""

import pytest
from django.test import Client
from django.urls import get_resolver

from tests.books import Books, call
from veritally.closing.erp_files import export_batch
from veritally.ingest.files.uploads import start_upload
from veritally.tenants.roles import COMMAND_LINE

ADMINS = {"admin"}
APPROVERS = ADMINS | {"approver"}
PREPARERS = APPROVERS | {"preparer"}
READERS = PREPARERS | {"viewer"}
NOBODY = set()

# A route, who may GET it, and who may POST to it.
PAGES = [
    ("", READERS, NOBODY),
    ("verify", NOBODY, READERS),
    ("workbook", READERS, NOBODY),
    ("trial-balance", READERS, NOBODY),
    ("spend", READERS, NOBODY),
    ("ledger", READERS, NOBODY),
    ("journal", READERS, NOBODY),
    ("journal/L<int:seq>", READERS, NOBODY),
    ("journal/A<int:seq>", READERS, NOBODY),
    ("import", READERS, PREPARERS),
    ("import/<uuid:id>", PREPARERS, PREPARERS),
    ("import/<int:seq>", READERS, PREPARERS),
    ("held", READERS, PREPARERS),
    ("feeds", READERS, PREPARERS),
    ("prices", READERS, PREPARERS),
    ("unallocated", READERS, NOBODY),
    ("reclassify", READERS, PREPARERS),
    ("requests", READERS, NOBODY),
    ("requests/<int:seq>", READERS, PREPARERS),
    ("chargeback", READERS, NOBODY),
    ("reconciliation", READERS, PREPARERS),
    ("reconciliation/provider", READERS, PREPARERS),
    ("invoices/<int:seq>/document", READERS, NOBODY),
    ("clearing", READERS, PREPARERS),
    ("out-of-period", READERS, NOBODY),
    ("close", READERS, PREPARERS),
    ("erp", READERS, PREPARERS),
    ("erp/<int:seq>", READERS, NOBODY),
    ("gate", READERS, NOBODY),
    ("gate/<int:seq>", READERS, APPROVERS),
    ("policy", READERS, ADMINS),
    ("policy/<int:seq>", READERS, NOBODY),
    ("compliance", READERS, NOBODY),
    ("compliance/log", READERS, NOBODY),
    ("compliance/log/<int:seq>", READERS, NOBODY),
    ("compliance/pack", READERS, NOBODY),
    ("accounts", READERS, ADMINS),
    ("rules", READERS, ADMINS),
    ("members", ADMINS, ADMINS),
    ("keys", ADMINS, ADMINS),
    ("settings", ADMINS, ADMINS),
]
API = [
    ("v1/usage", READERS, PREPARERS | {"ingest"}),
    ("v1/imports", READERS, PREPARERS),
    ("v1/webhooks/litellm", NOBODY, PREPARERS | {"ingest"}),
    ("v1/traces", NOBODY, PREPARERS | {"ingest"}),
    ("v1/proof", READERS, NOBODY),
    ("v1/proof/lines", READERS, NOBODY),
    ("v1/entries", READERS, NOBODY),
    ("v1/balances", READERS, NOBODY),
    ("v1/verify", READERS, NOBODY),
    ("v1/adjustments", READERS, PREPARERS),
    ("v1/requests", READERS, NOBODY),
    ("v1/requests/<int:seq>", READERS, NOBODY),
    ("v1/requests/<int:seq>/approve", NOBODY, APPROVERS),
    ("v1/requests/<int:seq>/reject", NOBODY, PREPARERS),
    ("v1/requests/<int:seq>/reverse", NOBODY, PREPARERS),
    ("v1/decisions", READERS, PREPARERS | {"ingest"}),
    ("v1/decisions/<int:seq>", READERS, NOBODY),
    ("v1/policies", READERS, NOBODY),
    ("v1/policies/<int:seq>", READERS, NOBODY),
    ("v1/gate", NOBODY, PREPARERS | {"ingest"}),
    ("v1/gate/<int:seq>", READERS | {"ingest"}, NOBODY),
    ("v1/gate/<int:seq>/release", NOBODY, PREPARERS | {"ingest"}),
]
# Routes outside any tenant, and what a stranger's GET is answered.
OPEN = {
    "healthz": 200, "v1/openapi.json": 200, "login": 200, "logout": 405, "": 302, "password": 302,
    "api/verifier": 200, "setup/<token>": 404, "link/<secret>": 404,
}  # fmt: skip
SECRET = "confidential-agent"


def routes(patterns, prefix=""):
    for pattern in patterns:
        if hasattr(pattern, "url_patterns"):
            yield from routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield prefix + str(pattern.pattern)


@pytest.fixture
def address(books):
    """Fills the books, and gives the address of a route in them."""
    books.load(f"date,agent,cost,currency\n2026-06-01,{SECRET},10,\n2026-06-01,{SECRET},10,EUR\n")
    books.reclassify("6000", amount="1")
    books.invoice("10", provider=SECRET, document=SECRET.encode())
    export_batch(books.tenant, COMMAND_LINE, "xero", None, None)
    books.use_gate(SECRET)
    upload = start_upload(books.tenant, COMMAND_LINE, user=books.member("admin").user, files=[("a.csv", [b""])])
    type(upload).all_tenants.update(state="cancelled")
    return lambda route: route.replace("<int:seq>", "1").replace("<uuid:id>", str(upload.pk))


def test_the_tables_cover_every_route():
    listed = {f"t/<slug:slug>/{route}" for route, _, _ in PAGES} | {route for route, _, _ in API} | OPEN.keys()
    assert {route for route in routes(get_resolver().url_patterns) if not route.startswith("admin/")} == listed


@pytest.mark.parametrize("role", sorted(READERS))
def test_a_member_reaches_just_the_pages_of_their_role(books, address, role):
    browser = books.browser(role)
    for route, getters, posters in PAGES:
        for method, allowed in (("get", getters), ("post", posters)):
            status = getattr(browser, method)(books.base + address(route)).status_code
            refused = {403, 409} if route == "close" else set()  # It takes an approver, and a month that is ready.
            expected = (
                {200, 302, 400, *(refused if method == "post" else ())}
                if role in allowed
                else {403}
                if allowed
                else {405}
            )
            assert status in expected - ({400} if method == "get" else set()), (method, route, status)


def test_another_tenants_admin_and_a_stranger_reach_no_page(books, address):
    outsider, decisions = Books("other").browser("admin"), books.decisions()
    for route, _, _ in PAGES:
        for method in ("get", "post"):
            assert getattr(outsider, method)(books.base + address(route)).status_code == 404, route
            assert getattr(Client(), method)(books.base + address(route)).url.startswith("/login"), route
        assert SECRET.encode() not in outsider.get("/t/other/" + address(route)).getvalue(), route
    assert outsider.get("/t/other/" + address("import/<uuid:id>")).status_code == 404
    assert books.decisions() == decisions


@pytest.mark.parametrize("role", [*sorted(READERS), "ingest"])
def test_a_key_reaches_just_the_routes_of_its_role(books, address, role):
    api = books.api(role)
    for route, getters, posters in API:
        for method, allowed in (("get", getters), ("post", posters)):
            status = api.generic(method, "/" + address(route), "{}", "application/json").status_code
            expected = {200, 400, 409} if role in allowed else {403} if allowed else {403, 405}
            if role == "ingest" and role in allowed and route.startswith("v1/gate/"):
                expected = {404}  # It sees only the answers that it asked for.
            assert status in expected, (method, route, status)


def test_another_tenants_key_a_session_and_a_stranger_get_nothing_from_the_api(books, address):
    outsider, signed_in, decisions = Books("other").api("admin"), books.browser("admin"), books.decisions()
    for route, _, _ in API:
        for method in ("get", "post"):
            for client in (Client(), signed_in):
                assert client.generic(method, "/" + address(route)).status_code == 401
            body = '{"reason": "x"}' if "reverse" in route else "{}"
            response = outsider.generic(method, "/" + address(route), body, "application/json")
            assert SECRET.encode() not in response.content
            # Every tenant has a first decision row of its own.
            assert "<int" not in route or "decisions" in route or response.status_code in (404, 405)
    assert outsider.get("/v1/entries").json()["results"] == []
    assert books.decisions() == decisions


@pytest.mark.parametrize(("route", "status"), OPEN.items())
def test_what_a_stranger_gets_outside_any_tenant(database, route, status):
    assert Client().get("/" + route.replace("<", "").replace(">", "")).status_code == status


def test_a_preparer_cannot_approve_through_the_page_they_share_with_approvers(books):
    books.send(call("1"))
    books.require_approval()
    digest = books.reclassify("6000", by=books.member("admin").actor).digest
    response = books.browser("preparer").post(books.base + "requests/1", {"action": "approve", "digest": digest})
    assert (response.status_code, "6000" in books.balances()) == (403, False)


def test_a_form_from_another_site_is_refused(books):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(books.member("admin").user)
    assert browser.post(books.base + "keys", {"role": "admin"}).status_code == 403
