"""Refusing, before it is parsed, input that is small in bytes but would fill memory with millions of tiny parts."""

import re
from typing import IO, Any

from veritally.core.errors import TooLarge

MAX_VALUES = 3_000_000
MAX_ROW_TAGS = 500_000
MAX_ROW_BYTES = 16 << 20

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_ROW_TAG = re.compile(rb"</?(?:\w{1,20}:)?row[\s/>]")
_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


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


def check_protobuf(body: bytes, descriptor: Any) -> None:
    """Counts messages and repeated values. Raises ValueError or IndexError if the body is not well formed."""
    if len(body) <= 2 * MAX_VALUES:
        return
    at, end, fields, count = 0, len(body), descriptor.fields_by_number, 0
    outer: list[tuple[int, Any]] = []
    while at < len(body):
        while at >= end:
            end, fields = outer.pop()
        tag, at = _varint(body, at)
        if tag & 7 == _VARINT:
            _, at = _varint(body, at)
        elif tag & 7 in _FIXED_SIZES:
            at += _FIXED_SIZES[tag & 7]
        elif tag & 7 == _BYTES:
            size, at = _varint(body, at)
            field = fields.get(tag >> 3)
            count += bool(field and (field.message_type or field.is_repeated))
            if count > MAX_VALUES:
                raise too_many_values()
            if size and field and field.message_type:
                outer.append((end, fields))
                end, fields = at + size, field.message_type.fields_by_number
            else:
                at += size
        else:
            raise ValueError("a wire type that proto3 does not write")


def _varint(body: bytes, at: int) -> tuple[int, int]:
    if body[at] < 128:
        return body[at], at + 1
    value = 0
    for place, byte in enumerate(body[at : at + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, at + place + 1
    raise ValueError("an endless number")


def check_sheet(xml: IO[bytes]) -> None:
    """A sheet is streamed by rows, so only what lies between two of them is ever in memory."""
    tags = size = 0
    while piece := xml.read(1 << 16):
        tags, size = (0, 0) if _ROW_TAG.search(piece) else (tags + piece.count(b"<"), size + len(piece))
        if tags > MAX_ROW_TAGS or size > MAX_ROW_BYTES:
            raise TooLarge("A row of the workbook, or what follows its rows, is too large. Save it as CSV.")
