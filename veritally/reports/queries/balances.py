"""The trial balance."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from django.db.models import Sum

from ledger.accounts import Chart
from ledger.models import CLEARING, DailyBalance
from veritally.chains import engine
from veritally.core.hashing import gl_label
from veritally.core.money import cents_text
from veritally.reports.filters import Filters
from veritally.reports.table import Column, Table, money_columns
from veritally.tenants.reader import Reader


@dataclass(frozen=True)
class Balance:
    """Cents. Debits and credits are the sums of the lines as chained, so a refund lowers both."""

    code: str
    name: str
    type: str
    opening: int
    debit: int
    credit: int

    @property
    def label(self) -> str:
        return gl_label(self.code, self.name)

    @property
    def movement(self) -> int:
        return self.debit - self.credit

    @property
    def closing(self) -> int:
        return self.opening + self.movement

    def as_json(self) -> dict[str, Any]:
        cents = {"opening": self.opening, "debit": self.debit, "credit": self.credit}
        cents |= {"balance": self.movement, "closing": self.closing}
        return {"code": self.code, "name": self.name, "type": self.type} | {
            name: cents_text(amount) for name, amount in cents.items()
        }


def trial_balance(reader: Reader, filters: Filters) -> list[Balance]:
    """Every account, or just the one that the filter names."""
    with engine.snapshot():
        chart, during = Chart(reader.tenant), _sides(reader, filters)
        before: dict[str, list[int]] = {}
        if filters.start:
            before = _sides(reader, replace(filters, start=None, end=filters.start - timedelta(days=1)))
    balances = []
    for code in [filters.account] if filters.account else sorted({*chart.accounts, *during, *before}):
        account, (debit, credit) = chart.accounts.get(code), before.get(code, (0, 0))
        name, type = (account.name, account.type) if account else ("Unknown account", "")
        balances.append(Balance(code, name, type, debit - credit, *during.get(code, (0, 0))))
    return balances


def balances_json(reader: Reader, filters: Filters) -> dict[str, Any]:
    return {
        "currency": reader.tenant.currency,
        "accounts": [balance.as_json() for balance in trial_balance(reader, filters)],
    }


def total_of(balances: Iterable[Balance]) -> Balance:
    opening, debit, credit = map(sum, zip((0, 0, 0), *((b.opening, b.debit, b.credit) for b in balances), strict=True))
    return Balance("", "Total", "", opening, debit, credit)


def _sides(reader: Reader, filters: Filters) -> dict[str, list[int]]:
    """Each account's debits and credits in the period."""
    sides: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
    if not filters.selects_positions:
        days = reader.of(DailyBalance).filter(filters.period("day")).values_list("account")
        return {account: sums for account, *sums in days.annotate(Sum("debit_cents"), Sum("credit_cents"))}
    entries = filters.entries(reader).values_list("account")
    moves = filters.moves(reader).values_list("to_account", "from_account")
    pairs = [(account, CLEARING, cents) for account, cents in entries.annotate(Sum("amount_cents"))]
    for debited, credited, cents in [*pairs, *moves.annotate(Sum("amount_cents"))]:
        sides[debited][0] += cents
        sides[credited][1] += cents
    return sides


def trial_balance_table(balances: Iterable[Balance]) -> Table:
    return Table(
        "Trial balance",
        [
            Column("Account", width=12),
            Column("Name", width=30),
            *money_columns("Opening", "Debits", "Credits", "Closing"),
        ],
        [(b.code, b.name, b.opening, b.debit, b.credit, b.closing) for b in balances],
    )
