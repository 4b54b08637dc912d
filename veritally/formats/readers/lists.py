"""The small lists that people upload, such as a people list, a driver or invoices: CSV or xlsx, read whole."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, TypeVar

from veritally.core.days import month_of
from veritally.core.errors import InvalidInput, Note, TooLarge
from veritally.core.text import counted, quoted
from veritally.formats import dates, numbers
from veritally.formats.charges import Findings
from veritally.formats.columns import CellError, Cells, Columns, Conventions, Formatted, column_key
from veritally.formats.readers.csv_grid import SEPARATORS, CsvGrid
from veritally.formats.readers.sheet_grid import SheetGrid, sheets
from veritally.formats.readers.table_source import MAX_LINES_ABOVE_HEADER
from veritally.formats.readers.totals import label_in
from veritally.formats.titles import month_named

MAX_LIST_BYTES = 10 << 20
MAX_UNPACKED_BYTES = 200 << 20
MAX_LIST_ROWS = 100_000
MAX_LIST_COLUMNS = 250

T = TypeVar("T")
Titles = Sequence[str]
"""The titles that one column may have, the usual one first."""

_NOT_A_LIST = (b"%PDF", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")
_NOT_A_MONTH = "is not a month. Write it like 2026-06 or Jun 2026"


@dataclass(frozen=True)
class Row:
    """Each reader takes the titles that its column may have, and gives None for an empty cell or a missing column."""

    line: int
    cells: Cells
    _list: "UploadedList"

    def text(self, *titles: str) -> str | None:
        return self._read(Columns.text, titles)

    def amount(self, *titles: str) -> tuple[int, str | None] | None:
        """In nanos, with the currency that the cell or its number format names. See `numbers.stands_for`."""
        if (found := self._read(Columns.amount, titles)) is None:
            return None
        cell = self.cells[self._list.columns.find(*titles) or 0]
        return found[0], found[1] or (cell.currency if isinstance(cell, Formatted) else None)

    def day(self, *titles: str, or_month: bool = False) -> date | None:
        """With `or_month`, a month stands for its first day."""
        if or_month and (month := _bare_month(self.text(*titles) or "")):
            return date.fromisoformat(f"{month}-01")
        moment = self._read(Columns.moment, titles)
        return moment.date() if moment else None

    def month(self, *titles: str) -> str | None:
        """`YYYY-MM`. A day stands for its month."""
        text = self.text(*titles)
        if text is None or (month := _bare_month(text)):
            return text and month
        if month_named(text) and not any(map(str.isdigit, text)):
            raise self.refusal(f"{quoted(text)} has no year. Write it like Jun 2026", *titles)
        if not (dates.is_date(text) or numbers.is_figure(text)):
            raise self.refusal(f"{quoted(text)} {_NOT_A_MONTH}", *titles)
        return month_of(self.required(self.day, *titles))

    def required(self, read: Callable[..., T | None], *titles: str) -> T:
        """As in `row.required(row.month, "month")`."""
        if (value := read(*titles)) is None:
            raise self.refusal("it is empty", *titles)
        return value

    def refusal(self, cause: str, *titles: str) -> InvalidInput:
        """An error that names this line and, if titles are given, their column."""
        column = (self._list.title(*titles) or titles[0]) if titles else ""
        return CellError(column, cause.removesuffix(".")).refusal(self.line)

    def _read(self, kind: Callable[..., Callable[[Cells], T]], titles: Titles) -> T:
        try:
            read: Callable[[Cells], T] = self._list.reader(kind, titles)
            return read(self.cells)
        except CellError as error:
            cause = 'it is not text in UTF-8. Save the file as "CSV UTF-8" or xlsx' if error.option else error.cause
            raise CellError(error.column, cause).refusal(self.line) from None


class UploadedList:
    def __init__(self, grid: CsvGrid | SheetGrid, header_line: int, header: Cells) -> None:
        titles = list(header)
        while not titles[-1].strip():
            titles.pop()
        if len(titles) > MAX_LIST_COLUMNS:
            raise TooLarge(f"A list has at most {MAX_LIST_COLUMNS} columns.")
        self.header_line = header_line
        self.columns = Columns(
            titles, Conventions(), Findings(), self._cells_under, comma_separated=grid.point_by_default, live=True
        )
        self.header = self.columns.header
        self.notes: list[Note] = []
        """Which lines were passed over, for the person who uploaded it."""
        self._readers: dict[tuple[Any, ...], Any] = {}
        self.above = [cell[:500] for cells in grid.top(header_line - 1) for cell in cells if cell.strip()]
        """The text above the header, which may name a year or a unit."""
        self.point_by_default = grid.point_by_default
        self.all_rows = list(self._filled_rows(grid))
        """With the totals and notes, for a reader that checks them itself."""
        self.rows = self._without_totals(self.all_rows)

    def title(self, *titles: str) -> str | None:
        """How the file spells the first of these columns that it has."""
        try:
            index = self.columns.find(*titles)
        except CellError as error:
            raise error.refusal(self.header_line) from None
        return None if index is None else self.header[index]

    def unused(self) -> list[str]:
        """The titles that nothing has asked for."""
        return self.columns.unused()

    @cached_property
    def month_columns(self) -> dict[str, str]:
        """The title of each column that stands for a month, by that month."""
        return self.columns_by_month()

    def columns_by_month(self, with_year: Callable[[int], str] | None = None) -> dict[str, str]:
        """`with_year` gives the month that a title without a year stands for, from its number."""
        orders = set(filter(None, map(dates.only_order, self.header)))

        def settle() -> str:
            if len(orders) != 1:
                raise ValueError("can be read in more than one order. Write it like Jun 2026")
            return next(iter(orders))

        found: dict[str, str] = {}
        for title in filter(_is_of_a_month, self.header):
            try:
                if any(map(str.isdigit, title)):
                    month = _bare_month(title) or month_of(dates.parse_moment(title, None, settle))
                elif with_year and (named := month_named(title)):
                    month = with_year(named[1])
                else:
                    raise ValueError("has no year. Write it like Jun 2026")
                if month in found:
                    raise ValueError(f"is the same month as {quoted(found[month])}")
                found[month] = title
            except ValueError as error:
                raise CellError(title, f"its title {error}").refusal(self.header_line) from None
        return found

    def refusal(self, cause: str) -> InvalidInput:
        """An error that names the header's line."""
        return CellError("", cause.removesuffix(".")).refusal(self.header_line)

    def reader(self, kind: Callable[..., Any], titles: Titles) -> Any:
        if (key := (kind, *titles)) not in self._readers:
            self.title(*titles)
            self._readers[key] = kind(self.columns, *titles)
        return self._readers[key]

    def _cells_under(self, titles: Titles) -> Iterator[Cells]:
        indexes = list(map(self.header.index, titles))
        return ([row.cells[index] for index in indexes] for row in self.rows)

    def _filled_rows(self, grid: CsvGrid | SheetGrid) -> Iterator[Row]:
        width, count, keys = len(self.header), 0, list(map(column_key, self.header))
        for line, cells in grid.rows(self.header_line):
            if not "".join(cells).strip():
                continue
            row = Row(line, cells[:width] + [""] * (width - len(cells)), self)
            if (count := count + 1) > MAX_LIST_ROWS:
                raise TooLarge(f"A list has at most {MAX_LIST_ROWS:,} rows.")
            if isinstance(grid, CsvGrid) and "".join(cells[width:]).strip():
                shape = f"the row has {counted(len(cells), 'cell')} where the header has {width}"
                raise row.refusal(f"{shape}. A value that holds the separator needs quotes around it")
            if grid.last_line and len(grid.last_line) == width > 1 and "\n" in "".join(cells[:-1]):
                raise row.refusal("a stray quotation mark makes one cell of it and the rows below")
            if not all(column_key(cell) == key for cell, key in zip(row.cells, keys, strict=True)):
                yield row

    def _without_totals(self, rows: list[Row]) -> list[Row]:
        """A department may be called Total Rewards, so a total must also add up, or else end the list."""
        end, passed = len(rows), list[int]()
        while end > 1 and _is_a_note(rows[end - 1].cells[0]) and not "".join(rows[end - 1].cells[1:]).strip():
            end -= 1
        # A person may have a long name, so notes stand apart: below an empty line or a total.
        if rows[end:] and (rows[end].line > rows[end - 1].line + 1 or label_in(rows[end - 1].cells)):
            rows, passed = rows[:end], [row.line for row in rows[end:]]
        kept: list[Row] = []
        whole, run, summed = [0] * len(self.header), [0] * len(self.header), 0
        for row in rows:
            label, last = label_in(row.cells), row is rows[-1]
            if label or last:  # Adding up is slow, so it waits for a row that may be a total.
                for above in kept[summed:]:
                    figures = list(map(numbers.plainest_nanos, above.cells))
                    whole, run = ([a + b for a, b in zip(sums, figures, strict=True)] for sums in (whole, run))
                summed = len(kept)
            if kept and (label or last) and _is_a_total(row.cells, label, last, kept, (whole, run)):
                passed.append(row.line)
                run = [0] * len(self.header)
            else:
                kept.append(row)
        if passed:
            lines = ", ".join(map(str, sorted(passed)[:20])) + " and more" * bool(passed[20:])
            text = f"Passed over as a total or a note: line{'s' * bool(passed[1:])} {lines}."
            self.notes.append(Note("total_row", text))
        return kept


