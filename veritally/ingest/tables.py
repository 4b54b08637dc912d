"""Where a feed's rows are kept: in the books, or apart if it only measures. They are counted once alike."""

from typing import Any, NamedTuple

from django.db.models import QuerySet

from ledger.models import Position
from veritally.chains.kept_sql import kept_sql
from veritally.ingest.history import undone_decisions
from veritally.ingest.models import Import, MeasuredPosition, MeasuredUsage, MeasuringFeed, Usage, UsageRow
from veritally.tenants.models import Tenant


class Tables(NamedTuple):
    usage: type[UsageRow]
    positions: type[Position] | type[MeasuredPosition]


BOOKED, MEASURED = Tables(Usage, Position), Tables(MeasuredUsage, MeasuredPosition)


@kept_sql
def _mark_of(tenant: Tenant, feed: str) -> QuerySet[Any, Any]:
    return MeasuringFeed.of(tenant).filter(feed=feed).values_list("pk")[:1]


def measuring_feeds(tenant: Tenant) -> list[str]:
    marks = MeasuringFeed.of(tenant).exclude(decision__in=undone_decisions(tenant))
    return sorted(marks.values_list("feed", flat=True).distinct())


def tables_of(tenant: Tenant, feed: str) -> Tables:
    return MEASURED if _mark_of(tenant, feed) and feed in measuring_feeds(tenant) else BOOKED


def tables_written(record: Import) -> Tables:
    return MEASURED if record.counts.get("measured") else BOOKED
