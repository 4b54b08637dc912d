"""Reading JSON records as charges. Each record is a row whose header is its own keys."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import IO, Any

from veritally.core.errors import InvalidInput
from veritally.core.text import quoted
from veritally.formats import generic, tree
from veritally.formats.charges import Charge, ChargeColumns, Findings, Skipped
from veritally.formats.columns import CellError, Cells, Columns, Conventions, Nested, as_cell, column_key
from veritally.formats.detect import detect_record
from veritally.formats.format import Format, OnError, Record, RowReader, TableFormat, TreeFormat, bucket_period
from veritally.formats.own_values import with_own_values
from veritally.formats.readers.json_records import IDLE, JsonRecords
from veritally.formats.readers.source import SAMPLE_ROWS, Source
from veritally.formats.readers.unknown import unknown_table
from veritally.formats.runs import Run, WithRuns
from veritally.formats.vendors import anthropic_cost_report, openai_cost

_RECORDS_TO_DETECT_FROM = 400
_MAX_TITLES = 200
_LEAST_RUN = 20


def read_records(
    format: Format,
    records: Iterable[tuple[int, Any]],
    conventions: Conventions,
    findings: Findings,
    on_error: OnError,
    all_rows: Callable[[Sequence[str]], Iterator[Cells]] | None = None,
) -> Iterator[Charge | Skipped]:
    """Without `all_rows` the records are live traffic, which has no other rows or options to settle a doubt."""

    def objects() -> Iterator[tuple[int, Record]]:
        for number, record in records:
            if isinstance(record, dict):
                yield number, record
            else:
                on_error(number, CellError("", "it must be a JSON object"))

    if isinstance(format, TreeFormat):
        yield from format.read(objects(), conventions, findings, on_error)
    elif isinstance(format, TableFormat):
        unused: dict[str, None] = {}

        @lru_cache(maxsize=256)
        def reader_for(keys: tuple[str, ...]) -> RowReader:
            columns = Columns(
                keys, conventions, findings, all_rows or (lambda _: iter(())), typed=True, live=not all_rows
            )
            read = with_own_values(columns, format)
            if len(unused) < 20:
                unused.update(dict.fromkeys(columns.unused()))
            return read.row if isinstance(read, WithRuns) else read

        for number, record in objects():
            try:
                if IDLE in record:
                    start = tree.moment(record, "start_time", "starting_at")
                    yield Skipped("", bucket_period(start, None)[0] if start else None, rows=0)
                else:
                    row = reader_for(tuple(record))(number, list(map(as_cell, record.values())))
                    yield from row if isinstance(row, list) else [row]
            except CellError as error:
                on_error(number, error)
        if format is generic.FORMAT:
            _note_unused(findings, unused)


def read_as_run(items: Sequence[Any], conventions: Conventions, findings: Findings) -> ChargeColumns | None:
    """A live batch of the generic table's records, if all have the same fields and are plain."""
    if len(items) < _LEAST_RUN or set(map(type, items)) != {dict} or len(set(map(tuple, items))) > 1:
        return None
    rows = [list(item.values()) for item in items]
    if set(map(type, chain.from_iterable(rows))) != {str}:
        rows = [list(map(as_cell, row)) for row in rows]
    text = "".join(chain.from_iterable(rows))
    if IDLE in items[0] or "\n" in text or Nested.MARK in text:
        return None
    columns = Columns(list(items[0]), conventions, findings, typed=True, live=True)
    with suppress(CellError):
        read = with_own_values(columns, generic.FORMAT)
        if isinstance(read, WithRuns) and (charges := read.run(Run(1, rows))):
            _note_unused(findings, set(columns.unused()))
            return charges
    return None


def _note_unused(findings: Findings, fields: Collection[str]) -> None:
    if fields:
        findings.note("not_used", f"Fields not used: {', '.join(map(quoted, sorted(fields)[:20]))}.")


