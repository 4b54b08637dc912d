"""Refusing, before it is parsed, input that is small in bytes but would fill memory with millions of tiny parts."""

import re
from typing import IO

from veritally.core.errors import TooLarge

MAX_VALUES = 3_000_000
MAX_ROW_TAGS = 500_000
MAX_ROW_BYTES = 16 << 20

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_ROW_TAG = re.compile(rb"</?(?:\w{1,20}:)?row[\s/>]")


def too_many_values() -> TooLarge:
    return TooLarge(f"A request, or one record of a file, holds at most {MAX_VALUES:,} values.")


def check_spans(count: int, limit: int) -> None:
    """Spans are all read before the first becomes a charge, so they are counted first."""
    if count > limit:
        raise TooLarge(f"A request takes at most {limit:,} spans.")


def check_json(text: str) -> None:
    def too_many(within: str) -> bool:
        return sum(map(within.count, ",[{")) > MAX_VALUES

    if len(text) > MAX_VALUES and too_many(text) and too_many(_STRING.sub("", text)):
        raise too_many_values()


def check_sheet(xml: IO[bytes]) -> None:
    """A sheet is streamed by rows, so only what lies between two of them is ever in memory."""
    tags = size = 0
    while piece := xml.read(1 << 16):
        tags, size = (0, 0) if _ROW_TAG.search(piece) else (tags + piece.count(b"<"), size + len(piece))
        if tags > MAX_ROW_TAGS or size > MAX_ROW_BYTES:
            raise TooLarge("A row of the workbook, or what follows its rows, is too large. Save it as CSV.")
