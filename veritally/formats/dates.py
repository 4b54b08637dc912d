"""Dates and times as people and spreadsheets write them. Raises ValueError with the cause."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal

from dateutil import parser

from veritally.core.days import FIRST_YEAR, LAST_YEAR, instant_text

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = ORDERS = "dmy", "mdy", "ymd"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNIX = re.compile(r"([0-9]{10})(?:\.([0-9]+)|((?:[0-9]{3}){1,3}))?")
# A spreadsheet's count of days, from a date cell that lost its format.
_SERIAL, _SERIAL_ZERO = re.compile(r"([3-7][0-9]{4})(?:[.,]([0-9]{1,15}))?"), datetime(1899, 12, 30)  # noqa: DTZ001
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{4}|[0-9]{2})\b(.*)")
_PLAIN = re.compile(r"[0-9]{4}([-/.])[0-9]{1,2}\1[0-9]{1,2}(?![0-9])|.*\b[A-Za-z]{3,9}\b")
_NOT_A_DATE = "is not a date. Write it like 2026-06-30 or 2026-06-30T14:05:00Z"


def only_order(text: str) -> str | None:
    """The order of day and month that this text proves, as `31/01/2026` does."""
    found = _YEAR_LAST.fullmatch(text)
    if not found or (int(found[1]) > 12) == (int(found[3]) > 12) or _may_be_year_first(found):
        return None
    return DAY_FIRST if int(found[1]) > 12 else MONTH_FIRST


def is_date(text: str) -> bool:
    """Whether the text is a date in some order. A bare number is taken for one only if it is Unix time."""
    try:
        return not _SERIAL.fullmatch(text := text.strip()) and bool(parse_moment(text, None, lambda: MONTH_FIRST))
    except ValueError:
        return False


def _may_be_year_first(found: re.Match[str]) -> bool:
    """`26-06-01` may be the first of June 2026."""
    return found[2] == "-" and len(found[4]) == 2 and int(found[1]) >= 20 and int(found[3]) <= 12


def parse_moment(text: str, order: str | None, settle: Callable[[], str]) -> datetime:
    """The moment that the text names, with a zone only if it gives one. `settle` orders `01/02/2026`."""
    if text[4:5] != "-" and (unix := _UNIX.fullmatch(text)):
        micros = int((unix[2] or unix[3] or "").ljust(6, "0")[:6])
        moment = _EPOCH + timedelta(seconds=int(unix[1]), microseconds=micros)
    elif text[4:5] != "-" and (serial := _SERIAL.fullmatch(text)):
        moment = _SERIAL_ZERO + timedelta(int(serial[1]), round(Decimal(f"0.{serial[2] or 0}") * 86400))
    else:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = _spelled_otherwise(" ".join(text[:100].split()), order, settle)
    if not FIRST_YEAR <= moment.year <= LAST_YEAR:
        raise ValueError(f"is not a date between {FIRST_YEAR} and {LAST_YEAR}")
    return moment


def day_and_instant(moment: datetime, written_in: tzinfo, zone: tzinfo) -> tuple[str, str]:
    """The day in `zone`, and the instant. A moment without a zone is taken to be `written_in` one."""
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=written_in)
    return moment.astimezone(zone).date().isoformat(), instant_text(moment)


def _spelled_otherwise(text: str, order: str | None, settle: Callable[[], str]) -> datetime:
    if found := _YEAR_LAST.fullmatch(text):
        first, second = int(found[1]), int(found[3])
        plain = (first == second or first > 12) and not _may_be_year_first(found)
        order = order or only_order(text) or (DAY_FIRST if plain else settle())
        day, month = (first, second) if order == DAY_FIRST else (second, first)
        year = found[4] if len(found[4]) == 4 else f"20{found[4]}"
        if order == YEAR_FIRST:
            year, month, day = f"20{first:02}", second, int(found[4])
        if month > 12:
            raise ValueError(f"has no month {month} when read in the order {order}")
        text = f"{year}-{month:02}-{day:02}{found[5]}"
    elif not _PLAIN.match(text):
        raise ValueError(_NOT_A_DATE)
    # dateutil reads "UTC+2" as POSIX does, two hours west.
    text = re.sub(r"(?:UTC|GMT)(?=[+-])", "", text)
    try:
        # dateutil fills in what is missing, so two different defaults reveal an incomplete date.
        one, other = (
            parser.parse(text, default=datetime(*default), tzinfos=_zone)  # noqa: DTZ001
            for default in ((2004, 1, 1), (2008, 3, 3))
        )
        one.utcoffset()
    except _UnknownZone as unknown:
        raise ValueError(f"has the time zone {unknown}. Write an offset such as +02:00") from None
    except (ValueError, ArithmeticError):
        raise ValueError(_NOT_A_DATE) from None
    written = re.match(r"[0-9]{4}[-/.]([0-9]+)", text)
    if one != other or (written and int(written[1]) != one.month):
        raise ValueError(_NOT_A_DATE)
    return one


class _UnknownZone(Exception):
    pass


def _zone(name: str | None, offset_seconds: int | None) -> tzinfo | None:
    if offset_seconds is not None:
        return timezone(timedelta(seconds=offset_seconds))
    if name:
        raise _UnknownZone(name)
    return None
