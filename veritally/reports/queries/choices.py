"""The values that a filter can take in a tenant."""

from operator import itemgetter

from django.db.models import Count, Max, Min

from ledger.accounts import Chart
from ledger.models import DailyBalance, Position
from veritally.chains import engine
from veritally.core.days import month_of, months_between
from veritally.core.dimensions import DIMENSIONS
from veritally.decisions.sums import Sums
from veritally.reports.names import ROUNDING_NAME, name_of
from veritally.tenants.reader import Reader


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
    """In alphabetical order. A position's names never change, so only new positions are read."""
    positions = reader.of(Position)
    if reader.limit:  # A reclassification can bring an old position into their sight.
        values = list(positions.values_list(dimension, flat=True).distinct())
    else:
        with engine.snapshot():
            sums = Sums(reader)
            values = [value for value, _ in sums.of(positions, (dimension,), Count("seq"))]
    return sorted(values, key=lambda value: (value is None, (value or "").casefold(), value))


def values_like(reader: Reader, dimension: str, text: str) -> list[str | None]:
    """Those whose name has this text in it, in any letter case. Those that start with it come first."""
    wanted = text.casefold()
    names = ((name_of(dimension, value).casefold(), value) for value in values_in_use(reader, dimension))
    found = [(not name.startswith(wanted), value) for name, value in names if wanted in name]
    return [value for _, value in sorted(found, key=itemgetter(0))]


def is_in_use(reader: Reader, dimension: str, value: str | None) -> bool:
    return reader.of(Position).filter(**{dimension: value}).exists()
