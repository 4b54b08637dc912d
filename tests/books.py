"""A tenant's books as the tests drive them, in the words and amounts that a user would use."""

import io
import json
import threading
import uuid
from collections import Counter
from pathlib import Path

from click.testing import CliRunner
from django.conf import settings
from django.db import connection
from django.test import Client

from adjustments import services
from adjustments.planning import parse_reclassification
from ledger.accounts import Chart
from ledger.models import DailyBalance, Entry
from ledger.tenancy import change_settings, create_tenant
from veritally.audit.verification import verify
from veritally.cli.commands import veritally
from veritally.closing.close import close_month, request_reopening
from veritally.closing.entries import NewEntry, request_entry
from veritally.closing.findings import TITLES
from veritally.closing.invoices import NewInvoice, add_invoice
from veritally.closing.reconciliation import reconciliation
from veritally.closing.true_up import request_true_up
from veritally.core.codings import account_of
from veritally.core.money import cents_text
from veritally.decisions.models import Decision
from veritally.exports import write_export
from veritally.gate import services as gate
from veritally.gate.calls import Call
from veritally.gate.models import Ruling
from veritally.gate.policy import change_limits
from veritally.ingest.files.options import ImportOptions
from veritally.ingest.files.services import import_files
from veritally.ingest.held.services import enter_term_and_post
from veritally.ingest.history import open_held_rows
from veritally.ingest.live import record_usage
from veritally.ingest.models import Usage
from veritally.membership import keys, members
from veritally.pricing.models import Term
from veritally.pricing.terms import NewTerm
from veritally.reports.filters import parse_filters
from veritally.reports.queries.balances import trial_balance
from veritally.reports.writers.workbook import Provenance
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import COMMAND_LINE, Actor

PASSWORD = "correct horse battery"


def call(cost, day="2026-06-01", **fields):
    return {"date": day, "cost": cost, "provider": "openai", "model": "gpt-4o", "agent": "bot"} | fields


def counts(result):
    return {name: result[name] for name in ("accepted", "duplicates", "restated", "held", "skipped") if result[name]}


