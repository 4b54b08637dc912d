"""A file as it was read: its first rows, the skipped and odd ones marked, and its totals by provider and currency."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from datetime import date, timedelta
from statistics import median_low
from typing import Any, NamedTuple, Self

from veritally.core.money import cents_text, nanos_text
from veritally.core.text import storable
from veritally.formats import generic, titles
from veritally.formats.charges import LEFT_OUT, Charge
from veritally.formats.columns import Nested, column_key
from veritally.formats.mapping import fields_read
from veritally.formats.readers.source import SAMPLE_ROWS, SampleRow, Source
from veritally.formats.readers.totals import label_in
from veritally.ingest.files.options import ImportOptions
from veritally.ingest.staging import Staged

FIRST_ROWS, MARKED_ROWS = 100, 100
MAX_COLUMNS = 40
_CHARS_SHOWN = 60
_PRIVATE = re.compile(
    r"(?!.*\b(id|tokens?|type|name|model|time|status)\b)"
    r".*\b(prompt|completion|input|output|message|request|response|reply|content|text|body|question|answer|query)s?\b.*"
)
_FAR = timedelta(days=300)


class PreviewRow(NamedTuple):
    line: int
    cells: list[str]
    day: str | None
    last_day: str | None
    """For a row that has amounts on several days."""
    amounts: list[tuple[str, str]]
    """Each an exact amount and its currency."""
    mark: str | None
    """`bad`, `held`, `odd`, `skipped` or `left out`."""
    why: str


@dataclass
class FilePreview:
    """It holds the file's text, so it is kept only as long as the file is."""

    key: str
    name: str
    options: dict[str, Any]
    """What it was read with, the remembered ones included."""
    given: dict[str, Any]
    is_known: bool = False
    can_map: bool = False
    columns: list[str] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)
    """The column that each field is read from, or is suggested to be."""
    sheet: str | None = None
    sheets: list[str] = field(default_factory=list)
    rows: list[PreviewRow] = field(default_factory=list)
    is_whole: bool = True
    may_hold_prompts: bool = False

    @classmethod
    def stored(cls, fields: dict[str, Any]) -> Self:
        preview = cls(**fields)
        preview.rows = list(map(PreviewRow._make, preview.rows))
        return preview

    @property
    def file_key(self) -> str:
        """That of its workbook, if it is one of all its sheets."""
        return self.key.partition("#")[0]

    def cut_to(self, count: int) -> None:
        kept = self.rows[:count] + [row for row in self.rows[count:] if row.mark][:count]
        self.rows, self.is_whole = kept, self.is_whole and len(kept) == len(self.rows)

    def mark_held(self, why: Mapping[int, str]) -> None:
        self.rows = [row._replace(mark="held", why=why[row.line]) if row.line in why else row for row in self.rows]

    @property
    def marks(self) -> list[dict[str, Any]]:
        return [{"line": row.line, "mark": row.mark, "why": row.why} for row in self.rows if row.mark]


def preview_of(key: str, name: str, source: Source, given: ImportOptions, options: ImportOptions) -> FilePreview:
    columns = [storable(title)[:100] for title in source.titles[:200]]
    is_generic, odd = source.format is generic.FORMAT, _Oddities(source)
    # Deeply nested JSON has no rows that a person could tell apart.
    rows = [_row(source, row, odd) for row in source.sample if row.cells or row.error]
    shown = rows[:FIRST_ROWS] + [row for row in rows[FIRST_ROWS:] if row.mark in ("bad", "left out")]
    shown += [row for row in rows[FIRST_ROWS:] if row.mark in ("odd", "skipped")][: MARKED_ROWS * is_generic]
    return FilePreview(
        key, name, asdict(options), asdict(given), source.known,
        is_generic and bool(columns), columns, _fields(source, options) if is_generic else {}, source.sheet,
        list(source.sheets), sorted(shown, key=lambda row: row.line), len(shown) == len(rows) < SAMPLE_ROWS,
        not columns or any(any(map(_is_private, columns, row.cells)) for row in source.sample),
    )  # fmt: skip


def _fields(source: Source, options: ImportOptions) -> dict[str, str]:
    read = source.findings.fields or fields_read(source.titles, options.mapping)
    if source.known or options.mapping:
        return read
    fields = titles.suggested_fields(source.titles) | read
    if "id" in fields:  # A number that comes twice is an invoice's or a customer's, not the row's.
        index = source.titles.index(fields["id"])
        ids = [cell for row in source.sample for cell in row.cells[index : index + 1] if cell.strip()]
        fields = (
            fields if len(set(ids)) == len(ids) else {name: title for name, title in fields.items() if name != "id"}
        )
    return fields


