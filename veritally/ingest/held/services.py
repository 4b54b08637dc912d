"""Settling held rows: entering what they lack, trying them again, accepting a conflict, or dismissing them."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from django.db import transaction
from django.db.models import Count, Max, Min, QuerySet, Sum

from adjustments.guarding import guard, mark, may_wait
from adjustments.kinds.base import Terms, register
from adjustments.kinds.guarded import Effect, GuardedKind
from ledger.accounts import Chart
from ledger.attribution import own_pattern
from veritally.core.batches import batched
from veritally.core.errors import InvalidInput, Note, Refused
from veritally.core.money import round_to_cents
from veritally.core.text import MAX_REASON_CHARS, counted, required_text
from veritally.decisions.services import Recording, recording
from veritally.formats.charges import Charge
from veritally.ingest.booking.imports import book_import, record_import
from veritally.ingest.booking.matching import Matcher, as_another_call
from veritally.ingest.held.chosen import as_runs, check_chosen, in_runs
from veritally.ingest.held.queue import ANOTHER_CALL, Hold, as_charge, hold_rows, settle_rows
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import HeldRow, HeldRowResolution, Import
from veritally.ingest.overlap.finding import Choice, resolve_overlap
from veritally.ingest.result import ImportResult, combined
from veritally.ingest.review.changes import HeldTotals
from veritally.ingest.review.grounds import Ground
from veritally.ingest.review.reviews import MeasuredKind, Review, reviewed
from veritally.ingest.review.screen import REPLACING
from veritally.ingest.spellings import Spellings
from veritally.ingest.staging import Staged
from veritally.ingest.terms_used import described, taken_over
from veritally.pricing import list_prices
from veritally.pricing.models import Term
from veritally.pricing.terms import NewTerm, enter_term
from veritally.pricing.valuing import Valuer
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission


def held_groups(tenant: Tenant, reason: HeldRow.Reason, *by: str) -> Any:
    """The rows held for this reason, grouped by what would fix them, the largest group first."""
    rows = open_held_rows(tenant).filter(reason=reason).values(*by)
    totals = {"tokens_in": Sum("input_tokens"), "tokens_out": Sum("output_tokens"), "why": Min("message")}
    return rows.annotate(count=Count("seq"), first=Min("day"), last=Max("day"), **totals).order_by("-count", *by)


def unusable_codings(tenant: Tenant, limit: int) -> list[dict[str, Any]]:
    """The groups of rows held for their coding, each with the `error` that it would meet now, if any."""
    chart = Chart(tenant)
    groups = list(held_groups(tenant, HeldRow.Reason.NO_ACCOUNT, "message").annotate(example=Min("gl"))[:limit])
    for group in groups:
        try:
            own_pattern(chart, group["example"])
        except InvalidInput as error:
            group["error"] = error
    return groups


def enter_term_and_post(
    tenant: Tenant, actor: Actor, *, term: NewTerm, through: int | None = None
) -> tuple[int, ImportResult]:
    """Enter a price, discount or rate, and book the held rows that waited for it. Returns its number too."""
    if open_held_rows(tenant).filter(nanos=None).exists():
        list_prices.load()
    with may_wait(tenant):
        seq = enter_term(tenant, actor, term=term, on_entered=_mark_term)
        waiting, through = _fixable(tenant, through)
        # Without strict, the entry has a mark of its own, and this is the title of what follows from it.
        verb = "Enter" if tenant.strict or actor.approval else "Apply"
        title = f"{verb} the {term.kind.value} {described(Term.of(tenant).get(seq=seq))}"
        review = Review(tenant, actor, TermKind, title)
        result = _retry_feeds(review, waiting, None, leave_overlaps=True)
        review.conclude({"term": asdict(term), "through": through})
        result.notes += taken_over(tenant, seq)
    return seq, result


def _mark_term(write: Recording, term: Term) -> None:
    """It values rows that are yet to come, which nobody approves. So the close lists it, unless it was a request."""
    if write.actor.approval is None:
        mark(write, TermKind, Effect(f"Enter the {term.kind} {described(term)}."))


def retry_held(
    tenant: Tenant,
    actor: Actor,
    *,
    overlap: Choice | None = None,
    through: int | None = None,
    leave_overlaps: bool = False,
) -> ImportResult:
    """Book the rows that now have their price, rate and coding. `leave_overlaps` keeps those that overlap held."""
    actor.require(Permission.PREPARE)
    with may_wait(tenant):
        waiting, through = _fixable(tenant, through)
        review = Review(tenant, actor, RetryKind, "Try the held rows again")
        result = _retry_feeds(review, waiting, overlap, leave_overlaps=leave_overlaps)
        review.conclude({"overlap": overlap, "through": through})
    return result


def _fixable(tenant: Tenant, through: int | None) -> tuple[QuerySet[HeldRow], int]:
    """The rows to try, and the last one's number. A request is for the rows that were held when it was made."""
    waiting = open_held_rows(tenant).filter(reason__in=HeldRow.FIXABLE)
    if through is None:
        return waiting, waiting.aggregate(last=Max("seq"))["last"] or 0
    return waiting.filter(seq__lte=through), through


