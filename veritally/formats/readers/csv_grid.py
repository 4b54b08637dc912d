"""CSV text as rows of cells."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import IO

from veritally.core.errors import InvalidInput, TooLarge

MAX_ROW_CHARS = 16_000_000
SEPARATORS = ",;\t|"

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
        text, chars = "", 0

        def counted(lines: Iterator[str]) -> Iterator[str]:
            nonlocal text, chars
            for text in lines:
                chars += len(text)
                if chars > MAX_ROW_CHARS:
                    raise TooLarge(f"Line {line} begins a row longer than {MAX_ROW_CHARS:,} characters.", line=line)
                yield text

        with self._text() as file:
            lines = counted(islice(_lines(file), after, None))
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
            line = after + 1
            try:
                for cells in reader:
                    last, chars = after + reader.line_num, 0
                    self.last_line = None if last == line else text.rstrip("\r\n").split(self.separator)
                    yield line, cells
                    line = last + 1
            except csv.Error as error:
                cause = f"a quotation mark is not closed, or has text after it ({error})"
                raise InvalidInput(f"Line {line}: {cause}.", line=line, cause=cause) from None

    @contextmanager
    def _text(self) -> Iterator[io.TextIOWrapper]:
        # Undecodable bytes are kept, so that the cell that holds them can be named.
        with io.TextIOWrapper(self.open(), self.encoding, "surrogateescape", newline="") as file:
            yield file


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
