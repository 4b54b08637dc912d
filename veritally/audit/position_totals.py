"""Adding up each position's usage and entries as they are read, which spares the database a sort of them all.

It can only confirm the stored totals. From the first that it cannot, `position_problems` decides.
"""

import re
from array import array
from datetime import date
from itertools import compress, count, islice
from operator import ne, sub
from typing import Any

import orjson

from ledger.models import Entry, Position
from veritally.chains.columns import Columns
from veritally.chains.models import Record
from veritally.ingest.models import Usage

SUMMED: dict[type[Record], tuple[str, ...]] = {
    Usage: ("position", "nanos"),
    Entry: ("position", "amount_cents", "ts"),
    Position: ("seq", *Position.running),
}
EVERY_POSITION = -(2**63)
_WHOLE_NUMBERS = re.compile("[-0-9,]+")

Amounts = list["array[int]"]
"""A page's summed columns as numbers, with each day as its ordinal."""


def amounts_in(model: type[Record], summed: Columns) -> Amounts | None:
    """None if any is not what it should be."""
    readers = {"nanos": _numbers, "exact_nanos": _numbers, "ts": _day_numbers, "last_posted": _day_numbers}
    try:
        return [
            array("q", readers[name](column) if name in readers else column)
            for name, column in zip(SUMMED.get(model, ()), summed, strict=True)
        ]
    except (TypeError, ValueError, OverflowError):
        return None


def _numbers(column: list[Any]) -> list[int]:
    """They may come as text, in which `int` would also take what SQL does not, such as `1_0`."""
    if not isinstance(column[0], str):
        return column
    if not _WHOLE_NUMBERS.fullmatch(text := ",".join(column)) or text.count(",") >= len(column):
        raise ValueError("a cell is not a whole number")
    return list(orjson.loads(f"[{text}]"))


def _day_numbers(column: list[Any]) -> list[int]:
    days = {text: _day_number(text) for text in set(column)}
    return list(map(days.__getitem__, column))


def _day_number(text: str | None) -> int:
    if text is None:
        return 0
    if (day := date.fromisoformat(text)).isoformat() != text:
        raise ValueError(text)
    return day.toordinal()


class PositionTotals:
    MOST = 2_000_000
    """Each takes 24 bytes."""

    def __init__(self, positions: int) -> None:
        self._in_doubt = False
        self._nanos, self._cents = (array("q", [0]) * (positions + 1) for _ in range(2))
        """What the rows add up to, less what is stored."""
        self._days, self._stored_days = (array("i", [0]) * (positions + 1) for _ in range(2))

    def add(self, model: type[Record], amounts: Amounts | None) -> None:
        nanos, cents, days = self._nanos, self._cents, self._days
        try:
            if amounts is None or (amounts and min(amounts[0]) < 1):
                self._in_doubt = True
            elif model is Usage:
                for position, amount in zip(*amounts, strict=True):
                    nanos[position] += amount
            elif model is Entry:
                for position, amount, day in zip(*amounts, strict=True):
                    cents[position] += amount
                    if day > days[position]:
                        days[position] = day
            elif model is Position:
                self._subtract(*amounts)
        except (IndexError, OverflowError):
            self._in_doubt = True

    def _subtract(self, seqs: "array[int]", nanos: "array[int]", cents: "array[int]", days: "array[int]") -> None:
        """If they are not numbered densely, their digest fails."""
        some = slice(seqs[0], seqs[0] + len(seqs))
        self._nanos[some] = array("q", map(sub, self._nanos[some], nanos))
        self._cents[some] = array("q", map(sub, self._cents[some], cents))
        self._stored_days[some] = array("i", days)

    def first_in_doubt(self) -> int | None:
        """Once every row has passed. It may be one that was posted to while a helper read it."""
        if self._in_doubt:
            return EVERY_POSITION
        differences = (self._nanos, self._cents, map(ne, self._days, self._stored_days))
        return min((seq for each in differences for seq in islice(compress(count(), each), 1)), default=None)
