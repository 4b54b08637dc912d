"""The interface of a format, and the helpers that formats share."""

from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from typing import Any

from veritally.core.days import instant_text
from veritally.formats.charges import Charge, Findings, Skipped
from veritally.formats.columns import CellError, Cells, Columns, Conventions, Reader
from veritally.formats.dates import day_and_instant
from veritally.formats.numbers import DOLLAR, DOLLARS, currency_named

RowReader = Callable[[int, Cells], Charge | Skipped | list[Charge | Skipped]]
"""It gives a list for a row that holds several amounts, as where services or months are columns."""
Record = dict[str, Any]
OnError = Callable[[int, CellError], None]
"""Told of a record that cannot be read. It raises for a file, and returns for a live batch."""


@dataclass(frozen=True)
class Format:
    name: str
    title: str
    feed: str
    """The default feed. A vendor's CSV and its API share one."""


@dataclass(frozen=True)
class TableFormat(Format):
    """Rows of named cells, whether they come as CSV, as a sheet or as JSON objects."""

    claims: Callable[[Set[str]], bool]
    """Whether a header, given as column keys, is this format's."""
    reader: Callable[[Columns], RowReader]
    is_bill: bool = False
    """Whether it has services to choose among, and may be delivered in several parts."""


@dataclass(frozen=True)
class TreeFormat(Format):
    """JSON too deeply structured to be a table."""

    claims: Callable[[Record], bool]
    read: Callable[[Iterable[tuple[int, Record]], Conventions, Findings, OnError], Iterator[Charge | Skipped]]


def required_moment(columns: Columns, *names: str) -> Reader[datetime]:
    columns.require(*names)
    read = columns.moment(*names)

    def read_filled(cells: Cells) -> datetime:
        if (moment := read(cells)) is None:
            raise columns.empty(*names)
        return moment

    return read_filled


def bucket_period(start: datetime, end: datetime | None) -> tuple[str, str | None, str]:
    """A vendor's bucket as its UTC day, its instant unless it is the whole day, and its part of an identity."""
    day, at = day_and_instant(start, UTC, UTC)
    whole = at == instant_text(datetime.combine(datetime.fromisoformat(day), time(), UTC)) and (
        end is None or end.replace(tzinfo=end.tzinfo or UTC) - datetime.fromisoformat(at) >= timedelta(hours=23)
    )
    return (day, None, day) if whole else (day, at, at)


def priced(amount: tuple[int, str | None] | None, stated: str | None, default: str) -> tuple[str, int | None]:
    """A row's currency and nanos, from the amount's own symbol and the currency that the row states."""
    currency = _currency_stated(stated, default) if stated else default
    if amount is None:
        return currency, None
    nanos, written = amount
    written = written and currency_meant(written, currency)
    if written and stated and written != currency:
        raise CellError("currency", f"it says {currency}, but the amount is written in {written}")
    return written or currency, nanos


def currency_meant(named: str, expected: str) -> str:
    """`$` is the dollar that is expected, or else the US dollar."""
    if named == DOLLAR:
        return expected if expected in DOLLARS else "USD"
    return named


@lru_cache(maxsize=256)
def _currency_stated(text: str, default: str) -> str:
    if named := currency_named(text):
        return currency_meant(named, default)
    if not (len(text) == 3 and text.isascii() and text.isalpha()):
        raise CellError("currency", "it must be a three-letter code such as USD, or a symbol such as €")
    return text.upper()
