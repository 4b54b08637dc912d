"""How figures, names and dates look on a page."""

import re
from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from django import template

from veritally.core.days import first_day
from veritally.core.money import figure_text, nanos_text, rounded_text
from veritally.pricing.terms import PRICE_KINDS
from veritally.reports.filters import Filters
from veritally.reports.names import name_of
from veritally.web.filters import whole_month
from veritally.web.pages import CURRENCY

register = template.Library()


@register.filter
def money(cents: int | None) -> str:
    """As accountants write it: a negative amount is in brackets."""
    if cents is None:
        return ""
    text = figure_text(abs(cents), CURRENCY.get())
    return f"({text})" if cents < 0 else text


@register.filter
def negated(cents: int) -> int:
    return -cents


@register.filter
def exact(nanos: int | None) -> str:
    return "" if nanos is None else re.sub("[0-9]+", lambda units: f"{int(units[0]):,}", nanos_text(nanos), count=1)


@register.filter
def named(value: str | None, dimension: str) -> str:
    return name_of(dimension, value or None)


@register.filter
def grouped(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


@register.filter
def month_name(month: str) -> str:
    return f"{first_day(month):%b %Y}"


@register.filter
def day_name(day: date | str) -> str:
    day = date.fromisoformat(day) if isinstance(day, str) else day
    return f"{day.day} {day:%b %Y}"


@register.filter
def period_name(filters: Filters) -> str:
    if month := whole_month(filters):
        return month_name(month)
    return re.sub("[0-9-]{10}", lambda day: day_name(day[0]), filters.period_text)


@register.filter
def moment_in(moment: datetime | str, zone: ZoneInfo) -> str:
    local = (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).astimezone(zone)
    return f"{day_name(local.date())}, {local:%H:%M}"


@register.filter
def without_flags(message: str) -> str:
    """Notes that the first release stored name flags and commands in brackets. A page has its own controls."""
    return re.sub(r" \((--[a-z-]+|`veritally )[^()]*\)", "", message)


@register.filter
def separated(amount: str) -> str:
    """An exact amount that is already text."""
    return re.sub(r"(?<=[0-9])(?=([0-9]{3})+\.)", ",", amount)


@register.filter
def to_the_cent(amount: str) -> str:
    return rounded_text(int(Decimal(amount).scaleb(9)))


@register.filter
def price_kind(kind: str) -> str:
    return PRICE_KINDS.get(kind, kind.replace("_", " ")).lower()
