"""Undoing an import: new entries reverse it, and its feed knows again what it knew before."""

from adjustments.guarding import may_wait
from adjustments.kinds.base import Terms, register
from veritally.core.text import MAX_REASON_CHARS, quoted, required_text
from veritally.decisions.services import Recording, recording
from veritally.ingest.booking.imports import record_import
from veritally.ingest.booking.reversal import negate_day
from veritally.ingest.history import open_held_rows
from veritally.ingest.measuring.posting import posting_for
from veritally.ingest.models import Import
from veritally.ingest.overlap.feed_days import note_reversals
from veritally.ingest.result import ImportResult
from veritally.ingest.review.grounds import Ground
from veritally.ingest.review.reviews import MeasuredKind, Review
from veritally.ingest.tables import tables_written
from veritally.ingest.terms_used import still_standing
from veritally.ingest.undoable import undoable
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission


@register
class UndoKind(MeasuredKind):
    name = "import-undo"
    verb, approved = "undo", "Approved and undone."

    def effect(self, tenant: Tenant, terms: Terms) -> None:
        undoable(tenant, terms["import"])

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        undo_import(tenant, actor, seq=terms["import"], reason=reason)


def undo_import(tenant: Tenant, actor: Actor, *, seq: int, reason: str) -> ImportResult:
    actor.require(Permission.PREPARE)
    reason = required_text(reason, "reason", MAX_REASON_CHARS)
    with may_wait(tenant):
        undone = undoable(tenant, seq)
        review = Review(tenant, actor, UndoKind, f"Undo import {seq}, {quoted(undone.name)}")
        review.dropped.add(open_held_rows(tenant).filter(decision=undone.decision))
        with recording(tenant, actor, "import.undo") as write:
            write.reason = reason
            review.note(write, result := _undo(write, undone))
        review.conclude({"import": seq}, reason)
    return result


def _undo(write: Recording, undone: Import) -> ImportResult:
    tenant, days, result = write.tenant, undone.covered_days, ImportResult(grounds={Ground.UNDOES})
    tables = tables_written(undone)
    posting = posting_for(write, undone.feed, tables)
    for day in days:
        negate_day(posting, day, tables.usage.of(tenant).filter(day=day, decision=undone.decision), leaving=set())
    posting.sweep(posting.provider_months)
    posting.save()
    note_reversals(tenant, days)
    result.add_totals(posting)
    result.notes += still_standing(tenant, undone)
    if replaced := undone.counts.get("replaced"):
        result.note("stands_again", f"Import {replaced['import']}, which it had replaced, stands again.")
    write.inputs = {"import": undone.seq}
    record_import(
        write, result, kind=Import.Kind.UNDO, name=f"Undo of import {undone.seq}", feed=undone.feed, days=days,
        undoes=undone.decision,
    )  # fmt: skip
    return result
