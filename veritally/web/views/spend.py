"""Spend along one dimension, month by month."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

from django.http.response import HttpResponseBase

from ledger.accounts import Chart
from veritally.core.dimensions import DIMENSIONS
from veritally.reports.filters import Filters
from veritally.reports.queries.spend import MEASURES, Spend, grid_lines, groupings, spend_by, spend_table, sum_of
from veritally.tenants.roles import Permission
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.drilling import behind, in_period, spend_chart
from veritally.web.filters import filter_bar
from veritally.web.pages import PageContext, tenant_page
from veritally.web.templatetags.figures import month_name

MAX_ROWS = 200
# The part of the journal that makes up each measure.
_PARTS = {"posted": "entries", "reclassified": "adjustments", "net": None}


@tenant_page(get=Permission.READ_OWN)
def spend(page: PageContext) -> HttpResponseBase:
    filters, titles = page.filters.of_balances, groupings(Chart(page.reader))
    grouping, measure = page.choice("by", titles, "account"), page.choice("show", MEASURES, "net")
    rows = spend_by(page.reader, filters, grouping)
    if wants_download(page):
        return download(
            page, filters, f"spend by {grouping}", lambda: spend_table(rows, grouping, measure, titles[grouping])
        )
    months = sorted({row.period for row in rows})

    def line(label: str, parts: list[Spend], narrowed: Filters | None) -> dict[str, Any]:
        def cell(name: str, month: str | None) -> tuple[str, int, str | None]:
            title = month_name(month) if month else MEASURES[name]
            cents = sum_of(parts, name, month)
            if narrowed is None or not cents:
                return title, cents, None
            selected = replace(in_period(narrowed, month) if month else narrowed, only=_PARTS[name])
            return title, cents, page.url("journal", filters=selected)

        return {
            "label": label,
            "months": [cell(measure, m) for m in months],
            "totals": [cell(m, None) for m in MEASURES],
        }

    groups = grid_lines(rows, grouping)
    lines = [line(group[0].label, group, behind(filters, grouping, group[0])) for group in groups[:MAX_ROWS]]
    if rest := groups[MAX_ROWS:]:
        lines.append(
            line(f"{len(rest):,} smaller ones (in the download)", [row for group in rest for row in group], None)
        )
    return page.render(
        "pages/spend.html",
        "spend",
        bar=filter_bar(page, filters, by=grouping, show=measure),
        downloads=download_links(page, "spend", filters, by=grouping, show=measure),
        chart=spend_chart(page, replace(filters, only=_PARTS[measure]), rows, grouping, attrgetter(measure)),
        grouping=titles[grouping].lower(),
        by_coding=grouping not in DIMENSIONS,
        measure=MEASURES[measure],
        groupings=[
            (title, page.url("spend", by=name, show=measure), name == grouping) for name, title in titles.items()
        ],
        measures=[
            (label, page.url("spend", by=grouping, show=name), name == measure) for name, label in MEASURES.items()
        ],
        months=months,
        lines=lines,
        total=line("Total", rows, filters),
    )
