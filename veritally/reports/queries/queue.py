"""What is waiting on an account to be reclassified, largest first."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from adjustments.position_balances import PositionBalance, Selection, position_balances
from adjustments.requests import pending, request_states
from veritally.core.codings import selects
from veritally.core.days import month_of
from veritally.core.dimensions import DIMENSIONS
from veritally.reports.filters import Filters
from veritally.reports.names import name_of
from veritally.reports.table import Column, Kind, Table
from veritally.tenants.reader import Reader


@dataclass(frozen=True)
class Waiting:
    month: str
    values: dict[str, list[str | None]]
    """The distinct values of each dimension."""
    cents: int
    requests: list[int]
    """Those that wait for approval to move some of it."""
    codings: list[str]

    @property
    def coded(self) -> str:
        return ", ".join(self.codings) if len(self.codings) < 3 else f"{len(self.codings)} codings"

    def describe(self, dimension: str) -> str:
        values = self.values[dimension]
        return name_of(dimension, values[0]) if len(values) == 1 else f"{len(values)} {dimension}s"


def queue_selection(source: str, filters: Filters, months_in_use: Iterable[str]) -> Selection | None:
    """The filter as a selection of whole usage months, or None if its period has none."""
    first, last = month_of(filters.start) if filters.start else "", month_of(filters.end) if filters.end else "9"
    months = tuple(month for month in months_in_use if first <= month <= last) if filters.start or filters.end else None
    return None if months == () else Selection(source, months or (), (filters.scope,))


def queue(reader: Reader, selection: Selection | None, grouping: str) -> list[Waiting]:
    """Net of reclassifications, by usage month and one dimension. Refunds rank by their size."""
    groups: defaultdict[tuple[str, str | None], list[PositionBalance]] = defaultdict(list)
    for balance in position_balances(reader.whole_books, selection) if selection else ():
        groups[balance.month, getattr(balance, grouping)].append(balance)
    covering = defaultdict(set)
    for state in request_states(reader.whole_books, pending(reader.whole_books)):
        for move in state.plan:
            if selection and selects(selection.account, move.from_account):
                covering[move.position, move.from_account].add(state.request.seq)
    rows = [
        Waiting(
            month,
            {name: list(dict.fromkeys(getattr(balance, name) for balance in balances)) for name in DIMENSIONS},
            sum(balance.cents for balance in balances),
            sorted({request for each in balances for request in covering.get((each.position, each.coding), ())}),
            sorted({balance.coding for balance in balances}),
        )
        for (month, _), balances in groups.items()
    ]
    return sorted(rows, key=lambda row: (-abs(row.cents), row.month))


def queue_table(rows: Iterable[Waiting], *, segmented: bool) -> Table:
    columns = [Column("Usage month"), *(Column(name.capitalize(), width=26) for name in DIMENSIONS)]
    columns += [Column("Coding", width=26)] * segmented
    return Table(
        "Waiting",
        [*columns, Column("Remaining", Kind.MONEY), Column("Requests awaiting approval", width=30)],
        [
            (
                row.month,
                *map(row.describe, DIMENSIONS),
                *[row.coded] * segmented,
                row.cents,
                ", ".join(map(str, row.requests)) or None,
            )
            for row in rows
        ],
    )
