"""The records of a JSON or JSON Lines source, in flat memory, with any envelope around them removed."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import ijson

from veritally.core.errors import InvalidInput, TooLarge
from veritally.core.text import quoted
from veritally.formats import size_limits
from veritally.formats.charges import Findings
from veritally.formats.json_text import load_json

MAX_RECORD_BYTES = 32 << 20
MAX_DEPTH = 900
IDLE = "(a bucket without results)"
"""The key that marks a record as a vendor's period in which nothing happened."""

_ENVELOPES = ("data", "resourceSpans", "batches", "items", "records", "rows", "events", "results", "result", "usage")
_ABOUT_AMOUNTS = re.compile("currency|unit", re.IGNORECASE)
_MORE = "The last page here says that more follow. Import those too."


class JsonRecords:
    """Iterating gives each record with its number: its line in JSON Lines, or else its place in the array."""

    def __init__(
        self, file: IO[bytes], findings: Findings, on_bad_line: Callable[[int, InvalidInput], None] | None = None
    ) -> None:
        self._file, self._findings, self._on_bad_line = file, findings, on_bad_line
        self._size, self._more = file.seek(0, 2), False
        self.texts: dict[str, None] = {}
        file.seek(0)
        self._start = 3 if file.read(3) == codecs.BOM_UTF8 else 0
        self.by_line = self._has_a_value_to_a_line()

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        self._file.seek(self._start)
        if self.by_line:
            values = self._lines()
        elif self._size <= MAX_RECORD_BYTES // 8:
            values = enumerate(self._opened(load_json(self._file.read())), 1)
        else:
            values = enumerate(self._streamed(), 1)
        for number, value in values:
            for record in _results(value):
                yield number, record
        if self._more:
            self._findings.note("more_pages", _MORE)

    def _has_a_value_to_a_line(self) -> bool:
        """Indented JSON never has two lines that begin with a brace, the first of them complete."""
        self._file.seek(self._start)
        lines = filter(bytes.strip, iter(lambda: self._file.readline(MAX_RECORD_BYTES + 1), b""))
        first = next(lines, b"")
        whole, first = len(first) <= MAX_RECORD_BYTES, first.strip()
        if not (whole and (second := next(lines, b"").strip())):
            return False
        if first[:1] + first[-1:] in (b"{}", b"[]") and second[:1] not in (b",", b"]"):
            return True
        return first[:1] != b"[" and len(first) > 1 and second[:1] + second[-1:] == b"{}" and first[-1:] != b"["

    def _lines(self) -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(iter(lambda: self._file.readline(MAX_RECORD_BYTES + 1), b""), 1):
            if len(line) > MAX_RECORD_BYTES:
                raise TooLarge(f"Line {number} is longer than {MAX_RECORD_BYTES >> 20} MB.", line=number)
            try:
                values = self._opened(load_json(line.rstrip(), number)) if not line.isspace() else []
            except InvalidInput as error:
                if not error.details.get("line"):
                    error = error.within(f"Line {number}", line=number)
                if self._on_bad_line is None:
                    raise error from None
                self._on_bad_line(number, error)
            else:
                yield from ((number, value) for value in values)

    def _opened(self, document: Any) -> list[Any]:
        if isinstance(document, dict):
            name = next((name for name in document if name in _ENVELOPES and type(document[name]) is list), None)
            if name and not document.keys() & {"start_time", "starting_at", "model", "id", "cost"}:
                self._more = document.get("has_more") is True
                self._describe(document, name)
                return list(document[name])
            if document.keys() == {"trace"}:  # Tempo's second API.
                return self._opened(document["trace"])
        return document if isinstance(document, list) else [document]

    def _describe(self, envelope: dict[str, Any], rows: str) -> None:
        """What stands beside the rows may give their currency or unit, or hold more money."""
        for name, value in envelope.items():
            members = value.items() if type(value) is dict else [(name, value)]
            said = (f"{key} {each}"[:100] for key, each in members if _ABOUT_AMOUNTS.search(key) and type(each) is str)
            self.texts.update(dict.fromkeys(said if len(self.texts) < 20 else ()))
            if name != rows and type(value) is list and value and type(value[0]) is dict:
                self._findings.note("not_used", f"The list {quoted(name)} beside its rows is not read.")

    def _streamed(self) -> Iterator[Any]:
        """The items of a large array, be it the document or its envelope's, built one at a time."""
        source, depth, items_at, key, whole = _Bounded(self._file), 0, None, None, ijson.ObjectBuilder()
        item, values = ijson.ObjectBuilder(), 0
        try:
            for event, value in ijson.basic_parse(source):
                values += event not in ("map_key", "end_map", "end_array")
                if values > size_limits.MAX_VALUES:
                    raise size_limits.too_many_values()
                depth -= event in ("end_map", "end_array")
                if items_at is not None and depth >= items_at:
                    item.event(event, value)
                    if depth == items_at and event not in ("start_map", "start_array"):
                        yield item.value
                        item, source.since_record, values = ijson.ObjectBuilder(), 0, 0
                elif event == "start_array" and (depth == 0 or (depth == 1 and key in _ENVELOPES)):
                    items_at, whole = depth + 1, None
                else:
                    items_at, key = None, value if event == "map_key" else key
                    self._more |= depth == 1 and key == "has_more" and value is True
                    if whole:
                        whole.event(event, value)
                depth += event in ("start_map", "start_array")
                if depth > MAX_DEPTH:
                    raise TooLarge("The JSON is nested too deeply.")
        except (ijson.JSONError, ValueError, ArithmeticError):  # Its message quotes the text, which may be a prompt.
            raise InvalidInput(f"This is not valid JSON, shortly before byte {self._file.tell():,}.") from None
        if whole:
            yield whole.value


@dataclass
class _Bounded:
    file: IO[bytes]
    since_record: int = 0

    def read(self, size: int) -> bytes:
        data = self.file.read(size)
        self.since_record += len(data)
        if self.since_record > MAX_RECORD_BYTES + size:
            raise TooLarge(f"One record of the JSON is larger than {MAX_RECORD_BYTES >> 20} MB.")
        return data


def _results(value: Any) -> Iterator[Any]:
    """A vendor's bucket becomes one flat record for each of its results, named as in the vendor's CSV."""
    if type(value) is dict and "starting_at" in value and "results" not in value:
        yield _analytics_row(value)
        return
    if not (
        type(value) is dict and type(value.get("results")) is list and value.keys() & {"start_time", "starting_at"}
    ):
        yield value
        return
    period = {name: each for name, each in value.items() if name not in ("results", "object")}
    if not value["results"]:
        yield period | {IDLE: True}
    for result in value["results"]:
        if not isinstance(result, dict):
            yield result
            continue
        flat = period | _flat(result)
        if str(result.get("object")).startswith("organization.costs"):
            flat.setdefault("amount_value", None)
        yield flat


def _analytics_row(row: dict[str, Any]) -> dict[str, Any]:
    """Anthropic's analytics give a row for each group, with its cost or its usage in an object."""
    if type(row.get("cost")) is dict:
        return _flat(_flat(row))
    if type(row.get("usage")) is dict and type(row.get("group")) is dict:
        return _flat({name: row.get(name) for name in ("starting_at", "ending_at")} | row["group"] | row["usage"])
    return row


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, member in record.items():
        flat |= {f"{name}_{inner}": each for inner, each in member.items()} if type(member) is dict else {name: member}
    return flat
