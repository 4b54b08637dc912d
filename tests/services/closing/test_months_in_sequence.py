"""Seeded runs of every kind of write, in any order, against a model that knows only totals."""

import random
from collections import Counter
from decimal import Decimal

import pytest

from adjustments.models import Request
from tests.pages import csv_rows
from veritally.closing.erp_files import export_batch
from veritally.core.errors import Refused
from veritally.core.money import cents_from_text, cents_text, nanos_text, round_to_cents
from veritally.ingest.history import active_imports
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE

MONTHS = ["2026-03", "2026-04", "2026-05", "2026-06"]
PROVIDERS = ["openai", "anthropic"]
EXPENSES = ["5100", "6000", "6900"]


class Run:
    def __init__(self, books, seed):
        self.books, self.random = books, random.Random(seed)
        self.calls, self.imports = {}, []
        """Each call's day, provider, agent and billionths; and each import's number with the calls before it."""
        self.true_ups = {}
        """For each provider and month, a stack of request, true-up, and the usage beyond which that is offset."""
        self.invoiced, self.settled = Counter(), 0
        self.closed, self.sent, self.done = {}, Counter(), Counter()

    def metered(self, provider, month):
        calls = self.calls.values()
        return round_to_cents(sum(nanos for day, whose, _, nanos in calls if (whose, day[:7]) == (provider, month)))

    def expensed(self, provider, month):
        metered = self.metered(provider, month)
        if not self.true_ups.get((provider, month)):
            return metered
        _, true_up, base = self.true_ups[provider, month][-1]
        return metered + sorted((0, true_up + base - metered, true_up))[1]

    def any_bill(self):
        return self.random.choice(PROVIDERS), self.random.choice(MONTHS)

    def load(self, calls):
        rows = [
            f"{id},{day},{provider},{agent},{nanos_text(nanos)}" for id, (day, provider, agent, nanos) in calls.items()
        ]
        result = self.books.load("\n".join(["id,date,provider,agent,cost", *rows]))
        self.imports.append((result["import"], self.calls))
        self.calls = self.calls | calls

    def do_import(self):
        pick, first = self.random, sum(self.done.values()) * 10
        calls = {}
        for number in range(first, first + 5):
            provider, month = self.any_bill()
            day = f"{month}-{pick.randint(1, 30):02}"
            calls[f"call-{number}"] = (day, provider, pick.choice("abc"), pick.randint(-(10**8), 10**10))
        self.load(calls)

    def do_restate(self):
        id = self.random.choice(sorted(self.calls))
        self.load({id: (*self.calls[id][:3], self.calls[id][3] + self.random.randint(1, 10**9))})

    def do_undo(self):
        undo_import(self.books.tenant, COMMAND_LINE, seq=self.imports[-1][0], reason="Wrong file")
        self.calls = self.imports.pop()[1]
        assert active_imports(self.books.tenant).count() == len(self.imports)

    def do_reclassify(self):
        source, first, second = self.random.choice([["6900", "6000", "5100"], self.random.sample(EXPENSES, 3)])
        provider, month = self.any_bill()
        self.books.reclassify(f"{first}=33%", second, source=source, months=[month], provider=provider)

    def do_reverse(self):
        kinds = self.random.choice([["true-up"], ["reclassification", "accrual"]])
        request = self.random.choice(list(Request.of(self.books.tenant).filter(kind__in=kinds).order_by("seq"))[-3:])
        self.books.reverse(request.seq)
        if request.kind == "true-up":
            assert self.true_ups[request.terms["provider"], request.terms["month"]].pop()[0] == request.seq

    def do_true_up(self):
        provider, month = bill = self.any_bill()
        more = self.metered(*bill) - self.invoiced[bill] + self.random.randint(-200, 900)
        self.books.invoice(cents_text(more), provider, month)
        self.invoiced[bill] += more
        metered, stack = self.metered(*bill), self.true_ups.setdefault(bill, [])
        if stack:
            true_up, unexplained = self.expensed(*bill) - metered, self.invoiced[bill] - self.expensed(*bill)
            stack[-1] = (stack[-1][0], true_up, metered + unexplained * (unexplained * true_up > 0))
        state = self.books.true_up(self.random.choice([None, "6000"]), provider, month)
        stack.append((state.request.seq, self.invoiced[bill] - metered, metered))

    def do_settle(self):
        provider, month = self.random.choice(sorted(self.invoiced))
        self.settled += self.books.enter("settlement", "", provider, month, day=f"{month}-28").request.amount_cents

    def do_accrue(self):
        self.books.enter("accrual", "7.77", *self.any_bill(), account="6000")

    def do_close(self):
        month = MONTHS[:-1][len(self.closed)]
        self.books.close(month)
        self.closed[month] = self.books.export("csv", month=month), self.books.balances(month=month)

    def do_reopen(self):
        self.books.reopen(list(self.closed)[-1])
        self.closed.popitem()

    def do_batch(self, month=None):
        _, new, content = export_batch(self.books.tenant, COMMAND_LINE, "xero", month, None)
        lines = [(row["*AccountCode"], Decimal(row["*Amount"])) for row in csv_rows(content)] if new else []
        assert sum(amount for _, amount in lines) == 0
        for code, amount in lines:
            self.sent[code] += amount

    def do_batch_month(self):
        self.do_batch(self.random.choice(MONTHS))

    def step(self, name):
        try:
            getattr(self, f"do_{name}")()
            self.done[name] += 1
        except (Refused, IndexError):  # The books refused it, or there was nothing to pick.
            self.done["refused"] += 1
        balances = {code: cents_from_text(text) for code, text in self.books.balances().items()}
        expensed = sum(self.expensed(provider, month) for provider in PROVIDERS for month in MONTHS)
        assert (sum(balances.values()), balances.get("2100", 0)) == (0, 0)
        assert (balances.get("2000", 0), balances.get("2200", 0)) == (self.settled - expensed, -self.settled), name
        for month, (detail, closing) in self.closed.items():
            assert (self.books.export("csv", month=month), self.books.balances(month=month)) == (detail, closing), name


WEIGHTS = {
    "import": 5, "restate": 3, "undo": 4, "reclassify": 2, "reverse": 4, "true_up": 4, "settle": 1, "accrue": 1,
    "close": 2, "reopen": 1, "batch": 1, "batch_month": 2,
}  # fmt: skip


@pytest.mark.parametrize("seed", range(4))
def test_closed_months_never_move_and_the_batches_add_up_to_the_books(books, seed):
    run = Run(books, seed)
    for name in ["import", *run.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=100), "batch"]:
        run.step(name)
    assert run.done.keys() >= {"import", "restate", "undo", "reclassify", "reverse", "true_up", "close", "batch"}
    assert books.verify()["valid"]
    # What accounts payable booked in the ERP itself.
    run.sent.update({"2000": Decimal(run.settled) / 100, "2200": -Decimal(run.settled) / 100})
    assert {code: amount for code, amount in run.sent.items() if amount} == {
        code: Decimal(text) for code, text in books.balances().items()
    }
