"""Codings: an account with its segment values, written `6000/SALES/US` in the segments' order.

A coding stands wherever an account's code does, so the hashed `gl` holds the department, and no table or hash rule
knows of segments. One without values is the account's own code.

A *pattern* is a coding in which a part may be left out (`1710`, `/SALES`, `6000//US`), or be `-` for "no value".
"""

from functools import lru_cache
from itertools import zip_longest

SEPARATOR, NO_VALUE = "/", "-"


def account_of(coding: str) -> str:
    return coding.partition(SEPARATOR)[0]


def value_at(coding: str, place: int) -> str | None:
    """The code of its value for the segment at this place, counted from 1."""
    parts = coding.split(SEPARATOR)
    return parts[place] or None if place < len(parts) else None


def joined(*parts: str | None) -> str:
    return SEPARATOR.join(part or "" for part in parts).rstrip(SEPARATOR)


def with_value(place: int, code: str) -> str:
    """The pattern that names only this value."""
    return SEPARATOR * place + code


@lru_cache(maxsize=1 << 16)
def filled(pattern: str, source: str) -> str:
    """The pattern, with each part that it leaves out taken from `source`. A `-` stays, so that more can follow."""
    return joined(*(own or other for own, other in _pairs(pattern, source)))


@lru_cache(maxsize=1 << 16)
def applied(pattern: str, source: str = "") -> str:
    """The coding that spend on `source` gets when it is moved to the pattern."""
    return joined(*(part if part != NO_VALUE else "" for part in filled(pattern, source).split(SEPARATOR)))


@lru_cache(maxsize=1 << 16)
def selects(pattern: str, coding: str) -> bool:
    """`6000` selects every coding of that account, `6000/-` those with no first value, `/SALES` any account's."""
    return all(wanted in ("", part or NO_VALUE) for wanted, part in _pairs(pattern, coding))


def _pairs(one: str, other: str) -> "zip_longest[tuple[str, str]]":
    return zip_longest(one.split(SEPARATOR), other.split(SEPARATOR), fillvalue="")
