"""Feeds, the named sources within which rows are matched: how fresh and whole each is, and where they overlap."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import combinations, pairwise
from typing import Any, NamedTuple

from django.db.models import Count, Q, QuerySet

from veritally.chains.kept_sql import kept_sql
from veritally.core.text import required_text
from veritally.formats.providers import UNKNOWN
from veritally.ingest.history import active_imports, open_held_rows
from veritally.ingest.models import FeedDay, HeldRow, Import
from veritally.ingest.overlap.choices import Choice, remembered_choices
from veritally.ingest.overlap.periods import period_totals
from veritally.ingest.tables import measuring_feeds
from veritally.tenants.models import Tenant


def feed_name(text: str) -> str:
    """Letter case and spacing never make a second feed, in which known rows would look new."""
    return " ".join(required_text(text, "feed's name", 100).lower().split())


@dataclass
class Feed:
    name: str
    covered: set[date] = field(default_factory=set)
    """The days that it has spend on, or that one of its files spoke for."""
    providers: set[str] = field(default_factory=set)
    ways: set[str] = field(default_factory=set)
    last_spend: date | None = None
    received_at: str = ""
    held: int = 0
    measures: bool = False

    def cover(self, first: date, last: date) -> None:
        self.covered.update(first + timedelta(days) for days in range((last - first).days + 1))

    @property
    def first_day(self) -> date | None:
        return min(self.covered, default=None)

    @property
    def last_day(self) -> date | None:
        return max(self.covered, default=None)

    @property
    def gaps(self) -> list[tuple[date, date]]:
        """Each run of days between its first and its last that it says nothing about."""
        days, one = sorted(self.covered), timedelta(1)
        return [(before + one, after - one) for before, after in pairwise(days) if after - before > one]

    @property
    def missing_days(self) -> int:
        return sum((last - first).days + 1 for first, last in self.gaps)


def feeds_of(tenant: Tenant) -> dict[str, Feed]:
    feeds: dict[str, Feed] = {}

    def named(name: str) -> Feed:
        return feeds.setdefault(name, Feed(name))

    for row in FeedDay.of(tenant).filter(Q(standing=True) | Q(live=True)).iterator():
        feed = named(row.feed)
        feed.covered.add(row.day)
        feed.providers.add(row.provider)
        feed.ways.update(["live"] * row.live)
        feed.last_spend, feed.received_at = (
            max(row.day, feed.last_spend or row.day),
            max(row.received_at, feed.received_at),
        )
    for record in active_imports(tenant).filter(kind__in=[Import.Kind.FILE, Import.Kind.PULL]):
        feed, counts = named(record.feed), record.counts
        feed.ways.add("reconciling" if record.overlap == Choice.CHECK else record.kind)
        feed.received_at = max(record.made_at, feed.received_at)
        if counts["first_day"]:
            feed.cover(date.fromisoformat(counts["first_day"]), date.fromisoformat(counts["last_day"]))
    for name, day, reason, rows in open_held_rows(tenant).values_list("feed", "day", "reason").annotate(Count("seq")):
        if reason != HeldRow.Reason.UNREADABLE:  # Its day is only when it arrived.
            named(name).covered.add(day)
        named(name).held += rows
    for name in measuring_feeds(tenant):
        named(name).measures = True
    return dict(sorted(feeds.items()))


@dataclass(frozen=True)
class Flag:
    """Where live usage and another feed both have a provider's spend, and nobody has said that they differ."""

    feeds: tuple[str, str]
    """The same feed twice, where it has both live calls and a file's daily totals."""
    places: list[tuple[str, str]]
    """Each day and provider."""

    @property
    def days(self) -> set[str]:
        return {day for day, _ in self.places}

    @property
    def providers(self) -> list[str]:
        return sorted({provider for _, provider in self.places})

    def other_than(self, feed: str) -> str:
        return self.feeds[self.feeds[0] == feed]


class _Spend(NamedTuple):
    feed: str
    provider: str
    buckets: bool
    live: bool


@kept_sql
def _standing(tenant: Tenant, span: tuple[str, str] | None) -> QuerySet[Any, Any]:
    standing = FeedDay.of(tenant).filter(standing=True)
    within = (
        standing.filter(day__range=span) if span else standing.filter(day__in=standing.filter(live=True).values("day"))
    )
    return within.values_list("day", *_Spend._fields)


def _spend_by_day(tenant: Tenant, days: Collection[str] | None) -> dict[str, list[_Spend]]:
    """Around these days, or on all that have live usage. A total for several days counts on each."""
    by_day = defaultdict(set)
    for day, feed, provider, buckets, live in _standing(tenant, None if days is None else (min(days), max(days))):
        by_day[str(day)].add(_Spend(feed, provider, bool(buckets), bool(live)))
    totals = period_totals(tenant, min(by_day), max(by_day)) if by_day else []
    for feed, provider, first, last in {total[:4] for total in totals if not total.held}:
        for day in by_day:
            if first < day <= last:
                by_day[day].add(_Spend(feed, provider, buckets=True, live=False))
    return {day: sorted(found) for day, found in by_day.items()}


def flagged_overlaps(tenant: Tenant, days: Collection[str] | None = None) -> list[Flag]:
    places = defaultdict[tuple[str, str], set[tuple[str, str]]](set)
    for day, rows in _spend_by_day(tenant, days).items():
        for one, other in combinations(rows if days is None or day in days else (), 2):
            if one.feed != other.feed:
                same = one.provider == other.provider
            else:
                same = one.buckets != other.buckets and (
                    one.provider == other.provider or UNKNOWN in (one.provider, other.provider)
                )
            if same and (one.live or other.live):
                places[one.feed, other.feed].update([(day, one.provider), (day, other.provider)])
    return [
        Flag(pair, sorted(found))
        for pair, found in sorted(places.items())
        if remembered_choices(tenant, pair[0]).get(pair[1]) != Choice.POST
    ]