def read_list(data: bytes, *wanted: Titles, months_instead: Sequence[Titles] = ()) -> UploadedList:
    """The list under the first line that has each wanted column.

    Columns that are titled by months may stand in for those of `wanted` that are also in `months_instead`.
    """
    if len(data) > MAX_LIST_BYTES:
        raise TooLarge(f"A list is at most {MAX_LIST_BYTES >> 20} MB.")
    if data.startswith(_NOT_A_LIST):
        raise InvalidInput("This file is not CSV or xlsx, or it has a password. Save it as one of those.")
    if not data.startswith(b"PK\x03\x04"):
        encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        grids = [CsvGrid(lambda: io.BytesIO(data), encoding, mark) for mark in SEPARATORS]
        try:
            return _listed({"": grids}, wanted, months_instead)
        except InvalidInput as error:
            if error.option:
                raise InvalidInput('This file is not readable text. Save it as "CSV UTF-8" or xlsx.') from None
            raise
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise TooLarge("The workbook is too large once unpacked. Save the list as CSV.")
    with sheets(io.BytesIO(data)) as by_name:
        return _listed({name: [grid] for name, grid in by_name.items()}, wanted, months_instead)


def _listed(
    by_sheet: dict[str, Sequence[CsvGrid | SheetGrid]], wanted: Sequence[Titles], months_instead: Sequence[Titles]
) -> UploadedList:
    def lacking(cells: Cells) -> list[Titles]:
        keys = set(map(column_key, cells))
        absent = [titles for titles in wanted if keys.isdisjoint(map(column_key, titles))]
        by_month = months_instead and any(map(_is_of_a_month, cells))
        return [titles for titles in absent if not (by_month and titles in months_instead)]

    best = {}
    for name, grids in by_sheet.items():
        lines = [
            (grid, line, [cell[:200] for cell in cells[: MAX_LIST_COLUMNS + 1]])
            for grid in grids
            for line, cells in enumerate(grid.top(MAX_LINES_ABOVE_HEADER + 1), 1)
            if "".join(cells).strip()
        ]
        if lines:
            best[name] = min(lines, key=lambda each: (len(lacking(each[2])), len(each[2]) < 2, each[1], -len(each[2])))
    if not best:
        raise InvalidInput("The file is empty.")
    fitting = [name for name, (_, _, cells) in best.items() if not lacking(cells)]
    if fitting[1:]:
        raise InvalidInput(f"The sheets {', '.join(map(quoted, fitting[:10]))} each hold such a list. Keep one.")
    grid, line, cells = min(best.values(), key=lambda each: len(lacking(each[2])))
    if not fitting:
        missing = " and no column ".join(" or ".join(map(quoted, titles[:4])) for titles in lacking(cells))
        found = ", ".join(quoted(cell.strip()) for cell in cells[:20] if cell.strip())
        raise CellError("", f"the header has no column {missing}. It has {found}").refusal(line)
    if not (listed := UploadedList(grid, line, cells)).rows:
        raise listed.refusal("there are no rows below the header")
    return listed


