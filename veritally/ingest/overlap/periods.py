"""Totals for several days. Each is dated on its first day, and overlaps whatever is booked on any of them."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet

from veritally.chains.kept_sql import kept_sql
from veritally.formats.charges import THROUGH
from veritally.ingest.history import active_imports, open_held_rows
from veritally.ingest.models import HeldRow, Import, Usage, UsageRow
from veritally.ingest.staging import days_between
from veritally.ingest.tables import BOOKED, Tables, tables_written
from veritally.tenants.models import Tenant

PERIODS = "periods"
"""The key under which an import's result lists the first and last days of its totals."""
IS_TOTAL = Q(detail__contains=f'"{THROUGH}":')


class PeriodTotal(NamedTuple):
    feed: str
    provider: str
    first: str
    last: str
    identity: str | None
    nanos: int = 0
    held: bool = False

    @property
    def days(self) -> list[str]:
        return days_between(self.first, self.last)


def days_of(periods: Iterable[Iterable[str]]) -> set[str]:
    return {day for period in periods for day in days_between(*period)}


_NAMES_PERIODS = Q(result__contains=f'"{PERIODS}": [')


@kept_sql
def _import_with_periods(tenant: Tenant) -> QuerySet[Any, Any]:
    return Import.of(tenant).filter(_NAMES_PERIODS).values_list("pk")[:1]


def period_totals(tenant: Tenant, first: str, last: str, tables: Tables = BOOKED) -> list[PeriodTotal]:
    """Those, booked or waiting to be, that reach into these days."""
    if not _import_with_periods(tenant):
        return []
    # The imports say where to look, which spares a search of the usage.
    starts = {
        (record.feed, start)
        for record in active_imports(tenant).filter(_NAMES_PERIODS)
        for start, end in record.counts.get(PERIODS, ())
        if start <= last and end >= first and tables_written(record) is tables
    }
    found = (total for place in sorted(starts) for total in (*_booked(tenant, *place, tables), *_held(tenant, *place)))
    return [total for total in found if total.last >= first]


def _booked(tenant: Tenant, feed: str, day: str, tables: Tables) -> Iterator[PeriodTotal]:
    rows = tables.usage.of(tenant).filter(IS_TOTAL, feed=feed, day=day)
    positions = tables.positions.of(tenant).filter(seq__in=rows.values("position"))
    providers = dict(positions.values_list("seq", "provider"))
    live: dict[int, UsageRow] = {}
    for row in rows.order_by("seq").iterator():
        if row.effect == Usage.Effect.REVERSAL:
            live.pop(row.original or row.seq, None)
        else:
            live[row.original or row.seq] = row
    nanos, latest = Counter[str | int](), dict[str | int, UsageRow]()
    for seq, row in sorted(live.items()):  # A restatement may run to a later day than the row that it restates.
        nanos[row.identity or seq] += row.nanos
        latest[row.identity or seq] = row
    for key, row in latest.items():
        if nanos[key]:
            yield PeriodTotal(feed, providers[row.position], day, row.facts[THROUGH], row.identity, nanos[key])


def _held(tenant: Tenant, feed: str, day: str) -> Iterator[PeriodTotal]:
    rows = open_held_rows(tenant).filter(IS_TOTAL, feed=feed, day=day, reason__in=HeldRow.FIXABLE)
    for provider, identity, detail in rows.values_list("provider", "identity", "detail"):
        yield PeriodTotal(feed, provider, day, json.loads(detail or "{}")[THROUGH], identity, held=True)
