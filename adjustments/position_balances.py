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
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import InvalidInput
from veritally.core.text import storable
from veritally.formats.providers import canonical_provider
from veritally.tenants.models import Tenant

SCOPE_FIELDS = ("month", *DIMENSIONS)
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
class PositionBalance:
    position: int
    month: str
    agent: str | None
    principal: str | None
    model: str | None
    provider: str
    cents: int
    last_posted: date


def cleaned_scope(scope: Scope) -> Scope:
    if unknown := scope.keys() - set(SCOPE_FIELDS):
        raise InvalidInput(f"Spend is selected by {', '.join(SCOPE_FIELDS)}, not by {', '.join(sorted(unknown))}.")
    values = {name: storable(value) if value else None for name, value in scope.items()}
    if "month" in values:
        values["month"] = parse_month(values["month"] or "")
    return values | ({"provider": canonical_provider(values["provider"])} if "provider" in values else {})


def position_balances(tenant: Tenant, selection: Selection) -> list[PositionBalance]:
    """The selected positions that have something on the account, in position order."""
    wanted = Q(month__in=selection.months) if selection.months else Q()
    if selection.scopes and all(selection.scopes):
        wanted &= reduce(or_, (Q(**scope) for scope in selection.scopes))
    return _by_account(tenant, {selection.account}, wanted, selection.position)[selection.account]


def position_balances_of_each(tenant: Tenant, selections: Sequence[Selection]) -> list[list[PositionBalance]]:
    """What `position_balances` gives for each selection, in as few queries as one takes."""
    if len(selections) == 1:  # The database can then narrow by scope too.
        return [position_balances(tenant, selections[0])]
    months = {month for selection in selections for month in selection.months}
    wanted = Q(month__in=months) if all(selection.months for selection in selections) else Q()
    balances = _by_account(tenant, {selection.account for selection in selections}, wanted, None)
    return [_selected(selection, balances[selection.account]) for selection in selections]


def _selected(selection: Selection, balances: Sequence[PositionBalance]) -> list[PositionBalance]:
    values_by_names = defaultdict(set)
    for scope in selection.scopes or ({},):
        values_by_names[tuple(scope)].add(tuple(scope.values()))
    return [
        balance
        for balance in balances
        if selection.position in (None, balance.position)
        and (not selection.months or balance.month in selection.months)
        and any(tuple(getattr(balance, name) for name in names) in values for names, values in values_by_names.items())
    ]


def _by_account(
    tenant: Tenant, accounts: set[str], wanted: Q, position: int | None
) -> dict[str, list[PositionBalance]]:
    positions = Position.of(tenant).filter(wanted, account__in=accounts).exclude(last_posted=None)
    moves = Move.of(tenant).filter(wanted, position__isnull=False)
    if position is not None:
        positions, moves = positions.filter(seq=position), moves.filter(position=position)

    found: dict[str, dict[int, PositionBalance]] = {account: {} for account in accounts}
    for account, *row in positions.values_list("account", "seq", *SCOPE_FIELDS, "posted_cents", "last_posted"):
        found[account][row[0]] = PositionBalance(*row)
    for side, sign in (("to_account", 1), ("from_account", -1)):
        moved = moves.filter(**{f"{side}__in": accounts}).values_list(side, "position", *SCOPE_FIELDS)
        for account, *row in moved.annotate(Sum("amount_cents"), Max("ts")):
            change = PositionBalance(*row)
            before = found[account].get(change.position) or replace(change, cents=0)
            found[account][change.position] = replace(
                before,
                cents=before.cents + sign * change.cents,
                last_posted=max(before.last_posted, change.last_posted) if sign > 0 else before.last_posted,
            )
    return {account: [each[seq] for seq in sorted(each) if each[seq].cents] for account, each in found.items()}
