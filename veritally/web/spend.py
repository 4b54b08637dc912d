"""Spend along one dimension, month by month."""

from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

from django.http.response import HttpResponseBase

from veritally.reports.filters import Filters
from veritally.reports.spend import GROUPINGS, Spend, spend_by, spend_table
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.drilling import in_period, spend_chart, with_key
from veritally.web.filter_bar import filter_bar
from veritally.web.visit import Visit, page

MAX_ROWS = 200
# Each measure's label, and the part of the journal that makes it up.
MEASURES = {"posted": ("As posted", "entries"), "reclassified": ("Reclassified", "adjustments"), "net": ("Net", None)}


@page()
def spend(visit: Visit) -> HttpResponseBase:
    filters = visit.filters.of_balances
    grouping, measure = visit.choice("by", GROUPINGS, "account"), visit.choice("show", MEASURES, "net")
    rows = spend_by(visit.tenant, filters, grouping)
    if wants_download(visit):
        return download(visit, filters, f"spend by {grouping}", lambda: spend_table(rows, grouping))
    months = sorted({row.period for row in rows})

    def line(label: str, parts: list[Spend], narrowed: Filters | None) -> dict[str, Any]:
        def cell(name: str, month: str | None) -> tuple[int, str | None]:
            cents = sum(getattr(part, name) for part in parts if month in (None, part.period))
            if narrowed is None or not cents:
                return cents, None
            behind = replace(in_period(narrowed, month) if month else narrowed, only=MEASURES[name][1])
            return cents, visit.url("journal", filters=behind)

        return {
            "label": label,
            "months": [cell(measure, m) for m in months],
            "totals": [cell(m, None) for m in MEASURES],
        }

    groups = [list(group) for _, group in groupby(rows, key=lambda row: (row.label, row.key))]
    if grouping != "account":
        groups.sort(key=lambda group: -abs(sum(row.net for row in group)))
    lines = [line(group[0].label, group, with_key(filters, grouping, group[0].key)) for group in groups[:MAX_ROWS]]
    if rest := groups[MAX_ROWS:]:
        lines.append(
            line(f"{len(rest):,} smaller ones (in the download)", [row for group in rest for row in group], None)
        )
    return visit.render(
        "pages/spend.html",
        "spend",
        bar=filter_bar(visit, filters, by=grouping, show=measure),
        downloads=download_links(visit, "spend", filters, by=grouping),
        chart=spend_chart(visit, replace(filters, only=MEASURES[measure][1]), rows, grouping, attrgetter(measure)),
        grouping=grouping,
        measure=MEASURES[measure][0],
        groupings=[
            (name.capitalize(), visit.url("spend", by=name, show=measure), name == grouping) for name in GROUPINGS
        ],
        measures=[
            (label, visit.url("spend", by=grouping, show=name), name == measure)
            for name, (label, _) in MEASURES.items()
        ],
        months=months,
        lines=lines,
        total=line("Total", rows, filters),
    )
