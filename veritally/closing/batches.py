"""Numbered batches of summary journals for the ERP. Each entry is in exactly one."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import date
from typing import Any

from django.db.models import Q, Sum

from adjustments.guarding import guard, may_wait
from adjustments.kinds.base import Terms, register
from adjustments.kinds.guarded import Effect, GuardedKind
from adjustments.kinds.posted import of_kinds
from adjustments.models import Move
from ledger.accounts import Chart
from ledger.models import CLEARING, PAYABLE, ROUNDING, Entry
from ledger.periods import Periods
from veritally.audit.status import State, Status, up_to_now
from veritally.chains.models import DECISIONS
from veritally.chains.writer import Books, head_hash, head_seq, read_heads
from veritally.closing.erp_journals import Journal, Line
from veritally.closing.erp_layouts import LAYOUTS
from veritally.closing.erp_setup import Setup, active_batches, current_setup
from veritally.closing.models import Batch, BatchWithdrawal
from veritally.core.codings import account_of, value_at
from veritally.core.days import first_day, last_day, month_end_or_today
from veritally.core.errors import Note, NotFound, Refused
from veritally.core.money import cents_text, decimals_of, divide, smallest_cents
from veritally.core.text import MAX_REASON_CHARS, required_text
from veritally.decisions.services import SPEND_CHAINS, recording
from veritally.reports.queries.choices import months_in_use
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Permission


def journals_of(batch: Batch, month: str | None = None) -> list[Journal]:
    return [
        Journal(**journal | {"lines": [Line(**line) for line in journal["lines"]]})
        for journal in batch.contents["journals"]
        if month in (None, journal["month"])
    ]


def unbatched(tenant: Tenant, month: str | None = None, *, singly: bool = False) -> list[Journal]:
    """What the next batch would hold, of one posting month or of all. `singly` gives each as if it were alone in it."""
    setup, books, chart = current_setup(tenant), read_heads(tenant), Chart(tenant)
    earlier = [journal for batch in active_batches(tenant) for journal in journals_of(batch)]
    sent = defaultdict[str, dict[str, int]](lambda: dict.fromkeys(SPEND_CHAINS, 0))
    for journal in earlier:
        sent[journal.month] = {book: last for book, (_, last) in journal.ranges.items()}
    journals, unit = list[Journal](), smallest_cents(tenant.currency)
    for each in [month] if month else months_in_use(Reader.unrestricted(tenant)):
        ranges = {book: [sent[each][book] + 1, head_seq(books, book)] for book in SPEND_CHAINS}
        by_provider = defaultdict[str, Counter[str]](Counter)
        for debited, credited, provider, cents in _pairs(tenant, setup, each, ranges):
            by_provider[debited][provider] += cents
            by_provider[credited][provider] -= cents
        net = Counter({coding: providers.total() for coding, providers in by_provider.items()})
        amounts = _in_whole_units(net, unit, earlier if singly else earlier + journals)
        lines = [
            _line(chart, setup, coding, provider, cents)
            for coding, total in amounts.items()
            for provider, cents in _shares(total, by_provider[coding], unit).items()
            if cents
        ]
        lines.sort(key=lambda line: (line.cents < 0, line.account, line.provider))
        if lines:
            left_over = {code: net[code] - cents for code, cents in amounts.items() if net[code] != cents}
            day = month_end_or_today(each, tenant.today()).isoformat()
            journals.append(Journal(each, day, ranges, lines, left_over))
    return journals


def _line(chart: Chart, setup: Setup, coding: str, provider: str, cents: int) -> Line:
    segments = {}
    for segment in chart.segments:
        if code := value_at(coding, segment.place) or setup.of_segment(segment, "default"):
            value = chart.values(segment)[code]
            segments[segment.key] = {"name": value.erp_name or value.name, "id": value.erp_name or code}
    account = setup.mapped(chart.accounts[account_of(coding)])
    return Line(coding, *account, cents_text(cents), provider, setup.vendor(provider), segments)


def _shares(total: int, providers: Counter[str], unit: int) -> dict[str, int]:
    """A coding's total by provider, in whole units. The largest takes what rounding leaves."""
    shares = Counter({provider: unit * divide(cents, unit) for provider, cents in providers.items()})
    shares[max(sorted(shares), key=lambda provider: abs(shares[provider]), default="")] += total - shares.total()
    return shares


def _in_whole_units(net: Counter[str], unit: int, earlier: Iterable[Journal]) -> dict[str, int]:
    """Each coding's running total is rounded, so the ERP never drifts from the books. Rounding takes the rest."""
    if unit == 1 or not any(net.values()):
        return net
    booked, sent = net.copy(), Counter[str]()
    for journal in earlier:
        booked.update(journal.left_over)
        for line in journal.lines:
            sent[line.account] += line.cents
    booked.update(sent)
    amounts = {code: unit * (divide(booked[code], unit) - divide(sent[code], unit)) for code in sorted(booked)}
    return amounts | {ROUNDING: -sum(cents for code, cents in amounts.items() if code != ROUNDING)}


def open_months(tenant: Tenant, journals: Iterable[Journal]) -> list[Note]:
    """A warning for each journal whose month can still change."""
    lock, today, notes = Periods(tenant).lock(), tenant.today(), []
    for month in (journal.month for journal in journals if not lock.covers(journal.month)):
        if first_day(month) > today:
            notes.append(Note("future_month", f"{month} has not begun, so its journal is dated in the future."))
        else:
            still = "has not ended and is still open" if last_day(month) >= today else "is still open"
            notes.append(Note("open_month", f"{month} {still}, so its figures can change after the ERP has them."))
    return notes


