"""Typed readers for a table's columns, found by name whatever their case or spacing."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, tzinfo
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any, Self, TypeVar

from veritally.core.errors import InvalidInput
from veritally.core.text import MAX_NAME_CHARS, printable, quoted, storable
from veritally.formats import dates, numbers
from veritally.formats.charges import Findings
from veritally.formats.json_text import load_json

T = TypeVar("T")
Cells = Sequence[str]
Reader = Callable[[Cells], T]

NO_ID = frozenset({"", "none", "null", "n/a", "#n/a", "nan", "-", "--"})
_NO_VALUE = frozenset({"n/a", "n.a.", "na", "#n/a", "none", "null", "-", "--", "–", "—"})
_TRUE = frozenset({"true", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero"})
PLAIN_AMOUNT = re.compile(r"(?![1-9][0-9]{0,2}\.[0-9]{3}$)([0-9]{1,9})\.([0-9]{1,9})")
# A valid time in UTC, as programs write it. The 29th of February takes the slow way.
PLAIN_INSTANT = re.compile(
    r"20[0-9]{2}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    r"T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{3,9})?Z"
)
_ROUNDED_ID = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]+")
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class SegmentNames:
    titles: tuple[str, str]
    """Its key and its name."""
    has_value: Callable[[str], bool]


@dataclass(frozen=True)
class Conventions:
    """How to read what a source leaves unsaid."""

    currency: str = "USD"
    zone: tzinfo = UTC
    decimal_mark: str | None = None
    date_order: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    today: date | None = None
    day: date | None = None
    """The day of rows that carry none."""
    month: str | None = None
    """The month of a table that has no dates."""
    file_name: str = ""
    """Some exports give their period nowhere else."""
    services: Mapping[str, bool] = field(default_factory=dict)
    """Whether to book each of a cloud bill's services, by pattern. The last that matches decides."""
    mapping: Mapping[str, str] = field(default_factory=dict)
    """For fields of the generic table, the column that holds each. A field mapped to "" is not read."""
    constants: Mapping[str, str] = field(default_factory=dict)
    """For fields of the generic table, the value of rows that give none."""
    units: Mapping[str, str] = field(default_factory=dict)
    """What the generic table's `cost` and `tokens` are counted in."""
    month_columns: bool = False
    currency_from: str | None = None
    """`column` or `format`, where the two disagree."""
    only: Sequence[Sequence[str]] = ()
    without: Sequence[Sequence[str]] = ()
    """Each a column and a pattern. A row must match one of `only` for each column named, and none of `without`."""
    refunds: Sequence[Sequence[str]] = ()
    """The same for the generic table's rows that are refunds, though their amounts have no sign."""
    fill_down: bool = False
    """An empty date or name is that of the row above, as under a merged cell."""
    skip_lines: Collection[int] = ()
    total_rows: str | None = None
    """`skip` or `book`, for rows that look like totals and read as charges."""
    segments: Sequence[SegmentNames] = ()
    """The tenant's, in order."""


class CellError(Exception):
    def __init__(self, column: str, cause: str, option: str | None = None) -> None:
        self.column, self.cause, self.option = column, cause, option

    def refusal(self, line: int, place: str = "Line", part: str = "column") -> InvalidInput:
        where = f', {part} "{printable(self.column)}"' if self.column else ""
        message = f"{place} {line}{where}: {self.cause}."
        return InvalidInput(message, option=self.option, line=line, column=self.column, cause=self.cause)


class _Unsettled(ValueError):
    """Its arguments are the cause, and the option that would settle it."""


class Nested(str):
    """A JSON value that is neither text nor a number, standing in a row of cells."""

    MARK = "…"
    value: Any

    @classmethod
    def of(cls, value: Any) -> Self:
        cell = cls(cls.MARK)
        cell.value = value
        return cell


class Formatted(str):
    """A workbook's number whose format shows a currency."""

    currency: str

    @classmethod
    def of(cls, text: str, currency: str) -> Self:
        cell = cls(text)
        cell.currency = currency
        return cell


def is_blank(cell: str) -> bool:
    """Whether a cell is empty, or holds what people write for no value."""
    return not (text := cell.strip().lower()) or text in _NO_VALUE


def as_cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else Nested.of(value) if isinstance(value, dict | list | bool) else str(value)


@lru_cache(maxsize=4096)
def column_key(title: str) -> str:
    """`Cost (USD)` and `cost_usd` are the same column."""
    return re.sub(r"[\W_]", "", title.casefold())


