"""Typed readers for a table's columns, found by name whatever their case or spacing."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache, lru_cache
from typing import TypeVar

from veritally.core.text import MAX_NAME_CHARS, quoted, storable
from veritally.formats import dates, numbers

T = TypeVar("T")
Cells = Sequence[str]
Reader = Callable[[Cells], T]

_NO_ID = frozenset({"", "none", "null"})
_PLAIN_AMOUNT = re.compile(r"(?![1-9][0-9]{0,2}\.[0-9]{3}$)([0-9]{1,9})\.([0-9]{1,9})")
_ROUNDED_ID = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]+")
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Conventions:
    """How to read what a source leaves unsaid."""

    currency: str = "USD"
    zone: tzinfo = UTC
    decimal_mark: str | None = None
    date_order: str | None = None
    encoding: str = "utf-8-sig"


class CellError(Exception):
    def __init__(self, column: str, cause: str) -> None:
        self.column, self.cause = column, cause


def column_key(title: str) -> str:
    """`Cost (USD)` and `cost_usd` are the same column."""
    return re.sub(r"[\W_]", "", title.casefold())


class Columns:
    """Builds the readers for one header. A reader takes a row's cells, and gives None for an empty cell."""

    def __init__(
        self,
        header: Cells,
        conventions: Conventions,
        all_rows: Callable[[], Iterator[Cells]],
        *,
        typed: bool = False,
        comma_separated: bool = False,
    ) -> None:
        """`typed` cells come from JSON, where text is exactly what the sender meant."""
        self.header = [storable(title).strip() for title in header]
        self.conventions = conventions
        self.used: set[int] = set()
        self._keys = [column_key(title) for title in header]
        self._all_rows = all_rows
        self._typed = typed
        self._point_by_default = comma_separated or typed

    def find(self, *names: str) -> int | None:
        """The index of the first of these columns that the table has."""
        for key in map(column_key, names):
            if self._keys.count(key) > 1:
                raise CellError(self.header[self._keys.index(key)], "two columns have this name")
            if key in self._keys:
                self.used.add(self._keys.index(key))
                return self._keys.index(key)
        return None

    def require(self, *names: str) -> None:
        if self.find(*names) is None:
            raise CellError(names[0], "this column is missing")

    def empty(self, *names: str) -> CellError:
        index = self.find(*names)
        return CellError(names[0] if index is None else self.header[index], "it is empty")

    def text(self, *names: str, blank: str = "") -> Reader[str | None]:
        """`blank` is a placeholder that the source writes for no value."""

        @lru_cache(maxsize=4096)
        def parse(cell: str) -> str | None:
            text = self._clean(cell if self._typed else cell.strip(" \xa0"))
            return None if text in ("", blank) else text

        return self._reader(names, parse, strip=False)

    def id(self, *names: str) -> Reader[str | None]:
        def parse(cell: str) -> str | None:
            if cell.lower() in _NO_ID:
                return None
            if "+" in cell and _ROUNDED_ID.fullmatch(cell):
                raise ValueError("is an id that a spreadsheet has rounded. Import the original file")
            return self._clean(cell)

        return self._reader(names, parse)

    def count(self, *names: str) -> Reader[int | None]:
        def parse(cell: str) -> int:
            plain = len(cell) < 16 and cell.isascii() and cell.isdigit()
            return int(cell) if plain else numbers.parse_count(cell)

        return self._reader(names, parse)

    def amount(self, *names: str) -> Reader[tuple[int, str | None] | None]:
        """Reads nanos, and the currency if the cell names one."""
        mark = self.conventions.decimal_mark

        def settle() -> str:
            proven = shown()
            if len(proven) == 1:
                return next(iter(proven))
            if self._typed:
                raise ValueError("can be read in two ways. Write it like 1234.50")
            raise ValueError(
                "can be read with a decimal point or a decimal comma, and the column's other values "
                'do not settle it. Choose the decimal mark (--decimal-mark "." or ",")'
            )

        @cache
        def shown() -> set[str]:
            return self._survey(names, numbers.only_mark)

        def parse(cell: str) -> tuple[int, str | None]:
            if mark != "," and (plain := _PLAIN_AMOUNT.fullmatch(cell)):
                return int(plain[1] + plain[2].ljust(9, "0")), None
            # In JSON, or where commas separate the cells, a point is decimal unless the column shows otherwise.
            if self._point_by_default and "," not in cell:
                return numbers.parse_amount(cell, mark, lambda: settle() if shown() else ".")
            return numbers.parse_amount(cell, mark, settle)

        return self._reader(names, parse)

    def moment(self, *names: str) -> Reader[datetime | None]:
        @cache
        def settle() -> str:
            proven = self._survey(names, dates.only_order)
            if len(proven) == 1:
                return next(iter(proven))
            raise ValueError(
                "can be read day first or month first, and no other date settles it. Write it like 2026-06-30"
                + ("" if self._typed else " or choose the date order (--date-order dmy or mdy)")
            )

        order = self.conventions.date_order
        return self._reader(names, lambda cell: dates.parse_moment(cell, order, settle))

    def _reader(self, names: Sequence[str], parse: Callable[[str], T], strip: bool = True) -> Reader[T | None]:
        index = self.find(*names)
        if index is None:
            return lambda cells: None
        title = self.header[index]

        def read(cells: Cells) -> T | None:
            cell = cells[index].strip() if strip else cells[index]
            try:
                return parse(cell) if cell else None
            except ValueError as error:
                raise CellError(title, f"{quoted(cell)} {error}") from None

        return read

    def _clean(self, text: str) -> str:
        if len(text) > MAX_NAME_CHARS:
            raise ValueError(f"is longer than {MAX_NAME_CHARS} characters")
        if text.isprintable():
            return text
        if not self._typed and _UNDECODED.search(text):
            raise ValueError(
                'is not in the encoding expected. Save the file as "CSV UTF-8", or choose its encoding (--encoding)'
            )
        return storable(text)

    def _survey(self, names: Sequence[str], proof: Callable[[str], str | None]) -> set[str]:
        """Read the whole column for what its unambiguous values prove."""
        index = self.find(*names) or 0
        prove = lru_cache(maxsize=4096)(proof)
        proofs = (prove(cells[index].strip()) for cells in self._all_rows() if len(cells) > index)
        return {proven for proven in proofs if proven}
