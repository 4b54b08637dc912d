"""Every route, tool and command against a viewer and a key that are limited to segment values.

All that belongs to another department is marked: names by a word, and amounts by being millions, so that a total
which takes one in shows too. Routes, tools and commands are found here, so a new one needs no line.
"""

import importlib
import inspect
import io
import json
import pkgutil
import re
from contextlib import suppress
from datetime import date, timedelta
from urllib.parse import parse_qsl, urljoin, urlsplit
from zipfile import ZipFile, is_zipfile

import click
import click.testing
import pytest
from django.test import Client
from django.urls import get_resolver

from adjustments import services
from adjustments.models import Request
from adjustments.planning import parse_reclassification
from ledger.accounts import create_account
from ledger.models import Entry
from tests.books import Books, call, run
from tests.databases import fill_once
from tests.interfaces.test_access import routes
from tests.pages import csv_rows, parsed
from tests.rewriting import unguarded
from tests.segments import open_segment
from veritally import mcp
from veritally.alerts.attention import needs_attention
from veritally.allocations.standing import Allocation, add_allocation
from veritally.analysis.bridge import bridge
from veritally.analysis.budget_import import import_budget
from veritally.analysis.budgets import budget_report
from veritally.analysis.commentary import keep_commentary
from veritally.analysis.forecast import forecast
from veritally.cli.commands import veritally
from veritally.closing.run import post_run
from veritally.contracts.services import NewContract, add_contract
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import Forbidden
from veritally.exports import KINDS
from veritally.ingest.overlap.finding import Choice
from veritally.mcp import tools
from veritally.membership import keys, members
from veritally.reports.filters import Filters, parse_filters
from veritally.reports.queries.balances import total_of, trial_balance
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import COMMAND_LINE, Actor

MARK = "zebra"
MARKED = re.compile(rf"{MARK}|\d,\d{{3}},\d{{3}}|(?<![\d.])\d{{7,}}\.\d|[0-9a-f]{{64}}".encode(), re.IGNORECASE)
HEAD = "head@example.com"
SALES = {"department": ["SALES"]}
SEVERAL = {"department": ["SALES", "SUPPORT"], "region": ["EU", "US"]}
PAGES = "t/<slug:slug>/"
OPEN_PAGES = {"", "workbook", "trial-balance", "spend", "ledger", "journal", "chargeback", "explain", "budgets"}


@pytest.fixture(autouse=True)
def mid_june(monkeypatch):
    monkeypatch.setattr(Tenant, "today", lambda self: date(2026, 6, 15))


