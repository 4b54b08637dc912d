"""CSV text as rows of cells."""

import csv
import io
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, TYPE_CHECKING

from veritally.core.errors import InvalidInput, TooLarge

if TYPE_CHECKING:
    from _csv import Reader

MAX_ROW_CHARS = 16_000_000
SEPARATORS = ",;\t|"
_CHARS_PER_RUN = 100_000

csv.field_size_limit(MAX_ROW_CHARS)


@dataclass
class CsvGrid:
    open: Callable[[], IO[bytes]]
    encoding: str
    separator: str
    last_line: list[str] | None = None
    """When the row just given ran over several lines: its last line, read as a row of its own."""

    @property
    def point_by_default(self) -> bool:
        return self.separator == ","

    def top(self, count: int) -> Iterator[list[str]]:
        """The first lines, each read as a row whatever its quotes."""
        with self._text() as file:
            for text in islice(_lines(file), count):
                yield next(csv.reader([text], delimiter=self.separator, skipinitialspace=True), [])

    def rows(self, after: int) -> Iterator[tuple[int, list[str]]]:
        return (row for first, rows in self.runs(after) for row in enumerate(rows, first))

    def runs(self, after: int) -> Iterator[tuple[int, list[list[str]]]]:
        """Many rows at a time with the first one's line, for as long as each has a line to itself."""
        with self._text() as file:
            lines, line = islice(_lines(file), after, None), after + 1
            while some := _some(lines):
                rows, self.last_line = [], None
                with suppress(csv.Error):
                    rows = list(self._reader(some))
                if len(rows) == len(some):
                    yield line, rows
                    line += len(rows)
                else:
                    line = yield from self._one_by_one(chain(some, lines), line, until=line + len(some))

    def _one_by_one(
        self, lines: Iterator[str], line: int, until: int
    ) -> Generator[tuple[int, list[list[str]]], None, int]:
        """Returns the line after the last row."""
        text, chars = "", 0

        def counted() -> Iterator[str]:
            nonlocal text, chars
            for text in lines:
                chars += len(text)
                if chars > MAX_ROW_CHARS:
                    raise TooLarge(f"Line {line} begins a row longer than {MAX_ROW_CHARS:,} characters.", line=line)
                yield text

        reader, first = self._reader(counted()), line
        try:
            while line < until:
                cells = next(reader)
                last, chars = first + reader.line_num - 1, 0
                self.last_line = None if last == line else text.rstrip("\r\n").split(self.separator)
                yield line, [cells]
                line = last + 1
        except csv.Error as error:
            cause = f"a quotation mark is not closed, or has text after it ({error})"
            raise InvalidInput(f"Line {line}: {cause}.", line=line, cause=cause) from None
        return line

    def _reader(self, lines: Iterable[str]) -> "Reader":
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)

    @contextmanager
    def _text(self) -> Iterator[io.TextIOWrapper]:
        # Undecodable bytes are kept, so that the cell that holds them can be named.
        with io.TextIOWrapper(self.open(), self.encoding, "surrogateescape", newline="") as file:
            yield file


def _some(lines: Iterator[str]) -> list[str]:
    some, chars = [], 0
    for text in lines:
        some.append(text)
        if (chars := chars + len(text)) > _CHARS_PER_RUN:
            break
    return some


def _lines(file: io.TextIOWrapper) -> Iterator[str]:
    number = 0
    try:
        while text := file.readline(MAX_ROW_CHARS + 1):
            number += 1
            if len(text) > MAX_ROW_CHARS:
                raise TooLarge(f"Line {number} is longer than {MAX_ROW_CHARS:,} characters.", line=number)
            yield text
    except UnicodeError:
        message = f"The file is not {file.encoding} text after line {number}. Choose its encoding."
        raise InvalidInput(message, option="encoding", line=number) from None