def _row(source: Source, row: SampleRow, odd: "_Oddities") -> PreviewRow:
    named = zip(source.titles[:MAX_COLUMNS], row.cells, strict=False)
    cells = [
        Nested.MARK if _is_private(title, cell) or cell.lstrip()[:1] in ("{", "[") else _shortened(cell)
        for title, cell in named
    ]
    cells += [""] * (len(source.titles[:MAX_COLUMNS]) - len(cells))
    charges = [each for each in row.read if isinstance(each, Charge)]
    sums = Counter[str]()
    for charge in charges:
        sums.update({} if charge.nanos is None else {charge.currency: charge.nanos})
    if row.error:
        mark, why = "bad", str(row.error.details.get("cause", row.error.message))
    elif row.read and not charges:
        why = getattr(row.read[0], "reason", "")
        mark = "left out" if why == LEFT_OUT else "skipped"
    else:
        why = next(odd.of(row, charges[0]), "") if charges else ""
        mark = "odd" if why else ""
    amounts = [(nanos_text(nanos), currency) for currency, nanos in sums.items()]
    days = list({charge.day for charge in charges})
    return PreviewRow(
        row.line, cells, min(days, default=None), max(days) if days[1:] else None, amounts, mark or None, why
    )


def _is_private(title: str, cell: str) -> bool:
    """Whether the cell may hold a prompt or a reply, which nothing shows or keeps."""
    return bool(_PRIVATE.fullmatch(titles.spaced(title)) and re.search(rf"[^\W\d_]{{2}}|{Nested.MARK}", cell))


def _shortened(cell: str) -> str:
    text = storable(cell.strip()).removesuffix("T00:00:00")
    shown = getattr(cell, "currency", "")
    return f"{text[:_CHARS_SHOWN]}…" if len(text) > _CHARS_SHOWN else f"{text} {shown}".strip()


class _Oddities:
    """What makes a row worth a second look, though it is booked."""

    def __init__(self, source: Source) -> None:
        charges = [each for row in source.sample for each in row.read if isinstance(each, Charge)]
        self._source, self._amounts = source, [abs(charge.nanos) for charge in charges if charge.nanos]
        self._usual, self._all = median_low(self._amounts or [0]), sum(self._amounts)
        self._days = sorted({date.fromisoformat(charge.day) for charge in charges})
        self._seen: dict[object, int] = {}
        self._doubtful = {total.line for total in source.totals.doubtful}

    def of(self, row: SampleRow, charge: Charge) -> Iterator[str]:
        source, nanos, day = self._source, charge.nanos, date.fromisoformat(charge.day)
        first = self._seen.setdefault(charge.identity or tuple(row.cells), row.line)
        if row.line in self._doubtful or (source.format is generic.FORMAT and label_in(row.cells)):
            yield "it may be a total"
        if source.conventions.today and day > source.conventions.today + timedelta(days=1):
            yield "it is dated in the future"
        if (nanos or 0) < 0:
            yield "a refund or a credit"
        if source.format is not generic.FORMAT:
            return
        if first != row.line:
            yield f"the same {'id' if charge.identity else 'cells'} as line {first}"
        if len(self._days) > 2 and sum(abs(other - day) < _FAR for other in self._days) == 1:
            yield "its date is far from all the others"
        if nanos and len(self._amounts) > 4 and nanos > 100 * self._usual and 2 * nanos > self._all:
            yield "far larger than all the other rows together"
        if "currency" not in source.findings.fields and not source.conventions.month_columns:
            unread = (
                cell
                for title, cell in zip(source.titles, row.cells, strict=False)
                if title not in source.findings.fields.values() and column_key(cell)
            )
            if named := next(
                (c for c in map(titles.currency_in, unread) if c not in (None, "$", charge.currency)), None
            ):
                yield f"it mentions {named}, and is read as {charge.currency}"
        if nanos is None:
            yield "no cost, so its tokens are priced"


def totals_of(staged: Staged, posted_cents: Mapping[str, int]) -> list[dict[str, Any]]:
    """For each provider: its rows, what they state in each currency, and what the import posts."""
    rows, unpriced, stated = Counter[str](), Counter[str](), defaultdict[str, Counter[str]](Counter)
    for (provider, currency), (count, nanos) in staged.by_provider.items():
        rows[provider] += count
        if currency is None:
            unpriced[provider] += count
        else:
            stated[provider][currency] += nanos
    return [
        {
            "provider": provider,
            "rows": rows[provider],
            "rows_without_cost": unpriced[provider],
            "stated": {currency: nanos_text(nanos) for currency, nanos in sorted(stated[provider].items())},
            "posted_total": cents_text(posted_cents.get(provider, 0)),
        }
        for provider in sorted({*rows, *posted_cents})
    ]
