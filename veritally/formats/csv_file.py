"""Reading a CSV file as a stream of charges: find the header, then hand each row to its format."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TextIO

from veritally.core.errors import InvalidInput, TooLarge
from veritally.core.text import counted, printable, quoted
from veritally.formats import generic
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import CellError, Cells, Columns, Conventions, column_key
from veritally.formats.detect import SUPPORTED, detect
from veritally.formats.format import Format

MAX_LINE_CHARS = 4_000_000
MAX_LINES_ABOVE_HEADER = 50

_SEPARATORS = ",;\t|"
_TOTAL = re.compile(r"(grand |sub ?-?)?(totals?|sum):?", re.IGNORECASE)

csv.field_size_limit(MAX_LINE_CHARS)


class CsvFile:
    def __init__(self, path: Path, conventions: Conventions, format: Format | None = None) -> None:
        self._path, self._conventions = path, conventions
        self.format, self._separator, self._header_line, header = self._find_header(format)
        while not header[-1].strip():
            header.pop()
        self._columns = Columns(
            header, conventions, lambda: (cells for _, cells in self._records()), comma_separated=self._separator == ","
        )
        try:
            self._read = self.format.reader(self._columns)
        except CellError as error:
            raise _refusal(self._header_line, error) from None

    @property
    def notes(self) -> list[str]:
        """What the file holds that was not read as usage."""
        notes = []
        if self._header_line > 1:
            notes.append(f"{counted(self._header_line - 1, 'line')} above the header passed over.")
        unused = [title for index, title in enumerate(self._columns.header) if index not in self._columns.used]
        if self.format is generic.FORMAT and any(unused):
            notes.append(f"Columns not used: {', '.join(quoted(title) for title in unused[:20] if title)}.")
        return notes

    def rows(self, on_progress: Callable[[int], None] = lambda bytes_read: None) -> Iterator[Charge | Skipped]:
        """Every row below the header, except those with nothing in them."""
        read, width = self._read, len(self._columns.header)
        for line, cells in self._records(on_progress):
            try:
                if len(cells) != width:
                    self._check_width(cells)
                yield read(line, cells)
            except CellError as error:
                if not "".join(cells).strip():
                    continue
                if reason := self._why_not_usage(cells):
                    yield Skipped(reason)
                else:
                    raise _refusal(line, error) from None

    def _check_width(self, cells: Cells) -> None:
        header = self._columns.header
        shape = f"the row has {counted(len(cells), 'cell')} where the header has {len(header)}"
        if len(cells) < len(header):
            raise CellError(header[len(cells)], f"it is missing: {shape}")
        if "".join(cells[len(header) :]).strip():
            raise CellError(header[-1], f"{shape}. A value that holds the separator needs quotes around it")

    def _why_not_usage(self, cells: Cells) -> str | None:
        """Why a row that could not be read is no loss, if it is not."""
        filled = [cell.strip() for cell in cells if cell.strip()]
        if list(map(column_key, filled)) == [column_key(title) for title in self._columns.header if title]:
            return "a repeated header"
        labels = [cell for cell in filled if not re.fullmatch(r"[-+($€£ ]*[0-9][0-9.,\s]*(E.\d+)?\)?", cell)]
        if len(labels) == 1 and _TOTAL.fullmatch(labels[0]):
            return "a totals row"
        return None

    def _open(self) -> TextIO:
        # Undecodable bytes are kept, so that the cell that holds them can be named.
        return self._path.open(encoding=self._conventions.encoding, errors="surrogateescape", newline="")

    def _records(self, on_progress: Callable[[int], None] | None = None) -> Iterator[tuple[int, list[str]]]:
        with self._open() as file:
            lines = islice(_lines(file), self._header_line, None)
            reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
            line = first = self._header_line + 1
            try:
                for count, cells in enumerate(reader):
                    yield line, cells
                    line = first + reader.line_num
                    if on_progress and not count % 4096:
                        on_progress(file.buffer.tell())
            except csv.Error as error:
                cause = f"a quotation mark is not closed, or has text after it ({error})"
                raise InvalidInput(f"Line {line}: {cause}.", line=line, cause=cause) from None

    def _find_header(self, chosen: Format | None) -> tuple[Format, str, int, list[str]]:
        """The first line that a format claims, under any separator."""
        widest: tuple[int, str, list[str]] = (0, ",", [])
        with closing(self._open()) as file:
            for line, text in enumerate(islice(_lines(file), MAX_LINES_ABOVE_HEADER + 1), 1):
                for separator in _SEPARATORS:
                    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
                    keys = {column_key(cell) for cell in cells[:1000]} - {""}
                    format = (chosen if chosen.claims(keys) else None) if chosen else detect(keys)
                    if format and "\x00" not in text:
                        return format, separator, line, cells
                    if len(keys) > len(widest[2]):
                        widest = (line, separator, cells)
        line, separator, cells = widest
        if not cells:
            raise InvalidInput("The file is empty.")
        if chosen:  # Its reader will name the column that is missing.
            return chosen, separator, line, cells
        titles = ", ".join(map(quoted, cells[:8]))
        found = (
            f"its columns are {titles}{', …' if len(cells) > 8 else ''}"
            if all(cell.isprintable() for cell in cells)
            else 'it is not CSV text in UTF-8. Save it as "CSV UTF-8", or choose its encoding (--encoding)'
        )
        raise InvalidInput(
            f"Line {line}: no header was recognised: {found}. {SUPPORTED}", code="unknown_format", line=line
        )


def _lines(file: TextIO) -> Iterator[str]:
    number = 0
    try:
        while text := file.readline(MAX_LINE_CHARS + 1):
            number += 1
            if len(text) > MAX_LINE_CHARS:
                raise TooLarge(f"Line {number} is longer than {MAX_LINE_CHARS:,} characters.", line=number)
            yield text
    except UnicodeError:
        raise InvalidInput(f"The file is not {file.encoding} text after line {number}.", line=number) from None


def _refusal(line: int, error: CellError) -> InvalidInput:
    message = f'Line {line}, column "{printable(error.column)}": {error.cause}.'
    return InvalidInput(message, line=line, column=error.column, cause=error.cause)
