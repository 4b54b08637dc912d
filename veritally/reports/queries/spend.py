"""Spend month by month by account, segment or dimension: as posted, reclassified, and net."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain, groupby
from typing import Any

from django.db.models import F, QuerySet, Sum

from adjustments.models import Move
from ledger.accounts import Chart
from ledger.models import DailyBalance
from veritally.chains import engine
from veritally.core.codings import account_of, value_at
from veritally.core.days import first_day, month_of
from veritally.core.dimensions import DIMENSIONS
from veritally.reports.filters import Filters
from veritally.reports.names import ROUNDING_NAME, name_of
from veritally.reports.segments import value_label
from veritally.reports.sides import Sides
from veritally.reports.table import Column, Kind, Table, money_columns
from veritally.tenants.reader import Reader

MEASURES = {"posted": "As posted", "reclassified": "Reclassified", "net": "Net"}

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
    rounding: bool | None = None
    """Set where the key is unknown, since rounding has no agent, principal or model either."""

    @property
    def net(self) -> int:
        return self.posted + self.reclassified


def groupings(chart: Chart) -> dict[str, str]:
    """What spend can be grouped by, each with its title."""
    titles = {"account": "Account"} | {segment.key: segment.name for segment in chart.segments}
    return titles | {name: name.capitalize() for name in DIMENSIONS}


def spend_by(reader: Reader, filters: Filters, grouping: str, period_of: PeriodOf = month_of) -> list[Spend]:
    """What is on the expense accounts, ordered by label and period.

    Rounding stays with its coding and its provider, and otherwise stands alone.
    """
    apart = grouping in ("agent", "principal", "model") and filters.rounding is None
    with engine.snapshot():
        chart = Chart(reader)
        parts = [replace(filters, rounding=rounding) for rounding in (False, True)] if apart else [filters]
        rows = [row for part in parts for row in _spend(reader, chart, part, grouping, period_of)]
    return sorted((row for row in rows if row.posted or row.reclassified), key=lambda row: (row.label, row.period))


def _spend(reader: Reader, chart: Chart, filters: Filters, grouping: str, period_of: PeriodOf) -> Iterator[Spend]:
    sides, moves = Sides(reader, filters, chart.expenses()), filters.moves(reader)
    column = grouping if grouping in DIMENSIONS else "account"
    segment = None if grouping == column else chart.segment(grouping)

    def totals(days: Iterable[tuple[Any, date, int]]) -> dict[tuple[str | None, str], int]:
        sums = defaultdict[tuple[str | None, str], int](int)
        for value, day, cents in days:
            key = value_at(value, segment.place) if segment else account_of(value) if column == "account" else value
            sums[key, period_of(day)] += cents
        return sums

    moved = totals(_moved(moves.filter(position__isnull=False), sides, column))
    if column == "account" and not filters.selects_positions:
        balances = reader.of(DailyBalance).filter(filters.period("day"), sides.on("account"))
        net = totals(balances.values_list("account", "day", F("debit_cents") - F("credit_cents")))
        posted = {key: cents - moved.get(key, 0) for key, cents in net.items()}
    else:
        days = (
            filters.entries(reader).filter(sides.on("account")).values_list(column, "ts").annotate(Sum("amount_cents"))
        )
        # Accruals, contracts and expired credits are spend as posted, though they are on the adjustments chain.
        posted = totals(chain(days.iterator(), _moved(moves.filter(position=None), sides, column)))
    for key, period in posted.keys() | moved.keys():
        cents = posted.get((key, period), 0), moved.get((key, period), 0)
        if segment:
            yield Spend(key, value_label(chart, segment, key), period, *cents)
        elif key is None:
            label = ROUNDING_NAME if filters.rounding else name_of(grouping, None)
            yield Spend(None, label, period, *cents, rounding=filters.rounding)
        else:
            yield Spend(key, chart.label(key) if grouping == "account" else name_of(grouping, key), period, *cents)


def _moved(moves: QuerySet[Move], sides: Sides, column: str) -> Iterator[tuple[str | None, date, int]]:
    for side, sign in (("to_account", 1), ("from_account", -1)):
        groups = moves.filter(sides.on(side)).values_list(side if column == "account" else column, "ts")
        yield from ((key, day, sign * cents) for key, day, cents in groups.annotate(Sum("amount_cents")))


def grid_lines(rows: Iterable[Spend], grouping: str) -> list[list[Spend]]:
    """The months of each key: accounts in the order of their codes, anything else largest first, rounding last."""
    lines = [list(line) for _, line in groupby(rows, key=lambda row: row.label)]
    if grouping != "account":
        lines.sort(key=lambda line: (bool(line[0].rounding), -abs(sum(row.net for row in line))))
    return lines


def sum_of(rows: Iterable[Spend], measure: str, month: str | None = None) -> int:
    return sum(getattr(row, measure) for row in rows if month in (None, row.period))


def spend_table(rows: Sequence[Spend], grouping: str, measure: str = "net", title: str | None = None) -> Table:
    """The grid of the Spend page: one measure month by month, then all three for the whole period."""
    months = sorted({row.period for row in rows})
    headings = [f"{MEASURES[measure]} {first_day(month):%b %Y}" for month in months]
    return Table(
        "Spend by month",
        [
            Column(title or grouping.capitalize(), width=34),
            *(Column(each, Kind.MONEY, max(17, len(each) + 4)) for each in headings),
            *money_columns(*MEASURES.values()),
        ],
        [
            (line[0].label, *(sum_of(line, measure, m) for m in months), *(sum_of(line, name) for name in MEASURES))
            for line in grid_lines(rows, grouping)
        ],
    )