def fill(books):
    tenant, days = books.tenant, [date(2026, 5, 1) + timedelta(number) for number in range(45)]
    open_segment(books, "department", SALES="Sales", SUPPORT="Support", NEW="New", ZEBRA=f"{MARK} team")
    open_segment(books, "region", US="America", EU="Europe", ZEBRALAND=f"{MARK} land")
    for code, name in (("6100", f"{MARK} research"), ("6200", "Seats")):
        create_account(tenant, COMMAND_LINE, code=code, name=name)
    tokens = {"input_tokens": 100, "output_tokens": 10}
    books.send(*(call("900" if day == days[-3] else "10", str(day), gl="6000/SALES/US", **tokens) for day in days))
    books.send(call("3", "2026-06-02", gl="6000/SUPPORT/EU"), call("2", "2026-06-02", gl="6000/SALES"))
    rows = "".join(f"{day},{MARK},{MARK},{MARK},{MARK},7000000.13,5,6100/ZEBRA/ZEBRALAND\n" for day in days)
    books.load(
        books.file("date,agent,principal,model,provider,cost,input_tokens,gl\n" + rows, f"{MARK}.csv"),
        feed=MARK,
        overlap=Choice.POST,
    )
    # A position of which they get only a part, and one that is shared out each month.
    books.send(call("8000000.13", "2026-05-03", agent="shared", gl="6100/ZEBRA/ZEBRALAND", **tokens))
    books.send(*(call("4", str(day), agent="pool", gl="5100/ZEBRA/ZEBRALAND", **tokens) for day in days))
    for source, target, agent in (("6100/ZEBRA", "6000/SALES/US", "shared"), ("6000/SALES/US", "6100/ZEBRA", "bot")):
        asked = parse_reclassification(source, [target], currency="USD", scopes=[{"agent": agent}], amount="5")
        services.reclassify(tenant, COMMAND_LINE, asked=asked, reason=f"{MARK} said so")
    shares = ["5100/SALES/US=25%", "6100/ZEBRA/ZEBRALAND=75%"]
    add_allocation(tenant, COMMAND_LINE, allocation=Allocation(MARK, "5100/ZEBRA", {}, shares))
    for to, amount in (("6200/SALES/US", "60"), ("6100/ZEBRA", "60000000")):
        terms = {"provider": "cursor", "amount": amount, "start": "2026-07-01", "end": "2026-12-31", "to": to}
        add_contract(tenant, COMMAND_LINE, contract=NewContract(f"{MARK} {amount}", **terms))
    post_run(tenant, COMMAND_LINE, month="2026-05")
    lines = (",SALES,US,100", ",SUPPORT,EU,50", ",ZEBRA,,9000000.13", "5100,,,5000000.13")
    sheet = "account,department,region,2026-06\n" + "\n".join(lines)
    import_budget(tenant, COMMAND_LINE, data=sheet.encode())
    keep_commentary(tenant, COMMAND_LINE, month="2026-05", text=f"{MARK} spent most.")
    books.invoice("7000000.13", provider=MARK, document=MARK.encode())
    books.use_gate(MARK)
    books.require_approval()
    books.reclassify("6000", source="6100", amount="7000000", agent=MARK, by=books.member("preparer").actor)


@pytest.fixture
def company(books):
    return fill_once(books, fill)


def limited(books, limit=SALES):
    user = books.member("viewer", HEAD).user
    members.set_role(books.tenant, COMMAND_LINE, user=user, role="viewer", segments=limit)
    browser = Client()
    browser.force_login(user)
    return browser


def reader(books, limit):
    return Reader(books.tenant, Actor.on_page(HEAD, "viewer", limit))


def leaks(content):
    """The marks, and any hash. A form's own token can look like anything."""
    if is_zipfile(file := io.BytesIO(content)):
        return [found for name in ZipFile(file).namelist() for found in leaks(ZipFile(file).read(name))]
    return MARKED.findall(re.sub(rb'name="csrfmiddlewaretoken" value="\w+"', b"", content))


def addresses(prefix):
    values = {"int": "1", "str": "2026-06", "uuid": "00000000-0000-0000-0000-000000000000"}
    found = [route for route in routes(get_resolver().url_patterns) if route.startswith(prefix)]
    found = list({route.replace("<str:dimension>", name): None for route in found for name in DIMENSIONS})
    return [re.sub(r"<(\w+):\w+>", lambda part: values[part[1]], route.removeprefix(prefix)) for route in found]


def kind_of(url):
    """Links that differ only in what they filter by lead to the same kind of page."""
    parts = urlsplit(url)
    return parts.path, *sorted(pair for pair in parse_qsl(parts.query) if pair[0] in ("by", "download", "table"))


@pytest.mark.parametrize("limit", [SEVERAL, {"department": ["NEW"]}], ids=["several", "no spend"])
def test_the_open_pages_are_clean_with_several_values_and_with_no_spend(company, limit):
    browser = limited(company, limit)
    for route in (*OPEN_PAGES, "chargeback?download=statements", "spend?by=region"):
        response = browser.get(company.base + route)
        assert (response.status_code, leaks(response.getvalue())) == (200, []), route


