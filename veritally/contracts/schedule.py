"""Spreading a contract over its months: equal months, a part month by its days, and the rounding in the last."""

from collections.abc import Mapping
from datetime import date
from fractions import Fraction

from veritally.core.days import first_day, last_day, month_of, months_between
from veritally.core.money import divide


def spread(cents: int, start: date, end: date, smallest: int = 1) -> dict[str, int]:
    """By month. Both days are in the term."""
    parts = {month: _part(month, start, end) for month in months_between(month_of(start), month_of(end))}
    whole, left, schedule = sum(parts.values()), cents, {}
    for month, part in parts.items():
        exact = cents * part / whole / smallest
        schedule[month] = min(left, divide(exact.numerator, exact.denominator) * smallest)
        left -= schedule[month]
    schedule[month_of(end)] += left
    return schedule


def respread(
    earlier: Mapping[str, int], from_month: str, cents: int, start: date, end: date, smallest: int = 1
) -> dict[str, int]:
    """The schedule after a change: months before `from_month` stay, and the rest of `cents` is spread anew."""
    kept = {month: share for month, share in earlier.items() if month < from_month}
    return kept | spread(cents - sum(kept.values()), max(start, first_day(from_month)), end, smallest)


def earned(schedule: Mapping[str, int], start: date, end: date, through: date, smallest: int = 1) -> int:
    """What the schedule of this term comes to by the end of a day within it."""
    month = month_of(through)
    exact = schedule[month] * _part(month, start, through) / _part(month, start, end) / smallest
    before = sum(share for each, share in schedule.items() if each < month)
    return before + divide(exact.numerator, exact.denominator) * smallest


def _part(month: str, start: date, end: date) -> Fraction:
    first, last = first_day(month), last_day(month)
    return Fraction((min(end, last) - max(start, first)).days + 1, last.day)