class JsonSource(Source):
    def __init__(self, open: Callable[[], IO[bytes]], file: IO[bytes], conventions: Conventions, chosen: Format | None):
        """`file` is read once for the charges. `open` gives the same bytes again, to survey a column."""
        super().__init__(conventions)
        self._open, self._records, self.header = open, JsonRecords(file, self.findings), []
        self._record: Record = {}
        detected = self._detected(chosen)
        self.format, self.known = detected or generic.FORMAT, detected is not None

    def _detected(self, chosen: Format | None) -> Format | None:
        fallback: Format = generic.FORMAT
        mapped = {column_key(title) for title in self.conventions.mapping.values() if title}
        for _, record in islice(self._records, _RECORDS_TO_DETECT_FROM):
            if isinstance(record, dict) and IDLE in record:
                fallback = openai_cost.FORMAT if "start_time" in record else anthropic_cost_report.FORMAT
            elif isinstance(record, dict):
                self.header = self.header or list(record)
                described = generic.is_described(list(record), self.conventions)
                if (described or mapped & set(map(column_key, record))) and detect_record(record) in (
                    None,
                    generic.FORMAT,
                ):
                    return generic.FORMAT
                if format := chosen or detect_record(record):
                    return format
        return None if self.header else chosen or fallback

    def columns(self, titles: Sequence[str]) -> Iterator[Cells]:
        with self._open() as file:
            for _, record in JsonRecords(file, Findings()):
                if isinstance(record, dict):
                    by_key = {column_key(name): value for name, value in record.items()}
                    yield [as_cell(by_key.get(column_key(title))) for title in titles]

    def _rows(self) -> Iterator[Charge | Skipped]:
        if not self.known:
            raise self._unknown()
        left_out: list[Skipped] = []
        number, is_table = 0, isinstance(self.format, TableFormat)
        why_unwanted = self._why_unwanted(self.header)

        def wanted() -> Iterator[tuple[int, Any]]:
            nonlocal number
            for number, record in self._records:
                self._record = record
                if why_unwanted and (reason := why_unwanted(number, self._cells(self.header))):
                    left_out.append(Skipped(reason))
                    self._keep(number, self._cells() if is_table else (), left_out[-1:])
                else:
                    yield number, record

        def set_aside(number: int, error: CellError) -> None:
            refusal = error.refusal(number, "Line" if self._records.by_line else "Item", "field")
            self._set_aside(number, self._cells() if is_table else (), refusal)

        for row in read_records(self.format, wanted(), self.conventions, self.findings, set_aside, self.columns):
            if len(self.sample) < SAMPLE_ROWS and (isinstance(row, Charge) or (is_table and row.rows)):
                self._keep(row.line if isinstance(row, Charge) else number, self._cells() if is_table else (), [row])
            if self.on_charge and isinstance(row, Charge):
                self.on_charge(row, self._cells())
            if left_out:
                yield from left_out
                left_out.clear()
            yield row
        yield from left_out
        self.texts += self._records.texts
        for title in filter(None, self.conventions.mapping.values() if self.format is generic.FORMAT else ()):
            if self.sample and column_key(title) not in map(column_key, self.findings.fields.values()):
                raise InvalidInput(f"No record has the field {quoted(title)}.", option="map", columns=self.titles)

    def _unknown(self) -> InvalidInput:
        first: Record = {}
        for number, record in islice(self._records, SAMPLE_ROWS):
            self._record, first = record, first or (record if isinstance(record, dict) else {})
            self._keep(number, self._cells(), ())
        return unknown_table(1, self.titles, [row.cells for row in self.sample], self.conventions, first)

    def _cells(self, titles: Sequence[str] | None = None) -> Cells:
        """The record being read, under these titles or under all that the sample has met."""
        record = self._record if isinstance(self._record, dict) else {}
        if titles is None:
            titles = self.titles
            titles += [name for name in record if name not in titles][: _MAX_TITLES - len(titles)]
        return [as_cell(record.get(title)) for title in titles]
