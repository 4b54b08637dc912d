"""Settling an overlap that live usage brought, and changing what is remembered between two feeds."""

import json

from adjustments.kinds.base import Terms, register
from ledger.posting import posting_in
from veritally.core.errors import InvalidInput, NotFound
from veritally.core.text import quoted
from veritally.decisions.services import recording
from veritally.ingest.booking.imports import record_import
from veritally.ingest.booking.replacing import take_out, totals_overstepped
from veritally.ingest.feeds import Flag, feed_name, flagged_overlaps
from veritally.ingest.models import Import
from veritally.ingest.overlap.choices import ASK, Choice, all_remembered
from veritally.ingest.overlap.feed_days import note_reversals, spend_on
from veritally.ingest.overlap.finding import Cause, Overlap, OverlapDay
from veritally.ingest.overlap.periods import period_totals
from veritally.ingest.result import ImportResult
from veritally.ingest.review.grounds import Ground
from veritally.ingest.review.reviews import MeasuredKind, reviewed
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission


def flagged_nanos(tenant: Tenant, flag: Flag) -> dict[str, int]:
    """What each of the feeds has booked where they overlap."""
    totals, places = dict.fromkeys(flag.feeds, 0), set(flag.places)
    for day in flag.days:
        for spend in spend_on(tenant, day):
            if spend.feed in totals and (day, spend.provider) in places:
                totals[spend.feed] += spend.nanos
    for each in _period_totals(tenant, flag):
        totals[each.feed] += 0 if (each.day, each.provider) in places else each.nanos
    return totals


def _period_totals(tenant: Tenant, flag: Flag) -> list[OverlapDay]:
    """The feeds' totals for several days that reach into the flagged ones."""
    found: dict[tuple[str, str, str], OverlapDay] = {}
    for feed, provider, first, last, _, nanos, _ in period_totals(tenant, min(flag.days), max(flag.days)):
        if feed in flag.feeds and any(first <= day <= last and name == provider for day, name in flag.places):
            total = found.get((feed, first, provider), OverlapDay(feed, first, provider, Cause.OTHER_FEED))
            found[total[:3]] = total._replace(nanos=total.nanos + nanos, through=max(total.through, last))
    return list(found.values())


@register
class OverlapKind(MeasuredKind):
    name = "overlap-settlement"

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        settle_overlap(tenant, actor, feeds=tuple(terms["feeds"]), keep=terms["keep"])


def settle_overlap(tenant: Tenant, actor: Actor, *, feeds: tuple[str, str], keep: str | None) -> ImportResult:
    """Keep one feed's spend on the flagged days and reverse the other's. With None, keep both, now and later."""
    actor.require(Permission.PREPARE)
    names, keep = sorted(map(feed_name, feeds)), keep and feed_name(keep)
    title = f"Keep only {quoted(keep or '')} where the feeds {' and '.join(map(quoted, names))} overlap"
    with (
        reviewed(tenant, actor, OverlapKind, title, {"feeds": names, "keep": keep}) as review,
        recording(tenant, actor, "overlap.settle") as write,
    ):
        flag = next((flag for flag in flagged_overlaps(tenant) if sorted(flag.feeds) == names), None)
        if flag is None:
            raise NotFound(f"No overlap is flagged between {quoted(names[0])} and {quoted(names[1])}.")
        if keep is not None and (keep not in names or names[0] == names[1]):
            raise InvalidInput(
                "Keep one of two different feeds, or both. To drop a feed's own totals, undo their import."
            )
        feed, result = keep or names[0], ImportResult(grounds={Ground.REPLACES} if keep else set())
        other, choice = flag.other_than(feed), Choice.REPLACE if keep else Choice.POST
        overlapped = [OverlapDay(other, day, provider, Cause.OTHER_FEED) for day, provider in flag.places]
        overlapped += [total for total in _period_totals(tenant, flag) if total.feed == other]
        days = sorted({each.day for each in overlapped}) if keep else []
        result.notes += totals_overstepped(overlapped, flag.days) if keep else []
        with posting_in(write) as posting:
            take_out(posting, overlapped if keep else [])
            posting.sweep(posting.provider_months)
        note_reversals(tenant, days)
        result.add_totals(posting)
        review.note(write, result)
        name = f"Kept {feed} in place of {other}" if keep else f"Kept both {feed} and {other}"
        record_import(
            write, result, kind=Import.Kind.CHOICE, name=name, feed=feed, days=days,
            overlap=Overlap(overlapped, {other: choice}), overlapped=json.dumps({other: choice.value}),
        )  # fmt: skip
    return result


def change_remembered(tenant: Tenant, actor: Actor, *, feed: str, other: str, choice: Choice | None) -> ImportResult:
    """Say what becomes of the feed's later spend where it overlaps the other's. With None, a person is asked again."""
    actor.require(Permission.PREPARE)
    feed, other, result = feed_name(feed), feed_name(other), ImportResult()
    with recording(tenant, actor, "overlap.remember" if choice else "overlap.forget") as write:
        if not any({each.feed, each.other} == {feed, other} for each in all_remembered(tenant)):
            raise NotFound(f"No choice is remembered between {quoted(feed)} and {quoted(other)}.")
        if feed == other and choice not in (None, Choice.POST):
            raise InvalidInput("Within one feed, the choice to keep both can only be forgotten.")
        name = f"Forgot the choice between {feed} and {other}"
        if choice:
            name = f"Where {feed} overlaps {other}, it is {choice.done}"
        stored = {other: choice.value if choice else ASK}
        record_import(
            write, result, kind=Import.Kind.CHOICE, name=name, feed=feed, days=[], overlapped=json.dumps(stored)
        )
        write.inputs["overlap"] = stored
    return result
