"""Whether an import can go, by an undo or for a corrected file, and if not, what stands in the way."""

import json

from veritally.core.errors import NotFound, Refused
from veritally.core.text import quoted
from veritally.ingest.history import imports_not_undone, voided_by, with_its_retries
from veritally.ingest.models import Import
from veritally.ingest.overlap.choices import Choice
from veritally.ingest.tables import tables_written
from veritally.tenants.models import Tenant


def undoable(tenant: Tenant, seq: int, *, with_retries: bool = False) -> Import:
    record = Import.of(tenant).filter(seq=seq).first()
    if record is None:
        raise NotFound(f"There is no import {seq}.")
    later = voided_by(tenant, record)
    if later and later.kind != Import.Kind.UNDO:
        raise Refused(
            f"Import {seq} is already replaced by import {later.seq}, {quoted(later.name)}.", code="already_replaced"
        )
    if later or record.kind == Import.Kind.UNDO:
        raise Refused(f"Import {seq} is already undone, or is itself an undo.", code="already_undone")
    if obstacle := obstacle_to_undoing(tenant, record, with_retries=with_retries):
        raise obstacle
    return record


def obstacle_to_undoing(tenant: Tenant, record: Import, *, with_retries: bool) -> Refused | None:
    """What was built on it since. A reclassification is met as the rows are reversed."""
    feeds, days = _feeds_changed(tenant, record), set(record.covered_days)
    going = with_its_retries(tenant, record) if with_retries else [record.decision]
    since = imports_not_undone(tenant).filter(seq__gt=record.seq).exclude(decision__in=going)
    for later in since.order_by("-seq") if feeds else ():
        if days.intersection(later.covered_days) and feeds & _feeds_changed(tenant, later):
            return Refused(
                f"Import {later.seq}, {quoted(later.name)}, came later and covers the same days. Undo it first.",
                code="later_import",
            )
    # Live usage cannot be undone, so it stands in the way only where it builds on this import's rows.
    model = tables_written(record).usage
    usage, later_rows = model.of(tenant), model.stored_whole(tenant).filter(decision__gt=record.decision)
    live = later_rows.exclude(decision__in=Import.of(tenant).values("decision"))
    for day in record.covered_days if feeds else ():
        own = usage.filter(day=day, decision__in=going)
        if row := live.filter(feed__in=feeds, identity__in=own.values("identity")).first():
            return Refused(
                f"Usage sent later over the API restates the row {quoted(row.identity or '')} of this import.",
                code="later_usage",
            )
    return None


def _feeds_changed(tenant: Tenant, record: Import) -> set[str]:
    """Its own feed, and those whose spend it took out, which an undo brings back."""
    feeds = set(
        Import.of(tenant).filter(decision=record.undoes).values_list("feed", flat=True) if record.undoes else ()
    )
    if record.overlap == Choice.CHECK:  # None of its own rows is in the books.
        return feeds
    replaced = {feed for feed, choice in json.loads(record.overlapped).items() if choice == Choice.REPLACE}
    return {record.feed, *feeds, *replaced}
