"""Strict books with something to move in every way, one admin at each interface, and what became of a write."""

import shlex
from contextvars import copy_context
from decimal import Decimal
from functools import cached_property, partial
from unittest import mock

import click
from django.test import Client

from adjustments.requests import pending
from ledger.accounts import Chart
from ledger.models import CLEARING
from tests.books import call, run, veritally
from tests.databases import fill_once
from tests.pages import drop, form_data, settled
from tests.segments import open_departments
from tests.services.contracts.test_commitments import bill, share
from veritally.alerts.channels import add_channel
from veritally.closing.batches import active_batches
from veritally.closing.erp_files import export_batch
from veritally.closing.erp_setup import current_setup
from veritally.closing.reconciliation import active_invoices
from veritally.contracts.contracts import standing_contracts
from veritally.core.codings import account_of
from veritally.gate import services as gate
from veritally.gate.calls import Call
from veritally.ingest.overlap.choices import Choice
from veritally.mcp import tools
from veritally.membership import links, members
from veritally.tenants.models import ApiKey, Tenant
from veritally.tenants.roles import COMMAND_LINE

ME, OTHER = "me@example.com", "other@example.com"
HEADER = "id,date,provider,gl,cost\n"
MOVING = f"{HEADER}b,2026-06-02,openai,6000,-9000\nc,2026-06-02,openai,5100,9000\n"
HEADCOUNT = "month,department,weight\n2026-06,ENG,1\n"
FILES = {
    "moving": MOVING,
    "departments": f"{HEADER}b,2026-06-02,groq,6000/ENG,-300\nc,2026-06-02,groq,6000/SALES,300\n",
    "headcount": HEADCOUNT.replace("ENG", "SALES"),
    "budget": "account,2026-06\n6000,5\n",
    "people": "agent,department\nbot,SALES\n",
    "invoices": "vendor,number,month,total\nopenai,B,2026-06,5\n",
    "credits": "vendor,number,month,total\nopenai,B,2026-06,5\nopenai,C,2026-06,-500\n",
}
"""A command names one as `$moving`."""

WAITS = "a new request waits, and the books are as they were"
ADDS = "spend is added, and no account's falls"
DONE = "it succeeds, and the books are as they were"
REFUSED = "it is refused"


def add_mailing_list(books):
    """Nothing is sent to it."""
    with mock.patch("veritally.alerts.mail.server_options"):
        add_channel(books.tenant, COMMAND_LINE, name="Finance", type="email", address=OTHER, kinds=None)


def fill(books):
    me = books.member("admin", ME).actor
    books.member("approver", OTHER)
    books.load(f"{HEADER}a,2026-06-01,openai,6000,9000\nm,2026-05-01,openai,6000,3\n", feed="own")
    books.load(f"{HEADER}u,2026-07-01,cohere,6000,50\np,2026-09-29,openai,6000,50\n", feed="later")
    books.load(f"{HEADER}a,2026-06-01,openai,6000,1\n", feed="own")  # Held row 1, a conflict.
    books.send(call("9000", "2026-06-03", provider="acme", currency="EUR"), feed="live")
    books.send(call(None, "2026-06-03", provider="acme", model="new", input_tokens=10**6, output_tokens=0), feed="live")
    books.load(f"{HEADER}x,2026-08-01,xai,6000,70\n", feed="log")
    books.send(call("70", "2026-08-01", provider="xai", gl="5100"), feed="live")  # A flagged overlap.
    books.load(f"{HEADER}k,2026-06-01,openai,5100,9000\n", feed="bill", overlap=Choice.CHECK)
    books.term("rate", "2026-01-01", currency="GBP", rate="1.25")
    books.reclassify("5100", source="6000", amount="1", provider="xai")
    books.reverse(1)
    books.enter("top-up", "100", day="2026-06-01")
    books.invoice("9500", prepaid="5")
    books.invoice("5", provider="mistral")
    books.close("2026-05")
    export_batch(books.tenant, COMMAND_LINE, "xero", None, None)
    books.send(call("2", "2026-06-21", provider="groq", gl="6000"), feed="live")
    add_mailing_list(books)
    open_departments(books)
    books.send(call("300", "2026-06-21", provider="groq", gl="6000/ENG"), feed="live")
    books.send(call("5", "2026-06-21", provider="groq", department="HR"), feed="live")  # Held for its value.
    books.load("date,provider,agent,cost\n2026-06-01,groq,one,1\n", feed="gateway", measure=True)
    books.load(bill(share(10, "2026-07-02")), feed="aws")
    for line in (
        "user group set staff --role viewer",
        "erp segment department --default SUPPORT",
        f"driver import headcount {books.file(HEADCOUNT)}",
        "allocation add Moving --from 6000/ENG --to /SALES=50",
        "allocation add Other --from 5100 --to 6000",
        "contract add Seats --provider cursor --amount 1200 --start 2026-06-01 --end 2027-05-31 --to 6000/ENG",
        "recurring add --provider vercel --amount 5 --to 6000 --from 2026-06",
        "rule add one --account 5100 --agent one",
        "rule add two --account 5100 --agent two",
        "budget set 5 --agent bot",
        "gate set --threshold 1",
        "tenant set --strict",
    ):
        assert (result := run(*line.split())).exit_code == 0, result.output
    for agent, estimate in (("any", 2 * 10**9), ("bot", 6 * 10**9), ("any", 1)):  # To approve, denied, and allowed.
        gate.ask(books.tenant, COMMAND_LINE, call=Call(agent, "gpt-4o", estimate))
    books.enter("accrual", "7", provider="github", account="6000", by=me)  # Request 5, which waits.
    books.key("viewer")
    links.invite(books.tenant, me, email="invited@example.com", role="viewer")


