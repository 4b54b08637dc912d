"""The queue of spend that waits to be reclassified."""

import json
from collections import Counter
from dataclasses import replace

from django.http.response import HttpResponseBase

from ledger.accounts import Chart
from ledger.models import UNALLOCATED
from veritally.core.days import first_day, last_day
from veritally.reports.choices import months_in_use
from veritally.reports.filters import DIMENSIONS
from veritally.reports.queue import queue, queue_selection, queue_table
from veritally.web.charts import ranked_bars
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.drilling import with_key
from veritally.web.filter_bar import filter_bar
from veritally.web.visit import Visit, page

MAX_ROWS = 200


@page()
def unallocated(visit: Visit) -> HttpResponseBase:
    tenant, grouping = visit.tenant, visit.choice("by", DIMENSIONS, "agent")
    filters = replace(visit.filters.of_balances, account=visit.filters.account or UNALLOCATED)
    selection = queue_selection(filters, months_in_use(tenant))
    rows = queue(tenant, selection, grouping)
    if wants_download(visit):
        return download(visit, filters, "unallocated", lambda: queue_table(rows))

    lines, by_key = [], Counter[str | None]()
    for row in rows:
        by_key[row.values[grouping][0]] += row.cents
    for row in rows[:MAX_ROWS]:
        narrowed = replace(
            with_key(filters, grouping, row.values[grouping][0]), start=first_day(row.month), end=last_day(row.month)
        )
        lines.append(
            {
                "row": row,
                "name": row.describe(grouping),
                "others": [row.describe(name) for name in DIMENSIONS if name != grouping],
                "scope": json.dumps({**narrowed.scope, "month": row.month}),
                "url": visit.url("ledger", filters=narrowed),
            }
        )
    return visit.render(
        "pages/unallocated.html",
        "unallocated",
        bar=filter_bar(visit, filters, by=grouping) | {"needs_account": True, "expenses_only": True},
        downloads=download_links(visit, "unallocated", filters, by=grouping),
        account=Chart(tenant).expense(filters.account or UNALLOCATED),
        bars=ranked_bars(
            (
                (
                    key or f"(no {grouping})",
                    cents,
                    visit.url("unallocated", filters=with_key(filters, grouping, key), by=grouping),
                )
                for key, cents in by_key.most_common(MAX_ROWS)
            ),
            5,
        ),
        grouping=grouping,
        groupings=[(name.capitalize(), visit.url("unallocated", by=name), name == grouping) for name in DIMENSIONS],
        other_dimensions=[name for name in DIMENSIONS if name != grouping],
        lines=lines,
        count=len(rows),
        total=by_key.total(),
        months=selection and selection.months,
        whole_scope=json.dumps(dict(filters.scope)),
    )
