"""The filter: as it is kept in a page's address, and as the bar or the month picker shows it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from django.http import QueryDict

from ledger.accounts import Chart
from ledger.periods import Periods
from veritally.closing.close import next_to_close
from veritally.core.days import first_day, last_day, month_of, months_between, parse_month
from veritally.core.dimensions import DIMENSIONS
from veritally.reports.filters import Filters, parse_filters
from veritally.reports.names import value_named
from veritally.reports.parameters import parameters_of as parameters_of
from veritally.reports.parameters import segment_pair
from veritally.reports.parameters import whole_month as whole_month
from veritally.reports.queries.choices import is_in_use, months_in_use, values_in_use
from veritally.reports.segments import segment_choices, value_label
from veritally.tenants.reader import Reader

if TYPE_CHECKING:
    from veritally.web.pages import PageContext


def read_filters(reader: Reader, parameters: Mapping[str, object]) -> Filters:
    values = {name: text for name in parameters if (text := str(parameters[name]))}
    if isinstance(parameters, QueryDict) and (pairs := "|".join(filter(None, parameters.getlist("segment")))):
        values["segment"] = pairs
    if "from" in values or "to" in values:
        values.pop("month", None)
    return parse_filters(
        reader, values | {name: value_named(name, values[name]) for name in DIMENSIONS if name in values}
    )


def filter_bar(page: "PageContext", filters: Filters, *, months_only: bool = False, **kept: str) -> dict[str, Any]:
    """`kept` are the page's own parameters, which a change of filter leaves as they are."""
    chosen, month = parameters_of(filters), whole_month(filters)
    chart, segments = Chart(page.reader), []
    for segment in chart.segments:
        values = {
            segment_pair(segment.key, code): value_label(chart, segment, code)
            for code in segment_choices(page.reader, chart, segment)
        }
        picked = segment.key in filters.segments and segment_pair(segment.key, filters.segments[segment.key])
        segments.append((segment.name, values, picked))
    return {
        "filters": filters,
        "month": month,
        "months": sorted({*months_in_use(page.reader), *filter(None, [month])}, reverse=True),
        "months_only": months_only,
        "custom": bool((filters.start or filters.end) and not month),
        "accounts": chart.accounts.values(),
        "bearers": chart.bearers(),
        "segments": segments,
        "dimensions": [(name, chosen.get(name, "")) for name in DIMENSIONS],
        "unknown": [
            (name, chosen[name]) for name, value in filters.scope.items() if not is_in_use(page.reader, name, value)
        ],
        "kept": kept,
        "active": page.filters != parse_filters(page.reader, {}),
    }


def month_in_view(page: "PageContext") -> str:
    """The filter's month, or the one that a posted form's page showed, or else the next one to close."""
    if chosen := page.filters.end or page.filters.start:
        return month_of(chosen)
    if shown := page.request.POST.get("month_shown"):
        return parse_month(shown)
    this_month = month_of(page.tenant.today())
    after_close = Periods(page.tenant).lock().first_open_day[:7]
    return min(next_to_close(page.reader.whole_books) or after_close or this_month, this_month)


def whole(month: str, **more: Any) -> Filters:
    return Filters(first_day(month), last_day(month), **more)


def month_context(page: "PageContext", month: str) -> dict[str, Any]:
    """What the month-end pages share."""
    tenant, lock = page.tenant, Periods(page.tenant).lock()
    known = [*months_in_use(page.reader), month, month_of(tenant.today())]
    return {
        "month": month,
        "closed": lock.covers(month),
        "first_open_day": lock.first_open_day,
        "months": [(each, lock.covers(each)) for each in reversed(months_between(min(known), max(known)))],
        "providers": values_in_use(page.reader, "provider"),
    }
