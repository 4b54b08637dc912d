"""Finding spend that a file may describe a second time, and what the user chose to do about it."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from veritally.core.days import instant_text, span_text
from veritally.core.errors import Refused
from veritally.core.money import rounded_text
from veritally.core.text import printable, quoted
from veritally.formats.charges import CORRECTION, THROUGH
from veritally.formats.providers import UNKNOWN
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import HeldRow, Import
from veritally.ingest.overlap.choices import Choice as Choice
from veritally.ingest.overlap.choices import remembered_choices
from veritally.ingest.overlap.feed_days import DaySpend, spend_on
from veritally.ingest.overlap.periods import PeriodTotal, period_totals
from veritally.ingest.staging import Staged, days_between
from veritally.ingest.tables import MEASURED, Tables, tables_of
from veritally.tenants.models import Tenant


class Cause(StrEnum):
    OTHER_FEED = "has spend from the same provider"
    REGROUPED = "has lines that this file lacks (another grouping, or a renamed key)"
    NO_IDS = "has usage, and rows without an id cannot be matched"
    ITEMISED = "has single calls, which this file's totals may include"
    TOTALLED = "has a total for several days, which may include this file's spend"


class OverlapDay(NamedTuple):
    """Where a feed overlaps the file, and how much it has booked there."""

    feed: str
    day: str
    provider: str
    cause: Cause
    nanos: int = 0
    through: str = ""
    """If given, this is about only the totals that begin on the day, the longest of which runs to this one."""

    @property
    def days(self) -> list[str]:
        return days_between(self.day, self.through or self.day)

    def partly(self, spoken_for: Set[str]) -> str:
        """What to say of a total if the file has only some of its days."""
        days = self.days
        if not self.through or (had := len(spoken_for & set(days))) == len(days):
            return ""
        figure = f"of {rounded_text(self.nanos)}" if self.nanos else "held"
        return (
            f"The total {figure} in {quoted(self.feed)} is for {self.day} to {self.through}, "
            f"and this covers only {had} of those {len(days)} days."
        )


@dataclass(frozen=True)
class Overlap:
    days: list[OverlapDay]
    choices: dict[str, Choice]
    """By overlapped feed."""
    remembered: bool = False

    @property
    def choice(self) -> Choice | None:
        """The one that decides what happens to the file."""
        return next((c for c in (Choice.CHECK, Choice.REPLACE, Choice.POST) if c in self.choices.values()), None)

    def to_replace(self) -> list[OverlapDay]:
        return [each for each in self.days if self.choices[each.feed] == Choice.REPLACE]


def resolve_overlap(
    tenant: Tenant,
    feed: str,
    staged: Staged,
    given: Choice | None,
    *,
    other_feeds_only: bool = False,
    excused: Set[str] = frozenset(),
) -> Overlap:
    """What overlaps and what to do about it. Refuses if that takes a choice that nobody has made.

    `excused` are the identities of the feed's lines that the file may lack.
    """
    tables = tables_of(tenant, feed)
    found = _overlapped_days(tenant, feed, staged, excused, tables)
    if tables is MEASURED:  # Only its own rows can be counted twice.
        found = (each for each in found if each.feed == feed)
    by_place = {(*each[:3], each.through): each for each in found if not (other_feeds_only and each.feed == feed)}
    overlapped = sorted(by_place.values(), key=lambda each: (each.day, each))
    remembered = remembered_choices(tenant, feed) if overlapped and not given else {}
    spoken_for = staged.spoken_for if overlapped else set()

    def is_decided(each: OverlapDay) -> bool:
        """No earlier choice gives up a total for a part of its days."""
        choice = remembered.get(each.feed) if each.feed != feed else None
        return bool(choice) and not (choice == Choice.REPLACE and each.partly(spoken_for))

    if undecided := [each for each in overlapped if not (given or is_decided(each))]:
        raise _refusal(tenant, undecided, staged, tables)
    if overlapped and tables is MEASURED and given == Choice.CHECK:
        raise _refusal(tenant, overlapped, staged, tables)
    return Overlap(overlapped, {each.feed: given or remembered[each.feed] for each in overlapped}, not given)


def _overlapped_days(
    tenant: Tenant, feed: str, staged: Staged, excused: Set[str], tables: Tables
) -> Iterator[OverlapDay]:
    providers = defaultdict(set)
    for day, provider in staged.covered:
        providers[day].add(provider)
    totals = {each[:3]: each for each in _overlapped_totals(tenant, feed, staged, providers, tables)}
    yield from totals.values()
    held_on = {str(day) for day in open_held_rows(tenant).filter(feed=feed).values_list("day", flat=True).distinct()}
    for day, in_file in sorted(providers.items()):
        if day in held_on:
            yield from _held_days(tenant, feed, day, in_file, staged, excused)
        for spend in spend_on(tenant, day, tables):
            total = totals.get((spend.feed, day, spend.provider))
            if total and total.nanos == spend.nanos:  # The day has nothing but those totals.
                continue
            if cause := _cause(tenant, feed, day, in_file, staged, spend, excused, tables):
                yield OverlapDay(spend.feed, day, spend.provider, cause, spend.nanos - (total.nanos if total else 0))


def _overlapped_totals(
    tenant: Tenant, feed: str, staged: Staged, providers: dict[str, set[str]], tables: Tables
) -> Iterator[OverlapDay]:
    """The totals for several days that the file reaches into, other than those that it states again."""
    places = defaultdict[tuple[str, str, str], list[PeriodTotal]](list)
    for total in period_totals(tenant, min(providers), max(providers), tables) if providers else ():
        places[total.feed, total.first, total.provider].append(total)
    for (other, first, provider), totals in places.items():
        last = max(total.last for total in totals)
        days = providers.keys() & days_between(first, last)
        in_file = {name for day in days for name in providers[day]}
        if other != feed:
            cause = Cause.OTHER_FEED if provider in in_file else None
        elif days & staged.unidentified_days or (provider in in_file and not all(each.identity for each in totals)):
            cause = Cause.NO_IDS
        else:
            again = {c.identity for batch in staged.batches(first) for c in batch if THROUGH in (c.detail or ())}
            lacking = any(total.identity not in again for total in totals)
            cause = Cause.TOTALLED if days and lacking and _may_be_among(provider, in_file) else None
        if cause:
            yield OverlapDay(other, first, provider, cause, sum(total.nanos for total in totals), last)


def _cause(
    tenant: Tenant,
    feed: str,
    day: str,
    in_file: set[str],
    staged: Staged,
    spend: DaySpend,
    excused: Set[str],
    tables: Tables,
) -> Cause | None:
    if spend.feed != feed:
        return Cause.OTHER_FEED if spend.provider in in_file else None
    if day in staged.unidentified_days or (spend.has_unidentified and spend.provider in in_file):
        return Cause.NO_IDS
    if not _may_be_among(spend.provider, in_file):
        return None
    if spend.has_calls and day in staged.bucket_days:
        return Cause.ITEMISED
    if not spend.has_buckets:
        return None
    positions = tables.positions.of(tenant).filter(month=day[:7], provider=spend.provider).values("seq")
    rows = tables.usage.of(tenant).filter(feed=feed, day=day, bucket=True, position__in=positions)
    booked = defaultdict[tuple[str | None, str | None], int](int)
    for identity, at, nanos in rows.values_list("identity", "at", "nanos").iterator():
        booked[identity, at] += nanos
    expected = [key for key, nanos in booked.items() if nanos and key[0] not in excused]
    return Cause.REGROUPED if _lacks_any(expected, day, staged) else None


def _held_days(
    tenant: Tenant, feed: str, day: str, in_file: set[str], staged: Staged, excused: Set[str]
) -> Iterator[OverlapDay]:
    """The feed's held rows count too: they would be booked later, on top of this file."""
    held = open_held_rows(tenant).filter(feed=feed, day=day, reason__in=HeldRow.FIXABLE)
    from_files = held.filter(decision__in=Import.of(tenant).values("decision"))
    for provider in list(held.values_list("provider", flat=True).distinct()):
        lines = held.filter(provider=provider, bucket=True).values_list("identity", "at")
        buckets = [line for line in lines if line[0] not in excused]
        if day in staged.unidentified_days or (
            provider in in_file and from_files.filter(provider=provider, identity=None).exists()
        ):
            yield OverlapDay(feed, day, provider, Cause.NO_IDS)
        elif _may_be_among(provider, in_file) and _lacks_any(buckets, day, staged):
            yield OverlapDay(feed, day, provider, Cause.REGROUPED)


