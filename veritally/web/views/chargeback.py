"""Chargeback: who bears the period's spend, and a printable statement for each."""

from collections import Counter
from dataclasses import replace

from django.http.response import HttpResponseBase
from django.urls import path

from ledger.accounts import Chart
from veritally.reports.filters import Filters
from veritally.reports.names import name_of
from veritally.reports.queries.chargeback import Charge, chargeback_table, charges, statement_title
from veritally.reports.queries.periods import period_status
from veritally.reports.queries.spend import MEASURES, spend_by
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.drilling import with_key
from veritally.web.filters import filter_bar
from veritally.web.pages import PageContext, tenant_page

MAX_ROWS = 500


@tenant_page()
def chargeback(page: PageContext) -> HttpResponseBase:
    filters, chart = page.filters.of_balances, Chart(page.tenant)
    if filters.account and chart.accounts[filters.account] not in chart.expenses():
        filters = replace(filters, account=None)
    title, bar = statement_title(chart, filters), filter_bar(page, filters) | {"expenses_only": True}
    if wants_download(page):
        return download(page, filters, f"chargeback {title}", lambda: chargeback_table(page.reader, filters))
    if title is None:
        lists = [(grouping, *_bearers(page, filters, grouping)) for grouping in ("account", "agent")]
        return page.render("pages/chargeback_list.html", "chargeback", bar=bar, lists=lists)
    lines = charges(page.reader, filters)
    return page.render(
        "pages/chargeback.html",
        "chargeback",
        bar=bar,
        downloads=download_links(page, "chargeback", filters),
        title=title,
        by_agent=bool(filters.account),
        lines=lines[:MAX_ROWS],
        rest=lines[MAX_ROWS:] and _summed(lines[MAX_ROWS:]),
        totals=_summed(lines),
        period_status=period_status(page.reader, filters),
        narrowing=filters.narrowing_text,
        journal_url=page.url("journal", filters=filters),
    )


def _summed(lines: list[Charge]) -> list[tuple[str, int]]:
    return [(title, sum(getattr(line, name) for line in lines)) for name, title in MEASURES.items()]


def _bearers(page: PageContext, filters: Filters, grouping: str) -> tuple[list[tuple[str, str, int]], int]:
    """Rounding has no agent, so it is on the statement of spend without one."""
    net = Counter[tuple[str | None, str]]()
    for row in spend_by(page.reader, filters, grouping):
        net[row.key, row.label if row.key else name_of(grouping, None)] += row.net
    rows = [
        (label, page.url("chargeback", filters=with_key(filters, grouping, key)), cents)
        for (key, label), cents in net.most_common(MAX_ROWS)
        if cents
    ]
    return rows, max(0, len(net) - MAX_ROWS)


ROUTES = [
    path("chargeback", chargeback, name="chargeback"),
]