def _bare_month(text: str) -> str | None:
    """The month that is written without a day."""
    named = None if re.match("[0-9]{4}-[0-9]+-", text) else month_named(re.sub("^(20..)([01].)$", r"\1-\2", text))
    return f"{named[0]}-{named[1]:02}" if named and named[0] else None


def _is_of_a_month(title: str) -> bool:
    return bool(_bare_month(title := title.strip()) or month_named(title) or dates.is_date(title))


def _is_a_note(text: str) -> bool:
    return len(text.split()) > 2


def _is_a_total(cells: Cells, label: str | None, last: bool, above: Sequence[Row], sums: Sequence[list[int]]) -> bool:
    figures = list(map(numbers.plainest_nanos, cells))
    adds_up = any(figure and figure == each[index] for index, figure in enumerate(figures) for each in sums)
    if label is None:
        return adds_up and len(above) > 1 and all(numbers.is_figure(cell) for cell in cells if cell.strip())
    if re.fullmatch(r"(grand |sub-?)?(totals?|summe|gesamt\w*):?", label, re.IGNORECASE) and last:
        return True
    emptier = sum(not cell.strip() for cell in cells) > sum(not cell.strip() for cell in above[-1].cells)
    return adds_up and (emptier or len(label.split()) == 1 or label.lower().startswith("grand "))