def _parse_count(cell: str) -> int | None:
    return None if not cell.isdigit() and is_blank(cell) else numbers.parse_count(cell)


class Columns:
    """Builds the readers for one header. A reader takes a row's cells, and gives None for an empty cell."""

    def __init__(
        self,
        header: Cells,
        conventions: Conventions,
        findings: Findings,
        all_rows: Callable[[Sequence[str]], Iterator[Cells]] = lambda titles: iter(()),
        *,
        typed: bool = False,
        comma_separated: bool = False,
        live: bool = False,
    ) -> None:
        """`all_rows` gives some columns of every row. `typed` cells are JSON's, whose text is just as meant."""
        self.header = [storable(title).strip() for title in header]
        self.conventions, self.findings = conventions, findings
        self.used: set[int] = set()
        self.above: Sequence[Cells] = ()
        """The lines above the header."""
        self.dated: set[int] = set()
        """The columns that are read as dates."""
        self._keys = [column_key(title) for title in header]
        self.all_rows = all_rows
        self.typed, self.live = typed, live
        self._point_by_default = comma_separated or typed

    def find(self, *names: str) -> int | None:
        """The index of the first of these columns that the table has."""
        for key in map(column_key, names):
            if self._keys.count(key) > 1:
                raise CellError(self.header[self._keys.index(key)], "it is given twice")
            if key in self._keys:
                self.used.add(self._keys.index(key))
                return self._keys.index(key)
        return None

    def unused(self) -> list[str]:
        return [title for index, title in enumerate(self.header) if title and index not in self.used]

    def require(self, *names: str) -> None:
        if self.find(*names) is None:
            raise CellError(names[0], "it is missing" if self.typed else "this column is missing")

    def empty(self, *names: str) -> CellError:
        index = self.find(*names)
        return CellError(names[0] if index is None else self.header[index], "it is empty")

    def text(self, *names: str, blank: str = "") -> Reader[str | None]:
        """`blank` is a placeholder that the source writes for no value, in any letter case."""

        @lru_cache(maxsize=4096)
        def parse(cell: str) -> str | None:
            text = self._clean(cell if self.typed else cell.strip(" \xa0"))
            return None if text.lower() in ("", blank) else text

        return self._reader(names, parse, strip=False)

    def texts(self, *names: Sequence[str]) -> Reader[tuple[str | None, ...]]:
        """Several texts at once, for columns whose values come in few combinations."""
        readers = [self.text(*each) for each in names]
        indexes = [index for each in names if (index := self.find(*each)) is not None]
        if len(indexes) < 2:
            return lambda cells: tuple([read(cells) for read in readers])
        cells_of, seen = itemgetter(*indexes), dict[Any, tuple[str | None, ...]]()

        def read_all(cells: Cells) -> tuple[str | None, ...]:
            if (values := seen.get(key := cells_of(cells))) is None:
                values = tuple([read(cells) for read in readers])
                if len(seen) < 4096 and Nested.MARK not in key:
                    seen[key] = values
            return values

        return read_all

    def id(self, *names: str) -> Reader[str | None]:
        def parse(cell: str) -> str | None:
            if cell.lower() in NO_ID:
                return None
            if "+" in cell and _ROUNDED_ID.fullmatch(cell):
                raise ValueError("is an id that a spreadsheet has rounded. Import the original file")
            return self._clean(cell)

        return self._reader(names, parse)

    def count(self, *names: str) -> Reader[int | None]:
        return self._reader(names, _parse_count)

    def flag(self, *names: str) -> Reader[bool]:
        index = self.find(*names)

        def read(cells: Cells) -> bool:
            cell = "" if index is None else cells[index]
            return cell.value is True if isinstance(cell, Nested) else cell.strip().lower() in _TRUE

        return read

    def nested(self, *names: str) -> Reader[Any]:
        """Reads JSON, whether it is nested or written as text in the cell. No message quotes it: it may be a prompt."""
        index = self.find(*names)

        def read(cells: Cells) -> Any:
            cell = "" if index is None else cells[index]
            if isinstance(cell, Nested):
                return cell.value
            try:
                value = load_json(cell) if cell.strip().lower() not in NO_ID else None
                return load_json(value) if isinstance(value, str) and value[:1] in ("{", "[") else value
            except InvalidInput:
                raise CellError(self.header[index or 0], "it is not valid JSON") from None

        return read

    def amount(self, *names: str, words: frozenset[str] = frozenset()) -> Reader[tuple[int, str | None] | None]:
        """Reads nanos, and the currency if the cell names one. `words` are what the source writes for zero."""
        mark = self.conventions.decimal_mark

        def settle() -> str:
            proven = shown()
            if len(proven) == 1:
                return next(iter(proven))
            if self.live:
                raise ValueError("can be read in two ways. Write it like 1234.50")
            raise _Unsettled(
                "can be read with a decimal point or a decimal comma, and the column's other values "
                "do not settle it. Choose the decimal mark",
                "decimal_mark",
            )

        @cache
        def shown() -> set[str]:
            return self._survey(names, numbers.only_mark)

        def parse(cell: str) -> tuple[int, str | None] | None:
            if mark != "," and (plain := PLAIN_AMOUNT.fullmatch(cell)):
                return int(plain[1] + plain[2].ljust(9, "0")), None
            if cell.lower() in words:
                return 0, None
            if is_blank(cell):
                return None
            # In JSON, or where commas separate the cells, a point is decimal unless the column shows otherwise.
            if self._point_by_default and "," not in cell:
                return numbers.parse_amount(cell, mark, lambda: settle() if shown() else ".")
            return numbers.parse_amount(cell, mark, settle)

        return self._reader(names, parse)

    def moment(self, *names: str) -> Reader[datetime | None]:
        return self._reader(names, self._moment_parser(names))

    def instant(self, *names: str) -> Reader[tuple[str, str] | None]:
        """Reads the day in the tenant's zone, and the instant. A time without a zone is in the tenant's."""
        parse_moment, zone = self._moment_parser(names), self.conventions.zone
        in_utc = str(zone) == "UTC"

        def parse(cell: str) -> tuple[str, str]:
            if in_utc and PLAIN_INSTANT.fullmatch(cell):
                return cell[:10], f"{cell[:19]}.000Z" if len(cell) == 20 else f"{cell[:23]}Z"
            return dates.day_and_instant(parse_moment(cell), zone, zone)

        return self._reader(names, parse)

    def _moment_parser(self, names: Sequence[str]) -> Callable[[str], datetime]:
        @cache
        def settle() -> str:
            proven = self._survey(names, dates.only_order)
            if len(proven) == 1:
                return next(iter(proven))
            cause = "can be read in more than one order, and no other date settles it. Write it like 2026-06-30"
            raise ValueError(cause) if self.live else _Unsettled(f"{cause} or choose the date order", "date_order")

        order, index = self.conventions.date_order, self.find(*names)
        self.dated.update(() if index is None else [index])
        return lambda cell: dates.parse_moment(cell, order, settle)

    def _reader(self, names: Sequence[str], parse: Callable[[str], T], strip: bool = True) -> Reader[T | None]:
        index = self.find(*names)
        if index is None:
            return lambda cells: None
        title = self.header[index]

        def read(cells: Cells) -> T | None:
            cell = cells[index].strip() if strip else cells[index]
            try:
                return parse(cell) if cell else None
            except _Unsettled as error:
                raise CellError(title, f"{quoted(cell)} {error.args[0]}", error.args[1]) from None
            except ValueError as error:
                raise CellError(title, f"{quoted(cell)} {error}") from None

        def read_typed(cells: Cells) -> T | None:
            if type(cells[index]) is Nested:
                raise CellError(title, "it must be text or a number")
            return read(cells)

        return read_typed if self.typed else read

    def _clean(self, text: str) -> str:
        if len(text) > MAX_NAME_CHARS:
            raise ValueError(f"is longer than {MAX_NAME_CHARS} characters")
        if text.isprintable():
            return text
        if not self.typed and _UNDECODED.search(text):
            raise _Unsettled(
                'is not in the encoding expected. Save the file as "CSV UTF-8", or choose its encoding', "encoding"
            )
        return storable(text)

    def _survey(self, names: Sequence[str], proof: Callable[[str], str | None]) -> set[str]:
        """Read the whole column for what its unambiguous values prove."""
        title = self.header[self.find(*names) or 0]
        if (title, proof) not in self.findings.proven:
            prove = lru_cache(maxsize=4096)(proof)
            proofs = (prove(cell.strip()) for (cell,) in self.all_rows([title]))
            self.findings.proven[title, proof] = {proven for proven in proofs if proven}
        return self.findings.proven[title, proof]