def _pairs(
    tenant: Tenant, setup: Setup, month: str, ranges: dict[str, list[int]]
) -> Iterator[tuple[str, str, str, int]]:
    days = (first_day(month), last_day(month))
    entries = Entry.of(tenant).filter(ts__range=days, seq__gte=ranges["ledger"][0], seq__lte=ranges["ledger"][1])
    entries = entries.filter(usage_day__gte=first_day(setup.start) if setup.start else date.min)
    for account, provider, cents in entries.values_list("account", "provider").annotate(Sum("amount_cents")):
        yield account, CLEARING, provider, cents
    mirrored = of_kinds(tenant, lambda kind: kind.mirrored) | Q(from_account=PAYABLE) | Q(to_account=PAYABLE)
    moves = Move.of(tenant).filter(~mirrored, ts__range=days, adjustment__range=ranges["adjustments"])
    moves = moves.filter(month__gte=setup.start) if setup.start else moves
    yield from moves.values_list("to_account", "from_account", "provider").annotate(Sum("amount_cents"))


def require_intact(status: Status) -> None:
    if status.state == State.BROKEN:
        raise Refused(f"Books that fail verification are not sent to the ERP. {status.summary}", code="broken")


def make_batch(
    tenant: Tenant, actor: Actor, *, month: str | None, status: Status, erp: str | None = None
) -> Batch | None:
    """Number what is not batched yet. With nothing new, nothing is written. `status` is fresh from `verify_now`."""
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, "erp.batch", only_if_written=True) as write:
        if not (journals := unbatched(tenant, month)):
            return None
        require_intact(up_to_now(tenant, status))
        content = {
            "journals": list(map(asdict, journals)),
            **_form_of(tenant),
            "erp": erp,
            "tenant": tenant.slug,
            "currency": tenant.currency,
            "decimals": decimals_of(tenant.currency),
            "heads": _heads(write.books),
        }
        record = {"content": json.dumps(content, ensure_ascii=False), "made_by": actor.label, "made_at": write.now}
        seq = write.add(Batch, [record])
        write.inputs = {"month": month}
        write.result = {"batch": seq, "journals": {j.number(seq): cents_text(j.total) for j in journals}}
    return Batch.of(tenant).get(seq=seq)


def _form_of(tenant: Tenant) -> dict[str, Any]:
    """The set-up as it bears on the files, for every ERP."""
    setup, segments = current_setup(tenant), Chart(tenant).segments
    return {
        "settings": setup.settings,
        "segments": {
            each.key: {"name": each.name, "category": setup.of_segment(each, "category") or each.name}
            for each in segments
        },
        "columns": {erp: setup.columns(erp, segments) for erp in LAYOUTS},
        "vendor_column": bool(segments or setup.vendors),
    }


def erp_in_use(tenant: Tenant) -> str | None:
    """The one that the latest batch was made for."""
    latest = Batch.of(tenant).order_by("-seq").first()
    return latest.contents.get("erp") if latest else None


def _heads(books: Books) -> dict[str, dict[str, Any]]:
    return {book: {"seq": head_seq(books, book), "hash": head_hash(books, book)} for book in (*SPEND_CHAINS, DECISIONS)}


def find_batch(tenant: Tenant, seq: int | None, month: str | None = None) -> Batch:
    """An active batch by its number, or the latest that has a journal for the month."""
    batches = active_batches(tenant).reverse()
    for batch in batches.filter(seq=seq) if seq is not None else batches:
        if journals_of(batch, month):
            return batch
    where = f" for {month}" if month else ""
    if seq is not None:
        raise NotFound(f"There is no batch {seq}{where}, or it was withdrawn.")
    raise Refused(f"There is nothing{where} to send to the ERP.", code="nothing_to_batch")


def withdraw_batch(tenant: Tenant, actor: Actor, *, seq: int, reason: str) -> None:
    """For a batch that the ERP does not hold. Its entries go in the next, under the mapping of that time."""
    actor.require(Permission.APPROVE)
    with may_wait(tenant), recording(tenant, actor, "erp.withdraw") as write:
        write.reason = required_text(reason, "reason", MAX_REASON_CHARS)
        guard(write, WithdrawalKind, {"batch": seq}, reason=write.reason)
        write.inputs = {"batch": seq}
        write.add(BatchWithdrawal, [{"batch": seq, "reason": write.reason}])


@register
class WithdrawalKind(GuardedKind):
    """If the ERP does hold the batch, the next one books its entries there a second time."""

    name = "batch-withdrawal"

    def effect(self, tenant: Tenant, terms: Terms) -> Effect:
        seq = terms["batch"]
        journals = journals_of(find_batch(tenant, seq))
        months, cents = [journal.month for journal in journals], sum(journal.total for journal in journals)
        for later in active_batches(tenant).filter(seq__gt=seq).reverse():
            if any(journal.month in months for journal in journals_of(later)):
                raise Refused(f"Batch {later.seq} continues the same month. Withdraw it first.")
        total = f"{cents_text(cents, grouped=True)} {tenant.currency}"
        return Effect(f"Withdraw ERP batch {seq}, of {total} for {', '.join(months)}.", cents, months)

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        withdraw_batch(tenant, actor, seq=terms["batch"], reason=reason)
