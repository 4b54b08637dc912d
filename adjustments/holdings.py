"""What remains on an account, position by position, net of reclassifications."""

from collections.abc import Mapping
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
    positions = Position.of(tenant).filter(wanted, account=selection.account).exclude(last_posted=None)
    moves = Move.of(tenant).filter(wanted)
    if selection.position is not None:
        positions, moves = positions.filter(seq=selection.position), moves.filter(position=selection.position)

    rows = positions.values_list("seq", *DIMENSIONS, "posted_cents", "last_posted")
    found = {row[0]: Holding(*row) for row in rows}
    for side, sign in (("to_account", 1), ("from_account", -1)):
        moved = moves.filter(**{side: selection.account}).values_list("position", *DIMENSIONS)
        for row in moved.annotate(Sum("amount_cents"), Max("ts")):
            change = Holding(*row)
            before = found.get(change.position) or replace(change, cents=0)
            found[change.position] = replace(
                before,
                cents=before.cents + sign * change.cents,
                last_posted=max(before.last_posted, change.last_posted) if sign > 0 else before.last_posted,
            )
    return [found[position] for position in sorted(found) if found[position].cents]