def run(*arguments, stdin=None):
    """The command, in this process."""
    return CliRunner().invoke(veritally, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def run_json(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def at_once(*actions):
    """Run the actions in threads released together. Gives what each returned or raised."""
    results, gate = [None] * len(actions), threading.Barrier(len(actions))

    def perform(number):
        gate.wait()
        try:
            results[number] = actions[number]()
        except Exception as error:
            results[number] = error
        finally:
            connection.close()

    threads = [threading.Thread(target=perform, args=[number]) for number in range(len(actions))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results


def sql(statement, *parameters):
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None


def everything_stored():
    tables = [repr(sql(f"SELECT * FROM {table}")).encode() for table in connection.introspection.table_names()]
    # The database's own files are read through it: opening them here would drop its locks.
    files = [path for path in settings.DATA_FOLDER.rglob("*") if path.is_file() and "sqlite3" not in path.name]
    return b"".join([*tables, *(path.read_bytes() for path in files)])


class Books:
    def __init__(self, slug=None, **settings):
        self.tenant = create_tenant(COMMAND_LINE, slug=slug or uuid.uuid4().hex, **settings)

    @classmethod
    def existing(cls, slug):
        books = cls.__new__(cls)
        books.tenant = Tenant.objects.get(slug=slug)
        return books

    @property
    def base(self):
        return f"/t/{self.tenant.slug}/"

    @property
    def reader(self):
        return Reader.unrestricted(self.tenant)

    def send(self, *calls, feed=None):
        return record_usage(self.tenant, COMMAND_LINE, body=list(calls), feed=feed).as_json()

    def file(self, content, name="usage.csv"):
        if isinstance(content, Path):
            return content
        path = settings.DATA_FOLDER.parent / uuid.uuid4().hex / name
        path.parent.mkdir()
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def load(self, content, *, dry_run=False, **options):
        path = self.file(content)
        files, options = [(path.name, path)], ImportOptions(**options)
        return import_files(self.tenant, COMMAND_LINE, files=files, options=options, dry_run=dry_run)[0].as_json()

    def term(self, kind, starts, **given):
        """Enter a price, discount or rate. Gives what became of the held rows."""
        names = {name: given.pop(name) for name in ("provider", "model", "tier", "currency") if name in given}
        term = NewTerm(Term.Kind(kind), starts, given, **names)
        return enter_term_and_post(self.tenant, COMMAND_LINE, term=term)[1].as_json()

    def usage(self):
        return list(Usage.of(self.tenant).order_by("seq"))

    def held(self):
        return list(open_held_rows(self.tenant).order_by("seq"))

    def reclassify(self, *targets, source="6900", by=COMMAND_LINE, key=None, **terms):
        scope = {name: terms.pop(name) for name in ("agent", "principal", "model", "provider") if name in terms}
        asked = parse_reclassification(source, targets, currency=self.tenant.currency, scopes=[scope], **terms)
        return services.reclassify(self.tenant, by, asked=asked, reason="Because", key=key)

    def reverse(self, request, by=COMMAND_LINE):
        return services.reverse(self.tenant, by, request=request, reason="A mistake")

    def invoice(self, total, provider="openai", month="2026-06", number=None, document=None, **parts):
        invoice = NewInvoice(provider, month, number or uuid.uuid4().hex, total, **parts)
        attached = document and ("invoice.pdf", io.BytesIO(document))
        return add_invoice(self.tenant, COMMAND_LINE, invoice=invoice, document=attached)

    def true_up(self, account=None, provider="openai", month="2026-06", by=COMMAND_LINE):
        return request_true_up(self.tenant, by, provider=provider, month=month, account=account, reason="The bill")

    def enter(self, kind, amount="", provider="openai", month="2026-06", by=COMMAND_LINE, **typed):
        """A settlement, a top-up, a drawdown, an expiry or an accrual."""
        return request_entry(self.tenant, by, entry=NewEntry(kind, provider, month, amount, **typed), reason="So")

    def bill(self, provider="openai", month="2026-06"):
        return reconciliation(self.tenant, provider, month).as_json()

    def close(self, month="2026-06", waive="Known"):
        return close_month(self.tenant, COMMAND_LINE, month=month, waivers=waive and dict.fromkeys(TITLES, waive))

    def reopen(self, month="2026-06", by=COMMAND_LINE):
        return request_reopening(self.tenant, by, month=month, reason="An error")

    def use_gate(self, agent="bot"):
        """Leave a row in each of the gate's tables."""
        change_limits(self.tenant, COMMAND_LINE, threshold="0")
        seq = gate.ask(self.tenant, COMMAND_LINE, call=Call(agent, "gpt-4o", 1)).answer.seq
        person = Actor.on_page("ann@example.com", "approver")
        gate.rule(self.tenant, person, answer=seq, kind=Ruling.Kind.APPROVE, reason="Fine")
        gate.release(self.tenant, COMMAND_LINE, answer=seq)

    def require_approval(self, threshold_cents=None):
        change_settings(self.tenant, COMMAND_LINE, single_person=False, approval_threshold_cents=threshold_cents)

    def balances(self, **filters):
        """The closing balances that are not zero."""
        found = trial_balance(self.reader, parse_filters(self.reader, filters))
        return {balance.code: cents_text(balance.closing) for balance in found if balance.closing}

    def codings(self):
        """The balances that are not zero, by coding, of the accounts that bear spend."""
        bearers, cents = {account.code for account in Chart(self.tenant).bearers()}, Counter()
        for day in DailyBalance.of(self.tenant):
            cents[day.account] += day.debit_cents - day.credit_cents
        return {code: cents_text(net) for code, net in cents.items() if net and account_of(code) in bearers}

    def provider_months(self):
        cents = Counter()
        for entry in Entry.of(self.tenant):
            cents[entry.provider, f"{entry.ts:%Y-%m}"] += entry.amount_cents
        return {key: cents_text(total) for key, total in cents.items() if total}

    def export(self, kind, **filters):
        file = io.BytesIO()
        write_export(self.reader, kind, parse_filters(self.reader, filters), Provenance("a test", "Verified."), file)
        return file.getvalue()

    def chain(self, kind):
        return [json.loads(line, parse_float=str) for line in self.export(kind).split(b"\n") if line]

    def verify(self):
        return verify(self.tenant).as_json()

    def decisions(self):
        return Decision.of(self.tenant).count()

    def member(self, role, email=None):
        email = email or f"{role}@{self.tenant.slug}.example"
        user = members.find_user(email) or members.create_user(email=email, password=PASSWORD)
        return members.set_role(self.tenant, COMMAND_LINE, user=user, role=role)

    def browser(self, role="admin", email=None):
        client = Client()
        client.force_login(self.member(role, email).user)
        return client

    def key(self, role="admin", owner=None):
        return keys.create_key(self.tenant, COMMAND_LINE, role=role, owner=owner)

    def api(self, role="admin", owner=None):
        return Client(headers={"Authorization": f"Bearer {self.key(role, owner)}"})