def _may_be_among(provider: str, in_file: set[str]) -> bool:
    """Within one feed, a total that names no provider may hold any provider's spend."""
    return provider in in_file or UNKNOWN in (provider, *in_file)


def _lacks_any(buckets: list[tuple[str | None, str | None]], day: str, staged: Staged) -> bool:
    """Whether the file lacks one of these, each an identity and an instant, from within the time that it covers."""
    first, last = staged.bucket_times or ("", "~")
    if first:  # With a minute to spare, for a copy that was saved without the seconds.
        first = instant_text(datetime.fromisoformat(first) - timedelta(minutes=1))
        last = instant_text(datetime.fromisoformat(last) + timedelta(minutes=1))
    expected = {identity or "" for identity, at in buckets if at is None or first <= at <= last}
    for batch in staged.batches(day) if expected else ():
        expected.difference_update(charge.identity for charge in batch)
    return any(not identity.startswith(CORRECTION) for identity in expected)


def _refusal(tenant: Tenant, overlapped: list[OverlapDay], staged: Staged, tables: Tables) -> Refused:
    by_cause = defaultdict(list)
    for each in overlapped:
        by_cause[each.feed, each.cause].append(each)
    found = []
    for (feed, cause), some in by_cause.items():
        providers = printable(", ".join(sorted({each.provider for each in some})[:10]))
        nanos = sum(each.nanos for each in some)
        figure = f"{rounded_text(nanos)} {tenant.currency}" if nanos else "held rows"
        days = span_text({day for each in some for day in each.days})
        found.append(f"On {days}, the feed {quoted(feed)} already {cause}: {figure} ({providers}).")
    if partly := [text for each in overlapped if (text := each.partly(staged.spoken_for))]:
        found.append(f"{partly[0]} Replacing takes out all of it.")
    if staged.stated and not staged.has_unpriced:
        totals = " and ".join(f"{rounded_text(nanos)} {currency}" for currency, nanos in sorted(staged.stated.items()))
        found.append(f"The rows to import come to {totals} in all, with any that are booked already.")
    feeds, choices = sorted({each.feed for each in overlapped}), list(Choice)
    advice = "post it as well, keep it only for reconciling, or replace those days."
    if tables is MEASURED:
        advice, choices = "count it as well (post), or replace those days.", [Choice.POST, Choice.REPLACE]
    elif any(each.cause == Cause.OTHER_FEED for each in overlapped):
        advice += " A gateway's log can instead be measured, to say whose the bill was."
    return Refused(
        f"This may count spend twice. {' '.join(found)} Choose what to do: {advice}",
        option="overlap",
        code="overlap",
        found=found,
        feeds=feeds,
        choices=[choice.value for choice in choices],
    )
