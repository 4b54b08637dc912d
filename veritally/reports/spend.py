"""Spend month by month along one dimension: as posted, reclassified, and net."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date

from django.db.models import F, Sum

from adjustments.models import Move
from ledger.accounts import Chart
from ledger.models import DailyBalance, Entry
from veritally.chains import engine
from veritally.core.days import month_of
from veritally.reports.filters import DIMENSIONS, Filters
from veritally.reports.table import Column, Table, money_columns
from veritally.tenants.models import Tenant

GROUPINGS = ("account", *DIMENSIONS)

PeriodOf = Callable[[date], str]


@dataclass(frozen=True)
class Spend:
    """Cents, by posting date, so that it ties to the trial balance."""

    key: str | None
    label: str
    period: str
    """A month, or a day."""
    posted: int
    reclassified: int

    @property
    def net(self) -> int:
        return self.posted + self.reclassified


def spend_by(tenant: Tenant, filters: Filters, grouping: str, period_of: PeriodOf = month_of) -> list[Spend]:
    """Ordered by label and period."""
    with engine.snapshot():
        chart = Chart(tenant)
        moved = _totals(period_of, _moved(tenant, filters, grouping))
        if grouping == "account" and not filters.scope:
            codes = [account.code for account in chart.expenses() if filters.account in (None, account.code)]
            days = DailyBalance.of(tenant).filter(filters.period("day"), account__in=codes)
            net = _totals(period_of, days.values_list("account", "day", F("debit_cents") - F("credit_cents")))
            posted = {key: cents - moved.get(key, 0) for key, cents in net.items()}
        else:
            entries = Entry.of(tenant).filter(filters.period(), **filters.scope)
            entries = entries.filter(account=filters.account) if filters.account else entries
            posted = _totals(period_of, entries.values_list(grouping, "ts").annotate(Sum("amount_cents")).iterator())

    def label(key: str | None) -> str:
        return f"(no {grouping})" if key is None else chart.label(key) if grouping == "account" else key

    rows = [
        Spend(key, label(key), period, posted.get((key, period), 0), moved.get((key, period), 0))
        for key, period in posted.keys() | moved.keys()
    ]
    return sorted(
        (row for row in rows if row.posted or row.reclassified),
        key=lambda row: (row.label, row.key is None, row.period),
    )


def _moved(tenant: Tenant, filters: Filters, grouping: str) -> Iterator[tuple[str | None, date, int]]:
    moves = Move.of(tenant).filter(filters.period(), **filters.scope)
    for side, sign in (("to_account", 1), ("from_account", -1)):
        on_side = moves.filter(**{side: filters.account}) if filters.account else moves
        groups = on_side.values_list(side if grouping == "account" else grouping, "ts")
        yield from ((key, day, sign * cents) for key, day, cents in groups.annotate(Sum("amount_cents")))


def _totals(period_of: PeriodOf, days: Iterable[tuple[str | None, date, int]]) -> dict[tuple[str | None, str], int]:
    totals = defaultdict[tuple[str | None, str], int](int)
    for key, day, cents in days:
        totals[key, period_of(day)] += cents
    return totals


def spend_table(rows: Iterable[Spend], grouping: str) -> Table:
    return Table(
        "Spend by month",
        [
            Column(grouping.capitalize(), width=34),
            Column("Month", width=10),
            *money_columns("As posted", "Reclassified", "Net"),
        ],
        [(row.label, row.period, row.posted, row.reclassified, row.net) for row in rows],
    )
