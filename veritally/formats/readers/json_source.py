"""Reading JSON records as charges. Each record is a row whose header is its own keys."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import IO, Any

from veritally.core.text import quoted
from veritally.formats import generic, tree
from veritally.formats.charges import Charge, Findings, Skipped
from veritally.formats.columns import CellError, Cells, Columns, Conventions, as_cell, column_key
from veritally.formats.detect import detect_record, unknown_table
from veritally.formats.format import Format, OnError, Record, RowReader, TableFormat, TreeFormat, bucket_period
from veritally.formats.readers.json_records import IDLE, JsonRecords
from veritally.formats.vendors import anthropic_cost_report, openai_cost

_RECORDS_TO_DETECT_FROM = 400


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
            read = format.reader(columns)
            if len(unused) < 20:
                unused.update(dict.fromkeys(columns.unused()))
            return read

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
        if unused and format is generic.FORMAT:
            findings.note("not_used", f"Fields not used: {', '.join(map(quoted, sorted(unused)[:20]))}.")


class JsonSource:
    def __init__(self, open: Callable[[], IO[bytes]], file: IO[bytes], conventions: Conventions, chosen: Format | None):
        """`file` is read once for the charges. `open` gives the same bytes again, to survey a column."""
        self.findings, self._conventions, self._open = Findings(), conventions, open
        self._records = JsonRecords(file, self.findings)
        self.header: list[str] = []
        self.format = self._detected(chosen)

    def _detected(self, chosen: Format | None) -> Format:
        fallback: Format = generic.FORMAT
        mapped = {column_key(title) for title in self._conventions.mapping.values() if title}
        for _, record in islice(self._records, _RECORDS_TO_DETECT_FROM):
            if isinstance(record, dict) and IDLE in record:
                fallback = openai_cost.FORMAT if "start_time" in record else anthropic_cost_report.FORMAT
            elif isinstance(record, dict):
                self.header = self.header or list(record)
                if not mapped.isdisjoint(map(column_key, record)) and detect_record(record) in (None, generic.FORMAT):
                    return generic.FORMAT
                if format := chosen or detect_record(record):
                    return format
        if self.header:
            raise unknown_table(1, self.header)
        return chosen or fallback

    def rows(self) -> Iterator[Charge | Skipped]:
        def refuse(number: int, error: CellError) -> None:
            raise error.refusal(number, "Line" if self._records.by_line else "Item", "field") from None

        return read_records(self.format, self._records, self._conventions, self.findings, refuse, self._all_rows)

    def _all_rows(self, titles: Sequence[str]) -> Iterator[Cells]:
        with self._open() as file:
            for _, record in JsonRecords(file, Findings()):
                if isinstance(record, dict):
                    by_key = {column_key(name): value for name, value in record.items()}
                    yield [as_cell(by_key.get(column_key(title))) for title in titles]
