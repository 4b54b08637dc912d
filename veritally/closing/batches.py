"""Numbered batches of summary journals for the ERP. Each entry is in exactly one."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

from django.db.models import Sum

from adjustments.guarding import guard, may_wait
from adjustments.kinds.base import Terms, register
from adjustments.kinds.guarded import Effect, GuardedKind
from adjustments.kinds.posted import of_kinds
from adjustments.models import Adjustment
from ledger.accounts import Chart
from ledger.models import CLEARING, Entry
from veritally.audit.status import State, Status
from veritally.chains.models import DECISIONS
from veritally.chains.writer import Books, head_hash, head_seq, read_heads
from veritally.closing.erp_setup import Setup, active_batches, current_setup
from veritally.closing.models import Batch, BatchWithdrawal
from veritally.core.days import first_day, last_day, month_end_or_today
from veritally.core.errors import NotFound, Refused
from veritally.core.money import cents_from_text, cents_text
from veritally.core.text import MAX_REASON_CHARS, required_text
from veritally.decisions.services import SPEND_CHAINS, recording
from veritally.reports.queries.choices import months_in_use
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Permission


@dataclass(frozen=True)
class Line:
    account: str
    erp_code: str
    erp_name: str
    amount: str
    """A debit is positive."""

    @property
    def cents(self) -> int:
        return cents_from_text(self.amount)

    @property
    def debit(self) -> int | None:
        return self.cents if self.cents > 0 else None

    @property
    def credit(self) -> int | None:
        return -self.cents if self.cents < 0 else None


@dataclass(frozen=True)
class Journal:
    """The net movement of each account from one posting month's entries within fixed ranges of seq."""

    month: str
    date: str
    ranges: dict[str, list[int]]
    """For each spend chain, the first and the last seq."""
    lines: list[Line]

    @property
    def total(self) -> int:
        return sum(line.debit or 0 for line in self.lines)

    def number(self, batch: int) -> str:
        return f"VT-{self.month}-{batch:02}"


def journals_of(batch: Batch, month: str | None = None) -> list[Journal]:
    return [
        Journal(**journal | {"lines": [Line(**line) for line in journal["lines"]]})
        for journal in batch.contents["journals"]
        if month in (None, journal["month"])
    ]


def unbatched(tenant: Tenant, month: str | None = None) -> list[Journal]:
    """What the next batch would hold, of one posting month or of all."""
    setup, books, chart = current_setup(tenant), read_heads(tenant), Chart(tenant)
    sent = defaultdict[str, dict[str, int]](lambda: dict.fromkeys(SPEND_CHAINS, 0))
    for journal in (journal for batch in active_batches(tenant) for journal in journals_of(batch)):
        sent[journal.month] = {book: last for book, (_, last) in journal.ranges.items()}
    journals = []
    for each in [month] if month else months_in_use(Reader.unrestricted(tenant)):
        ranges = {book: [sent[each][book] + 1, head_seq(books, book)] for book in SPEND_CHAINS}
        net = Counter[str]()
        for debited, credited, cents in _pairs(tenant, setup, each, ranges):
            net[debited] += cents
            net[credited] -= cents
        lines = [
            Line(code, *setup.mapped(chart.accounts[code]), cents_text(cents))
            for code, cents in sorted(net.items(), key=lambda item: (item[1] < 0, item[0]))
            if cents
        ]
        if lines:
            journals.append(Journal(each, month_end_or_today(each, tenant.today()).isoformat(), ranges, lines))
    return journals


def _pairs(tenant: Tenant, setup: Setup, month: str, ranges: dict[str, list[int]]) -> Iterator[tuple[str, str, int]]:
    days = (first_day(month), last_day(month))
    entries = Entry.of(tenant).filter(ts__range=days, seq__gte=ranges["ledger"][0], seq__lte=ranges["ledger"][1])
    entries = entries.filter(usage_day__gte=first_day(setup.start) if setup.start else date.min)
    for account, cents in entries.values_list("account").annotate(Sum("amount_cents")):
        yield account, CLEARING, cents
    mirrored = of_kinds(tenant, lambda kind: kind.mirrored)
    adjustments = Adjustment.of(tenant).filter(~mirrored, ts__range=days, seq__range=ranges["adjustments"])
    adjustments = adjustments.filter(month__gte=setup.start) if setup.start else adjustments
    yield from adjustments.values_list("debit_account", "credit_account").annotate(Sum("amount_cents"))


def make_batch(tenant: Tenant, actor: Actor, *, month: str | None, status: Status) -> Batch | None:
    """Number what is not batched yet. With nothing new, nothing is written."""
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, "erp.batch", only_if_written=True) as write:
        if not (journals := unbatched(tenant, month)):
            return None
        if status.state == State.BROKEN:
            raise Refused(f"Books that fail verification are not sent to the ERP. {status.summary}", code="broken")
        content = {
            "journals": list(map(asdict, journals)),
            "settings": {name: value for name, value in asdict(current_setup(tenant)).items() if name != "mapping"},
            "tenant": tenant.slug,
            "currency": tenant.currency,
            "heads": _heads(write.books),
        }
        record = {"content": json.dumps(content, ensure_ascii=False), "made_by": actor.label, "made_at": write.now}
        seq = write.add(Batch, [record])
        write.inputs = {"month": month}
        write.result = {"batch": seq, "journals": {j.number(seq): cents_text(j.total) for j in journals}}
    return Batch.of(tenant).get(seq=seq)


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
