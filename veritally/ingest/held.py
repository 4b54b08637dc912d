"""Settling held rows: trying them again, or dismissing them."""

from collections.abc import Sequence

from django.db import transaction

from veritally.chains.writer import tenant_lock
from veritally.core.errors import InvalidInput, NotFound
from veritally.core.text import MAX_REASON_CHARS, required_text
from veritally.decisions.services import recording
from veritally.ingest.history import open_held_rows
from veritally.ingest.holding import as_charge, settle_rows
from veritally.ingest.importing import book_import, record_import
from veritally.ingest.models import HeldRow, Import, Settlement
from veritally.ingest.overlap import Choice, resolve_overlap
from veritally.ingest.result import ImportResult, combined
from veritally.ingest.staging import Staged
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Power


def retry_held(tenant: Tenant, actor: Actor, *, overlap: Choice | None = None) -> ImportResult:
    """Book the rows that were held for their account, if it can be used now."""
    actor.require(Power.PREPARE)
    with tenant_lock(tenant):
        waiting = open_held_rows(tenant).filter(reason=HeldRow.Reason.NO_ACCOUNT)
        feeds = sorted(waiting.values_list("feed", flat=True).distinct())
        return combined([_retry_feed(tenant, actor, feed, overlap) for feed in feeds])


def _retry_feed(tenant: Tenant, actor: Actor, feed: str, given: Choice | None) -> ImportResult:
    rows = open_held_rows(tenant).filter(reason=HeldRow.Reason.NO_ACCOUNT, feed=feed).order_by("seq")
    tried, still_held = set(rows.values_list("seq", flat=True)), set[int]()
    with Staged() as staged, transaction.atomic():
        staged.take(map(as_charge, rows.iterator()))
        overlap = resolve_overlap(tenant, feed, staged, given, other_feeds_only=True)
        with recording(tenant, actor, "held.retry") as write:
            result = book_import(
                write, feed, staged, overlap, lambda holds: still_held.update(hold.charge.line for hold in holds)
            )
            settle_rows(write, sorted(tried - still_held), Settlement.Kind.BOOKED)
            record_import(
                write, result, kind=Import.Kind.RETRY, name="Held rows", feed=feed, days=staged.days, overlap=overlap
            )
        if still_held == tried:
            transaction.set_rollback(True)
            return ImportResult(rows=result.rows, held_reasons=result.held_reasons)
    return result


def dismiss_held(tenant: Tenant, actor: Actor, *, seqs: Sequence[int] | None, reason: str) -> int:
    """Take these rows, or all, out of the queue without booking them. Returns how many."""
    actor.require(Power.PREPARE)
    with recording(tenant, actor, "held.dismiss") as write:
        write.reason = required_text(reason, "reason", MAX_REASON_CHARS)
        waiting = set(open_held_rows(tenant).values_list("seq", flat=True))
        chosen = waiting if seqs is None else set(seqs)
        if chosen - waiting:
            raise NotFound(f"Row {min(chosen - waiting)} is not in the held queue.")
        if not chosen:
            raise InvalidInput("No held rows were chosen.")
        settle_rows(write, sorted(chosen), Settlement.Kind.DISMISSED)
        write.result = {"dismissed": len(chosen)}
    return len(chosen)
