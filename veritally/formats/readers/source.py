"""A source of charges, whatever holds it: the rows that the user wants, and a sample of them as they were read."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from veritally.core.errors import InvalidInput
from veritally.core.patterns import matches
from veritally.core.text import counted, quoted
from veritally.formats.charges import LEFT_OUT, Charge, ChargeColumns, Findings, Read, Skipped
from veritally.formats.columns import Cells, Conventions, Formatted, column_key
from veritally.formats.format import Format
from veritally.formats.readers.totals import Totals

SAMPLE_ROWS = 1000
MAX_BAD_ROWS = 50
_CELLS_KEPT, _CHARS_KEPT = 200, 200


class SampleRow(NamedTuple):
    line: int
    cells: Cells
    """Under the source's header, with long texts cut short."""
    read: Sequence[Charge | Skipped] = ()
    error: InvalidInput | None = None


class Source(ABC):
    format: Format
    header: list[str]
    """The column titles, or the fields of the first record."""
    known: bool
    """If no format fits, `rows` fills the sample and then refuses."""
    is_text = False
    """Whether it is CSV, and so has an encoding to choose."""

    def __init__(self, conventions: Conventions) -> None:
        self.conventions, self.findings, self.totals = conventions, Findings(), Totals()
        self.sample: list[SampleRow] = []
        """The first rows, and later ones that are bad, left out, totals or notes."""
        self.titles: list[str] = []
        """What the sample's cells stand under."""
        self.texts: list[str] = []
        """The titles and notes around the table."""
        self.sheet: str | None = None
        self.sheets: dict[str, Source] = {}
        """Every sheet of its workbook that has a table."""
        self.on_charge: Callable[[Charge, Cells], None] | None = None
        self._bad: list[InvalidInput] = []
        self._unseen_lines = set(conventions.skip_lines)

    def rows(self) -> Iterator[Charge | Skipped]:
        for read in self.rows_and_runs():
            yield from read.charges() if isinstance(read, ChargeColumns) else [read]

    def rows_and_runs(self) -> Iterator[Read]:
        yield from self._rows()
        self._refuse_bad_rows()
        if self._unseen_lines:
            raise InvalidInput(f"It has no row on line {min(self._unseen_lines)} to leave out.", option="skip_line")

    @abstractmethod
    def _rows(self) -> Iterator[Read]: ...

    @abstractmethod
    def columns(self, titles: Sequence[str]) -> Iterator[Cells]:
        """These cells of every row, read again from the start."""

    def _keep(
        self, line: int, cells: Cells, read: Sequence[Charge | Skipped], error: InvalidInput | None = None
    ) -> None:
        if len(self.sample) < 2 * SAMPLE_ROWS or error:
            kept = [cell if type(cell) is Formatted else cell[:_CHARS_KEPT] for cell in cells[:_CELLS_KEPT]]
            self.sample.append(SampleRow(line, kept, read, error))
        if len(self.sample) >= SAMPLE_ROWS:
            self._refuse_bad_rows()

    def _set_aside(self, line: int, cells: Cells, error: InvalidInput) -> None:
        """A bad row refuses the file, but only once the preview has its rows and the other bad ones near it."""
        self._bad.append(error)
        self._keep(line, cells, (), error)
        if len(self._bad) >= MAX_BAD_ROWS or error.option:
            self._refuse_bad_rows()

    def _refuse_bad_rows(self) -> None:
        if not self._bad:
            return
        first, lines = self._bad[0], list(dict.fromkeys(error.details["line"] for error in self._bad))
        if first.option:
            raise first
        more, where = counted(len(lines) - 1, "more row"), ", ".join(map(str, lines[1:]))
        others = f"{more} cannot be read, on line{'s' * bool(lines[2:])} {where}. " * bool(lines[1:])
        advice = f"Correct {'them' if others else 'the row'}, or leave {'them' if others else 'it'} out."
        raise InvalidInput(f"{first.message} {others}{advice}", option="skip_line", lines=lines, **first.details)

    def _why_unwanted(self, titles: Sequence[str]) -> Callable[[int, Cells], str | None] | None:
        """What tells why a row is left out, if the user has left any out."""
        conventions, keys = self.conventions, list(map(column_key, titles))
        if not (conventions.skip_lines or conventions.only or conventions.without):
            return None
        lines, patterns = set(conventions.skip_lines), defaultdict[tuple[str, bool], list[str]](list)
        for wanted, filters in ((True, conventions.only), (False, conventions.without)):
            for title, pattern in filters:
                if not any(column_key(each) == column_key(title) for each in (*titles, *self.header)):
                    raise InvalidInput(
                        f"It has no column {quoted(title)} to choose rows by.", option="only" if wanted else "without"
                    )
                patterns[column_key(title), wanted].append(pattern)

        def why(line: int, cells: Cells) -> str | None:
            if line in lines:
                self._unseen_lines.discard(line)
                return LEFT_OUT
            by_key = dict(zip(keys, cells, strict=False))
            for (key, wanted), some in patterns.items():
                if any(matches(pattern, by_key.get(key, "").strip()) for pattern in some) != wanted:
                    return "a row that the filter leaves out"
            return None

        return why
