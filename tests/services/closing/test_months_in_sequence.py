"""Seeded runs of every kind of write, in any order, against a model that knows only totals."""

import os
import random
from collections import Counter, defaultdict
from decimal import Decimal

import pytest

from adjustments.models import Request
from adjustments.position_balances import Selection, position_balances
from ledger.accounts import create_account
from ledger.attribution import add_rule
from ledger.tenancy import change_settings
from tests.pages import csv_rows
from tests.segments import open_segment
from veritally.allocations.drivers import import_driver
from veritally.allocations.standing import Allocation, add_allocation
from veritally.closing.erp_files import export_batch
from veritally.closing.recurring import add_recurring
from veritally.closing.run import MONTH_END, post_run
from veritally.contracts import services as contracts
from veritally.contracts.contracts import standing_contracts
from veritally.contracts.ties import untied
from veritally.core.errors import Refused
from veritally.core.money import cents_from_text, cents_text, nanos_text, round_to_cents
from veritally.ingest.history import active_imports
from veritally.ingest.undo import undo_import
from veritally.policies.rules import Rule
from veritally.tenants.roles import COMMAND_LINE

MONTHS = ["2026-03", "2026-04", "2026-05", "2026-06"]
PROVIDERS = ["openai", "anthropic"]
EXPENSES = ["5100", "6000", "6900"]
DEPARTMENTS = ["ENG", "SALES", "SUPPORT"]
TOLERANCE = 100
SEEDS = range(*map(int, os.environ.get("VERITALLY_TEST_SEEDS", "0-2").split("-")))
"""For a longer search, set it to a range such as 10-60."""


class Spend:
    """Books without segments, closed by hand."""

    weights = {
        "import": 5, "restate": 3, "undo": 4, "reclassify": 2, "reverse": 4, "true_up": 4, "settle": 1, "accrue": 1,
        "close": 2, "reopen": 1, "batch": 1, "batch_month": 2,
    }  # fmt: skip
    expenses, reversible = EXPENSES, (["true-up"], ["reclassification", "accrual"])

    def __init__(self, books, seed):
        self.books, self.random = books, random.Random(seed)
        self.calls, self.imports = {}, []
        """Each call's day, provider, agent and billionths; and each import's number with the calls before it."""
        self.true_ups = {}
        """For each provider and month, a stack of request, true-up, and the usage beyond which that is offset."""
        self.invoiced, self.settled = Counter(), 0
        self.closed, self.sent, self.done = {}, Counter(), Counter()
        self.earlier_imports = active_imports(books.tenant).count()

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
        assert active_imports(self.books.tenant).count() == self.earlier_imports + len(self.imports)

    def do_reclassify(self):
        source, first, second = self.random.choice([["6900", "6000", "5100"], self.random.sample(self.expenses, 3)])
        provider, month = self.any_bill()
        self.books.reclassify(f"{first}=33%", second, source=source, months=[month], provider=provider)

    def do_reverse(self):
        kinds = self.random.choice(self.reversible)
        request = self.random.choice(list(Request.of(self.books.tenant).filter(kind__in=kinds).order_by("seq"))[-3:])
        self.books.reverse(request.seq)
        self.forget(request.seq)

    def forget(self, request):
        for stack in self.true_ups.values():
            if request in [each[0] for each in stack]:
                assert stack.pop()[0] == request

    def invoice(self, bill, over):
        """It brings the bill's invoices to this much over what is metered."""
        metered = self.metered(*bill)
        self.books.invoice(cents_text(metered + over - self.invoiced[bill]), *bill)
        self.invoiced[bill] = metered + over
        if stack := self.true_ups.get(bill):
            true_up, unexplained = self.expensed(*bill) - metered, self.invoiced[bill] - self.expensed(*bill)
            stack[-1] = (stack[-1][0], true_up, metered + unexplained * (unexplained * true_up > 0))

    def trued_up(self, bill, request):
        metered = self.metered(*bill)
        self.true_ups.setdefault(bill, []).append((request, self.invoiced[bill] - metered, metered))

    def do_true_up(self):
        self.invoice(bill := self.any_bill(), self.random.randint(-200, 900))
        self.trued_up(bill, self.books.true_up(self.random.choice([None, "6000"]), *bill).request.seq)

    def do_settle(self):
        provider, month = self.random.choice(sorted(self.invoiced))
        self.settled += self.books.enter("settlement", "", provider, month, day=f"{month}-28").request.amount_cents

    def do_accrue(self):
        self.books.enter("accrual", "7.77", *self.any_bill(), account="6000")

    def do_close(self):
        month = MONTHS[:-1][len(self.closed)]
        self.books.close(month)
        self.closed[month] = self.figures(month)

    def figures(self, month):
        """The export has every line, with its segments."""
        return self.books.export("csv", month=month), self.books.balances(month=month)

    def do_reopen(self):
        self.books.reopen(list(self.closed)[-1])
        self.closed.popitem()

    def do_batch(self, month=None):
        _, new, content = export_batch(self.books.tenant, COMMAND_LINE, "xero", month, None)
        rows = csv_rows(content) if new else []
        assert sum(Decimal(row["*Amount"]) for row in rows) == 0
        for row in rows:
            coding = "/".join(filter(None, [row["*AccountCode"], row.get("TrackingOption1")]))
            self.sent[coding] += cents_from_text(row["*Amount"])

    def do_batch_month(self):
        self.do_batch(self.random.choice(MONTHS))

    def payable(self):
        """What accounts payable has booked in the ERP itself, by the account that it debited."""
        return {"2000": self.settled}

    def credited(self):
        """The cents that spend has taken from each account."""
        return Counter({"2000": sum(self.expensed(provider, month) for provider in PROVIDERS for month in MONTHS)})

    def step(self, name):
        try:
            getattr(self, f"do_{name}")()
            self.done[name] += 1
        except (Refused, IndexError):  # The books refused it, or there was nothing to pick.
            self.done["refused"] += 1
        balances = Counter({code: cents_from_text(text) for code, text in self.books.balances().items()})
        payable, credited = Counter(self.payable()), self.credited()
        assert (balances.total(), balances["2100"], balances["2200"]) == (0, 0, -payable.total()), name
        for code in ("2000", "1410"):
            assert balances[code] == payable[code] - credited[code], (name, code)
        for month, figures in self.closed.items():
            assert self.figures(month) == figures, name


