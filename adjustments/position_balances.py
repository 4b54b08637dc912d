"""What remains on an account, position by position, net of reclassifications."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import reduce
from operator import or_

from django.db.models import Max, Q, Sum

from adjustments.models import Move
from ledger.models import Position
from veritally.core.codings import SEPARATOR, account_of, selects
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
    """A pattern that names an account, so that `6000` selects every coding of it."""
    months: tuple[str, ...] = ()
    """Usage months. With none, every month."""
    scopes: tuple[Scope, ...] = ()
    """Spend is selected if it has all the values of any one scope. None stands for an unknown value."""
    position: int | None = None


@dataclass(frozen=True)
class PositionBalance:
    coding: str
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
    """The selected positions that have something on a selected coding, in order of position and coding."""
    wanted = Q(month__in=selection.months) if selection.months else Q()
    if selection.scopes and all(selection.scopes):
        wanted &= reduce(or_, (Q(**scope) for scope in selection.scopes))
    found = _balances(tenant, {selection.account}, wanted, selection.position)
    return [balance for balance in found if selects(selection.account, balance.coding)]


def position_balances_of_each(tenant: Tenant, selections: Sequence[Selection]) -> list[list[PositionBalance]]:
    """What `position_balances` gives for each selection, in as few queries as one takes."""
    if len(selections) == 1:  # The database can then narrow by scope too.
        return [position_balances(tenant, selections[0])]
    months = {month for selection in selections for month in selection.months}
    wanted = Q(month__in=months) if all(selection.months for selection in selections) else Q()
    balances = _balances(tenant, {selection.account for selection in selections}, wanted, None)
    return [selected(selection, balances) for selection in selections]


def selected(selection: Selection, balances: Iterable[PositionBalance]) -> list[PositionBalance]:
    values_by_names = defaultdict(set)
    for scope in selection.scopes or ({},):
        values_by_names[tuple(scope)].add(tuple(scope.values()))
    return [
        balance
        for balance in balances
        if selects(selection.account, balance.coding)
        and selection.position in (None, balance.position)
        and (not selection.months or balance.month in selection.months)
        and any(tuple(getattr(balance, name) for name in names) in values for names, values in values_by_names.items())
    ]


def on_accounts(column: str, patterns: Iterable[str]) -> Q:
    """Selects the rows with any coding of these patterns' accounts, and perhaps of those that differ only in case."""
    accounts = set(map(account_of, patterns))
    beneath = (Q(**{f"{column}__startswith": account + SEPARATOR}) for account in accounts)
    return reduce(or_, beneath, Q(**{f"{column}__in": accounts}))


def _balances(tenant: Tenant, patterns: set[str], wanted: Q, position: int | None) -> list[PositionBalance]:
    positions = Position.of(tenant).filter(wanted, on_accounts("account", patterns)).exclude(last_posted=None)
    moves = Move.of(tenant).filter(wanted, position__isnull=False)
    if position is not None:
        positions, moves = positions.filter(seq=position), moves.filter(position=position)

    rows = positions.values_list("account", "seq", *SCOPE_FIELDS, "posted_cents", "last_posted")
    found = {(row[1], row[0]): PositionBalance(*row) for row in rows}
    for side, sign in (("to_account", 1), ("from_account", -1)):
        moved = moves.filter(on_accounts(side, patterns)).values_list(side, "position", *SCOPE_FIELDS)
        for row in moved.annotate(Sum("amount_cents"), Max("ts")):
            change = PositionBalance(*row)
            before = found.get(key := (change.position, change.coding)) or replace(change, cents=0)
            found[key] = replace(
                before,
                cents=before.cents + sign * change.cents,
                last_posted=max(before.last_posted, change.last_posted) if sign > 0 else before.last_posted,
            )
    return [found[key] for key in sorted(found) if found[key].cents]
