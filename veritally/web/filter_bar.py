"""The filter bar above every report."""

from typing import Any

from ledger.accounts import Chart
from veritally.core.dimensions import DIMENSIONS
from veritally.reports.filters import Filters
from veritally.reports.names import name_of
from veritally.reports.queries.choices import months_in_use, values_in_use
from veritally.web.pages import PageContext
from veritally.web.query import parameters_of, whole_month


def filter_bar(page: PageContext, filters: Filters, *, months_only: bool = False, **kept: str) -> dict[str, Any]:
    """`kept` are the page's own parameters, which a change of filter leaves as they are."""
    chosen, month = parameters_of(filters), whole_month(filters)
    dimensions = []
    for name in DIMENSIONS:
        options = dict.fromkeys(name_of(name, value) for value in values_in_use(page.tenant, name))
        dimensions.append((name, options | ({chosen[name]: None} if name in chosen else {}), chosen.get(name)))
    return {
        "filters": filters,
        "month": month,
        "months": sorted({*months_in_use(page.tenant), *filter(None, [month])}, reverse=True),
        "months_only": months_only,
        "custom": bool((filters.start or filters.end) and not month),
        "accounts": Chart(page.tenant).accounts.values(),
        "dimensions": dimensions,
        "kept": kept,
        "active": bool(parameters_of(page.filters)),
    }