class Company(Spend):
    """Books with departments, allocations and contracts, closed by month-end runs."""

    weights = Spend.weights | {
        "true_up": 1, "undo": 2, "invoice": 5, "run": 9, "headcount": 1, "contract": 2, "change": 2, "end": 1,
    }  # fmt: skip
    expenses = (*EXPENSES, "6000/ENG", "5100/SALES")
    reversible = (*Spend.reversible, [MONTH_END], [MONTH_END], ["contract", "contract-change"])
    allocations = (
        Allocation("Percent", "6900", {"agent": "a"}, ["5100/SUPPORT=33%", "6000/ENG"]),
        Allocation("Gateway", "6900", {"provider": "anthropic"}, feed="gateway"),
        Allocation("Headcount", "6900", {}, ["6000"], driver="headcount"),
        Allocation("Capitalised", "6000/ENG", {"provider": "openai"}, ["1710=80%"]),
    )

    def __init__(self, books, seed):
        tenant = books.tenant
        open_segment(books, "department", **{code: code for code in DEPARTMENTS})
        create_account(tenant, COMMAND_LINE, code="1710", name="Software", type="asset")
        change_settings(tenant, COMMAND_LINE, tolerance_cents=TOLERANCE)
        add_recurring(tenant, COMMAND_LINE, provider="anthropic", amount="9", account="6000/ENG", first_month=MONTHS[1])
        for agent, coding in (("coder", "6000/ENG"), ("seller", "5100/SALES")):
            add_rule(tenant, COMMAND_LINE, rule=Rule(agent, coding, {"agent": agent}))
        log = "".join(f"{month}-01,anthropic,coder,4\n{month}-01,anthropic,seller,3\n" for month in MONTHS)
        books.load(f"date,provider,agent,cost\n{log}", feed="gateway", measure=True)
        super().__init__(books, seed)
        self.headcount, self.amortised = {}, {}
        """Weights by month; and for each run that stands, its cents by contract and month."""
        self.do_headcount(MONTHS[0])
        for allocation in self.allocations:
            add_allocation(tenant, COMMAND_LINE, allocation=allocation)
        self.contracts = []

    def do_headcount(self, month=None):
        month, heads = month or self.random.choice(MONTHS), {code: self.random.randint(1, 60) for code in DEPARTMENTS}
        table = "month,department,weight\n" + "".join(f"{month},{code},{n}\n" for code, n in heads.items())
        import_driver(self.books.tenant, COMMAND_LINE, name="headcount", data=table.encode())
        self.headcount[month] = {f"6000/{code}": n for code, n in heads.items()}

    def do_invoice(self):
        self.invoice(self.any_bill(), self.random.randint(-TOLERANCE, TOLERANCE + 20))

    def any_amount(self):
        return cents_text(self.random.randint(10**4, 10**6))

    def do_contract(self):
        pick = self.random
        start, end = f"{pick.choice(MONTHS[:3])}-{pick.randint(1, 30):02}", f"2026-{pick.randint(6, 9):02}-15"
        name, driver, in_arrears = f"Seats {self.done.total()}", pick.choice(["", "headcount"]), pick.random() < 0.4
        new = contracts.NewContract(name, "cursor", self.any_amount(), start, end, "6000/SALES", driver, "", in_arrears)
        contracts.add_contract(self.books.tenant, COMMAND_LINE, contract=new)
        self.read_contracts()

    def do_change(self):
        number = self.random.choice(self.contracts).number
        to, amount = self.random.choice(["5100/ENG", "6000/SUPPORT"]), self.any_amount()
        month = min(self.random.choice(MONTHS), self.contract(number).terms.end.isoformat()[:7])
        change = contracts.Change(month, amount=amount, to=to)
        contracts.change_contract(self.books.tenant, COMMAND_LINE, contract=number, change=change, reason="So")
        self.read_contracts()
        assert cents_text(self.contract(number).terms.amount_cents) == amount

    def do_end(self):
        contract = self.random.choice([each for each in self.contracts if each.terms.start < each.terms.end])
        terms = contract.terms
        day = terms.start + (terms.end - terms.start) * self.random.random()
        refund = "" if terms.in_arrears else self.random.choice(["", "unused"])
        contracts.end_contract(
            self.books.tenant, COMMAND_LINE, contract=contract.number, day=str(day), refund=refund, reason="So"
        )
        self.read_contracts()

    def contract(self, number):
        return next(each for each in self.contracts if each.number == number)

    def read_contracts(self):
        before, self.contracts = {each.number: each for each in self.contracts}, standing_contracts(self.books.tenant)
        for contract in self.contracts:
            assert sum(contract.schedule.values()) == contract.terms.amount_cents
            was = before.get(contract.number, contract).schedule
            assert all(was.get(month, 0) == contract.schedule.get(month, 0) for month in self.closed)

    def forget(self, request):
        super().forget(request)
        self.amortised.pop(request, None)
        self.read_contracts()

    def posted(self):
        cents = Counter()
        for of_run in self.amortised.values():
            cents.update(of_run)
        return cents

    def do_run(self):
        tenant, month = self.books.tenant, self.random.choice(MONTHS)
        done, posted = post_run(tenant, COMMAND_LINE, month=month), self.posted()
        due = {
            (each.number, due_in): cents
            for each in self.contracts
            for due_in in MONTHS
            if due_in <= month and (cents := each.schedule.get(due_in, 0) - posted[each.number, due_in])
        }
        if done.plan:
            self.amortised[done.request.seq] = due
        assert done.plan or not due
        for step in done.steps:
            kind, _, about = step.name.partition(" ")
            if kind == "allocation":
                self.check_shares(int(about), step.moves)
            elif kind == "true-up" and step.moves:
                bill = (step.moves[0].provider, step.moves[0].month)
                assert self.was_accrued(step) or abs(self.invoiced[bill] - self.expensed(*bill)) <= TOLERANCE
                self.trued_up(bill, done.request.seq)
        decisions = self.books.decisions()
        assert (post_run(tenant, COMMAND_LINE, month=month).plan, self.books.decisions()) == ([], decisions)
        if month not in self.closed:
            assert untied(tenant, month) == []
            assert sum(each.cents for each in position_balances(tenant, Selection("6900", (month,)))) == 0

    def was_accrued(self, step):
        """The tolerance is then on the difference from the accrual."""
        return any("2100" in (move.from_account, move.to_account) for move in step.moves)

    def check_shares(self, number, moves):
        by_month = defaultdict(Counter)
        for move in moves:
            by_month[move.month][move.to_account] += move.amount_cents
        for month, parts in by_month.items():
            heads = self.headcount[max(each for each in self.headcount if each <= month)]
            stated = [{"5100/SUPPORT": 33, "6000/ENG": 67}, {"6000/ENG": 4, "5100/SALES": 3}, heads, {"1710/ENG": 1}]
            weights, whole = stated[number - 1], parts.total()
            assert parts.keys() <= weights.keys()
            for coding, weight in weights.items():
                assert abs(parts[coding] * sum(weights.values()) - whole * weight) < sum(weights.values())

    def payable(self):
        ahead = (each.terms.amount_cents for each in self.contracts if not each.terms.in_arrears)
        return super().payable() | {"1410": sum(ahead)}

    def credited(self):
        cents = super().credited()
        for (number, _), part in self.posted().items():
            if part:
                cents["2000" if self.contract(number).terms.in_arrears else "1410"] += part
        return cents


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("model", [Spend, Company])
def test_closed_months_never_move_and_the_batches_add_up_to_the_books(books, model, seed):
    run = model(books, seed)
    names = [name for name, weight in model.weights.items() for _ in range(2 * weight)]
    for name in ["import", *run.random.sample(names, len(names)), "batch"]:
        run.step(name)
    assert books.verify()["valid"]
    run.sent.update(run.payable() | {"2200": -sum(run.payable().values())})
    by_account = {code: text for code, text in books.balances().items() if code in ("1410", "2000", "2200")}
    assert {code: cents_text(cents) for code, cents in run.sent.items() if cents} == by_account | books.codings()
    assert run.done["refused"] < len(names) / 2
