"""Finding spend that a file may describe a second time, and what the user chose to do about it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from django.db import connection

from ledger.models import Position
from veritally.core.errors import Refused
from veritally.core.text import counted, quoted
from veritally.ingest.history import open_held_rows, standing_imports
from veritally.ingest.models import Import, Usage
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


class Spot(NamedTuple):
    """Where a feed overlaps the file. Without a provider, it is the feed's whole day."""

    feed: str
    day: str
    provider: str | None
    cause: Cause


@dataclass(frozen=True)
class Overlap:
    spots: list[Spot]
    choices: dict[str, Choice]
    """By overlapped feed."""

    @property
    def choice(self) -> Choice | None:
        """The one that decides what happens to the file."""
        return next((c for c in (Choice.CHECK, Choice.REPLACE, Choice.POST) if c in self.choices.values()), None)

    def to_replace(self) -> list[Spot]:
        return [spot for spot in self.spots if self.choices[spot.feed] == Choice.REPLACE]


def resolve_overlap(
    tenant: Tenant, feed: str, staged: Staged, given: Choice | None, *, other_feeds_only: bool = False
) -> Overlap:
    """What overlaps and what to do about it. Refuses if that takes a choice that nobody has made."""
    spots = sorted(
        set(_spots(tenant, feed, staged)), key=lambda spot: (spot.day, spot.feed, spot.provider or "", spot.cause)
    )
    spots = [spot for spot in spots if not (other_feeds_only and spot.feed == feed)]
    remembered = _remembered(tenant, feed) if spots and not given else {}
    if undecided := [spot for spot in spots if not (given or spot.feed in remembered)]:
        raise _refusal(undecided)
    return Overlap(spots, {spot.feed: given or remembered[spot.feed] for spot in spots})


def _spots(tenant: Tenant, feed: str, staged: Staged) -> Iterator[Spot]:
    providers = defaultdict(set)
    for day, provider in staged.covered:
        providers[day].add(provider)
    if not providers:
        return
    # Held rows count too: they would be booked later, on top of this file.
    held = open_held_rows(tenant).filter(feed=feed, identity=None, day__range=(min(providers), max(providers)))
    held_days = set(map(str, held.values_list("day", flat=True).distinct())) & staged.unidentified_days
    from_files = held.filter(decision__in=Import.of(tenant).values("decision"))
    held_days |= {
        str(day)
        for day, provider in from_files.values_list("day", "provider").distinct()
        if provider in providers.get(str(day), ())
    }
    for day in sorted(providers):
        if day in held_days:
            yield Spot(feed, day, None, Cause.NO_IDS)
        for its_feed, provider, has_buckets, has_unidentified in _spend_on(tenant, day):
            if its_feed != feed:
                if provider in providers[day]:
                    yield Spot(its_feed, day, provider, Cause.OTHER_FEED)
            elif day in staged.unidentified_days:
                yield Spot(feed, day, None, Cause.NO_IDS)
            elif has_unidentified and provider in providers[day]:
                yield Spot(feed, day, provider, Cause.NO_IDS)
            elif has_buckets and _lacks_a_bucket(tenant, feed, day, staged):
                yield Spot(feed, day, None, Cause.REGROUPED)


def _spend_on(tenant: Tenant, day: str) -> list[tuple[str, str, bool, bool]]:
    """Each feed and provider with spend that day, and whether it has buckets, or file rows without ids."""
    live = f"CASE WHEN effect = '{Usage.Effect.REVERSAL.value}' THEN -1 ELSE 1 END"
    from_file = f"decision IN (SELECT decision FROM {Import._meta.db_table} WHERE tenant_id = %(tenant)s)"
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT feed, provider, SUM(buckets) > 0, SUM(unidentified) > 0 FROM (
                  SELECT feed, position, SUM({live}) AS live, SUM(CASE WHEN bucket THEN {live} END) AS buckets,
                         SUM(CASE WHEN identity IS NULL AND {from_file} THEN {live} END) AS unidentified
                  FROM {Usage._meta.db_table} WHERE tenant_id = %(tenant)s AND day = %(day)s AND nanos <> 0
                  GROUP BY feed, position
                ) u JOIN {Position._meta.db_table} p ON p.tenant_id = %(tenant)s AND p.seq = u.position
                GROUP BY feed, provider HAVING SUM(live) > 0""",
            {"tenant": tenant.pk, "day": day},
        )
        return list(cursor.fetchall())


def _lacks_a_bucket(tenant: Tenant, feed: str, day: str, staged: Staged) -> bool:
    booked = defaultdict[str | None, int](int)
    for identity, nanos in Usage.of(tenant).filter(feed=feed, day=day, bucket=True).values_list("identity", "nanos"):
        booked[identity] += nanos
    in_file = {charge.identity for batch in staged.batches(day) for charge in batch}
    return any(nanos and identity not in in_file for identity, nanos in booked.items())


def _remembered(tenant: Tenant, feed: str) -> dict[str, Choice]:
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


def _refusal(spots: list[Spot]) -> Refused:
    days_by_cause = defaultdict(set)
    for spot in spots:
        days_by_cause[spot.feed, spot.cause].add(spot.day)
    found = [
        f"On {_span(days)}, the feed {quoted(feed)} already {cause}." for (feed, cause), days in days_by_cause.items()
    ]
    return Refused(
        f"This may count spend twice. {' '.join(found)} Choose what to do: post it as well (--overlap post), "
        "keep it only for reconciling (--overlap check), or replace those days (--overlap replace).",
        code="overlap",
        found=found,
        choices=[choice.value for choice in Choice],
    )


def _span(days: set[str]) -> str:
    return min(days) if len(days) == 1 else f"{counted(len(days), 'day')} from {min(days)} to {max(days)}"
