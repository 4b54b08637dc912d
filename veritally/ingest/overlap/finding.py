"""Finding spend that a file may describe a second time, and what the user chose to do about it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from ledger.models import Position
from veritally.core.days import instant_text, span_text
from veritally.core.errors import Refused
from veritally.core.money import rounded_text
from veritally.core.text import printable, quoted
from veritally.formats.charges import CORRECTION
from veritally.formats.providers import UNKNOWN
from veritally.ingest.history import open_held_rows, standing_imports
from veritally.ingest.models import HeldRow, Import, Usage
from veritally.ingest.overlap.feed_days import DaySpend, spend_on
from veritally.ingest.staging import Staged
from veritally.tenants.models import Tenant


class Choice(StrEnum):
    POST = "post"
    CHECK = "check"
    REPLACE = "replace"


class Cause(StrEnum):
    OTHER_FEED = "has spend from the same provider"
    REGROUPED = "has lines that this file lacks (another grouping, or a renamed key)"
    NO_IDS = "has usage, and rows without an id cannot be matched"
    ITEMISED = "has single calls, which this file's totals may include"


class OverlapDay(NamedTuple):
    """Where a feed overlaps the file, and how much it has booked there."""

    feed: str
    day: str
    provider: str
    cause: Cause
    nanos: int = 0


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
    tenant: Tenant, feed: str, staged: Staged, given: Choice | None, *, other_feeds_only: bool = False
) -> Overlap:
    """What overlaps and what to do about it. Refuses if that takes a choice that nobody has made."""
    found = _overlapped_days(tenant, feed, staged)
    by_place = {each[:3]: each for each in found if not (other_feeds_only and each.feed == feed)}
    overlapped = sorted(by_place.values(), key=lambda each: (each.day, each))
    remembered = remembered_choices(tenant, feed) if overlapped and not given else {}
    if undecided := [each for each in overlapped if not (given or each.feed in remembered.keys() - {feed})]:
        raise _refusal(tenant, undecided, staged)
    return Overlap(overlapped, {each.feed: given or remembered[each.feed] for each in overlapped}, not given)


def _overlapped_days(tenant: Tenant, feed: str, staged: Staged) -> Iterator[OverlapDay]:
    providers = defaultdict(set)
    for day, provider in staged.covered:
        providers[day].add(provider)
    for day, in_file in sorted(providers.items()):
        yield from _held_days(tenant, feed, day, in_file, staged)
        for spend in spend_on(tenant, day):
            if cause := _cause(tenant, feed, day, in_file, staged, spend):
                yield OverlapDay(spend.feed, day, spend.provider, cause, spend.nanos)


def _cause(tenant: Tenant, feed: str, day: str, in_file: set[str], staged: Staged, spend: DaySpend) -> Cause | None:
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
    positions = Position.of(tenant).filter(month=day[:7], provider=spend.provider).values("seq")
    rows = Usage.of(tenant).filter(feed=feed, day=day, bucket=True, position__in=positions)
    booked = defaultdict[tuple[str | None, str | None], int](int)
    for identity, at, nanos in rows.values_list("identity", "at", "nanos").iterator():
        booked[identity, at] += nanos
    return Cause.REGROUPED if _lacks_any([key for key, nanos in booked.items() if nanos], day, staged) else None


def _held_days(tenant: Tenant, feed: str, day: str, in_file: set[str], staged: Staged) -> Iterator[OverlapDay]:
    """The feed's held rows count too: they would be booked later, on top of this file."""
    held = open_held_rows(tenant).filter(feed=feed, day=day, reason__in=HeldRow.FIXABLE)
    from_files = held.filter(decision__in=Import.of(tenant).values("decision"))
    for provider in list(held.values_list("provider", flat=True).distinct()):
        buckets = list(held.filter(provider=provider, bucket=True).values_list("identity", "at"))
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


def remembered_choices(tenant: Tenant, feed: str) -> dict[str, Choice]:
    """The latest choice between this feed and each other. Posting both holds in either direction."""
    choices: dict[str, Choice] = {}
    for earlier in standing_imports(tenant).exclude(overlapped="{}").order_by("seq"):
        overlapped = json.loads(earlier.overlapped)
        if earlier.feed == feed:
            choices |= {other: Choice(choice) for other, choice in overlapped.items()}
        elif overlapped.get(feed) == Choice.POST:
            choices[earlier.feed] = Choice.POST
        elif feed in overlapped:
            choices.pop(earlier.feed, None)
    return choices


def _refusal(tenant: Tenant, overlapped: list[OverlapDay], staged: Staged) -> Refused:
    by_cause = defaultdict(list)
    for each in overlapped:
        by_cause[each.feed, each.cause].append(each)
    found = []
    for (feed, cause), some in by_cause.items():
        providers = printable(", ".join(sorted({each.provider for each in some})[:10]))
        nanos = sum(each.nanos for each in some)
        figure = f"{rounded_text(nanos)} {tenant.currency}" if nanos else "held rows"
        days = span_text({each.day for each in some})
        found.append(f"On {days}, the feed {quoted(feed)} already {cause}: {figure} ({providers}).")
    if staged.stated and not staged.has_unpriced:
        totals = " and ".join(f"{rounded_text(nanos)} {currency}" for currency, nanos in sorted(staged.stated.items()))
        found.append(f"The rows to import come to {totals} in all, with any that are booked already.")
    return Refused(
        f"This may count spend twice. {' '.join(found)} Choose what to do: post it as well, "
        "keep it only for reconciling, or replace those days.",
        option="overlap",
        code="overlap",
        found=found,
        choices=[choice.value for choice in Choice],
    )
