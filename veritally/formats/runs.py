"""Reading many rows at once, a column at a time, which takes half the time.

It only ever confirms. A run with anything unusual in it is read again row by row, and that way alone names a fault.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from veritally.formats.charges import Charge, ChargeColumns, Skipped
from veritally.formats.columns import Cells, Reader
from veritally.formats.format import RowReader

T = TypeVar("T")


class Run:
    """Rows of one width and of plain text, with no line break in any cell."""

    def __init__(self, first_line: int, rows: Sequence[Cells]) -> None:
        self.lines, self.rows = range(first_line, first_line + len(rows)), rows
        self.columns: list[tuple[str, ...]] = list(zip(*rows, strict=True))

    def all(self, value: T) -> tuple[T, ...]:
        return (value,) * len(self.rows)

    def each(self, read: Reader[T]) -> tuple[T, ...]:
        return tuple(map(read, self.rows))

    def fields(self, read: Reader[Any]) -> list[tuple[Any, ...]] | None:
        """A column for each of the values that it gives, unless a row has none."""
        return None if None in (values := self.each(read)) else list(zip(*values, strict=True))


RunReader = Callable[[Run], ChargeColumns | None]
"""It gives what the rows give one by one. Otherwise it gives None, or raises CellError."""


@dataclass(frozen=True)
class WithRuns:
    """A RowReader that can read a run too. One that wraps it cannot, unless it says so itself."""

    row: RowReader
    run: RunReader

    def __call__(self, line: int, cells: Cells) -> Charge | Skipped | list[Charge | Skipped]:
        return self.row(line, cells)
