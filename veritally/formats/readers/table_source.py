"""Reading a table as a stream of charges: find the header, then hand each row to its format."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from veritally.core.errors import InvalidInput
from veritally.core.money import rounded_text
from veritally.core.text import counted, quoted, storable
from veritally.formats import dates, generic, numbers
from veritally.formats.charges import Charge, ChargeColumns, Read, Skipped
from veritally.formats.columns import CellError, Cells, Columns, Conventions, column_key
from veritally.formats.detect import detect
from veritally.formats.format import RowReader, TableFormat
from veritally.formats.mapping import CONSTANTS
from veritally.formats.own_values import with_own_values
from veritally.formats.readers.csv_grid import CsvGrid
from veritally.formats.readers.parquet_grid import ParquetGrid
from veritally.formats.readers.sheet_grid import SheetGrid
from veritally.formats.readers.source import SAMPLE_ROWS, Source
from veritally.formats.readers.totals import label_in, may_be_total, may_have_total
from veritally.formats.readers.unknown import is_a_charge, unknown_table
from veritally.formats.runs import Run, RunReader, WithRuns
from veritally.formats.titles import month_named

MAX_LINES_ABOVE_HEADER = 50

Grid = CsvGrid | SheetGrid | ParquetGrid

_TOTALS_ROW = "a totals row"
_TEXTS_KEPT = 200
_FIGURE_AT_END = re.compile(r"(.{1,100}?)[:=] *(\S{1,30}(?: \S{1,3})?)")


class Header(NamedTuple):
    grid: Grid
    line: int
    titles: list[str]
    format: TableFormat | None
    """None if no format claims any line. The header is then the line that looks most like one."""


def find_header(grids: Sequence[Grid], conventions: Conventions, chosen: TableFormat | None) -> Header:
    """The first line that a format claims, in any of these readings of one table."""
    best, most = Header(grids[0], 0, [], None), 0
    for line, readings in enumerate(zip(*(grid.top(MAX_LINES_ABOVE_HEADER + 1) for grid in grids), strict=True), 1):
        for grid, cells in zip(grids, readings, strict=True):
            titles = [cell[:200] for cell in cells[:1000]]
            keys = set(map(column_key, titles)) - {""}
            format: TableFormat | None
            if conventions.month_columns:  # A title above the table may name a month too, so the likeliest line wins.
                format = None
            elif generic.is_described(titles, conventions) and (conventions.mapping or not detect(keys, titles)):
                format = None if is_a_charge(titles) else generic.FORMAT
            else:
                format = (chosen if chosen.claims(keys) else None) if chosen else detect(keys, titles)
            if format and "\x00" not in "".join(cells):
                return Header(grid, line, cells, format)
            # Rows of data are as wide as their header, but begin some cells with a digit.
            months = 0 if is_a_charge(titles) else sum(map(bool, map(month_named, titles)))
            if (
                words := sum(not key[0].isdigit() for key in keys) + (len(keys) > 1) + 2 * months * (months > 1)
            ) > most:
                best, most = Header(grid, line, cells, None), words
    described = conventions.month_columns and generic.is_described(best.titles, conventions)
    return best._replace(format=generic.FORMAT) if described else best


class TableSource(Source):
    def __init__(self, header: Header, conventions: Conventions, chosen: TableFormat | None) -> None:
        super().__init__(conventions)
        self._grid, self._header_line, self.header = header.grid, header.line, list(header.titles)
        while self.header and not self.header[-1].strip():
            self.header.pop()
        self.titles = [storable(title).strip() for title in self.header]
        self.is_text = isinstance(self._grid, CsvGrid)
        self._above: Cells = ()
        """The last row that was a charge."""
        # A chosen format's reader will name the column that is missing.
        self._table = self.format = header.format or chosen or generic.FORMAT
        self.known = bool(header.format or (chosen and chosen is not generic.FORMAT))
        self._columns = Columns(
            self.header, conventions, self.findings, self.columns, comma_separated=self._grid.point_by_default
        )

    def columns(self, titles: Sequence[str]) -> Iterator[Cells]:
        indexes = [self.titles.index(title) for title in titles]
        for _, cells in self._grid.rows(self._header_line):
            if isinstance(self._grid, SheetGrid):
                self._fit(cells)
            if len(cells) > max(indexes):
                yield [cells[index] for index in indexes]

    def _rows(self) -> Iterator[Read]:
        """Every row below the header, except those with nothing in them."""
        read, why_unwanted, filling = self._reader(), self._why_unwanted(self.titles), self._to_fill_down()
        read_row, grid = read.row if isinstance(read, WithRuns) else read, self._grid
        if isinstance(grid, CsvGrid) and isinstance(read, WithRuns) and not (why_unwanted or filling or self.on_charge):
            for line, rows in grid.runs(self._header_line):
                if columns := self._plain_run(read.run, line, rows):
                    yield columns
                else:
                    yield from self._one_by_one(read_row, enumerate(rows, line), None, [])
        else:
            yield from self._one_by_one(read_row, grid.rows(self._header_line), why_unwanted, filling)
        self._note_totals()

    def _plain_run(self, read: RunReader, line: int, rows: list[list[str]]) -> ChargeColumns | None:
        """If it is far down a long file, and all its rows are charges that cannot be totals."""
        if len(self.sample) < SAMPLE_ROWS or len(rows) == 1 or set(map(len, rows)) != {len(self.header)}:
            return None
        run, columns = Run(line, rows), None
        if not may_have_total(run, self._above):
            with suppress(CellError):
                columns = read(run)
        if columns:
            self.totals.add_plain(columns.currency, columns.nanos)
            self._above = rows[-1]
        return columns

    def _one_by_one(
        self,
        read: RowReader,
        lines: Iterable[tuple[int, list[str]]],
        why_unwanted: Callable[[int, Cells], str | None] | None,
        filling: list[int],
    ) -> Iterator[Charge | Skipped]:
        grid, width, totals, sums, sample = self._grid, len(self.header), self.totals, self.totals.sums, self.sample
        quickly = not (why_unwanted or self.on_charge)
        for line, cells in lines:
            try:
                if len(cells) != width:
                    self._fit(cells)
                if filling:
                    _fill(cells, self._above, filling)
                if grid.last_line:
                    self._check_quotes(read, line, cells, grid.last_line)
                row = read(line, cells)
            except CellError as error:
                if "".join(cells).strip():
                    yield from self._unread(line, cells, error, why_unwanted and why_unwanted(line, cells))
                continue
            # Most rows are a plain charge far down a long file, and can be told to be no total with little work.
            if quickly and len(sample) >= SAMPLE_ROWS and type(row) is Charge and not may_be_total(cells, self._above):
                sums[row.currency] += row.nanos or 0
                totals.rows += 1
                self._above = cells
                yield row
                continue
            if "".join(cells).strip():
                rows = row if isinstance(row, list) else [row]
                kept = self._sorted_out(line, cells, self._above, rows, why_unwanted and why_unwanted(line, cells))
                if len(sample) < SAMPLE_ROWS or kept is not rows:
                    self._keep(line, cells, kept)
                self._above = cells if isinstance(kept[0], Charge) else self._above
                yield from kept

    def _reader(self) -> RowReader:
        if not self.header:
            raise InvalidInput("The file is empty, or has no header.")
        if not self.known:
            raise self._unknown()
        if self._header_line > 1:
            self.findings.note("title_lines", f"{counted(self._header_line - 1, 'line')} above the header passed over.")
        self._columns.above = list(self._grid.top(self._header_line - 1))
        try:
            for title in filter(None, self.conventions.mapping.values() if self.format is generic.FORMAT else ()):
                if self._columns.find(title) is None:
                    raise CellError(title, "this column is missing", "map")
            read = with_own_values(self._columns, self._table)
        except CellError as error:
            self._sample_unread()
            raise error.refusal(self._header_line) from None
        if self.format is generic.FORMAT and (unused := self._columns.unused()):
            self.findings.note("not_used", f"Columns not used: {', '.join(map(quoted, unused[:20]))}.")
        for line, cells in enumerate(self._columns.above, 1):
            self._read_text(line, cells)
        self.texts += [title for title in self._columns.unused() if len(title.split()) > 3 and "in" in title.split()]
        return read

    def _to_fill_down(self) -> list[int]:
        fields = self.findings.fields if self.conventions.fill_down else {}
        titles = [title for field, title in fields.items() if field in ("date", "month", *CONSTANTS)]
        return list(map(self.titles.index, [*titles, *self.findings.segment_titles] if fields else ()))

    def _unknown(self) -> InvalidInput:
        if not all(cell.replace("\t", "").replace("\n", "").isprintable() for cell in self.header):
            self.titles = []
            return InvalidInput(
                f'Line {self._header_line}: this is not CSV text in UTF-8. Save it as "CSV UTF-8" or xlsx, '
                "or choose its encoding.",
                option="encoding",
            )
        self._sample_unread()
        return unknown_table(self._header_line, self.titles, [row.cells for row in self.sample], self.conventions)

    def _sample_unread(self) -> None:
        with suppress(InvalidInput):
            for line, cells in islice(self._grid.rows(self._header_line), SAMPLE_ROWS):
                if "".join(cells).strip():
                    self._keep(line, cells, ())

    def _sorted_out(
        self, line: int, cells: Cells, above: Cells, rows: list[Charge | Skipped], unwanted: str | None
    ) -> list[Charge | Skipped]:
        """These very rows, unless they are a total or the user has left them out."""
        charges, totals = [row for row in rows if isinstance(row, Charge)], self.totals
        nanos = sum(row.nanos or 0 for row in rows)
        is_total = totals.is_total(line, cells, above, nanos) if nanos else False
        if is_total is None and (unwanted or not charges):
            totals.doubtful[-1:] = [total for total in totals.doubtful[-1:] if total.line != line]
        if is_total or (is_total is None and self.conventions.total_rows == "skip"):
            return [Skipped(_TOTALS_ROW)]
        if is_total is False or self.conventions.total_rows == "book":
            booked = [] if unwanted else charges
            for charge in booked:
                totals.sums[charge.currency] += charge.nanos or 0
            totals.left_out += nanos - sum(charge.nanos or 0 for charge in booked)
            totals.rows += bool(nanos or charges)
        if unwanted:
            return [Skipped(unwanted)]
        for charge in charges if self.on_charge else ():
            self.on_charge(charge, cells)  # type: ignore[misc]
        if not (charges or nanos) and len(self.texts) < _TEXTS_KEPT and sum(map(bool, cells)) == 1:
            self.texts.append("".join(cells))
        return rows or [Skipped("a row without amounts")]

    def _unread(self, line: int, cells: Cells, error: CellError, unwanted: str | None) -> Iterator[Skipped]:
        """A row that cannot be read is no loss if it is a header, a total or a note."""
        filled = [cell.strip() for cell in cells if cell.strip()]
        if list(map(column_key, filled)) == [column_key(title) for title in self.titles if title]:
            reason: str | None = "a repeated header"
        elif unwanted:
            reason = unwanted
            self.totals.left_out += sum(map(numbers.plainest_nanos, self._costs_in(cells)[:1]))
        elif self.totals.is_stated_total(line, cells, self._costs_in(cells)):
            reason = _TOTALS_ROW
        else:
            reason = "a note or a heading" if self._is_a_note(cells, filled) else None
            self._read_text(line, filled if reason else ())
        if reason:
            self._keep(line, cells, [Skipped(reason)])
            yield Skipped(reason)
        else:
            self._set_aside(line, cells, error.refusal(line))

    def _costs_in(self, cells: Cells) -> Cells:
        """Where the cost has a column of its own, the totals of other columns say nothing about it."""
        fields = self.findings.fields
        if len(cells) < len(self.header):
            return cells[::-1]
        if "cost" in fields:
            return [cells[self.titles.index(fields["cost"])]]
        return [cell for title, cell in zip(self.titles, cells, strict=False) if title not in fields.values()][::-1]

    def _is_a_note(self, cells: Cells, filled: list[str]) -> bool:
        """It has no figure and no date where one belongs, and is not the stump of a row that was cut short."""
        dated = [cells[index].strip() for index in self._columns.dated if index < len(cells)]
        in_words = len(filled[0].split()) > 1 or filled[0].endswith(":")
        if any(map(numbers.is_figure, filled)) or any(
            re.match(r"[0-9]+[-/.][0-9]", cell) for cell in (*dated, filled[0])
        ):
            return False
        if any(map(dates.is_date, dated)) or any(len(re.findall("[,;\t|][-0-9]", cell)) > 1 for cell in filled):
            return False
        return in_words or (len(filled) == 1 and len(cells) >= len(self.header))

    def _read_text(self, line: int, cells: Cells) -> None:
        """A line around the table may name its currency or its unit, or state its total."""
        filled = [cell.strip()[:500] for cell in cells if cell.strip()]
        if filled and len(self.texts) < _TEXTS_KEPT:
            self.texts.append(" ".join(filled))
            parts = stated.groups() if (stated := _FIGURE_AT_END.fullmatch(",".join(filled))) else filled
            if len(parts) == 2 and not re.fullmatch("20[0-9]{2}", parts[1]) and not _counts_other(parts[0]):
                self.totals.is_stated_total(line, parts, parts[1:])

    def _note_totals(self) -> None:
        self.totals.finish()
        for total in self.totals.missed[:5]:
            cause = f"this total is not the sum of its rows, which is {rounded_text(total.sum_above)}"
            self.findings.note("total_differs", f"Line {total.line}: {cause}.")
        for total in self.totals.doubtful[:5] if self.conventions.total_rows else ():
            outcome = "left out" if self.conventions.total_rows == "skip" else "booked as a charge"
            self.findings.note("total_row", f"Line {total.line} may be a total, and is {outcome}.", "total_rows")

    def _fit(self, cells: list[str]) -> None:
        header = self.titles
        shape = f"the row has {counted(len(cells), 'cell')} where the header has {len(header)}"
        if isinstance(self._grid, SheetGrid):  # A sheet stores no empty cells, and a note beside it shifts nothing.
            cells += [""] * (len(header) - len(cells))
        elif len(cells) < len(header):
            raise CellError(header[len(cells)], f"it is missing: {shape}")
        elif "".join(cells[len(header) :]).strip():
            raise CellError(header[-1], f"{shape}. A value that holds the separator needs quotes around it")

    def _check_quotes(self, read: RowReader, line: int, cells: Cells, last_line: list[str]) -> None:
        """Two stray quotation marks make one cell of the rows between them, and the last of those still reads."""
        swallowed = None
        if len(last_line) == len(cells) and self.format is generic.FORMAT:
            with suppress(CellError):
                swallowed = read(line, last_line)
        if swallowed:
            title = next(title for title, cell in zip(self.header, cells, strict=False) if re.search("[\r\n]", cell))
            cause = "a stray quotation mark makes one cell of it and the rows below"
            raise CellError(title, cause).refusal(line)


def _fill(cells: list[str], above: Cells, places: list[int]) -> None:
    """Only a row with a figure and no label is a charge, to be filled."""
    if above and any(map(numbers.is_figure, cells)) and not label_in(cells):
        for place in places:
            cells[place] = cells[place].strip() or above[place]


def _counts_other(label: str) -> bool:
    return bool(
        re.search(
            "rows|records|lines|count|calls|requests|tokens|users|seats|budget|last|prev|prior", label, re.IGNORECASE
        )
    )