def test_no_page_or_download_shows_another_departments_names_or_amounts(company):
    browser, opened = limited(company), set()
    for route in addresses(PAGES):
        response = browser.get(company.base + route)
        assert response.status_code in (200, 403, 405), route
        assert response.status_code != 403 or re.search("Your access is limited|role cannot", response.text), route
        assert not leaks(response.getvalue()), route
        assert browser.post(company.base + route).status_code in (403, 405), route
        opened |= {route} if response.status_code == 200 else set()
    assert opened >= OPEN_PAGES
    more = ["explain?month=2026-05", "?month=2026-05", "budgets?table=sheet&download=csv", "ledger?agent=shared"]
    assert "shared" in browser.get(company.base + "names/agent?suggest=shown").json()["names"]
    waiting, seen = [company.base + each for each in (*more, *opened)], set()
    while waiting:
        response = browser.get(url := waiting.pop())
        assert (response.status_code, leaks(response.getvalue())) == (200, []), url
        links = [] if response.streaming else [urljoin(url, a.get("href")) for a in parsed(response).iter("a")]
        new = {kind_of(link): link for link in links if link.startswith(company.base) and kind_of(link) not in seen}
        seen |= new.keys()
        waiting += new.values()
    assert browser.get("/admin/", follow=True).status_code == 403


def test_the_marks_show_to_a_viewer_without_a_limit(company):
    browser = company.browser("viewer")
    for route in ("spend", "journal", "workbook"):
        found = b" ".join(leaks(browser.get(company.base + route).getvalue()))
        assert MARK.encode() in found, route
        assert re.search(rb"\d,\d{3},\d{3}|\d{7}\.", found), route


def test_no_api_route_or_tool_shows_them_to_a_limited_key(company):
    secret = keys.create_key(company.tenant, COMMAND_LINE, role="viewer", segments=SALES)
    api, opened = Client(headers={"Authorization": f"Bearer {secret}"}), set()
    for route in set(addresses("v1/")) - {"openapi.json"}:
        for query in ({}, {"month": "2026-05"}, {"by": "department|region"}):
            response = api.get(f"/v1/{route}", query)
            assert response.status_code in (200, 400, 403), route
            assert not leaks(response.getvalue()), route
            opened |= {route} if response.status_code == 200 else set()
        assert api.post(f"/v1/{route}", {}, "application/json").status_code in (403, 405), route
    assert opened >= {"balances", "entries"}
    assert len(api.get("/v1/entries").json()["results"]) == 46

    token = tools.CALLER.set(lambda: (company.tenant, keys.find_key(secret).actor))
    modules = [importlib.import_module(each.name) for each in pkgutil.iter_modules(mcp.__path__, "veritally.mcp.")]
    for tool in {tool for each in modules for name in ("READING", "WRITING") for tool in getattr(each, name, ())}:
        parameters = inspect.signature(tool).parameters.values()
        needed = {
            each.name: "2026-06" if each.name == "month" else 1 for each in parameters if each.default is each.empty
        }
        with suppress(Forbidden):
            assert not leaks(json.dumps(tool(**needed)).encode()), tool
            assert tool not in tools.WRITING
            opened.add(tool.__name__)
    assert opened >= {"spend", "segments"}
    for by in ("agent", "principal", "model", "provider", "department", "region"):
        assert not leaks(json.dumps(tools.spend(by)).encode()), by
    tools.CALLER.reset(token)


def test_commands_run_as_them_give_only_their_own_exports(company):
    limited(company)

    def commands(group):
        for each in group.commands.values():
            yield from commands(each) if isinstance(each, click.Group) else [each]

    for command in commands(veritally):
        if command.name not in ("export", "mcp") and any(each.name == "as_email" for each in command.params):
            given = dict.fromkeys(each.name for each in command.params)
            result = click.testing.CliRunner().invoke(
                click.Command("it", callback=lambda command=command, given=given: command.callback(
                    **given | {"as_email": HEAD, "tenant_slug": company.tenant.slug}
                ))
            )  # fmt: skip
            assert "Your access is limited" in result.stderr, command.name
    written = set()
    for kind in (*KINDS, "xero"):
        result = run("export", kind, "-o", "-", "--as", HEAD, *["--account", "6000"] * (kind == "chargeback"))
        assert not leaks(result.stdout_bytes), kind
        assert result.exit_code == 0 or "Your access is limited" in result.stderr, kind
        written |= set() if result.exit_code else {kind}
    assert written == {"csv", "xlsx", "chargeback", "statements"}


