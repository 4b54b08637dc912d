"""A filter as the parameters of a page's address."""

from itertools import starmap

from veritally.core.codings import NO_VALUE
from veritally.core.days import first_day, last_day, month_of
from veritally.reports.filters import Filters
from veritally.reports.names import name_of


def whole_month(filters: Filters) -> str | None:
    month = month_of(filters.start) if filters.start else None
    return month if month and (filters.start, filters.end) == (first_day(month), last_day(month)) else None


def segment_pair(key: str, code: str | None) -> str:
    return f"{key}={code or NO_VALUE}"


def parameters_of(filters: Filters) -> dict[str, str]:
    month = whole_month(filters)
    values: dict[str, object] = {"month": month} if month else {"from": filters.start, "to": filters.end}
    values |= {"account": filters.account, "q": filters.search, "only": filters.only}
    values |= {
        "segment": "|".join(starmap(segment_pair, filters.segments.items())),
        "import": filters.imported,
        "usage_month": filters.usage_month,
        "rounding": {True: "only", False: "without", None: None}[filters.rounding],
    }
    values |= {name: name_of(name, value) for name, value in filters.scope.items()}
    return {name: str(value) for name, value in values.items() if value}
