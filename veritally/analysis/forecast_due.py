"""What month-end runs have yet to post: contracts, recurring accruals and allocations.

A department's share comes out of spend that is not yet its own, so all of this is worked out for every coding.
The forecast then keeps the codings that its filter selects.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from django.db.models import Sum

from adjustments.models import Step
from adjustments.planning import PlannedMove
from ledger.models import ACCRUED, Entry, Position
from ledger.periods import Lock
from veritally.allocations import steps as allocation_steps
from veritally.allocations.standing import STEP_PREFIX, allocations
from veritally.closing.recurring import recurring_accruals
from veritally.contracts import steps as contract_steps
from veritally.core.days import add_months, first_day, month_of, months_between
from veritally.reports.filters import Filters
from veritally.tenants.reader import Reader

Due = Counter[tuple[str, str]]
"""Cents by coding and posting month."""
Shares = dict[tuple[str, str], Counter[str]]
"""By provider and the coding that spend is posted to: the weight of each coding that it ends on."""


def contracts_due(reader: Reader, filters: Filters, last: str) -> Due:
    """Their schedules through this month, less what is posted."""
    steps = contract_steps.plan_steps(reader.tenant, last)
    return _net(_in_scope((move for step in steps for move in step.moves), filters))


def accruals_due(reader: Reader, filters: Filters, month: str, last: str, lock: Lock, metered: Collection[str]) -> Due:
    """For providers that have no usage to go by, in each month whose bill is not booked."""
    due, before = Due(), add_months(month, -1)
    for each in recurring_accruals(reader.tenant):
        scope = {"provider": each.provider}
        if each.provider in metered or any(scope.get(name) != value for name, value in filters.scope.items()):
            continue
        entries = reader.of(Entry).filter(ts__gte=first_day(before), provider=each.provider)
        billed = set(map(month_of, entries.values_list("usage_day", flat=True).distinct()))
        moves = Filters(start=first_day(before), scope=scope).moves(reader)
        accrued = set(moves.filter(from_account=ACCRUED, position=None).values_list("month", flat=True))
        for owed in filter(each.covers, months_between(before, last)):
            if owed not in billed and (owed in accrued or not lock.covers(owed)):
                # An accrual reverses in the next month, where the bill then takes its place.
                due[each.account, add_months(owed, owed in accrued)] += each.amount_cents
    return due


def allocations_due(
    reader: Reader, filters: Filters, month: str, lock: Lock, posted: Mapping[tuple[str, str, str], int]
) -> tuple[Due, Shares]:
    """What they would move now, and the shares in which they split the latest month that has each kind of spend.

    `posted` is cents by usage month, provider and coding.
    """
    if not (standing := allocations(reader.tenant)):
        return Due(), {}
    months = months_between(add_months(month, -2), month)
    steps = [
        step
        for each in months
        if not lock.covers(each)
        for step in allocation_steps.plan_steps(reader.tenant, each, [])
    ]
    planned = list(_in_scope((move for step in steps for move in step.moves), filters))
    names = [f"{STEP_PREFIX}{each.number}" for each in standing if each.applies_in(month)]
    done = replace(filters, start=first_day(months[0]), end=None).moves(reader)
    done = done.filter(adjustment__in=reader.of(Step).filter(name__in=names).values("adjustment"))
    moved = [
        *done.values_list("position", "month", "provider", "from_account", "to_account").annotate(Sum("amount_cents")),
        *(
            (move.position, move.month, move.provider, move.from_account, move.to_account, move.amount_cents)
            for move in planned
            if move.step in names
        ),
    ]
    origins = dict(reader.of(Position).filter(month__in=months).values_list("seq", "account"))
    changes = defaultdict[tuple[str, str, str], Counter[str]](Counter)
    for position, usage_month, provider, source, target, cents in moved:
        if position in origins:
            changes[usage_month, provider, origins[position]].update({source: -cents, target: cents})
    shares: Shares = {}
    for key, cents in sorted(posted.items()):
        if cents > 0:
            changes[key][key[2]] += cents
            shares[key[1:]] = +changes[key]
    return _net(planned), shares


def _in_scope(moves: Iterable[PlannedMove], filters: Filters) -> Iterator[PlannedMove]:
    return (move for move in moves if all(getattr(move, name) == value for name, value in filters.scope.items()))


def _net(moves: Iterable[PlannedMove]) -> Due:
    due = Due()
    for move in moves:
        due[move.to_account, move.ts[:7]] += move.amount_cents
        due[move.from_account, move.ts[:7]] -= move.amount_cents
    return due