def _retry_feeds(
    review: Review, waiting: QuerySet[HeldRow], overlap: Choice | None, *, leave_overlaps: bool
) -> ImportResult:
    results = []
    for feed in sorted(waiting.values_list("feed", flat=True).distinct()):
        rows = waiting.filter(feed=feed)
        try:
            with transaction.atomic():
                results.append(_retry(review, feed, rows, overlap))
        except Refused as refusal:
            if not (leave_overlaps and refusal.code == "overlap"):
                raise
            text = f"{' '.join(refusal.details['found'])} So held rows still wait for a choice."
            results.append(_still_held(ImportResult(notes=[Note("overlap", text, command="held retry")]), rows))
    return combined(results)


def _retry(review: Review, feed: str, rows: QuerySet[HeldRow], given: Choice | None) -> ImportResult:
    tenant, actor = review.tenant, review.actor
    matcher, chart = Matcher(Valuer(tenant), tenant.currency), Chart(tenant)
    ready: list[int] = []
    moved: list[int] = []

    def obstacle(charge: Charge) -> Hold | None:
        if isinstance(valued := matcher.new(charge), Hold):
            return valued
        try:
            if charge.gl:
                own_pattern(chart, charge.gl)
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
            result = _book(review, feed, staged, ready, given, {Ground.BOOKS_HELD}, name="Held rows")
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
    review: Review,
    feed: str,
    staged: Staged,
    seqs: list[int],
    given: Choice | None,
    grounds: set[Ground],
    *,
    name: str,
    reason: str | None = None,
    **how: Any,
) -> ImportResult:
    overlap = resolve_overlap(review.tenant, feed, staged, given, other_feeds_only=True)
    with recording(review.tenant, review.actor, "held.accept" if reason else "held.retry") as write:
        write.reason = reason
        settle_rows(write, seqs, HeldRowResolution.Kind.BOOKED)
        result = ImportResult(grounds={Ground.SETS_ASIDE} if overlap.choice == Choice.CHECK else grounds)
        book_import(write, feed, staged, overlap, result=result, **how)
        record_import(write, result, kind=Import.Kind.RETRY, name=name, feed=feed, days=staged.days, overlap=overlap)
        review.note(write, result)
    return result


