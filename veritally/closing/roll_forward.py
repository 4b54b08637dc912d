"""The clearing account and the prepaid credits, provider by provider, from opening to closing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

from django.db.models import Sum

from adjustments.kinds.posted import PostedKinds
from adjustments.models import Move
from ledger.models import CLEARING, INVOICE_SOURCE, PREPAID
from veritally.closing.entries import DrawdownKind, ExpiryKind, TopUpKind
from veritally.reports.filters import Filters
from veritally.reports.table import Column, Table, money_columns
from veritally.tenants.reader import Reader

OPENING, METERED, TRUE_UP, SETTLED = "Opening", "Metered", "True-up", "Settled"
_PREPAID_STEPS = {TopUpKind.name: "Top-ups", DrawdownKind.name: "Drawn down", ExpiryKind.name: "Expired"}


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
    """True-up includes the invoices' tax, fees and credits. Settled includes what prepaid credits paid."""
    entries = Filters(end=period.end).entries(reader).values_list("provider", "ts", "source")
    changes = [
        (provider, day, TRUE_UP if source == INVOICE_SOURCE else METERED, cents)
        for provider, day, source, cents in entries.annotate(Sum("amount_cents"))
    ]
    changes += [(move.provider, move.ts, SETTLED, -cents) for move, cents in _debits(reader, period, CLEARING)]
    return _rolled("Clearing roll-forward", (METERED, TRUE_UP, SETTLED), period, changes)


def prepaid_roll_forward(reader: Reader, period: Filters) -> RollForward:
    """Any other kind that moves credits gets a step of its own."""
    kinds, changes = PostedKinds(reader.tenant), []
    for move, cents in _debits(reader, period, PREPAID):
        kind = kinds.of(move)
        changes.append((move.provider, move.ts, _PREPAID_STEPS.get(kind.name, kind.label), cents))
    steps = dict.fromkeys([*_PREPAID_STEPS.values(), *sorted({step for _, _, step, _ in changes})])
    return _rolled("Prepaid roll-forward", tuple(steps), period, changes)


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
