"""Settling held rows: entering what they lack, trying them again, accepting a conflict, or dismissing them."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Count, Max, Min, QuerySet, Sum

from ledger.accounts import Chart
from veritally.chains.writer import tenant_lock
from veritally.core.batches import batched
from veritally.core.errors import InvalidInput, Note, NotFound, Refused
from veritally.core.text import MAX_REASON_CHARS, required_text
from veritally.decisions.services import recording
from veritally.formats.charges import Charge
from veritally.ingest.booking.imports import book_import, record_import
from veritally.ingest.booking.matching import Matcher, as_another_call
from veritally.ingest.held.queue import ANOTHER_CALL, Hold, as_charge, hold_rows, settle_rows
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import HeldRow, HeldRowResolution, Import
from veritally.ingest.overlap.finding import Choice, resolve_overlap
from veritally.ingest.result import ImportResult, combined
from veritally.ingest.spellings import Spellings
from veritally.ingest.staging import Staged
from veritally.ingest.terms_used import taken_over
from veritally.pricing import list_prices
from veritally.pricing.terms import NewTerm, enter_term
from veritally.pricing.valuing import Valuer
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission


def held_groups(tenant: Tenant, reason: HeldRow.Reason, *by: str) -> Any:
    """The rows held for this reason, grouped by what would fix them, the largest group first."""
    rows = open_held_rows(tenant).filter(reason=reason).values(*by)
    totals = {"tokens_in": Sum("input_tokens"), "tokens_out": Sum("output_tokens"), "why": Min("message")}
    return rows.annotate(count=Count("seq"), first=Min("day"), last=Max("day"), **totals).order_by("-count", *by)


def enter_term_and_post(tenant: Tenant, actor: Actor, *, term: NewTerm) -> tuple[int, ImportResult]:
    """Enter a price, discount or rate, and book the held rows that waited for it. Returns its number too."""
    if open_held_rows(tenant).filter(nanos=None).exists():
        list_prices.load()
    with tenant_lock(tenant):
        seq, result = enter_term(tenant, actor, term=term), retry_held(tenant, actor, leave_overlaps=True)
        result.notes += taken_over(tenant, seq)
    return seq, result


def retry_held(
    tenant: Tenant, actor: Actor, *, overlap: Choice | None = None, leave_overlaps: bool = False
) -> ImportResult:
    """Book the rows that now have their price, rate and account."""
    actor.require(Permission.PREPARE)
    results = []
    with tenant_lock(tenant):
        waiting = open_held_rows(tenant).filter(reason__in=HeldRow.FIXABLE)
        for feed in sorted(waiting.values_list("feed", flat=True).distinct()):
            rows = waiting.filter(feed=feed)
            try:
                with transaction.atomic():
                    results.append(_retry(tenant, actor, feed, rows, overlap))
            except Refused as refusal:
                if not (leave_overlaps and refusal.code == "overlap"):
                    raise
                text = f"{' '.join(refusal.details['found'])} So held rows still wait for a choice."
                note = Note("overlap", text, command="held retry")
                results.append(_still_held(ImportResult(notes=[note]), rows))
    return combined(results)


def _retry(tenant: Tenant, actor: Actor, feed: str, rows: QuerySet[HeldRow], given: Choice | None) -> ImportResult:
    matcher, chart = Matcher(Valuer(tenant), tenant.currency), Chart(tenant)
    ready: list[int] = []
    moved: list[int] = []

    def obstacle(charge: Charge) -> Hold | None:
        if isinstance(valued := matcher.new(charge), Hold):
            return valued
        try:
            if charge.gl:
                chart.expense(charge.gl)
        except InvalidInput as error:
            return Hold(charge, HeldRow.Reason.NO_ACCOUNT, error.message)
        return None

    def bookable() -> Iterator[Charge]:
        for row in rows.order_by("seq").iterator():
            hold = obstacle(charge := as_charge(row))
            if hold is None:
                ready.append(row.seq)
                yield charge
            elif hold.reason != row.reason:
                moved.append(row.seq)

    result = ImportResult()
    with Staged(summing=False) as staged:
        staged.take(Spellings(tenant).applied(bookable()))
        if ready:
            result = _book(tenant, actor, feed, staged, ready, given, name="Held rows")
    if moved:  # They now lack something else: a rate, say, for the currency of their new price.
        with recording(tenant, actor, "held.requeue") as write:
            for seqs in batched(moved, 500):
                some = HeldRow.of(tenant).filter(seq__in=seqs).order_by("seq")
                hold_rows(write, feed, list(filter(None, (obstacle(as_charge(row)) for row in some))))
            settle_rows(write, moved, HeldRowResolution.Kind.REPLACED)
            # As an import, so that the file that brought them is not undone from under it.
            queued = HeldRow.of(tenant).filter(feed=feed, decision=write.decision).values_list("day", flat=True)
            days, name = sorted(map(str, queued.distinct())), "Held rows, which now lack something else"
            record_import(write, ImportResult(), kind=Import.Kind.RETRY, name=name, feed=feed, days=days)
    return _still_held(result, rows)


def _still_held(result: ImportResult, rows: QuerySet[HeldRow]) -> ImportResult:
    for reason, count in rows.values_list("reason").annotate(Count("seq")):
        result.rows += count
        result.held_reasons[reason] += count
    return result


def _book(
    tenant: Tenant,
    actor: Actor,
    feed: str,
    staged: Staged,
    seqs: list[int],
    given: Choice | None,
    *,
    name: str,
    reason: str | None = None,
    **how: Any,
) -> ImportResult:
    overlap = resolve_overlap(tenant, feed, staged, given, other_feeds_only=True)
    with recording(tenant, actor, "held.accept" if reason else "held.retry") as write:
        write.reason = reason
        settle_rows(write, seqs, HeldRowResolution.Kind.BOOKED)
        result = book_import(write, feed, staged, overlap, **how)
        record_import(write, result, kind=Import.Kind.RETRY, name=name, feed=feed, days=staged.days, overlap=overlap)
    return result


def accept_conflicts(
    tenant: Tenant, actor: Actor, *, seqs: Sequence[int], reason: str, overlap: Choice | None = None
) -> ImportResult:
    """Book these rows after all: a smaller amount in place of the booked one, a reused id as another call."""
    actor.require(Permission.PREPARE)
    reason, results = required_text(reason, "reason", MAX_REASON_CHARS), []
    with tenant_lock(tenant):
        conflicts, chosen = open_held_rows(tenant).filter(reason=HeldRow.Reason.CONFLICT), set(seqs)
        _check_chosen(chosen, conflicts, "a conflict in the held queue")
        rows = [row for row in conflicts.order_by("seq").iterator() if row.seq in chosen]
        for feed in sorted({row.feed for row in rows}):
            of_feed = [row for row in rows if row.feed == feed]
            with Staged(summing=False) as staged:
                staged.take(as_another_call(as_charge(r)) if r.lacks == ANOTHER_CALL else as_charge(r) for r in of_feed)
                if not any(row.lacks == ANOTHER_CALL for row in of_feed):  # Less of what is booked overlaps nothing.
                    staged.covered.clear()
                results.append(
                    _book(
                        tenant, actor, feed, staged, [row.seq for row in of_feed], overlap,
                        name="Accepted conflicts", reason=reason, accept_smaller=True,
                    )
                )  # fmt: skip
    return combined(results)


def dismiss_held(tenant: Tenant, actor: Actor, *, seqs: Sequence[int] | None, reason: str) -> int:
    """Take these rows, or all, out of the queue without booking them. Returns how many."""
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, "held.dismiss") as write:
        write.reason, waiting = required_text(reason, "reason", MAX_REASON_CHARS), open_held_rows(tenant)
        chosen = set(waiting.values_list("seq", flat=True) if seqs is None else seqs)
        _check_chosen(chosen, waiting, "in the held queue")
        settle_rows(write, sorted(chosen), HeldRowResolution.Kind.DISMISSED)
        write.result = {"dismissed": len(chosen)}
    return len(chosen)


def _check_chosen(chosen: set[int], among: QuerySet[HeldRow], what: str) -> None:
    if missing := chosen - set(among.values_list("seq", flat=True)):
        raise NotFound(f"Row {min(missing)} is not {what}.")
    if not chosen:
        raise InvalidInput("No held rows were chosen.")
