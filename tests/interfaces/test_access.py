"""Every route against every role, a member of another tenant, and a stranger.

A new route needs a line in PAGES, API or OPEN. One that takes a POST needs another in PAGE_WRITES or API_WRITES.
test_limited_viewers.py tries the same routes as a viewer and a key with a limit, and needs no line.
"""

import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import get_resolver

from tests.books import Books, call
from tests.databases import fill_once
from tests.feeds import EVENTS
from tests.pages import form_data, settled
from veritally.allocations.standing import Allocation, add_allocation
from veritally.closing.erp_files import export_batch
from veritally.closing.findings import TITLES
from veritally.closing.recurring import add_recurring
from veritally.contracts.services import NewContract, add_contract
from veritally.gate.calls import Call
from veritally.gate.services import ask
from veritally.ingest.files.uploads import start_upload
from veritally.ingest.models import Upload
from veritally.ingest.overlap.finding import Choice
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
    ("verify/progress", READERS, NOBODY),
    ("names/<str:dimension>", READERS, NOBODY),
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
    ("segments", READERS, ADMINS),
    ("allocations", READERS, PREPARERS),
    ("measured", READERS, PREPARERS),
    ("contracts", READERS, PREPARERS),
    ("contracts/<int:number>", READERS, PREPARERS),
    ("recurring", READERS, PREPARERS),
    ("explain", READERS, PREPARERS),
    ("budgets", READERS, PREPARERS),
    ("alerts", READERS, ADMINS),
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
    ("v1/explain", READERS, NOBODY),
    ("v1/budget", READERS, NOBODY),
    ("v1/forecast", READERS, NOBODY),
    ("v1/spend", READERS, NOBODY),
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
    ("v1/invoices", READERS, PREPARERS),
    ("v1/invoices/<int:seq>/void", NOBODY, PREPARERS),
    ("v1/months/<str:month>/reconciliation", READERS, NOBODY),
    ("v1/months/<str:month>/run", READERS, PREPARERS),
    ("v1/months/<str:month>/close", READERS, APPROVERS),
    ("v1/batches", READERS, PREPARERS),
    ("v1/batches/<int:seq>", READERS, NOBODY),
    ("v1/batches/<int:seq>/file", READERS, NOBODY),
    ("v1/batches/<int:seq>/withdraw", NOBODY, APPROVERS),
]
# Routes outside any tenant, and what a stranger's GET is answered.
OPEN = {
    "healthz": 200, "v1/openapi.json": 200, "login": 200, "logout": 405, "": 302, "password": 302,
    "api/verifier": 200, "api/verifier.html": 200, "setup/<token>": 404, "link/<secret>": 404,
    "link/operator/<secret>": 404, "login/code": 302, "account": 302, "account/second-factor": 302,
    "sso/start": 404, "sso/connect": 404, "sso/link/<secret>": 404, "sso/setup/<token>": 404, "sso/callback": 404,
}  # fmt: skip
SECRET = "confidential-agent"
USAGE = "date,provider,cost\n2026-06-09,cursor,1\n"
WHY = {"reason": "Because"}
JUNE = "from=2026-06-01&to=2026-06-30"
SCOPE = f'{{"agent": "{SECRET}"}}'
CONTRACT = {"provider": "cursor", "amount": "12", "start": "2026-08-01", "end": "2026-12-31", "to": "6000"}

