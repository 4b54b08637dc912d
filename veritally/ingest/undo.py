"""Undoing an import: new entries reverse it, and its feed knows again what it knew before."""

from ledger.posting import posting_in
from veritally.core.text import MAX_REASON_CHARS, required_text
from veritally.decisions.services import recording
from veritally.ingest.booking.imports import record_import
from veritally.ingest.booking.reversal import negate_day
from veritally.ingest.models import Import, Usage
from veritally.ingest.overlap.feed_days import note_reversals
from veritally.ingest.result import ImportResult
from veritally.ingest.terms_used import still_standing
from veritally.ingest.undoable import undoable
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission


def undo_import(tenant: Tenant, actor: Actor, *, seq: int, reason: str) -> ImportResult:
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, "import.undo") as write:
        write.reason = required_text(reason, "reason", MAX_REASON_CHARS)
        undone = undoable(tenant, seq)
        days = undone.covered_days
        result = ImportResult()
        with posting_in(write) as posting:
            for day in days:
                negate_day(posting, day, Usage.of(tenant).filter(day=day, decision=undone.decision), leaving=set())
            posting.sweep(posting.provider_months)
        note_reversals(tenant, days)
        result.add_totals(posting)
        result.notes += still_standing(tenant, undone)
        if replaced := undone.counts.get("replaced"):
            result.note("stands_again", f"Import {replaced['import']}, which it had replaced, stands again.")
        write.inputs = {"import": seq}
        record_import(
            write, result, kind=Import.Kind.UNDO, name=f"Undo of import {seq}", feed=undone.feed, days=days,
            undoes=undone.decision,
        )  # fmt: skip
    return result
