"""Fiscal quarters and years. `start` is the number of the year's first month."""

from veritally.core.days import add_months, first_day, months_between


def months_into_year(month: str, start: int) -> int:
    return (int(month[5:]) - start) % 12


def year_start(month: str, start: int) -> str:
    return add_months(month, -months_into_year(month, start))


def quarter_start(month: str, start: int) -> str:
    return add_months(month, -(months_into_year(month, start) % 3))


def year_months(month: str, start: int) -> list[str]:
    first = year_start(month, start)
    return months_between(first, add_months(first, 11))


def span_name(first: str, last: str) -> str:
    """`Apr 2026 to Mar 2027`."""
    return " to ".join(f"{first_day(month):%b %Y}" for month in dict.fromkeys((first, last)))