class Me:
    """The one person, at each interface. Every step says whether it succeeded."""

    def __init__(self, books):
        self.books, self.user = books, members.find_user(ME)
        self.actor = members.actor_in(books.tenant, self.user)

    @cached_property
    def browser(self):
        client = Client()
        client.force_login(self.user)
        return client

    @property
    def prefix(self):
        return ApiKey.of(self.books.tenant).earliest("pk").prefix

    def post(self, address, /, **data):
        address = address if address.startswith("/") else self.books.base + address
        self.response = self.browser.post(address, data)
        return self.response.status_code < 400

    def resend(self, address, selector, **changes):
        """The form that the last answer showed."""
        return self.post(address, **form_data(self.response, selector, **changes))

    def upload(self, action, **data):
        address = drop(self.books, self.browser, MOVING.encode())
        self.response = self.browser.get(address)
        shown = form_data(self.response, ".//input[@name='preview']") if action == "confirm" else {}
        return self.post(address, **shown | data | {"action": action}) and (action == "discard" or bool(settled()))

    def send(self, path, body=None, content_type="application/json"):
        self.response = self.books.api("admin", self.actor).post(f"/{path}", body or {}, content_type)
        return self.response.status_code < 400

    def run(self, line, stdin=None):
        places = {name: partial(self.books.file, content) for name, content in FILES.items()}
        places |= {"out": lambda: self.books.file("").with_name("out"), "prefix": lambda: self.prefix}
        words = [places[word[1:]]() if word.startswith("$") else word for word in shlex.split(line)]
        named = any("--as" in each.opts for each in command_of(words).params)
        self.response = run(*words, *(["--as", ME] if named else []), stdin=stdin)
        return self.response.exit_code == 0

    def use(self, tool, *arguments):
        context = copy_context()
        context.run(tools.CALLER.set, lambda: (self.books.tenant, self.actor))
        self.response = context.run(getattr(tools, tool), *arguments)
        return True


def command_of(words):
    found = veritally
    for word in words:
        if isinstance(found, click.Group):
            found = found.get_command(None, word)
    return found


def standing(books):
    """What one person may not change, what they may only add to, and the requests that wait."""
    tenant = books.tenant = Tenant.objects.get(slug="default")
    chart = Chart(tenant)
    bearers = {account.code for account in chart.bearers()}
    others = {code: text for code, text in books.balances().items() if code not in bearers}
    balances = {code: Decimal(text) for code, text in (others | books.codings()).items()}
    department = chart.segment("department")
    names = [department.name, *(chart.value(department, code).state() for code in ("ENG", "SUPPORT"))]
    settings = (tenant.strict, tenant.single_person, tenant.approval_threshold_cents, tenant.currency)
    fixed = (settings, current_setup(tenant), chart.label("6000"), names, standing_contracts(tenant))
    kept = {*active_invoices(tenant), *active_batches(tenant), *books.held()}
    return balances, fixed, kept, set(pending(tenant))


def outcome(books, step):
    balances, fixed, kept, waiting = standing(fill_once(books, fill))
    succeeded = step(Me(books))
    balances_now, fixed_now, kept_now, waiting_now = standing(books)
    changes = {code: balances_now.get(code, 0) - balances.get(code, 0) for code in balances | balances_now}
    changes = {code: change for code, change in changes.items() if change}
    if fixed != fixed_now or not kept <= kept_now:
        return "it changed the set-up, or took away an invoice, a batch or a held row"
    if changes:
        expenses = {account.code for account in Chart(books.tenant).expenses()}
        added = all(change > 0 and account_of(code) in expenses for code, change in changes.items() if code != CLEARING)
        return ADDS if added and succeeded else f"it moved {changes}"
    return REFUSED if not succeeded else WAITS if waiting_now - waiting else DONE