def test_their_figures_are_an_admins_under_the_same_filter(company):
    whole, own = company.reader, reader(company, SALES)
    same = parse_filters(whole, {"segment": "department=SALES"})
    ahead = forecast(whole, same)
    assert ahead.month.budget == 10000
    assert "after allocations" in ahead.method
    assert "contracts" in ahead.method
    # The Reader enforces the limit, so a filter that knows nothing of it changes no figure. The sums are cached.
    for filters in (parse_filters(own, {}), Filters()):
        assert forecast(own, filters) == ahead
        assert budget_report(own, filters, "2026-06") == budget_report(whole, same, "2026-06")
        assert bridge(own, filters).as_json() == bridge(whole, same).as_json()
        alerts = needs_attention(own, filters)
        assert {alert.kind for alert in alerts} == {"spike", "budget"}
        assert alerts == needs_attention(whole, same)

    head, admin = limited(company), company.browser()
    for page in ("spend?by=agent", "spend?by=account", "ledger?account=6000", "chargeback?account=6000"):
        theirs = head.get(f"{company.base}{page}&download=csv").getvalue()
        assert theirs == admin.get(f"{company.base}{page}&download=csv&segment=department=SALES").getvalue()
        assert len(csv_rows(theirs)) > 1

    def closing(reader, *pairs):
        return total_of(trial_balance(reader, parse_filters(reader, {"segment": pairs}))).closing

    parts = [closing(whole, f"department={a}", f"region={b}") for a in ("SALES", "SUPPORT") for b in ("EU", "US")]
    assert closing(reader(company, SEVERAL)) == sum(parts) == 134000 + 3100 + 300


def test_no_filter_or_search_tells_what_exists_elsewhere(company):
    browser = limited(company)

    def main(query):
        response = browser.get(company.base + query)
        return response.status_code, response.text.partition("<main")[2]

    for real, unreal in (("account=6100", "account=6101"), ("segment=department=ZEBRA", "segment=department=NONE")):
        assert main(f"journal?{real}") == main(f"journal?{unreal}")
        assert main(f"journal?{real}")[0] == 403
    assert main("journal?segment=department=-")[0] == 403
    own_hash = Entry.of(company.tenant).get(seq=1).hash[:12]
    for search in ("said so", "research", "6100", own_hash):
        assert "No entries match" in main(f"journal?q={search}")[1], search
    assert "(elsewhere)" in main("journal?agent=shared")[1]


def test_a_reader_with_a_limit_refuses_what_has_no_rule(company):
    own = reader(company, SALES)
    for reach in (lambda: own.whole_books, lambda: own.of(Request)):
        with pytest.raises(Forbidden):
            reach()
    assert not reader(company, {"gone": ["SALES"]}).of(Entry).exists()


def test_broken_books_say_so_without_naming_the_record(company):
    with unguarded():
        Entry.of(company.tenant).filter(agent=MARK).update(amount_cents=900000013)
    response = limited(company).get(company.base + "trial-balance")
    assert "These books fail verification" in response.text
    assert not leaks(response.content)


def test_being_an_admin_of_another_tenant_opens_nothing_here(company):
    browser = limited(company)
    Books("other").member("admin", HEAD)
    for page in ("ledger/entry/", "ledger/account/", "adjustments/request/"):
        response = browser.get(f"/admin/{page}")
        assert (response.status_code, leaks(response.content)) == (200, [])
