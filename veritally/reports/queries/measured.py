"""Cost per customer: a booked bill, spread over those whom a measuring feed saw."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from django.db.models import Sum

from ledger.models import Position
from veritally.core.days import month_of
from veritally.core.money import apportion, round_to_cents, smallest_cents
from veritally.ingest.measuring.totals import Measured, measured
from veritally.ingest.models import MeasuredPosition
from veritally.reports.filters import Filters
from veritally.reports.names import name_of
from veritally.reports.table import Column, Kind, Table, money_columns
from veritally.tenants.reader import Reader

By = Literal["principal", "agent", "model"]
BY: tuple[By, ...] = ("principal", "agent", "model")
NOT_SPREAD = "Not spread: the feed measured no cost for this provider"
NO_BILL = "No bill is booked"


class Share(NamedTuple):
    month: str
    provider: str
    name: str
    """Empty for a bill that cannot be spread."""
    input_tokens: int
    output_tokens: int
    measured_cents: int
    cents: int
    note: str


def months_measured(reader: Reader, feed: str) -> list[str]:
    return sorted(reader.of(MeasuredPosition).filter(feed=feed).values_list("month", flat=True).distinct())


def shares(reader: Reader, filters: Filters, feed: str, by: By) -> Iterator[Share]:
    """For each usage month that the filter's period touches, whole. Of its other fields, only the provider counts."""
    first, last = (day and month_of(day) for day in (filters.start, filters.end))
    months = {*months_measured(reader, feed), *reader.of(Position).values_list("month", flat=True).distinct()}
    for month in sorted(month for month in months if (first or month) <= month <= (last or month)):
        seen = defaultdict[str, list[Measured]](list)
        for row in measured(reader.whole_books, feed, month, by):
            seen[row.provider].append(row)
        bills = _bills(reader, feed, month, set(seen))
        for provider in sorted(seen.keys() | bills.keys()):
            if filters.scope.get("provider", provider) == provider:
                yield from _spread(reader, month, provider, bills.get(provider, 0), seen[provider], by)


def _bills(reader: Reader, feed: str, month: str, providers: set[str]) -> dict[str, int]:
    """What the feed's allocations select. Without any, each provider's whole month, true-ups included."""
    positions = reader.of(Position).filter(month=month, provider__in=providers)
    return {name: int(cents) for name, cents in positions.values_list("provider").annotate(Sum("posted_cents"))}


def _spread(reader: Reader, month: str, provider: str, bill: int, rows: list[Measured], by: By) -> Iterator[Share]:
    smallest = smallest_cents(reader.tenant.currency)
    rows = sorted(rows, key=lambda row: (-row.nanos, row.name or ""))
    nanos = [row.nanos for row in rows]
    # As in an allocation, one whose refunds outweigh its calls takes no part.
    weights = [max(each, 0) for each in nanos]
    parts = apportion(bill if any(weights) else 0, weights, smallest)
    rounded = apportion(round_to_cents(sum(nanos), smallest), nanos, smallest)
    for row, measured_cents, cents in zip(rows, rounded, parts, strict=True):
        tokens = (row.input_tokens, row.output_tokens)
        yield Share(month, provider, name_of(by, row.name), *tokens, measured_cents, cents, "" if bill else NO_BILL)
    if bill and not any(weights):
        yield Share(month, provider, "", 0, 0, 0, bill, NOT_SPREAD)


def measured_table(reader: Reader, filters: Filters, feed: str, by: By) -> Table:
    columns = [
        Column("Month"), Column("Provider"), Column(by.capitalize(), width=32), Column("Input tokens", Kind.COUNT),
        Column("Output tokens", Kind.COUNT), *money_columns("Measured", "Share of the bill"), Column("Note", width=50),
    ]  # fmt: skip
    return Table(f"Cost per {by}", columns, shares(reader, filters, feed, by))
