"""The trial balance."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from django.db.models import Sum

from ledger.accounts import Chart
from ledger.models import CLEARING, DailyBalance, Segment
from veritally.chains import engine
from veritally.core.codings import account_of, value_at
from veritally.core.hashing import gl_label
from veritally.core.money import cents_text
from veritally.reports.filters import Filters, listed
from veritally.reports.segments import segment_columns
from veritally.reports.sides import Sides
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
    segments: Mapping[str, str | None] = field(default_factory=dict, kw_only=True)
    """Where the account is split, this part's values."""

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
        about: dict[str, Any] = {"code": self.code, "name": self.name, "type": self.type}
        about |= {"segments": dict(self.segments)} if self.segments else {}
        return about | {name: cents_text(amount) for name, amount in cents.items()}


def trial_balance(reader: Reader, filters: Filters, by: Sequence[Segment] = ()) -> list[Balance]:
    """Every account that the filter selects: its codings together, or apart by the values of these segments."""
    with engine.snapshot():
        chart, sides, during = Chart(reader), Sides(reader, filters), _sides(reader, filters)
        before: dict[str, list[int]] = {}
        if filters.start:
            before = _sides(reader, replace(filters, start=None, end=filters.start - timedelta(days=1)))
    sums: dict[str, dict[tuple[str | None, ...], list[int]]] = {}
    for coding in filter(sides.__contains__, {*during, *before}):
        (debited, credited), (debit, credit) = before.get(coding, (0, 0)), during.get(coding, (0, 0))
        values = tuple(value_at(coding, segment.place) for segment in by)
        cents = sums.setdefault(account_of(coding), {}).setdefault(values, [0, 0, 0])
        cents[:] = cents[0] + debited - credited, cents[1] + debit, cents[2] + credit
    shown = [account.code for account in chart.bearers()] if filters.by_segment else chart.accounts
    unused = {tuple(filters.segments.get(segment.key) for segment in by): [0, 0, 0]}
    balances, keys = [], [segment.key for segment in by]
    for code in [account_of(filters.account)] if filters.account else sorted({*shown, *sums}):
        account, parts = chart.accounts.get(code), sums.get(code, unused)
        name, type = (account.name, account.type) if account else ("Unknown account", "")
        for values in sorted(parts, key=lambda values: [(value is None, value) for value in values]):
            balances.append(Balance(code, name, type, *parts[values], segments=dict(zip(keys, values, strict=True))))
    return balances


def parse_split(reader: Reader, keys: str | Iterable[str] | None) -> list[Segment]:
    """The segments to split the accounts by."""
    return list(dict.fromkeys(map(Chart(reader).segment, listed(keys)))) if keys else []


def balances_json(reader: Reader, filters: Filters, by: Sequence[Segment] = ()) -> dict[str, Any]:
    return {
        "currency": reader.tenant.currency,
        "accounts": [balance.as_json() for balance in trial_balance(reader, filters, by)],
    }


def total_of(balances: Iterable[Balance]) -> Balance:
    opening, debit, credit = map(sum, zip((0, 0, 0), *((b.opening, b.debit, b.credit) for b in balances), strict=True))
    return Balance("", "Total", "", opening, debit, credit)


def _sides(reader: Reader, filters: Filters) -> dict[str, list[int]]:
    """Each coding's debits and credits in the period."""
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


def trial_balance_table(balances: Iterable[Balance], by: Sequence[Segment] = ()) -> Table:
    names = [Column("Account", width=12), Column("Name", width=30)]
    figures = money_columns("Opening", "Debits", "Credits", "Closing")
    return Table(
        "Trial balance",
        [*names, *segment_columns(by, [*names, *figures]), *figures],
        [(b.code, b.name, *b.segments.values(), b.opening, b.debit, b.credit, b.closing) for b in balances],
    )
