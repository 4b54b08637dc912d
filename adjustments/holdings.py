"""What remains on an account, position by position, net of reclassifications."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import reduce
from operator import or_

from django.db.models import Max, Q, Sum

from adjustments.models import Move
from ledger.models import Position
from veritally.core.days import parse_month
from veritally.core.errors import InvalidInput
from veritally.core.text import storable
from veritally.formats.providers import canonical_provider
from veritally.tenants.models import Tenant

DIMENSIONS = ("month", "provider", "agent", "principal", "model")
MAX_SCOPES = 500

Scope = Mapping[str, str | None]


@dataclass(frozen=True)
class Selection:
    account: str
    months: tuple[str, ...] = ()
    """Usage months. With none, every month."""
    scopes: tuple[Scope, ...] = ()
    """Spend is selected if it has all the values of any one scope. None stands for an unknown value."""
    position: int | None = None


@dataclass(frozen=True)
class Holding:
    position: int
    month: str
    provider: str
    agent: str | None
    principal: str | None
    model: str | None
    cents: int
    last_posted: date


def cleaned_scope(scope: Scope) -> Scope:
    if unknown := scope.keys() - set(DIMENSIONS):
        raise InvalidInput(f"Spend is selected by {', '.join(DIMENSIONS)}, not by {', '.join(sorted(unknown))}.")
    values = {name: storable(value) if value else None for name, value in scope.items()}
    if "month" in values:
        values["month"] = parse_month(values["month"] or "")
    return values | ({"provider": canonical_provider(values["provider"])} if "provider" in values else {})


def holdings(tenant: Tenant, selection: Selection) -> list[Holding]:
    """The selected positions that have something on the account, in position order."""
    wanted = Q(month__in=selection.months) if selection.months else Q()
    if selection.scopes and all(selection.scopes):
        wanted &= reduce(or_, (Q(**scope) for scope in selection.scopes))
    return _by_account(tenant, {selection.account}, wanted, selection.position)[selection.account]


def holdings_of_each(tenant: Tenant, selections: Sequence[Selection]) -> list[list[Holding]]:
    """What `holdings` gives for each selection, in as few queries as one takes."""
    if len(selections) == 1:  # The database can then narrow by scope too.
        return [holdings(tenant, selections[0])]
    months = {month for selection in selections for month in selection.months}
    wanted = Q(month__in=months) if all(selection.months for selection in selections) else Q()
    held = _by_account(tenant, {selection.account for selection in selections}, wanted, None)
    return [_selected(selection, held[selection.account]) for selection in selections]


def _selected(selection: Selection, held: Sequence[Holding]) -> list[Holding]:
    values_by_names = defaultdict(set)
    for scope in selection.scopes or ({},):
        values_by_names[tuple(scope)].add(tuple(scope.values()))
    return [
        holding
        for holding in held
        if selection.position in (None, holding.position)
        and (not selection.months or holding.month in selection.months)
        and any(tuple(getattr(holding, name) for name in names) in values for names, values in values_by_names.items())
    ]


def _by_account(tenant: Tenant, accounts: set[str], wanted: Q, position: int | None) -> dict[str, list[Holding]]:
    positions = Position.of(tenant).filter(wanted, account__in=accounts).exclude(last_posted=None)
    moves = Move.of(tenant).filter(wanted, position__isnull=False)
    if position is not None:
        positions, moves = positions.filter(seq=position), moves.filter(position=position)

    found: dict[str, dict[int, Holding]] = {account: {} for account in accounts}
    for account, *row in positions.values_list("account", "seq", *DIMENSIONS, "posted_cents", "last_posted"):
        found[account][row[0]] = Holding(*row)
    for side, sign in (("to_account", 1), ("from_account", -1)):
        moved = moves.filter(**{f"{side}__in": accounts}).values_list(side, "position", *DIMENSIONS)
        for account, *row in moved.annotate(Sum("amount_cents"), Max("ts")):
            change = Holding(*row)
            before = found[account].get(change.position) or replace(change, cents=0)
            found[account][change.position] = replace(
                before,
                cents=before.cents + sign * change.cents,
                last_posted=max(before.last_posted, change.last_posted) if sign > 0 else before.last_posted,
            )
    return {account: [held[seq] for seq in sorted(held) if held[seq].cents] for account, held in found.items()}
