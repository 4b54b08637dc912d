"""The days that a line of a vendor's report stands for: an hour, a day, a month, or what the file's name says."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import cache, lru_cache
from typing import Any, NamedTuple

from veritally.core.days import first_day, last_day, month_of
from veritally.core.errors import InvalidInput
from veritally.formats.charges import THROUGH
from veritally.formats.columns import CellError, Cells, Columns, Reader
from veritally.formats.format import bucket_period, required_moment

_DAY = r"(20[0-9]{2})[-_.]?([01][0-9])[-_.]?([0-3][0-9])"
_DAYS_IN_NAME = re.compile(rf"(?<![0-9]){_DAY}[\W_]+(?:to[\W_]+)?{_DAY}(?![0-9])", re.I)
_MONTH_IN_NAME = re.compile(r"(?<![0-9])(20[0-9]{2})[-_](0[1-9]|1[0-2])(?![-_.]?[0-9])")
_MONTH = re.compile(r"20[0-9]{2}-(0[1-9]|1[0-2])")


class Period(NamedTuple):
    day: str
    at: str | None
    when: str
    """Its part of an identity."""
    through: str | None = None

    def detail(self, **facts: str | None) -> dict[str, Any] | None:
        return {name: value for name, value in {THROUGH: self.through, **facts}.items() if value} or None


def span(first: date, last: date) -> Period:
    """Its identity leaves out the last day, so that a later export of the month restates an earlier one."""
    return Period(first.isoformat(), None, f"{first}/{month_of(last)}", last.isoformat() if last > first else None)


def period_of_file(columns: Columns) -> Period:
    """For a report that has no dates."""
    if month := columns.conventions.month:
        code, source, first, last = "period_from_month", "the month given", first_day(month), last_day(month)
    elif named := _named_days(columns.conventions.file_name.rpartition("/")[2]):
        code, source, (first, last) = "period_from_name", "the file's name", named
    else:
        message = "It has no dates, and its name gives no period. Say which month it is for."
        raise InvalidInput(message, code="period_unknown", option="month")
    text = f"It has no dates. Its period, {first} to {last}, is taken from {source}, and it is booked on the first day."
    if month_of(first) != month_of(last):
        text += " To give each month its share, export one month at a time."
    columns.findings.note(code, text)
    return span(first, last)


def _named_days(name: str) -> tuple[date, date] | None:
    if found := _DAYS_IN_NAME.search(name):
        parts = list(map(int, found.groups()))
        with suppress(ValueError):
            first, last = date(*parts[:3]), date(*parts[3:])
            return (first, last) if first <= last else None
    elif len(months := set(map("-".join, _MONTH_IN_NAME.findall(name)))) == 1:
        return first_day(min(months)), last_day(min(months))
    return None


def month_reader(columns: Columns, *names: str) -> Reader[Period]:
    """For a column of months, which a spreadsheet may have turned into days."""
    start = _start_reader(columns, *names)
    return lambda cells: _rest_of_month(start(cells).date().replace(day=1))


def day_or_month_reader(
    columns: Columns, title: str, rows: Callable[[], Iterable[Cells]] | None = None
) -> Reader[Period]:
    """For a column that writes a month as its first day. `rows` are those whose dates tell which it holds."""
    start = _start_reader(columns, title)

    @cache
    def monthly() -> bool:
        firsts, others = set[datetime](), set[datetime]()
        for cells in rows() if rows else rows_with(columns, title):
            with suppress(CellError):
                moment = start(cells).replace(tzinfo=None)
                (firsts if moment.day == 1 and moment.time() == time() else others).add(moment)
            if len(others) > 1:
                return False
        # Only the first month may begin late. A lone first day is a month too: if it is not, the days
        # that follow are met with a question, where otherwise they might be counted twice.
        found = not others or (len(firsts) > 1 and min(others) < min(firsts))
        if found:
            columns.findings.note("monthly_rows", "Its dates are read as months, each booked on its first day.")
        return found

    return lambda cells: _rest_of_month(start(cells).date()) if monthly() else day_of(start(cells))


@lru_cache(maxsize=4096)
def day_of(moment: datetime) -> Period:
    """The UTC day, with which any hours are summed: nothing tells the midnight hour from the whole day."""
    day = bucket_period(moment, None)[0]
    return Period(day, None, day)


def rows_with(columns: Columns, *titles: str) -> Iterator[Cells]:
    """A further pass over the table, in which only these columns are filled."""
    indexes = list(map(columns.header.index, titles))
    for values in columns.all_rows(titles):
        filled = dict(zip(indexes, values, strict=True))
        yield [filled.get(index, "") for index in range(len(columns.header))]


def title_of(columns: Columns, *names: str) -> str | None:
    index = columns.find(*names)
    return None if index is None else columns.header[index]


def _start_reader(columns: Columns, *names: str) -> Reader[datetime]:
    moment, index = required_moment(columns, *names), columns.find(*names) or 0

    def read(cells: Cells) -> datetime:
        if _MONTH.fullmatch(text := cells[index].strip()):
            return datetime.combine(first_day(text), time(), UTC)
        return moment(cells)

    return read


def _rest_of_month(first: date) -> Period:
    return span(first, last_day(month_of(first)))
