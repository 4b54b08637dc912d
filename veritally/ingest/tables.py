"""Where a feed's rows are kept: in the books, or apart if it only measures. They are counted once alike."""

from typing import NamedTuple

from ledger.models import Position
from veritally.ingest.history import undone_decisions
from veritally.ingest.models import Import, MeasuredPosition, MeasuredUsage, MeasuringFeed, Usage, UsageRow
from veritally.tenants.models import Tenant


class Tables(NamedTuple):
    usage: type[UsageRow]
    positions: type[Position] | type[MeasuredPosition]


BOOKED, MEASURED = Tables(Usage, Position), Tables(MeasuredUsage, MeasuredPosition)


def measuring_feeds(tenant: Tenant) -> list[str]:
    marks = MeasuringFeed.of(tenant).exclude(decision__in=undone_decisions(tenant))
    return sorted(marks.values_list("feed", flat=True).distinct())


def tables_of(tenant: Tenant, feed: str) -> Tables:
    return MEASURED if feed in measuring_feeds(tenant) else BOOKED


def tables_written(record: Import) -> Tables:
    return MEASURED if record.counts.get("measured") else BOOKED
