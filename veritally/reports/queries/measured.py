"""Cost per customer: a booked bill, spread over those whom a measuring feed saw."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from django.db.models import Sum

from adjustments.position_balances import Selection, position_balances
from adjustments.steps import moves_of_step
from ledger.models import Position
from veritally.allocations.standing import Allocation, allocations
from veritally.core.codings import selects
from veritally.core.days import month_of
from veritally.core.money import apportion, round_to_cents, smallest_cents
from veritally.core.spelling import vendor_key
from veritally.ingest.measuring.totals import Measured, measured
from veritally.ingest.models import MeasuredPosition
from veritally.reports.filters import Filters
from veritally.reports.names import name_of
from veritally.reports.table import Column, Kind, Table, money_columns
from veritally.tenants.reader import Reader

By = Literal["principal", "agent", "model"]
BY: tuple[By, ...] = ("principal", "agent", "model")
NOT_SPREAD = "Not spread: the feed measured no cost for this provider"
NO_BILL = "No bill to spread"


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


class _Bill(NamedTuple):
    provider: str
    whole_feed: bool
    """Whether it is spread over all that the feed measured, for whichever provider."""


def months_measured(reader: Reader, feed: str) -> list[str]:
    return sorted(reader.of(MeasuredPosition).filter(feed=feed).values_list("month", flat=True).distinct())


def shares(reader: Reader, filters: Filters, feed: str, by: By) -> Iterator[Share]:
    """For each usage month that the filter's period touches, whole. Of its other fields, only the provider counts."""
    first, last = (day and month_of(day) for day in (filters.start, filters.end))
    months = {*months_measured(reader, feed), *reader.of(Position).values_list("month", flat=True).distinct()}
    for month in sorted(month for month in months if (first or month) <= month <= (last or month)):
        seen = sorted(measured(reader.whole_books, feed, month, by), key=lambda r: (r.provider, -r.nanos, r.name or ""))
        found = _spread(month, _bills(reader, feed, month, seen), seen, by, smallest_cents(reader.tenant.currency))
        yield from (row for row in found if filters.scope.get("provider", row.provider) == row.provider)


def _bills(reader: Reader, feed: str, month: str, seen: list[Measured]) -> Counter[_Bill]:
    """What the feed's allocations select. Without any, each measured provider's whole month, true-ups included."""
    listed, bills = allocations(reader.whole_books), Counter[_Bill]()
    places = [place for place, each in enumerate(listed) if each.feed == feed and each.applies_in(month)]
    if not places:
        vendors = {vendor_key(name) for name in {row.provider for row in seen}}
        booked = reader.of(Position).filter(month=month).values_list("provider").annotate(Sum("posted_cents"))
        return Counter({_Bill(name, False): int(cents) for name, cents in booked if vendor_key(name) in vendors})
    taken: dict[int, int] = {}
    for place in places:
        for (position, provider), cents in _selected(reader, month, listed[place:]).items():
            if abs(cents) > abs(before := taken.get(position, 0)):  # What two of them select is one bill.
                bills[_Bill(provider, listed[place].whole_feed)] += cents - before
                taken[position] = cents
    return bills


def _selected(reader: Reader, month: str, from_it_on: list[Allocation]) -> Counter[tuple[int, str]]:
    """By position and provider, what is on the first one's source but for its own moves and those of the later ones."""
    source, scope = from_it_on[0].source, from_it_on[0].scope
    cents = Counter[tuple[int, str]]()
    for balance in position_balances(reader.whole_books, Selection(source, (month,), (scope,))):
        cents[balance.position, balance.provider] += balance.cents
    for allocation in from_it_on:
        moves = moves_of_step(reader.whole_books, allocation.step).filter(month=month, **scope)
        rows = moves.values_list("position", "provider", "from_account", "to_account", "amount_cents")
        for position, provider, out_of, into, amount in rows.iterator():
            cents[position or 0, provider or ""] += amount * (selects(source, out_of) - selects(source, into))
    return cents


def _spread(month: str, bills: Counter[_Bill], seen: list[Measured], by: By, smallest: int) -> Iterator[Share]:
    of_vendor, cents, left = defaultdict[str, list[int]](list), dict[int, int](), Counter[str]()
    for provider, places in groupby(range(len(seen)), lambda place: seen[place].provider):
        of_vendor[vendor_key(provider)] += places
    for bill, billed in sorted(bills.items()):
        among = range(len(seen)) if bill.whole_feed else of_vendor.get(vendor_key(bill.provider), [])
        # One whose refunds outweigh its calls takes no part.
        if any(weights := [max(seen[place].nanos, 0) for place in among]):
            for place, part in zip(among, apportion(billed, weights, smallest), strict=True):
                cents[place] = cents.get(place, 0) + part
        else:
            left[bill.provider] += billed
    for its_places in of_vendor.values():
        nanos = [seen[place].nanos for place in its_places]
        rounded = apportion(round_to_cents(sum(nanos), smallest), nanos, smallest)
        for place, measured_cents in zip(its_places, rounded, strict=True):
            row = seen[place]
            figures = (row.input_tokens, row.output_tokens, measured_cents, cents.get(place, 0))
            note = NO_BILL if place not in cents and row.nanos > 0 else ""
            yield Share(month, row.provider, name_of(by, row.name), *figures, note)
    yield from (Share(month, provider, "", 0, 0, 0, billed, NOT_SPREAD) for provider, billed in left.items() if billed)


def measured_table(reader: Reader, filters: Filters, feed: str, by: By) -> Table:
    columns = [
        Column("Month"), Column("Provider"), Column(by.capitalize(), width=32), Column("Input tokens", Kind.COUNT),
        Column("Output tokens", Kind.COUNT), *money_columns("Measured", "Share of the bill"), Column("Note", width=50),
    ]  # fmt: skip
    return Table(f"Cost per {by}", columns, shares(reader, filters, feed, by))
