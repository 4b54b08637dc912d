"""Reading a table as a stream of charges: find the header, then hand each row to its format."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from veritally.core.errors import InvalidInput
from veritally.core.text import counted, quoted
from veritally.formats import generic
from veritally.formats.charges import Charge, Findings, Skipped
from veritally.formats.columns import CellError, Cells, Columns, Conventions, column_key
from veritally.formats.detect import detect, unknown_table
from veritally.formats.format import Format, TableFormat
from veritally.formats.readers.csv_grid import CsvGrid
from veritally.formats.readers.sheet_grid import SheetGrid
from veritally.formats.readers.totals import Totals

MAX_LINES_ABOVE_HEADER = 50

Grid = CsvGrid | SheetGrid

_TOTALS_ROW = "a totals row"


class Header(NamedTuple):
    grid: Grid
    line: int
    titles: list[str]
    format: TableFormat | None
    """None if no format claims any line. The header is then the line that looks most like one."""


def find_header(grids: Sequence[Grid], conventions: Conventions, chosen: TableFormat | None) -> Header:
    """The first line that a format claims, in any of these readings of one table."""
    mapped = {column_key(title) for title in conventions.mapping.values() if title}
    best, most = Header(grids[0], 0, [], None), 0
    for line, readings in enumerate(zip(*(grid.top(MAX_LINES_ABOVE_HEADER + 1) for grid in grids), strict=True), 1):
        for grid, cells in zip(grids, readings, strict=True):
            keys = {column_key(cell[:200]) for cell in cells[:1000]} - {""}
            format: TableFormat | None
            if mapped and mapped <= keys:
                format = generic.FORMAT
            else:
                format = (chosen if chosen.claims(keys) else None) if chosen else detect(keys)
            if format and "\x00" not in "".join(cells):
                return Header(grid, line, cells, format)
            # Rows of data are as wide as their header, but begin some cells with a digit.
            if (words := sum(not key[0].isdigit() for key in keys) + (len(keys) > 1)) > most:
                best, most = Header(grid, line, cells, None), words
    return best


class TableSource:
    def __init__(self, header: Header, conventions: Conventions, chosen: TableFormat | None) -> None:
        self._grid, self._header_line, self.header = header.grid, header.line, list(header.titles)
        if not self.header:
            raise InvalidInput("The file is empty, or has no header.")
        table = header.format or chosen  # A chosen format's reader will name the column that is missing.
        if table is None:
            if all(cell.replace("\t", "").isprintable() for cell in self.header):
                raise unknown_table(header.line, self.header)
            raise InvalidInput(
                f'Line {header.line}: this is not CSV text in UTF-8. Save it as "CSV UTF-8" or xlsx, '
                "or choose its encoding.",
                option="encoding",
            )
        while not self.header[-1].strip():
            self.header.pop()
        self.format: Format = table
        self.findings = Findings()
        self._columns = Columns(
            self.header, conventions, self.findings, self._all_rows, comma_separated=self._grid.point_by_default
        )
        if header.line > 1:
            self.findings.note("title_lines", f"{counted(header.line - 1, 'line')} above the header passed over.")
        try:
            for title in filter(None, conventions.mapping.values() if table is generic.FORMAT else ()):
                self._columns.require(title)
            self._read = table.reader(self._columns)
        except CellError as error:
            raise error.refusal(header.line) from None
        if table is generic.FORMAT and (unused := self._columns.unused()):
            self.findings.note("not_used", f"Columns not used: {', '.join(map(quoted, unused[:20]))}.")

    def rows(self) -> Iterator[Charge | Skipped]:
        """Every row below the header, except those with nothing in them."""
        read, grid, width, totals = self._read, self._grid, len(self.header), Totals(self.findings)
        for line, cells in grid.rows(self._header_line):
            try:
                if len(cells) != width:
                    self._fit(cells)
                if grid.last_line:
                    self._check_quotes(line, cells, grid.last_line)
                row = read(line, cells)
            except CellError as error:
                if not "".join(cells).strip():
                    continue
                if not (reason := self._why_not_usage(line, cells, totals)):
                    raise error.refusal(line) from None
                row = Skipped(reason)
            if type(row) is Charge and (nanos := row.nanos):
                text = "".join(cells).lower()
                if ("total" in text or "sum" in text or "gesamt" in text) and totals.sums_others(line, cells, nanos):
                    row = Skipped(_TOTALS_ROW)
                else:
                    totals.nanos += nanos
            yield from row if isinstance(row, list) else [row]

    def _all_rows(self, titles: Sequence[str]) -> Iterator[Cells]:
        indexes = [self._columns.header.index(title) for title in titles]
        for _, cells in self._grid.rows(self._header_line):
            if len(cells) > max(indexes):
                yield [cells[index] for index in indexes]

    def _fit(self, cells: list[str]) -> None:
        header = self._columns.header
        shape = f"the row has {counted(len(cells), 'cell')} where the header has {len(header)}"
        if isinstance(self._grid, SheetGrid):  # A sheet stores no empty cells, and a note beside it shifts nothing.
            cells += [""] * (len(header) - len(cells))
        elif len(cells) < len(header):
            raise CellError(header[len(cells)], f"it is missing: {shape}")
        elif "".join(cells[len(header) :]).strip():
            raise CellError(header[-1], f"{shape}. A value that holds the separator needs quotes around it")

    def _check_quotes(self, line: int, cells: Cells, last_line: list[str]) -> None:
        """Two stray quotation marks make one cell of the rows between them, and the last of those still reads."""
        swallowed = None
        if len(last_line) == len(cells) and self.format is generic.FORMAT:
            with suppress(CellError):
                swallowed = self._read(line, last_line)
        if swallowed:
            title = next(title for title, cell in zip(self.header, cells, strict=False) if re.search("[\r\n]", cell))
            raise CellError(title, "a stray quotation mark makes one cell of it and the rows below")

    def _why_not_usage(self, line: int, cells: Cells, totals: Totals) -> str | None:
        """Why a row that could not be read is no loss, if it is not."""
        filled = [cell.strip() for cell in cells if cell.strip()]
        if list(map(column_key, filled)) == [column_key(title) for title in self._columns.header if title]:
            return "a repeated header"
        return _TOTALS_ROW if totals.is_bare_total(line, filled) else None
