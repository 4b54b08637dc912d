"""The two periods of a bridge, chosen so that like is compared with like."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NamedTuple

from veritally.core.days import add_months, first_day, last_day, month_of, months_between, parse_day, parse_month
from veritally.core.errors import InvalidInput
from veritally.core.text import quoted
from veritally.reports.filters import Filters


class Period(NamedTuple):
    start: date
    end: date

    @classmethod
    def of_month(cls, month: str) -> "Period":
        return cls(first_day(month), last_day(month))

    @property
    def months(self) -> list[str]:
        return months_between(month_of(self.start), month_of(self.end))

    @property
    def days(self) -> int:
        return (self.end - self.start).days + 1

    @property
    def is_whole_months(self) -> bool:
        return self.start.day == 1 and self.end == last_day(month_of(self.end))

    @property
    def month(self) -> str | None:
        """The month that it is, if it is just one."""
        return month_of(self.start) if self == Period.of_month(month_of(self.start)) else None

    @property
    def name(self) -> str:
        """`Jun 2026`, `Apr to Jun 2026` or `1 to 15 Jun 2026`."""
        first, last = ([str(day.day), f"{day:%b}", str(day.year)][self.is_whole_months :] for day in self)
        shared = next((n for n in range(len(first)) if first[-1 - n] != last[-1 - n]), len(first))
        return " to ".join(filter(None, [" ".join(first[: len(first) - shared]), " ".join(last)]))

    def narrowing(self, filters: Filters) -> Filters:
        return replace(filters, start=self.start, end=self.end)

    def __str__(self) -> str:
        return self.month or f"{self.start}..{self.end}"


def parse_period(text: str) -> Period:
    """A month or a day, or two of them with `..` between."""
    try:
        first, *rest = (
            Period(parse_day(part), parse_day(part)) if len(part.strip()) > 7 else Period.of_month(parse_month(part))
            for part in text.split("..", 1)
        )
    except InvalidInput:
        examples = "2026-06, 2026-04..2026-06 or 2026-06-01..2026-06-15"
        raise InvalidInput(f"{quoted(text)} is not a period. Write it like {examples}.") from None
    period = Period(first.start, (rest or [first])[0].end)
    if period.start > period.end:
        raise InvalidInput(f"The period ends on {period.end}, before it starts on {period.start}.")
    return period


@dataclass(frozen=True)
class Comparison:
    period: Period
    against: Period
    part_month: bool
    """The period has not ended, so both were cut at the same day."""


def comparison(filters: Filters, against: Period | None, today: date) -> Comparison:
    """Without dates it is this month. A period without an end runs to today, and one without a start from the 1st."""
    end = filters.end or (max(filters.start, today) if filters.start else last_day(month_of(today)))
    asked = Period(filters.start or end.replace(day=1), end)
    against = against or _before(asked)
    if not asked.start <= today < asked.end:
        return Comparison(asked, against, False)
    if asked.is_whole_months and against.is_whole_months and len(asked.months) == len(against.months):
        until = _same_day(today, against.months[asked.months.index(month_of(today))])
    elif against.days == asked.days or against == _before(asked):
        until = min(against.end, against.start + (today - asked.start))
    else:
        return Comparison(asked, against, False)
    return Comparison(Period(asked.start, today), Period(against.start, until), True)


def _before(period: Period) -> Period:
    """As many months before; for days of one month, the same days of the month before; otherwise as many days."""
    earlier = add_months(period.months[0], -len(period.months))
    if period.is_whole_months:
        return Period(first_day(earlier), period.start - timedelta(days=1))
    if len(period.months) == 1:
        return Period(_same_day(period.start, earlier), _same_day(period.end, earlier))
    return Period(period.start - timedelta(days=period.days), period.start - timedelta(days=1))


def _same_day(day: date, month: str) -> date:
    return last_day(month).replace(day=min(day.day, last_day(month).day))
