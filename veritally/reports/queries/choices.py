"""The values that a filter can take in a tenant."""

from django.db.models import Max, Min

from ledger.accounts import Chart
from ledger.models import DailyBalance, Position
from veritally.core.days import month_of, months_between
from veritally.core.dimensions import DIMENSIONS
from veritally.reports.names import ROUNDING_NAME, name_of
from veritally.tenants.reader import Reader

MAX_CHOICES = 1000


def months_in_use(reader: Reader) -> list[str]:
    """From the first posting's month to the last's."""
    span = reader.of(DailyBalance).aggregate(first=Min("day"), last=Max("day"))
    return months_between(month_of(span["first"]), month_of(span["last"])) if span["first"] else []


def labels_in_use(reader: Reader, grouping: str) -> list[str]:
    """Every label that spend can have. Accounts come in the order they were opened, so a new one moves no other."""
    chart = Chart(reader)
    if grouping == "account":
        return [account.label for account in sorted(chart.expenses(), key=lambda account: account.pk)]
    if grouping not in DIMENSIONS:
        values = chart.values(chart.segment(grouping)).values()
        return [value.label for value in sorted(values, key=lambda value: value.pk)]
    return [*(name_of(grouping, value) for value in values_in_use(reader, grouping)), ROUNDING_NAME]


def values_in_use(reader: Reader, dimension: str) -> list[str | None]:
    values = reader.of(Position).values_list(dimension, flat=True).order_by(dimension).distinct()[:MAX_CHOICES]
    return sorted(values, key=lambda value: (value is None, (value or "").casefold()))
