"""Budget against actual. It reads one month's positions and the open reservations, however long the history."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any, NamedTuple

from django.db.models import F, Q, QuerySet, Sum
from django.utils import timezone

from adjustments.models import Move
from ledger.models import INVOICE_SOURCE, Position
from veritally.chains import engine
from veritally.core.days import add_months, first_day, instant_text, month_of
from veritally.core.money import NANOS_PER_CENT, cents_text, nanos_text, round_to_cents
from veritally.gate.reservations import accounts_in, misdated_reservations, open_reservations
from veritally.policies.limits import Budget, Scope, limits_in
from veritally.policies.names import plain_name
from veritally.policies.versions import document_before
from veritally.tenants.models import Tenant

# Each total is summed as whole cents and a remainder, which keeps it within the database's integers.
# A true-up is whole cents, with no exact usage behind it.
_REMAINDER = F("exact_nanos") - F("posted_cents") * NANOS_PER_CENT
_SPENT = (Sum("posted_cents"), Sum(_REMAINDER, filter=~Q(source=INVOICE_SOURCE), default=0))
_RESERVED = (Sum(F("nanos") / NANOS_PER_CENT), Sum(F("nanos") % NANOS_PER_CENT))
_COST = (Sum(F("cost") / NANOS_PER_CENT), Sum(F("cost") % NANOS_PER_CENT))


class _Total(NamedTuple):
    name: str | None
    cents: int
    rest: int

    @property
    def nanos(self) -> int:
        return self.cents * NANOS_PER_CENT + self.rest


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
    positions, scopes = Position.of(tenant).filter(month=month), {budget.scope for budget in budgets}
    reserving = [(open_reservations(tenant, now), _RESERVED)] if now else []
    if now and scopes and (misdated := misdated_reservations(tenant, month)) is not None:
        reserving.append((misdated, _COST))
    spent = {scope: _totals(positions, scope, budgets, _SPENT) for scope in scopes}
    reserved = {scope: [_totals(rows, scope, budgets, sums) for rows, sums in reserving] for scope in scopes}
    moved = _moved(tenant, positions) if Scope.ACCOUNT in scopes else Counter()
    uses = []
    for budget in budgets:
        totals = _covered(budget, spent[budget.scope])
        cents, of_account = sum(total.cents for total in totals), budget.scope == Scope.ACCOUNT
        cents += sum(added for coding, added in moved.items() if budget.covers(coding)) if of_account else 0
        nanos = cents * NANOS_PER_CENT + sum(total.rest for total in totals)
        held = sum(total.nanos for found in reserved[budget.scope] for total in _covered(budget, found))
        respelled = not (of_account or budget.pattern) and any(t.cents and t.name != budget.name for t in totals)
        uses.append(BudgetUse(budget, cents, nanos, held, respelled))
    return uses


def month_against_budget(tenant: Tenant, month: str) -> list[BudgetUse]:
    """Every budget. A month that is over is measured against the budgets that stood at its end."""
    end = datetime.combine(first_day(add_months(month, 1)), time(), tenant.zone)
    now = instant_text(timezone.now()) if month == month_of(tenant.today()) else None
    with engine.snapshot():
        return budget_use(tenant, limits_in(document_before(tenant, end)).budgets, month, now)


def _covered(budget: Budget, totals: dict[str | None, list[_Total]]) -> list[_Total]:
    if budget.scope == Scope.ACCOUNT:
        covered = (found for name, found in totals.items() if any(map(budget.covers, accounts_in(name or ""))))
        return [total for found in covered for total in found]
    if budget.pattern:
        return [total for name, found in totals.items() if budget.covers(name) for total in found]
    return totals.get(plain_name(budget.name), [])


def _totals(
    rows: QuerySet[Any], scope: Scope, budgets: Sequence[Budget], sums: tuple[Sum, Sum]
) -> defaultdict[str | None, list[_Total]]:
    """One total for each spelling of each name. The databases cannot tell which spellings are one name."""
    totals: defaultdict[str | None, list[_Total]] = defaultdict(list)
    if scope == Scope.TENANT:
        whole = rows.aggregate(cents=sums[0], rest=sums[1])
        totals[None].append(_Total(None, whole["cents"] or 0, whole["rest"] or 0))
        return totals
    named = _narrowed(rows, scope, [budget for budget in budgets if budget.scope == scope]).values_list(scope.value)
    for name, cents, rest in named.annotate(cents=sums[0], rest=sums[1]):
        totals[plain_name(name)].append(_Total(name, cents, rest))
    return totals


def _narrowed(rows: QuerySet[Any], scope: Scope, budgets: Sequence[Budget]) -> QuerySet[Any]:
    """Without the rows of other names, where the names can be listed."""
    names = {plain_name(budget.name) for budget in budgets}
    if scope == Scope.ACCOUNT or any(budget.pattern for budget in budgets):
        return rows
    spellings = {name for name in rows.values_list(scope.value, flat=True).distinct() if plain_name(name) in names}
    return rows.filter(**{f"{scope}__in": spellings})


def _moved(tenant: Tenant, positions: QuerySet[Position]) -> Counter[str | None]:
    """What reclassifying these positions added to each account."""
    moves = Move.of(tenant).filter(position__in=positions.values("seq")).values_list("from_account", "to_account")
    moved = Counter[str | None]()
    for source, target, cents in moves.annotate(Sum("amount_cents")):
        moved[source] -= cents
        moved[target] += cents
    return moved
