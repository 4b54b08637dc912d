"""Booking staged charges as one import, under the choice made about any overlap."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from typing import Any

from django.db.models import Q

from ledger.models import Position
from ledger.posting import Posting, posting_in
from veritally.core.days import span_text
from veritally.core.money import rounded_text
from veritally.core.text import quoted
from veritally.decisions.services import Recording
from veritally.formats.charges import CORRECTION
from veritally.formats.providers import UNKNOWN
from veritally.ingest.booking.batches import Booking
from veritally.ingest.booking.reservations import settle_reservations
from veritally.ingest.booking.reversal import negate_day, reversed_seqs
from veritally.ingest.held.queue import settle_rows
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import FeedDay, Import, ReferenceTotal, Settlement, Usage
from veritally.ingest.overlap.feed_days import note_reversals
from veritally.ingest.overlap.finding import Choice, Overlap, OverlapDay
from veritally.ingest.result import ImportResult
from veritally.ingest.staging import Staged
from veritally.pricing.valuing import NoPrice, NoRate, Valuer

KEPT_FOR_RECONCILING = "kept only for reconciling"
_DONE = {
    Choice.POST: "posted as well",
    Choice.CHECK: "kept only for reconciling",
    Choice.REPLACE: "posted in its place",
}


def book_import(
    write: Recording,
    feed: str,
    staged: Staged,
    overlap: Overlap,
    on_progress: Callable[[int], None] = lambda rows: None,
    **how: Any,
) -> ImportResult:
    """`how` is passed on to Booking."""
    result = ImportResult(rows=staged.rows, skipped_reasons=staged.skipped.copy())
    for other, choice in overlap.choices.items() if overlap.remembered else ():
        if choice == overlap.choice:
            result.note(
                "overlap_remembered",
                f"It overlaps the feed {quoted(other)} and is {_DONE[choice]}, as was chosen before. "
                "You can choose otherwise.",
                "overlap",
            )
    if overlap.choice == Choice.CHECK:
        _keep_for_reconciling(write, feed, staged, overlap, result)
        return result
    with posting_in(write) as posting:
        if overlapped := overlap.to_replace():
            take_out(posting, overlapped)
            result.note("replaced", f"Replaced {rounded_text(-posting.exact_nanos)} that was booked on those days.")
        Booking(posting, feed, result, **how).book(staged, on_progress)
        posting.sweep(posting.provider_months)
    note_reversals(write.tenant, {each.day for each in overlapped})
    result.add_totals(posting)
    result.notes += settle_reservations(write)
    _note_what_else_stands(write, feed, staged, overlapped, result)
    return result


def _note_what_else_stands(
    write: Recording, feed: str, staged: Staged, replaced: list[OverlapDay], result: ImportResult
) -> None:
    """Spend in the file's period that no rule calls an overlap, but that a reader would want to know of."""
    if staged.period is None:
        return
    standing = FeedDay.of(write.tenant).filter(day__range=staged.period, standing=True)
    rows = {(other, str(day), provider) for other, day, provider in standing.values_list("feed", "day", "provider")}
    days, unnamed = {day for day, _ in staged.covered}, {day for day, name in staged.covered if name == UNKNOWN}
    of_replaced = {(each.feed, each.provider) for each in replaced}
    if left := {day for other, day, name in rows if (other, name) in of_replaced and (day, name) not in staged.covered}:
        result.note(
            "left_standing", f"What was booked on {span_text(left)} stays, as this file has no such spend then."
        )
    if others := {
        other for other, day, name in rows if other != feed and day in days and (day in unnamed) != (name == UNKNOWN)
    }:
        result.note(
            "may_overlap",
            f"The same days have spend in {', '.join(map(quoted, sorted(others)))}. One side names no provider, "
            "so check that it is not the same spend.",
        )


def record_import(
    write: Recording,
    result: ImportResult,
    *,
    kind: Import.Kind,
    name: str,
    feed: str,
    days: list[str],
    overlap: Overlap | None = None,
    **more: Any,
) -> None:
    """Add the import to the history, and describe it in the decision row."""
    choices = {other: choice.value for other, choice in (overlap.choices if overlap else {}).items()}
    record = {
        "kind": kind.value,
        "name": name,
        "sha256": None,
        "format": None,
        "options": "{}",
        "feed": feed,
        "days": json.dumps(days),
        "overlap": overlap.choice.value if overlap and overlap.choice else None,
        "overlapped": json.dumps({other: choice for other, choice in choices.items() if other != feed}),
        "undoes": None,
        "result": json.dumps(result.as_json(), ensure_ascii=False),
        "made_by": write.actor.label,
        "made_at": write.now,
    }
    seq = result.source["import"] = write.add(Import, [record | more])
    write.inputs |= {"feed": feed, "overlap": choices}
    write.outcome, write.result = "posted", result.counts() | {"import": seq}


def take_out(posting: Posting, overlapped: list[OverlapDay]) -> None:
    """Reverse what the overlapped feeds have on those days, and drop the rows they hold for them."""
    tenant = posting.write.tenant
    for day, on_that_day in groupby(overlapped, key=lambda each: each.day):
        booked, held = Q(), Q()
        for each in on_that_day:
            positions = Position.of(tenant).filter(month=day[:7], provider=each.provider).values("seq")
            booked |= Q(feed=each.feed, position__in=positions)
            held |= Q(feed=each.feed, provider=each.provider)
        originals = (
            Usage.of(tenant)
            .filter(booked, day=day, original=None)
            .exclude(bucket=True, identity__startswith=CORRECTION)
        )
        negate_day(posting, day, originals, leaving=reversed_seqs(tenant, day))
        waiting = open_held_rows(tenant).filter(held, day=day).values_list("seq", flat=True)
        settle_rows(posting.write, list(waiting), Settlement.Kind.REPLACED)


def _keep_for_reconciling(write: Recording, feed: str, staged: Staged, overlap: Overlap, result: ImportResult) -> None:
    result.skipped_reasons[KEPT_FOR_RECONCILING] = staged.rows - staged.skipped.total()
    if alone := {day for day, _ in staged.covered - {(each.day, each.provider) for each in overlap.days}}:
        result.note(
            "not_booked",
            f"On {span_text(alone)} it has spend that overlaps nothing. That is not booked either: "
            "import it as a file of its own if the books lack it.",
        )
    valuer = Valuer(write.tenant)
    for day in staged.days:
        nanos, rows = Counter[tuple[Any, ...]](), Counter[tuple[Any, ...]]()
        for batch in staged.batches(day):
            for charge in batch:
                if charge.nanos is None or charge.currency != write.tenant.currency:
                    with suppress(NoPrice, NoRate):
                        charge = valuer.value(charge)
                key = (charge.provider, charge.model, charge.currency, charge.nanos is not None)
                nanos[key] += charge.nanos or 0
                rows[key] += charge.rows
        write.add(
            ReferenceTotal,
            [
                dict(zip(("provider", "model", "currency"), key, strict=False))
                | {"feed": feed, "day": day, "nanos": nanos[key] if key[-1] else None, "rows": count}
                for key, count in rows.items()
            ],
        )