def accept_conflicts(
    tenant: Tenant, actor: Actor, *, seqs: Sequence[int], reason: str, overlap: Choice | None = None
) -> ImportResult:
    """Book these after all: a smaller amount for the booked one, a reused id as another call, a row for approval."""
    actor.require(Permission.PREPARE)
    reason, chosen = required_text(reason, "reason", MAX_REASON_CHARS), set(seqs)
    title, terms = f"Accept {counted(len(chosen), 'held row')}", {"held": as_runs(chosen), "overlap": overlap}
    with reviewed(tenant, actor, AcceptanceKind, title, terms, reason) as review:
        conflicts = open_held_rows(tenant).filter(reason__in=HeldRow.ACCEPTABLE)
        check_chosen(chosen, conflicts, "a conflict in the held queue")
        rows = [row for row in conflicts.order_by("seq").iterator() if row.seq in chosen]
        feeds = sorted({row.feed for row in rows})
        return combined([_accept(review, [r for r in rows if r.feed == feed], reason, overlap) for feed in feeds])


def _accept(review: Review, rows: list[HeldRow], reason: str, overlap: Choice | None) -> ImportResult:
    """The rows are one feed's."""
    grounds = {
        Ground.BOOKS_HELD if row.reason == HeldRow.Reason.APPROVAL else Ground.LOWERS
        for row in rows
        if row.lacks != ANOTHER_CALL
    }
    with Staged(summing=False) as staged:
        staged.take(as_another_call(as_charge(r)) if r.lacks == ANOTHER_CALL else as_charge(r) for r in rows)
        # Less of what is booked overlaps nothing, and live usage is never refused for an overlap.
        if not any(row.lacks in (ANOTHER_CALL, REPLACING) for row in rows):
            staged.covered.clear()
        return _book(
            review, rows[0].feed, staged, [row.seq for row in rows], overlap, grounds,
            name="Accepted rows" if Ground.BOOKS_HELD in grounds else "Accepted conflicts", reason=reason,
            accept_smaller=True,
        )  # fmt: skip


def dismiss_held(tenant: Tenant, actor: Actor, *, seqs: Sequence[int] | None, reason: str) -> int:
    """Take these rows, or all, out of the queue without booking them. Returns how many."""
    actor.require(Permission.PREPARE)
    with may_wait(tenant), recording(tenant, actor, "held.dismiss") as write:
        write.reason = required_text(reason, "reason", MAX_REASON_CHARS)
        chosen = set(open_held_rows(tenant).values_list("seq", flat=True) if seqs is None else seqs)
        guard(write, DismissalKind, {"held": as_runs(chosen)}, reason=write.reason)
        settle_rows(write, sorted(chosen), HeldRowResolution.Kind.DISMISSED)
        write.result = {"dismissed": len(chosen)}
    return len(chosen)


@register
class TermKind(MeasuredKind):
    name = "price-or-rate"

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        term = NewTerm(**terms["term"] | {"kind": Term.Kind(terms["term"]["kind"])})
        enter_term_and_post(tenant, actor, term=term, through=terms["through"])


@register
class RetryKind(MeasuredKind):
    name = "held-retry"

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        retry_held(tenant, actor, overlap=terms["overlap"] and Choice(terms["overlap"]), through=terms["through"])


@register
class AcceptanceKind(MeasuredKind):
    name = "held-acceptance"

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        overlap = terms["overlap"] and Choice(terms["overlap"])
        accept_conflicts(tenant, actor, seqs=in_runs(terms["held"]), reason=reason, overlap=overlap)


@register
class DismissalKind(GuardedKind):
    name = "held-dismissal"
    verb, approved = "dismiss", "Approved and dismissed."

    def effect(self, tenant: Tenant, terms: Terms) -> Effect:
        seqs, totals = in_runs(terms["held"]), HeldTotals()
        check_chosen(set(seqs), open_held_rows(tenant), "in the held queue")
        for some in batched(seqs, 500):
            totals.add(HeldRow.of(tenant).filter(seq__in=some))
        cents = round_to_cents(totals.sizes[tenant.currency])
        sentence = f"Dismiss {totals}, to be left out of the books."
        return Effect(sentence, cents, sorted(totals.months), foreign=totals.foreign(tenant.currency))

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        dismiss_held(tenant, actor, seqs=in_runs(terms["held"]), reason=reason)
