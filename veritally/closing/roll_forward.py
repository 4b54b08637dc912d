"""Clearing, prepaid credits and prepaid contracts, from opening to closing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

from django.db.models import Sum

from adjustments.kinds.posted import PostedKinds
from adjustments.models import Move
from ledger.models import CLEARING, INVOICE_SOURCE, PAYABLE, PREPAID
from veritally.closing.entries import ExpiryKind, TopUpKind
from veritally.contracts.ties import prepaid_tie
from veritally.core.days import month_of
from veritally.reports.filters import Filters
from veritally.reports.table import Column, Table, money_columns
from veritally.tenants.reader import Reader

OPENING, METERED, TRUE_UP, SETTLED = "Opening", "Metered", "True-up", "Settled"
CONTRACTS, TOP_UPS, DRAWN, EXPIRED = "Contracts", "Top-ups", "Drawn down", "Expired"
PAID, EXPENSED = "Paid", "Expensed"
_PREPAID_KINDS = {TopUpKind.name: TOP_UPS, ExpiryKind.name: EXPIRED}


@dataclass(frozen=True)
class RollForward:
    """Cents, by posting date. Each row's steps add up to its closing balance, which is positive on its usual side."""

    title: str
    steps: tuple[str, ...]
    rows: list[tuple[str, list[int]]]
    """Each provider's steps, and then its closing balance."""

    @property
    def totals(self) -> list[int]:
        return [sum(figures[column] for _, figures in self.rows) for column in range(len(self.steps) + 1)]

    def table(self) -> Table:
        columns = [Column("Provider", width=24), *money_columns(*self.steps, "Closing")]
        return Table(self.title, columns, [(provider, *figures) for provider, figures in self.rows])


def clearing_roll_forward(reader: Reader, period: Filters) -> RollForward:
    """True-up includes the invoices' tax, fees and credits. Settled includes what prepaid credits paid.

    Contracts, a step only where there are some, holds months billed in arrears, and commitments bought less used.
    """
    entries = Filters(end=period.end).entries(reader).values_list("provider", "ts", "source")
    changes = [
        (provider, day, TRUE_UP if source == INVOICE_SOURCE else METERED, cents)
        for provider, day, source, cents in entries.annotate(Sum("amount_cents"))
    ]
    for move, cents in _debits(reader, period, CLEARING):
        settles = {move.from_account, move.to_account} & {PAYABLE, PREPAID}
        changes.append((move.provider, move.ts, SETTLED if settles else CONTRACTS, -cents))
    contracts = [CONTRACTS] if any(step == CONTRACTS for _, _, step, _ in changes) else []
    return _rolled("Clearing roll-forward", (METERED, *contracts, TRUE_UP, SETTLED), period, changes)


def prepaid_roll_forward(reader: Reader, period: Filters) -> RollForward:
    """A drawdown is known by its accounts, as a run posts it too. Any other kind gets a step of its own."""
    kinds, changes = PostedKinds(reader.tenant), []
    for move, cents in _debits(reader, period, PREPAID):
        kind, is_drawn = kinds.of(move), CLEARING in (move.from_account, move.to_account)
        changes.append(
            (move.provider, move.ts, DRAWN if is_drawn else _PREPAID_KINDS.get(kind.name, kind.label), cents)
        )
    steps = dict.fromkeys([TOP_UPS, DRAWN, EXPIRED, *sorted({step for _, _, step, _ in changes})])
    return _rolled("Prepaid roll-forward", tuple(steps), period, changes)


def contracts_roll_forward(reader: Reader, period: Filters) -> Table:
    """Each prepaid contract and commitment, beside its schedule's balance at the end of the period's last month."""
    month, rows = month_of(period.end or reader.tenant.today()), []
    for balance in prepaid_tie(reader.whole_books, month).balances:
        sums = Counter[str]()
        for each in (each for each in balance.postings if each.day <= (period.end or each.day)):
            step = OPENING if period.start and each.day < period.start else PAID if each.is_payment else EXPENSED
            sums[step] += each.cents if each.is_payment else -each.cents
        figures = (sums[OPENING], sums[PAID], sums[EXPENSED], sums.total(), balance.by_schedule)
        if any(figures):
            rows.append((balance.name, balance.provider, *figures, sums.total() - balance.by_schedule))
    titles = (OPENING, PAID, EXPENSED, "Closing", f"Schedule {month}", "Difference")
    columns = [Column("Contract", width=32), Column("Provider", width=18), *money_columns(*titles)]
    return Table("Prepaid contracts", columns, rows)


def _debits(reader: Reader, period: Filters, account: str) -> Iterator[tuple[Move, int]]:
    for move in Filters(end=period.end).moves(reader).filter(position=None):
        if account in (move.to_account, move.from_account):
            yield move, move.amount_cents if move.to_account == account else -move.amount_cents


def _rolled(
    title: str, movements: tuple[str, ...], period: Filters, changes: Iterable[tuple[str, date, str, int]]
) -> RollForward:
    steps, sums = (OPENING, *movements), defaultdict[str, Counter[str]](Counter)
    for provider, day, step, cents in changes:
        sums[provider][OPENING if period.start and day < period.start else step] += cents
    rows = [
        (provider, [*(sums[provider][step] for step in steps), sums[provider].total()]) for provider in sorted(sums)
    ]
    return RollForward(title, steps, [row for row in rows if any(row[1])])