# For each route that takes a POST: its address, a body that works after those above it, and the status of success.
PAGE_WRITES = {
    "verify": ("verify", {}, 302),
    "import/<uuid:id>": ("import/<uuid:id>", {"action": "discard"}, 302),
    "held": ("held", {"action": "all", **WHY}, 302),
    "feeds": ("feeds", {"action": "forget", "feed": "bill", "other": "own"}, 302),
    "prices": ("prices", {"action": "rate", "currency": "GBP", "starts": "2026-01-01", "rate": "1.25"}, 302),
    "reclassify": (
        "reclassify",
        {"step": "preview", "account": "6900", "scope": SCOPE, "to": "5100", **WHY},
        200,
    ),
    "requests/<int:seq>": ("requests/1", {"action": "reverse", "comment": "A mistake", "key": "b"}, 302),
    "reconciliation": (
        f"reconciliation?{JUNE}",
        {"action": "invoice", "provider": "x", "number": "1", "total": "5"},
        302,
    ),
    "reconciliation/provider": (
        f"reconciliation/provider?provider=openai&{JUNE}",
        {"action": "invoice", "number": "2", "total": "5"},
        302,
    ),
    "clearing": (
        "clearing",
        {"action": "top-up", "provider": "openai", "month": "2026-06", "amount": "1", **WHY},
        302,
    ),
    "close": ("close?from=2026-05-01&to=2026-05-31", {"action": "reopen", **WHY}, 302),
    "erp": ("erp", {"month": "2026-06"}, 302),
    "gate/<int:seq>": ("gate/2", {"action": "approve", **WHY}, 302),
    "policy": ("policy", {"action": "budget", "scope": "agent", "name": "bot", "amount": "5"}, 302),
    "accounts": ("accounts", {"code": "6100", "name": "Research", "type": "expense"}, 302),
    "rules": ("rules", {"action": "add", "name": "Bots", "account": "6000", "agent": "bot"}, 302),
    "members": ("members", {"action": "invite", "email": "new@example.com", "role": "viewer"}, 200),
    "keys": ("keys", {"name": "Gateway", "role": "ingest"}, 200),
    "settings": ("settings", {"name": "Acme"}, 302),
    "segments": ("segments", {"action": "create", "name": "Department"}, 302),
    "allocations": ("allocations", {"action": "remove", "name": SECRET, "place": "1"}, 302),
    "measured": ("measured", {"action": "recode", "feed": "gateway", "month": "2026-06"}, 302),
    "contracts": ("contracts", {"action": "add-contract", "name": "Seats", **CONTRACT}, 302),
    "contracts/<int:number>": ("contracts/1", {"action": "end-contract", "day": "2026-09-30"}, 302),
    "recurring": ("recurring", {"action": "end", "seq": "1", "last_month": "2026-09"}, 302),
    "explain": (f"explain?{JUNE}", {"action": "comment", "text": "As planned"}, 302),
    "budgets": ("budgets", {"action": "upload", "file": "account,2026-06\n6000,5\n"}, 302),
    "alerts": ("alerts", {"action": "floors", "percent": "70", "amount": "9"}, 302),
    "import/<int:seq>": ("import/2", WHY, 302),
    "import": ("import", {"files": USAGE}, 302),
}
API_WRITES = {
    "v1/usage": ("v1/usage", call("1"), 200),
    "v1/imports": ("v1/imports", USAGE, 200),
    "v1/webhooks/litellm": ("v1/webhooks/litellm", EVENTS[:1], 200),
    "v1/traces": ("v1/traces", {"resourceSpans": []}, 200),
    "v1/adjustments": ("v1/adjustments", {"from": "6900", "to": "6000", "amount": "1", **WHY}, 202),
    "v1/requests/<int:seq>/approve": ("v1/requests/3/approve", {}, 200),
    "v1/requests/<int:seq>/reject": ("v1/requests/4/reject", {"comment": "No"}, 200),
    "v1/requests/<int:seq>/reverse": ("v1/requests/1/reverse", WHY, 202),
    "v1/decisions": ("v1/decisions", {"agent": "bot", "action": "loan"}, 201),
    "v1/gate": ("v1/gate", {"agent": "bot", "model": "gpt-4o", "estimate": "0"}, 200),
    "v1/gate/<int:seq>/release": ("v1/gate/3/release", {}, 200),
    "v1/invoices": ("v1/invoices", {"provider": "x", "month": "2026-06", "number": "1", "total": "5"}, 201),
    "v1/invoices/<int:seq>/void": ("v1/invoices/1/void", WHY, 200),
    "v1/months/<str:month>/run": ("v1/months/2026-08/run", {}, 202),
    "v1/months/<str:month>/close": ("v1/months/2026-06/close", {"waive": "Known"}, 201),
    "v1/batches": ("v1/batches", {}, 201),
    "v1/batches/<int:seq>/withdraw": ("v1/batches/2/withdraw", WHY, 200),
}


def routes(patterns, prefix=""):
    for pattern in patterns:
        if hasattr(pattern, "url_patterns"):
            yield from routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield prefix + str(pattern.pattern)


def assert_listed(found, rows):
    found, rows = set(found), set(rows)
    assert found == rows, f"Add a row for each of {sorted(found - rows)}, and remove {sorted(rows - found)}"


