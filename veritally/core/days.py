"""Days, months and instants. A month is the text `YYYY-MM`."""

import calendar
import re
from collections.abc import Collection
from datetime import UTC, date, datetime

from veritally.core.errors import InvalidInput
from veritally.core.text import counted, quoted

FIRST_YEAR, LAST_YEAR = 2000, 2099


def parse_month(text: str) -> str:
    found = re.fullmatch(r"(20[0-9]{2})[-/](0?[1-9]|1[0-2])", text.strip())
    if not found:
        raise InvalidInput(f"{quoted(text)} is not a month. Write it like 2026-06.")
    return f"{found[1]}-{int(found[2]):02}"


def parse_day(text: str) -> date:
    found = re.fullmatch(r"(20[0-9]{2})[-/]([0-9]{1,2})[-/]([0-9]{1,2})", text.strip())
    try:
        if found:
            return date(*map(int, found.groups()))
    except ValueError:
        pass
    raise InvalidInput(f"{quoted(text)} is not a day. Write it like 2026-06-30.")


def month_of(day: date) -> str:
    return day.isoformat()[:7]


def first_day(month: str) -> date:
    return date.fromisoformat(f"{month}-01")


def last_day(month: str) -> date:
    first = first_day(month)
    return first.replace(day=calendar.monthrange(first.year, first.month)[1])


def add_months(month: str, months: int) -> str:
    year, index = divmod(int(month[:4]) * 12 + int(month[5:]) - 1 + months, 12)
    return f"{year:04}-{index + 1:02}"


def months_between(first: str, last: str) -> list[str]:
    """Both included."""
    count = (int(last[:4]) - int(first[:4])) * 12 + int(last[5:]) - int(first[5:]) + 1
    return [add_months(first, number) for number in range(count)]


def month_end_or_today(month: str, today: date) -> date:
    """The month's last day, or today if that is earlier, but never a day before the month."""
    return max(first_day(month), min(last_day(month), today))


def span_text(days: Collection[str]) -> str:
    return min(days) if len(days) == 1 else f"{counted(len(days), 'day')} from {min(days)} to {max(days)}"


def instant_text(moment: datetime) -> str:
    """`YYYY-MM-DDTHH:MM:SS.mmmZ`."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def minute_text(moment: datetime) -> str:
    return f"{instant_text(moment)[:16].replace('T', ' ')} UTC"
