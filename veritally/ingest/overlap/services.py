"""Settling an overlap that live usage brought, and that was flagged instead of refused."""

import json

from ledger.posting import posting_in
from veritally.core.errors import InvalidInput, NotFound
from veritally.core.text import quoted
from veritally.decisions.services import recording
from veritally.ingest.booking.imports import record_import, take_out
from veritally.ingest.feeds import Flag, feed_name, flagged_overlaps
from veritally.ingest.models import Import
from veritally.ingest.overlap.feed_days import note_reversals, spend_on
from veritally.ingest.overlap.finding import Cause, Choice, Overlap, OverlapDay
from veritally.ingest.result import ImportResult
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Power


def flagged_nanos(tenant: Tenant, flag: Flag) -> dict[str, int]:
    """What each of the feeds has booked where they overlap."""
    totals, places = dict.fromkeys(flag.feeds, 0), set(flag.places)
    for day in flag.days:
        for spend in spend_on(tenant, day):
            if spend.feed in totals and (day, spend.provider) in places:
                totals[spend.feed] += spend.nanos
    return totals


def settle_overlap(tenant: Tenant, actor: Actor, *, feeds: tuple[str, str], keep: str | None) -> ImportResult:
    """Keep one feed's spend on the flagged days and reverse the other's. With None, keep both, now and later."""
    actor.require(Power.PREPARE)
    names, keep = sorted(map(feed_name, feeds)), keep and feed_name(keep)
    with recording(tenant, actor, "overlap.settle") as write:
        flag = next((flag for flag in flagged_overlaps(tenant) if sorted(flag.feeds) == names), None)
        if flag is None:
            raise NotFound(f"No overlap is flagged between {quoted(names[0])} and {quoted(names[1])}.")
        if keep is not None and (keep not in names or names[0] == names[1]):
            raise InvalidInput(
                "Keep one of two different feeds, or both. To drop a feed's own totals, undo their import."
            )
        feed, result = keep or names[0], ImportResult()
        other, choice = flag.other_than(feed), Choice.REPLACE if keep else Choice.POST
        overlapped = [OverlapDay(other, day, provider, Cause.OTHER_FEED) for day, provider in flag.places]
        days = sorted(flag.days) if keep else []
        with posting_in(write) as posting:
            take_out(posting, overlapped if keep else [])
            posting.sweep(posting.provider_months)
        note_reversals(tenant, days)
        result.add_totals(posting)
        name = f"Kept {feed} in place of {other}" if keep else f"Kept both {feed} and {other}"
        record_import(
            write, result, kind=Import.Kind.CHOICE, name=name, feed=feed, days=days,
            overlap=Overlap(overlapped, {other: choice}), overlapped=json.dumps({other: choice.value}),
        )  # fmt: skip
    return result
