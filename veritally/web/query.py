"""The filter as it is kept in a page's address."""

from collections.abc import Mapping

from veritally.core.days import first_day, last_day, month_of
from veritally.core.dimensions import DIMENSIONS
from veritally.reports.filters import Filters, parse_filters
from veritally.reports.names import name_of, value_named
from veritally.tenants.models import Tenant


def read_filters(tenant: Tenant, parameters: Mapping[str, object]) -> Filters:
    values = {name: text for name in parameters if (text := str(parameters[name]))}
    if "from" in values or "to" in values:
        values.pop("month", None)
    return parse_filters(
        tenant, values | {name: value_named(name, values[name]) for name in DIMENSIONS if name in values}
    )


def whole_month(filters: Filters) -> str | None:
    month = month_of(filters.start) if filters.start else None
    return month if month and (filters.start, filters.end) == (first_day(month), last_day(month)) else None


def parameters_of(filters: Filters) -> dict[str, str]:
    month = whole_month(filters)
    values: dict[str, object] = {"month": month} if month else {"from": filters.start, "to": filters.end}
    values |= {"account": filters.account, "q": filters.search, "only": filters.only}
    values |= {
        "import": filters.imported,
        "usage_month": filters.usage_month,
        "rounding": {True: "only", False: "without", None: None}[filters.rounding],
    }
    values |= {name: name_of(name, value) for name, value in filters.scope.items()}
    return {name: str(value) for name, value in values.items() if value}
