"""The clearing account and the prepaid credits, provider by provider, from opening to closing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

from django.db.models import Sum

from adjustments.kinds import kind_of
from adjustments.models import Request
from ledger.models import CLEARING, INVOICE_SOURCE, PREPAID
from veritally.reports.filters import Filters
from veritally.reports.table import Column, Table, money_columns
from veritally.tenants.models import Tenant

OPENING, METERED, TRUE_UP, SETTLED = "Opening", "Metered", "True-up", "Settled"
_PREPAID_STEPS = {Request.Kind.TOP_UP: "Top-ups", Request.Kind.DRAWDOWN: "Drawn down", Request.Kind.EXPIRY: "Expired"}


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


def clearing_roll_forward(tenant: Tenant, period: Filters) -> RollForward:
    """True-up includes the invoices' tax, fees and credits. Settled includes what prepaid credits paid."""
    entries = Filters(end=period.end).entries(tenant).values_list("provider", "ts", "source")
    changes = [
        (provider, day, TRUE_UP if source == INVOICE_SOURCE else METERED, cents)
        for provider, day, source, cents in entries.annotate(Sum("amount_cents"))
    ]
    changes += [(provider, day, SETTLED, -cents) for provider, day, _, cents in _debits(tenant, period, CLEARING)]
    return _rolled("Clearing roll-forward", (METERED, TRUE_UP, SETTLED), period, changes)


def prepaid_roll_forward(tenant: Tenant, period: Filters) -> RollForward:
    debits = _debits(tenant, period, PREPAID)
    changes = [(provider, day, _PREPAID_STEPS[kind], cents) for provider, day, kind, cents in debits]
    return _rolled("Prepaid roll-forward", tuple(_PREPAID_STEPS.values()), period, changes)


def _debits(tenant: Tenant, period: Filters, account: str) -> Iterator[tuple[str, date, Request.Kind, int]]:
    for move in Filters(end=period.end).moves(tenant).filter(position=None):
        if account in (move.to_account, move.from_account):
            cents = move.amount_cents if move.to_account == account else -move.amount_cents
            yield move.provider, move.ts, kind_of(move.to_account, move.from_account), cents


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
