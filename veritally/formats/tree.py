"""Typed values from inside nested JSON. What is absent or null is None, or zero for a count."""

from collections.abc import Callable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar

from veritally.core.text import MAX_NAME_CHARS, quoted, storable
from veritally.formats.columns import CellError
from veritally.formats.dates import parse_moment
from veritally.formats.numbers import parse_amount, parse_count

T = TypeVar("T")


def branch(node: Any, *names: str) -> Mapping[str, Any]:
    """The first of these members that is an object."""
    if isinstance(node, dict):
        for name in names:
            if isinstance(found := node.get(name), dict):
                return found
    return {}


def branches(node: Any, *names: str) -> list[Mapping[str, Any]]:
    """The objects in the first of these members that is an array."""
    found = _first(node, names)[1]
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def text(node: Any, *names: str) -> str | None:
    name, value = _first(node, names)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, str | int | Decimal):
        raise CellError(name, "it must be text or a number")
    if len(written := str(value)) > MAX_NAME_CHARS:
        raise CellError(name, f"it is longer than {MAX_NAME_CHARS} characters")
    return written if written.isprintable() else storable(written)


def count(node: Any, *names: str) -> int:
    value = _first(node, names)[1]
    if value is None or (type(value) is int and 0 <= value < 10**15):
        return value or 0
    return _parsed(node, names, parse_count) or 0


def nanos(node: Any, *names: str) -> int | None:
    return _parsed(node, names, lambda written: parse_amount(written, ".", str)[0])


def moment(node: Any, *names: str) -> datetime | None:
    def unsettled() -> str:
        raise ValueError("can be read in more than one order. Write it like 2026-06-30")

    return _parsed(node, names, lambda written: parse_moment(written, None, unsettled))


def _parsed(node: Any, names: tuple[str, ...], parse: Callable[[str], T]) -> T | None:
    written = text(node, *names)
    try:
        return None if written is None else parse(written)
    except ValueError as error:
        raise CellError(_first(node, names)[0], f"{quoted(written or '')} {error}") from None


def _first(node: Any, names: tuple[str, ...]) -> tuple[str, Any]:
    if isinstance(node, dict):
        for name in names:
            if (value := node.get(name)) is not None and value != "":
                return name, value
    return names[0], None
