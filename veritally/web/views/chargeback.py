"""Chargeback: who bears the period's spend, and a printable statement for each."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from django.http.response import HttpResponseBase
from django.urls import path

from ledger.accounts import Chart
from ledger.models import Segment
from veritally.reports.filters import Filters
from veritally.reports.names import name_of
from veritally.reports.queries.chargeback import Charge, chargeback_table, charges, statement_title
from veritally.reports.queries.periods import period_status
from veritally.reports.queries.spend import MEASURES, spend_by
from veritally.reports.queries.statements import (
    GROUPINGS,
    Figures,
    figure_titles,
    segment_for_statements,
    statements,
    summed,
)
from veritally.tenants.roles import Permission
from veritally.web.downloads import download, download_export, download_links, wants_download
from veritally.web.drilling import with_key
from veritally.web.filters import filter_bar
from veritally.web.pages import PageContext, tenant_page

MAX_ROWS, MAX_STATEMENT_ROWS = 500, 25


@tenant_page(get=Permission.READ_OWN)
def chargeback(page: PageContext) -> HttpResponseBase:
    filters, chart = page.filters.of_balances, Chart(page.reader)
    if filters.account and chart.accounts[filters.account] not in chart.expenses():
        filters = replace(filters, account=None)
    title, bar = statement_title(chart, filters), filter_bar(page, filters) | {"accounts": chart.expenses()}
    if page.request.GET.get("download") == "statements":
        key = segment_for_statements(chart, page.request.GET.get("by")).key
        return download_export(page, filters, f"statements by {key}", "statements", key)
    if wants_download(page):
        return download(page, filters, f"chargeback {title}", lambda: chargeback_table(page.reader, filters))
    if title is None and filters.segments and not _has_choice(filters):
        return _statement(page, filters, chart, bar)
    if title is None:
        lists = [(grouping, *_bearers(page, filters, grouping)) for grouping in ("account", "agent")]
        return page.render(
            "pages/chargeback_list.html",
            "chargeback",
            bar=bar,
            lists=lists,
            summaries=[_summary(page, filters, segment) for segment in chart.segments],
        )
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


def _has_choice(filters: Filters) -> bool:
    """Whether a limited reader has yet to choose between several values of their own."""
    return any(len(codes) > 1 and key not in filters.segments for key, codes in filters.limit.items())


def _table(
    filters: Filters, title: str, rows: Iterable[tuple[str, str | None, Figures]], total: Figures
) -> dict[str, Any]:
    """What parts/statement_rows.html shows. A row is its label, its link and its figures."""
    titles = figure_titles(filters)

    def cells(figures: Figures, url: str | None = None) -> list[tuple[str, int, str | None]]:
        return [(heading, getattr(figures, name), url if name == "total" else None) for name, heading in titles.items()]

    return {
        "title": title,
        "rows": [(label, url, cells(figures, url)) for label, url, figures in rows],
        "total": cells(total),
    }


def _summary(page: PageContext, filters: Filters, segment: Segment) -> dict[str, Any]:
    found = [each for each in statements(page.reader, filters, segment) if each.parts]
    rows = ((s.label, page.url("chargeback", filters=with_key(filters, segment.key, s.code)), s.figures) for s in found)
    return _table(filters, segment.name, rows, summed(each.figures for each in found)) | {
        "download_url": page.url("chargeback", filters=filters, by=segment.key, download="statements"),
        "capitalised": sum(each.capitalised for each in found),
    }


def _statement(page: PageContext, filters: Filters, chart: Chart, bar: dict[str, Any]) -> HttpResponseBase:
    segment = next(segment for segment in chart.segments if segment.key in filters.segments)
    has_list = not filters.limit or _has_choice(replace(filters, segments={}))
    [statement], tables = statements(page.reader, filters, segment), []
    for grouping in GROUPINGS:
        lines = statement.lines(chart, grouping)
        rows: list[tuple[str, str | None, Figures]] = [
            (label, page.url("journal", filters=with_key(filters, grouping, key)), figures)
            for key, label, figures in lines[:MAX_STATEMENT_ROWS]
        ]
        if rest := lines[MAX_STATEMENT_ROWS:]:
            rows.append((f"{len(rest):,} more (in the download)", None, summed(figures for *_, figures in rest)))
        tables += [_table(filters, grouping.capitalize(), rows, statement.figures)] if rows else []
    return page.render(
        "pages/statement.html",
        "chargeback",
        bar=bar,
        segment=segment,
        statement=statement,
        expensed=statement.figures.total - statement.capitalised,
        tables=tables,
        period_status=period_status(page.reader, filters),
        journal_url=page.url("journal", filters=filters),
        list_url=has_list and page.url("chargeback", filters=replace(filters, segments={})),
        download_url=page.url("chargeback", filters=filters, by=segment.key, download="statements"),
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
