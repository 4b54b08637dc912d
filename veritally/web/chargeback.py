"""Chargeback: who bears the period's spend, and a printable statement for each."""

from collections import Counter
from dataclasses import replace

from django.http.response import HttpResponseBase

from ledger.accounts import Chart
from veritally.reports.chargeback import Charge, chargeback_table, charges, statement_title
from veritally.reports.filters import Filters
from veritally.reports.names import name_of
from veritally.reports.periods import period_status
from veritally.reports.spend import MEASURES, spend_by
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.drilling import with_key
from veritally.web.filter_bar import filter_bar
from veritally.web.visit import Visit, page

MAX_ROWS = 500


@page()
def chargeback(visit: Visit) -> HttpResponseBase:
    tenant, filters, chart = visit.tenant, visit.filters.of_balances, Chart(visit.tenant)
    if filters.account and chart.accounts[filters.account] not in chart.expenses():
        filters = replace(filters, account=None)
    title, bar = statement_title(chart, filters), filter_bar(visit, filters) | {"expenses_only": True}
    if wants_download(visit):
        return download(visit, filters, f"chargeback {title}", lambda: chargeback_table(tenant, filters))
    if title is None:
        lists = [(grouping, *_bearers(visit, filters, grouping)) for grouping in ("account", "agent")]
        return visit.render("pages/chargeback_list.html", "chargeback", bar=bar, lists=lists)
    lines = charges(tenant, filters)
    return visit.render(
        "pages/chargeback.html",
        "chargeback",
        bar=bar,
        downloads=download_links(visit, "chargeback", filters),
        title=title,
        by_agent=bool(filters.account),
        lines=lines[:MAX_ROWS],
        rest=lines[MAX_ROWS:] and _summed(lines[MAX_ROWS:]),
        totals=_summed(lines),
        period_status=period_status(tenant, filters),
        narrowing=filters.narrowing_text,
        journal_url=visit.url("journal", filters=filters),
    )


def _summed(lines: list[Charge]) -> list[tuple[str, int]]:
    return [(title, sum(getattr(line, name) for line in lines)) for name, title in MEASURES.items()]


def _bearers(visit: Visit, filters: Filters, grouping: str) -> tuple[list[tuple[str, str, int]], int]:
    """Rounding has no agent, so it is on the statement of spend without one."""
    net = Counter[tuple[str | None, str]]()
    for row in spend_by(visit.tenant, filters, grouping):
        net[row.key, row.label if row.key else name_of(grouping, None)] += row.net
    rows = [
        (label, visit.url("chargeback", filters=with_key(filters, grouping, key)), cents)
        for (key, label), cents in net.most_common(MAX_ROWS)
        if cents
    ]
    return rows, max(0, len(net) - MAX_ROWS)
