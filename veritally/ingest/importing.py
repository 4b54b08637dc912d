"""Booking staged charges as one import, under the choice made about any overlap."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from django.db.models import Q

from ledger.models import Position
from ledger.posting import Posting, posting_in
from veritally.core.money import nanos_text
from veritally.decisions.services import Recording
from veritally.ingest.booking import Booking, Hold
from veritally.ingest.history import open_held_rows
from veritally.ingest.holding import settle_rows
from veritally.ingest.models import Import, ReferenceTotal, Settlement, Usage
from veritally.ingest.overlap import Choice, Overlap, Spot
from veritally.ingest.result import ImportResult
from veritally.ingest.reversal import negate_day, reversed_seqs
from veritally.ingest.staging import Staged

KEPT_FOR_RECONCILING = "kept only for reconciling"


def book_import(
    write: Recording,
    feed: str,
    staged: Staged,
    overlap: Overlap,
    on_held: Callable[[Sequence[Hold]], None],
    on_progress: Callable[[int], None] = lambda rows: None,
) -> ImportResult:
    result = ImportResult(rows=staged.rows, skipped_reasons=staged.skipped.copy())
    if overlap.choice == Choice.CHECK:
        _keep_for_reconciling(write, feed, staged)
        result.skipped_reasons[KEPT_FOR_RECONCILING] = staged.rows - staged.skipped.total()
        return result
    with posting_in(write) as posting:
        if spots := overlap.to_replace():
            _take_out(posting, spots)
            result.notes.append(f"Replaced {nanos_text(-posting.exact_nanos)} that was booked on those days.")
        Booking(posting, feed, result, on_held).book(staged, on_progress)
        posting.sweep(posting.provider_months)
    result.add_totals(posting)
    return result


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
        "feed": feed,
        "days": json.dumps(days),
        "overlap": overlap.choice.value if overlap and overlap.choice else None,
        "overlapped": json.dumps({other: choice for other, choice in choices.items() if other != feed}),
        "undoes": None,
        "result": json.dumps(result.counts(), ensure_ascii=False),
        "made_by": write.actor.label,
        "made_at": write.now,
    }
    seq = result.source["import"] = write.add(Import, [record | more])
    write.inputs |= {"feed": feed, "overlap": choices}
    write.outcome, write.result = "posted", result.counts() | {"import": seq}


def _take_out(posting: Posting, spots: list[Spot]) -> None:
    """Reverse what the overlapped feeds have on those days, and drop the rows they hold for them."""
    tenant = posting.write.tenant
    for day, on_that_day in groupby(spots, key=lambda spot: spot.day):
        booked, held = Q(), Q()
        for spot in on_that_day:
            positions = Position.of(tenant).filter(month=day[:7], provider=spot.provider).values("seq")
            booked |= Q(feed=spot.feed) & (Q(position__in=positions) if spot.provider else Q())
            held |= Q(feed=spot.feed) & (Q(provider=spot.provider) if spot.provider else Q())
        originals = Usage.of(tenant).filter(booked, day=day, original=None)
        negate_day(posting, day, originals, leaving=reversed_seqs(tenant, day))
        waiting = open_held_rows(tenant).filter(held, day=day).values_list("seq", flat=True)
        settle_rows(posting.write, list(waiting), Settlement.Kind.REPLACED)


def _keep_for_reconciling(write: Recording, feed: str, staged: Staged) -> None:
    for day in staged.days:
        nanos, rows = Counter[tuple[Any, ...]](), Counter[tuple[Any, ...]]()
        for batch in staged.batches(day):
            for charge in batch:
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
