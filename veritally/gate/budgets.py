"""Budget against actual. It reads one month's positions and the open reservations, however long the history."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any

from django.db.models import F, Q, QuerySet, Sum
from django.utils import timezone

from adjustments.models import Move
from ledger.models import INVOICE_SOURCE, Position
from veritally.chains import engine
from veritally.core.days import add_months, first_day, instant_text, month_of
from veritally.core.money import NANOS_PER_CENT, cents_text, nanos_text, round_to_cents
from veritally.gate.reservations import open_reservations
from veritally.policies.limits import Budget, Scope, limits_in
from veritally.policies.versions import document_before
from veritally.tenants.models import Tenant

# Each total is summed as whole cents and a remainder, which keeps it within the database's integers.
# A true-up is whole cents, with no exact usage behind it.
_REMAINDER = F("exact_nanos") - F("posted_cents") * NANOS_PER_CENT
_SPENT = (Sum("posted_cents"), Sum(_REMAINDER, filter=~Q(source=INVOICE_SOURCE), default=0))
_RESERVED = (Sum(F("nanos") / NANOS_PER_CENT), Sum(F("nanos") % NANOS_PER_CENT))


@dataclass(frozen=True)
class BudgetUse:
    budget: Budget
    actual_cents: int
    """As booked for the month's usage, net of reclassifications, so that it ties to the reports."""
    spent_nanos: int
    """The same before rounding. The gate goes by this, or calls of under half a cent would be free."""
    reserved_nanos: int

    @property
    def left_nanos(self) -> int:
        return self.budget.cents * NANOS_PER_CENT - self.spent_nanos - self.reserved_nanos

    @property
    def reserved_cents(self) -> int:
        return round_to_cents(self.reserved_nanos)

    @property
    def left_cents(self) -> int:
        return self.budget.cents - self.actual_cents - self.reserved_cents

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
    spent, reserved = {}, {}
    positions = Position.of(tenant).filter(month=month)
    for scope in {budget.scope for budget in budgets}:
        names = [budget.name for budget in budgets if budget.scope == scope]
        spent[scope] = _totals(positions, scope, names, _SPENT)
        reserved[scope] = _totals(open_reservations(tenant, now), scope, names, _RESERVED) if now else {}
    moved = _moved(tenant, positions) if Scope.ACCOUNT in spent else Counter()
    uses = []
    for budget in budgets:
        cents, rest = spent[budget.scope].get(budget.name, (0, 0))
        cents += moved[budget.name] if budget.scope == Scope.ACCOUNT else 0
        held_cents, held_rest = reserved[budget.scope].get(budget.name, (0, 0))
        uses.append(BudgetUse(budget, cents, cents * NANOS_PER_CENT + rest, held_cents * NANOS_PER_CENT + held_rest))
    return uses


def month_against_budget(tenant: Tenant, month: str) -> list[BudgetUse]:
    """Every budget. A month that is over is measured against the budgets that stood at its end."""
    end = datetime.combine(first_day(add_months(month, 1)), time(), tenant.zone)
    now = instant_text(timezone.now()) if month == month_of(tenant.today()) else None
    with engine.snapshot():
        return budget_use(tenant, limits_in(document_before(tenant, end)).budgets, month, now)


def _totals(
    rows: QuerySet[Any], scope: Scope, names: Sequence[str | None], sums: tuple[Sum, Sum]
) -> dict[str | None, tuple[int, int]]:
    if scope == Scope.TENANT:
        whole = rows.aggregate(cents=sums[0], rest=sums[1])
        return {None: (whole["cents"] or 0, whole["rest"] or 0)}
    named = rows.filter(**{f"{scope}__in": names}).values_list(scope.value).annotate(cents=sums[0], rest=sums[1])
    return {name: (cents, rest) for name, cents, rest in named}


def _moved(tenant: Tenant, positions: QuerySet[Position]) -> Counter[str | None]:
    """What reclassifying these positions added to each account."""
    moves = Move.of(tenant).filter(position__in=positions.values("seq")).values_list("from_account", "to_account")
    moved = Counter[str | None]()
    for source, target, cents in moves.annotate(Sum("amount_cents")):
        moved[source] -= cents
        moved[target] += cents
    return moved
