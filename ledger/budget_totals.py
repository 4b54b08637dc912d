"""Each budget's spend in the current month, kept up by every posting so that the gate need not add up positions."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from django.db.models import F, Q, QuerySet, Sum

from ledger.models import INVOICE_SOURCE, Position
from veritally.chains import engine
from veritally.chains.kept_sql import kept_sql
from veritally.core.days import month_of
from veritally.core.money import NANOS_PER_CENT
from veritally.decisions.services import POLICIES, Recording
from veritally.policies.limits import Budget, BudgetIndex, Scope, current_limits
from veritally.policies.models import BudgetTotals
from veritally.tenants.models import Tenant

if TYPE_CHECKING:
    from ledger.positions import OpenPosition

Totals = dict[Budget, tuple[int, int]]
"""By `Budget.spend`: the cents posted before any reclassification, and the billionths that rounding left over."""
NameTotal = tuple[Scope, str | None, int, int]

# A true-up is whole cents, with no exact usage behind it.
_REMAINDER = Sum(F("exact_nanos") - F("posted_cents") * NANOS_PER_CENT, filter=~Q(source=INVOICE_SOURCE), default=0)


def by_name(tenant: Tenant, month: str, budgets: Iterable[Budget]) -> Iterator[NameTotal]:
    """From the month's positions: a total for each spelling of each name, in the scopes that the budgets have."""
    positions, sums = Position.of(tenant).filter(month=month), {"cents": Sum("posted_cents"), "rest": _REMAINDER}
    for scope in {budget.scope for budget in budgets}:
        if scope == Scope.TENANT:
            whole = positions.aggregate(**sums)
            yield scope, None, whole["cents"] or 0, whole["rest"]
        else:
            named = positions.values_list(scope.value).annotate(**sums)
            yield from ((scope, name, cents, rest) for name, cents, rest in named)


def by_budget(budgets: Iterable[Budget], found: Iterable[NameTotal], onto: Totals | None = None) -> Totals:
    totals = {budget.spend: (0, 0) for budget in budgets} | (onto or {})
    index = BudgetIndex(totals)
    for scope, name, cents, rest in found:
        for budget in index.covering(scope, name):
            totals[budget] = totals[budget][0] + cents, totals[budget][1] + rest
    return totals


def kept_totals(write: Recording, month: str, budgets: Sequence[Budget]) -> Totals:
    """The totals of just these budgets are kept from now on. A new one's are first worked out from the positions."""
    tenant = write.tenant
    kept = _stored(tenant, month)
    if kept is not None and kept.keys() == {budget.spend for budget in budgets}:
        return kept
    new = [budget for budget in budgets if budget.spend not in (kept or {})]
    known = (kept or {}) | by_budget(new, by_name(tenant, month, new))
    totals = {budget.spend: known[budget.spend] for budget in budgets}
    if kept is None:
        BudgetTotals.of(tenant).filter(month__lt=min(month, month_of(tenant.today()))).delete()
    _store(tenant, month, totals)
    return totals


def add_to_budgets(write: Recording, positions: Iterable["OpenPosition"]) -> None:
    """Call it before their changes are stored."""
    if POLICIES not in write.books:
        return
    tenant, months = write.tenant, defaultdict[str, list["OpenPosition"]](list)
    for position in positions:
        if position.changed:
            months[position.dimensions.month].append(position)
    for month, changed in months.items():
        kept = _stored(tenant, month)
        if kept is None and month >= month_of(tenant.today()):
            kept = kept_totals(write, month, current_limits(tenant).budgets)
        if kept:
            _store(tenant, month, by_budget((), _changes(changed, {budget.scope for budget in kept}), onto=kept))


def wrong_totals(tenant: Tenant) -> list[tuple[str, Budget]]:
    """Each month and budget whose kept total is not that of its positions."""
    wrong = []
    with engine.snapshot():
        for month in BudgetTotals.of(tenant).values_list("month", flat=True):
            kept = _stored(tenant, month) or {}
            found = by_budget(kept, by_name(tenant, month, kept))
            wrong += [(month, budget) for budget in kept if kept[budget] != found[budget]]
    return wrong


def _changes(positions: list["OpenPosition"], scopes: set[Scope]) -> Iterator[NameTotal]:
    added = [position.posted_cents - position.stored_cents for position in positions]
    rests = [
        0 if each.dimensions.source == INVOICE_SOURCE else each.exact_nanos - each.stored_nanos - cents * NANOS_PER_CENT
        for each, cents in zip(positions, added, strict=True)
    ]
    for scope in scopes:
        if scope == Scope.TENANT:
            yield scope, None, sum(added), sum(rests)
            continue
        sums = defaultdict[str | None, list[int]](lambda: [0, 0])
        for position, cents, rest in zip(positions, added, rests, strict=True):
            total = sums[getattr(position.dimensions, scope)]
            total[0] += cents
            total[1] += rest
        yield from ((scope, name, cents, rest) for name, (cents, rest) in sums.items())


@kept_sql
def _row(tenant: Tenant, month: str) -> QuerySet[Any, Any]:
    return BudgetTotals.of(tenant).filter(month=month).values_list("totals")


def _stored(tenant: Tenant, month: str) -> Totals | None:
    """What cannot be read counts as missing, and so is worked out again."""
    for (text,) in _row(tenant, month):
        try:
            rows = json.loads(text)
            return {Budget(Scope(scope), name, 0): (int(cents), int(rest)) for scope, name, cents, rest in rows}
        except (TypeError, ValueError):
            return None
    return None


def _store(tenant: Tenant, month: str, totals: Totals) -> None:
    rows = [[budget.scope.value, budget.name, *total] for budget, total in totals.items()]
    if not BudgetTotals.of(tenant).filter(month=month).update(totals=rows):
        BudgetTotals(tenant=tenant, month=month, totals=rows).save()
