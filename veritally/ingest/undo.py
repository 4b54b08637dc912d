"""Undoing an import: new entries reverse it, and its feed knows again what it knew before."""

import json

from ledger.posting import posting_in
from veritally.core.errors import NotFound, Refused
from veritally.core.text import MAX_REASON_CHARS, quoted, required_text
from veritally.decisions.services import recording
from veritally.ingest.booking.imports import record_import
from veritally.ingest.booking.reversal import negate_day
from veritally.ingest.history import standing_imports
from veritally.ingest.models import Import, Usage
from veritally.ingest.overlap.feed_days import note_reversals
from veritally.ingest.overlap.finding import Choice
from veritally.ingest.result import ImportResult
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Power


def undo_import(tenant: Tenant, actor: Actor, *, seq: int, reason: str) -> ImportResult:
    actor.require(Power.PREPARE)
    with recording(tenant, actor, "import.undo") as write:
        write.reason = required_text(reason, "reason", MAX_REASON_CHARS)
        undone = standing_imports(tenant).filter(seq=seq).first()
        if undone is None:
            if not Import.of(tenant).filter(seq=seq).exists():
                raise NotFound(f"There is no import {seq}.")
            raise Refused(f"Import {seq} is already undone, or is itself an undo.", code="already_undone")
        days = undone.covered_days
        _refuse_if_built_upon(tenant, undone, days)
        result = ImportResult()
        with posting_in(write) as posting:
            for day in days:
                negate_day(posting, day, Usage.of(tenant).filter(day=day, decision=undone.decision), leaving=set())
            posting.sweep(posting.provider_months)
        note_reversals(tenant, days)
        result.add_totals(posting)
        write.inputs = {"import": seq}
        record_import(
            write, result, kind=Import.Kind.UNDO, name=f"Undo of import {seq}", feed=undone.feed, days=days,
            undoes=undone.decision,
        )  # fmt: skip
    return result


def _refuse_if_built_upon(tenant: Tenant, undone: Import, days: list[str]) -> None:
    if undone.overlap == Choice.CHECK:  # Nothing of it is in the books.
        return
    # Its own feed, and those whose days it replaced, which the undo brings back.
    feeds = {undone.feed, *_replaced_feeds(undone)}
    for later in standing_imports(tenant).filter(seq__gt=undone.seq).exclude(overlap=Choice.CHECK).order_by("-seq"):
        if feeds & {later.feed, *_replaced_feeds(later)} and set(days) & set(later.covered_days):
            raise Refused(
                f"Import {later.seq}, {quoted(later.name)}, came later and covers the same days. Undo it first.",
                code="later_import",
            )
    # Live usage cannot be undone, so it stands in the way only where it builds on this import's rows.
    live = (
        Usage.of(tenant).filter(decision__gt=undone.decision).exclude(decision__in=Import.of(tenant).values("decision"))
    )
    for day in days:
        own = Usage.of(tenant).filter(day=day, decision=undone.decision)
        if row := live.filter(feed__in=feeds, identity__in=own.values("identity")).first():
            raise Refused(
                f"Usage sent later over the API restates the row {quoted(row.identity or '')} of this import.",
                code="later_usage",
            )


def _replaced_feeds(record: Import) -> list[str]:
    return [feed for feed, choice in json.loads(record.overlapped).items() if choice == Choice.REPLACE]
