"""From a figure to the page that shows what makes it up."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from ledger.accounts import Chart
from veritally.core.days import first_day, last_day
from veritally.core.dimensions import DIMENSIONS
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import Balance
from veritally.reports.queries.choices import labels_in_use
from veritally.reports.queries.spend import Spend
from veritally.reports.segments import value_label
from veritally.web.charts import stacked_columns
from veritally.web.pages import PageContext


def in_period(filters: Filters, period: str) -> Filters:
    """Narrowed to a month or a day."""
    if len(period) == 7:
        return filters.within(first_day(period), last_day(period))
    return filters.within(date.fromisoformat(period), date.fromisoformat(period))


def with_key(filters: Filters, grouping: str, key: str | None) -> Filters:
    if grouping == "account":
        return replace(filters, account=key)
    if grouping not in DIMENSIONS:
        return replace(filters, segments={**filters.segments, grouping: key})
    return replace(filters, scope={**filters.scope, grouping: key})


def behind(filters: Filters, grouping: str, row: Spend) -> Filters:
    """Narrowed to a row's key, over the whole period."""
    narrowed = with_key(filters, grouping, row.key)
    return narrowed if row.rounding is None else replace(narrowed, rounding=row.rounding)


def spend_chart(
    page: PageContext,
    filters: Filters,
    rows: Sequence[Spend],
    grouping: str,
    amount: Callable[[Spend], int] = lambda row: row.net,
) -> dict[str, Any] | None:
    def link(row: Spend | None, period: str) -> str:
        narrowed = in_period(filters, period)
        if row is None:
            return page.url("spend", filters=narrowed.of_balances, by=grouping)
        return page.url("journal", filters=behind(narrowed, grouping, row))

    return stacked_columns(rows, labels_in_use(page.reader, grouping), link, amount)


def linked_balances(page: PageContext, filters: Filters, balances: Iterable[Balance]) -> list[dict[str, Any]]:
    """Each balance with its account's ledger for the period, and for the time before it."""
    before = filters.start and replace(
        filters, start=None, end=max(filters.start - timedelta(days=1), date(2000, 1, 1))
    )

    def ledger(period: Filters, balance: Balance) -> str:
        narrowed = replace(period, account=balance.code)
        # Clearing and the like are never split, and any segment filter would leave them out.
        if balance.code in bearers:
            narrowed = replace(narrowed, segments={**period.segments, **balance.segments})
        return page.url("ledger", filters=narrowed)

    chart = Chart(page.reader)
    bearers = {account.code for account in chart.bearers()}
    return [
        {
            "values": [
                value_label(chart, chart.segment(key), code) if balance.code in bearers else ""
                for key, code in balance.segments.items()
            ],
            "balance": balance,
            "url": ledger(filters, balance),
            "opening_url": before and ledger(before, balance),
        }
        for balance in balances
    ]
