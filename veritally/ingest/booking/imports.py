"""Booking staged charges as one import, under the choice made about any overlap."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

from ledger.posting import Posting
from veritally.chains.write_behind import writing_behind
from veritally.core.days import span_text
from veritally.core.money import rounded_text
from veritally.core.text import quoted
from veritally.decisions.services import Recording
from veritally.formats.providers import UNKNOWN
from veritally.ingest.booking.replacing import parts_left_standing, take_out, totals_overstepped
from veritally.ingest.booking.reservations import settle_reservations
from veritally.ingest.measuring.booking import booking_for
from veritally.ingest.measuring.posting import posting_for
from veritally.ingest.models import FeedDay, Import, ReferenceTotal
from veritally.ingest.overlap.feed_days import note_reversals
from veritally.ingest.overlap.finding import Choice, Overlap, OverlapDay
from veritally.ingest.overlap.periods import PERIODS, days_of
from veritally.ingest.overlap.revisions import stage_former_lines
from veritally.ingest.result import ImportResult
from veritally.ingest.review.grounds import Ground
from veritally.ingest.staging import Staged, days_between
from veritally.ingest.tables import BOOKED, tables_of
from veritally.pricing.valuing import NoPrice, NoRate, Valuer

KEPT_FOR_RECONCILING = "kept only for reconciling"


def book_import(
    write: Recording,
    feed: str,
    staged: Staged,
    overlap: Overlap,
    on_progress: Callable[[int], None] = lambda rows: None,
    *,
    posting: Posting | None = None,
    result: ImportResult | None = None,
    **how: Any,
) -> ImportResult:
    """A `posting` or `result` that the caller has begun is finished here. `how` is passed on to Booking."""
    tables = tables_of(write.tenant, feed)
    posting, result = posting or posting_for(write, feed, tables), result or ImportResult()
    result.rows += staged.rows
    result.skipped_reasons += staged.skipped
    _note_choice(overlap, result)
    replaced = [] if overlap.choice == Choice.CHECK else overlap.to_replace()
    if replaced:
        before = posting.exact_nanos
        take_out(posting, replaced, tables)
        result.grounds.add(Ground.REPLACES)
        gone, how_kept = rounded_text(before - posting.exact_nanos), "booked" if tables is BOOKED else "measured"
        result.note("replaced", f"Replaced {gone} that was {how_kept} on those days.")
        result.notes += totals_overstepped(replaced, staged.spoken_for)
    if overlap.choice == Choice.CHECK:
        _keep_for_reconciling(write, feed, staged, overlap, result)
    else:
        if how.get("accept_smaller"):
            stage_former_lines(staged, write.tenant.currency)
        with writing_behind() if staged.load else nullcontext():
            booking_for(tables)(posting, feed, result, **how).book(staged, on_progress)
    posting.sweep(posting.provider_months)
    posting.save()
    note_reversals(write.tenant, {each.day for each in replaced})
    result.add_totals(posting)
    if overlap.choice != Choice.CHECK:
        result.notes += settle_reservations(write)
        if tables is BOOKED:
            _note_what_else_stands(write, feed, staged, replaced, result)
        elif replaced:
            result.notes += parts_left_standing(write, replaced, tables)
        if periods := sorted({period[:2] for period in staged.periods}):
            result.source[PERIODS] = list(map(list, periods))
    return result


def _note_choice(overlap: Overlap, result: ImportResult) -> None:
    if overlap.choice:
        result.source["overlap"] = overlap.choice.value
    for other, choice in overlap.choices.items() if overlap.remembered else ():
        if choice == overlap.choice:
            result.note(
                "overlap_remembered",
                f"It overlaps the feed {quoted(other)} and is {choice.done}, as was chosen before. "
                "You can choose otherwise.",
                "overlap",
            )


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
    left = {day for other, day, name in rows if (other, name) in of_replaced and (day, name) not in staged.covered}
    if parts := list(parts_left_standing(write, replaced, BOOKED) if replaced else ()):
        result.notes += parts
    elif left:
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
    """Add the import to the history, and describe it in the decision row. `days` are added to those it changed."""
    replaced = overlap.to_replace() if overlap else []
    touched = result.days.union(days, days_of(result.source.get(PERIODS, ())), *(each.days for each in replaced))
    choices = {other: choice.value for other, choice in (overlap.choices if overlap else {}).items()}
    record = {
        "kind": kind.value,
        "name": name,
        "sha256": None,
        "format": None,
        "options": "{}",
        "feed": feed,
        "days": json.dumps(sorted(touched)),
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


def _keep_for_reconciling(write: Recording, feed: str, staged: Staged, overlap: Overlap, result: ImportResult) -> None:
    result.skipped_reasons[KEPT_FOR_RECONCILING] = staged.rows - staged.skipped.total()
    met = {(day, each.provider) for each in overlap.days for day in each.days}
    for first, last, provider in staged.periods:  # A total overlaps as a whole.
        places = {(day, provider) for day in days_between(first, last)}
        met |= places if places & met else set()
    if alone := {day for day, _ in staged.covered - met}:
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
