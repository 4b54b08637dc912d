"""Where metered spend differs from a feed that is kept only for reconciling, by day and by model."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from django.db.models import Sum

from ledger.models import Position
from veritally.core.days import first_day, last_day
from veritally.core.money import round_to_cents
from veritally.ingest.history import undone_decisions
from veritally.ingest.models import ReferenceTotal, Usage
from veritally.tenants.models import Tenant

_Totals = Counter[tuple[date, str | None]]


class Difference(NamedTuple):
    """Billionths, since a day's parts are not whole cents."""

    day: date | None
    model: str | None
    metered: int
    reported: int

    @property
    def nanos(self) -> int:
        return self.reported - self.metered

    @property
    def figures(self) -> list[tuple[str, int]]:
        """Cents, by title."""
        metered, reported = round_to_cents(self.metered), round_to_cents(self.reported)
        return [("Metered", metered), ("In the feed", reported), ("Difference", reported - metered)]


@dataclass(frozen=True)
class Comparison:
    feed: str
    total: Difference
    by_model: list[Difference]
    by_day_and_model: list[Difference]
    """Just those of half a cent or more."""
    unvalued_rows: int
    """The feed's rows without a price or a rate, which its figures lack."""


def comparisons(tenant: Tenant, provider: str, month: str) -> list[Comparison]:
    days = (first_day(month), last_day(month))
    kept = ReferenceTotal.of(tenant).filter(provider=provider, day__range=days)
    rows = list(kept.exclude(decision__in=undone_decisions(tenant)).order_by("seq"))
    # A later export of a day takes the place of an earlier one.
    latest = {(row.feed, row.day): row.decision for row in rows}
    reported, unvalued = defaultdict[str, _Totals](Counter), Counter[str]()
    for row in (row for row in rows if row.decision == latest[row.feed, row.day]):
        valued = row.nanos is not None and row.currency == tenant.currency
        reported[row.feed][row.day, row.model] += (row.nanos or 0) * valued
        unvalued[row.feed] += 0 if valued else row.rows
    metered = _metered(tenant, provider, month) if reported else _Totals()
    return [_compare(feed, metered, totals, unvalued[feed]) for feed, totals in sorted(reported.items())]


def _metered(tenant: Tenant, provider: str, month: str) -> _Totals:
    positions = Position.of(tenant).filter(month=month, provider=provider)
    models, totals = dict(positions.values_list("seq", "model")), _Totals()
    usage = Usage.of(tenant).filter(day__range=(first_day(month), last_day(month)))
    for day, position, nanos in usage.values_list("day", "position").annotate(Sum("nanos")).iterator():
        if position in models:
            totals[day, models[position]] += nanos
    return totals


def _compare(feed: str, metered: _Totals, reported: _Totals, unvalued_rows: int) -> Comparison:
    keys = sorted({*metered, *reported}, key=lambda key: (key[0], key[1] or ""))
    cells = [Difference(*key, metered[key], reported[key]) for key in keys]
    by_model = [
        _summed([cell for cell in cells if cell.model == model], model) for model in {cell.model for cell in cells}
    ]
    return Comparison(
        feed,
        _summed(cells, None),
        sorted(by_model, key=lambda row: (-abs(row.nanos), row.model or "")),
        [cell for cell in cells if round_to_cents(cell.nanos)],
        unvalued_rows,
    )


def _summed(cells: list[Difference], model: str | None) -> Difference:
    return Difference(None, model, sum(cell.metered for cell in cells), sum(cell.reported for cell in cells))