def fill(books):
    books.load(f"date,agent,cost,currency\n2026-06-01,{SECRET},10,\n2026-06-01,{SECRET},10,EUR\n", feed="own")
    books.load("date,provider,cost\n2026-06-05,cohere,1\n", feed="own")
    books.load("date,provider,cost\n2026-06-01,unknown,1\n", feed="bill", overlap=Choice.CHECK)
    books.send(call("3", "2026-05-01"), call("3", "2026-06-20"))
    books.reclassify("6000", amount="1", agent=SECRET)
    books.invoice("10", provider=SECRET, document=SECRET.encode())
    books.close("2026-05")
    export_batch(books.tenant, COMMAND_LINE, "xero", None, None)
    books.send(call("2", "2026-06-21"))
    books.use_gate(SECRET)
    ask(books.tenant, COMMAND_LINE, call=Call(SECRET, "gpt-4o", 1))
    books.load(f"date,provider,principal,cost\n2026-06-01,openai,{SECRET},1\n", feed="gateway", measure=True)
    add_contract(books.tenant, COMMAND_LINE, contract=NewContract(SECRET, **CONTRACT))  # Request 2.
    add_allocation(books.tenant, COMMAND_LINE, allocation=Allocation(SECRET, "5100", {}, ["6000"]))
    add_recurring(books.tenant, COMMAND_LINE, provider=SECRET, amount="1", account="6000", first_month="2026-08")
    books.require_approval()
    books.reclassify("6000", amount="1", agent=SECRET, by=books.member("preparer", "other@example.com").actor)


@pytest.fixture
def address(books):
    """Fills the books, and gives the address of a route in them."""
    fill_once(books, fill)
    upload = start_upload(books.tenant, COMMAND_LINE, user=books.member("admin").user, files=[("a.csv", [b""])])
    Upload.all_tenants.update(state="cancelled")
    by_converter = {"int": "1", "str": "2026-06", "uuid": str(upload.pk)}
    return lambda route: re.sub(
        r"<(\w+):\w+>", lambda found: by_converter[found[1]], route.replace("<str:dimension>", "agent")
    )


def test_the_tables_cover_every_route():
    listed = {f"t/<slug:slug>/{route}" for route, _, _ in PAGES} | {route for route, _, _ in API} | OPEN.keys()
    assert_listed((route for route in routes(get_resolver().url_patterns) if not route.startswith("admin/")), listed)
    assert_listed((route for route, _, posters in PAGES + API if posters), PAGE_WRITES | API_WRITES)


@pytest.mark.parametrize("role", sorted(READERS))
def test_a_member_reaches_just_the_pages_of_their_role(books, address, role):
    browser = books.browser(role)
    for route, getters, posters in PAGES:
        expected = {200, 302} if role in getters else {403} if getters else {405}
        assert browser.get(books.base + address(route)).status_code in expected, route
        assert posters or browser.post(books.base + address(route)).status_code == 405, route
    posters = {route: roles for route, _, roles in PAGES}
    for route, (path, form, success) in PAGE_WRITES.items():
        files = {name: SimpleUploadedFile("a.csv", form[name].encode()) for name in form.keys() & {"file", "files"}}
        before, response = books.decisions(), browser.post(books.base + address(path), form | files)
        assert response.status_code == (success if role in posters[route] else 403), route
        assert role in posters[route] or books.decisions() == before, route
        if route == "reclassify" and role in posters[route]:
            previewed = form_data(response, ".//input[@name='previewed']", step="submit")
            assert browser.post(books.base + path, previewed).status_code == 302
    settled()
    # These forms share their pages with preparers.
    withdrawal = browser.post(f"{books.base}erp", {"action": "withdraw", "seq": "2", **WHY})
    waivers = {f"waive-{name}": "Known" for name in TITLES}
    closing = browser.post(f"{books.base}close?{JUNE}", waivers)
    assert {withdrawal.status_code, closing.status_code} == {302 if role in APPROVERS else 403}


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
    api = books.api(role, owner=books.member("admin").actor)
    for route, getters, posters in API:
        expected = {200} if role in getters else {403} if getters else {403, 405}
        if role == "ingest" and route == "v1/gate/<int:seq>":
            expected = {404}  # It sees only the answers that it asked for.
        query = {"file": "chains/ledger.jsonl"} if route == "v1/proof/lines" else {}
        assert api.get("/" + address(route), query).status_code in expected, route
        assert posters or api.post("/" + address(route), {}, "application/json").status_code in (403, 405), route
    posters = {route: roles for route, _, roles in API}
    for route, (path, body, success) in API_WRITES.items():
        before, response = books.decisions(), api.post(f"/{path}", body, "application/json")
        assert response.status_code == (success if role in posters[route] else 403), (route, response.text)
        assert role in posters[route] or books.decisions() == before, route
    if role == "ingest":
        assert (api.get("/v1/gate/3").status_code, api.post("/v1/gate/1/release").status_code) == (200, 404)


def test_another_tenants_key_a_session_and_a_stranger_get_nothing_from_the_api(books, address):
    outsider, signed_in, decisions = Books("other").api("admin"), books.browser("admin"), books.decisions()
    for route, _, _ in API:
        for method in ("get", "post"):
            for client in (Client(), signed_in):
                assert client.generic(method, "/" + address(route)).status_code == 401
            body = '{"reason": "x"}' if route.endswith(("reverse", "void", "withdraw")) else "{}"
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
