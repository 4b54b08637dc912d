"""Budget against actual: added up from a month's positions for a page, and from kept totals for the gate."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any

from django.db.models import Sum
from django.utils import timezone

from adjustments.models import Move
from ledger.budget_totals import Totals, by_budget, by_name, kept_totals
from veritally.chains import engine
from veritally.chains.writer import Books, read_heads
from veritally.core.days import add_months, first_day, instant_text, month_of
from veritally.core.money import NANOS_PER_CENT, cents_text, nanos_text, round_to_cents
from veritally.decisions.services import Recording
from veritally.decisions.sums import Sums
from veritally.gate.reserved import kept_reserved, reserved
from veritally.policies.limits import Budget, BudgetIndex, Limits, Scope, limits_in
from veritally.policies.versions import document_before
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader


@dataclass(frozen=True)
class BudgetUse:
    budget: Budget
    actual_cents: int
    """As booked for the month's usage, net of reclassifications, so that it ties to the reports."""
    spent_nanos: int
    """The same before rounding. The gate goes by this, or calls of under half a cent would be free."""
    reserved_nanos: int
    """Open reservations, and the cost of this month's calls whose usage was dated in another month."""
    respelled: bool = False
    """Whether some of the spend is under another spelling of the budget's name."""

    @property
    def left_nanos(self) -> int:
        """Refunds offset the month's spend, but never add to the budget."""
        return self.budget.cents * NANOS_PER_CENT - max(0, self.spent_nanos) - self.reserved_nanos

    @property
    def reserved_cents(self) -> int:
        return round_to_cents(self.reserved_nanos)

    @property
    def left_cents(self) -> int:
        return self.budget.cents - max(0, self.actual_cents) - self.reserved_cents

    @property
    def percent(self) -> int | None:
        """How much of it is booked, rounded down so that 100 means all."""
        return max(0, self.actual_cents) * 100 // self.budget.cents if self.budget.cents else None

    def as_json(self) -> dict[str, Any]:
        exact = {"spent": self.spent_nanos, "reserved": self.reserved_nanos, "left": self.left_nanos}
        return (
            self.budget.as_json()
            | {"actual": cents_text(self.actual_cents)}
            | {name: nanos_text(nanos) for name, nanos in exact.items()}
        )


def budget_use(tenant: Tenant, budgets: Sequence[Budget], month: str, now: str | None) -> list[BudgetUse]:
    """With `now`, the reservations open at that instant count too."""
    with engine.snapshot():
        books, found = read_heads(tenant), list(by_name(tenant, month, budgets))
        held = reserved(tenant, books, budgets, month, now) if now and budgets else Counter()
        index = BudgetIndex(budget for budget in budgets if budget.scope != Scope.ACCOUNT and not budget.pattern)
        spellings = ((each, name) for scope, name, cents, _ in found if cents for each in index.covering(scope, name))
        respelled = {budget for budget, name in spellings if name != budget.name}
        return _uses(budgets, by_budget(budgets, found), _moved(tenant, books, budgets, month), held, respelled)


def kept_use(write: Recording, limits: Limits, budgets: Sequence[Budget], month: str) -> list[BudgetUse]:
    """The same for some of the current policy's budgets, in a time that does not grow with the month's traffic."""
    if not budgets:
        return []
    spent, held = kept_totals(write, month, limits.budgets), kept_reserved(write, limits.budgets, month)
    return _uses(budgets, spent, _moved(write.tenant, write.books, budgets, month), held)


def month_against_budget(tenant: Tenant, month: str) -> list[BudgetUse]:
    """Every budget. A month that is over is measured against the budgets that stood at its end."""
    end = datetime.combine(first_day(add_months(month, 1)), time(), tenant.zone)
    now = instant_text(timezone.now()) if month == month_of(tenant.today()) else None
    with engine.snapshot():
        return budget_use(tenant, limits_in(document_before(tenant, end)).budgets, month, now)


def _uses(
    budgets: Sequence[Budget],
    spent: Totals,
    moved: Counter[str],
    held: Counter[Budget],
    respelled: Container[Budget] = (),
) -> list[BudgetUse]:
    uses = []
    for budget in budgets:
        cents, rest = spent[budget.spend]
        if budget.scope == Scope.ACCOUNT:
            cents += sum(added for coding, added in moved.items() if budget.covers(coding))
        uses.append(BudgetUse(budget, cents, cents * NANOS_PER_CENT + rest, held[budget.spend], budget in respelled))
    return uses


def _moved(tenant: Tenant, books: Books, budgets: Sequence[Budget], month: str) -> Counter[str]:
    """What reclassifying the month's positions added to each account, if any of these budgets is an account's."""
    moved, reader = Counter[str](), Reader.unrestricted(tenant)
    if Move.book in books and any(budget.scope == Scope.ACCOUNT for budget in budgets):
        moves = reader.of(Move).filter(month=month, position__isnull=False)
        for source, target, cents in Sums(reader, books).of(moves, ("from_account", "to_account"), Sum("amount_cents")):
            moved[source] -= cents
            moved[target] += cents
    return moved
