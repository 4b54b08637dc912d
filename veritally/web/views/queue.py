"""The queue of spend that waits to be reclassified."""

import json
from collections import Counter
from dataclasses import replace
from functools import partial
from heapq import nlargest

from django.http.response import HttpResponseBase

from ledger.accounts import Chart
from ledger.models import UNALLOCATED
from veritally.core.dimensions import DIMENSIONS
from veritally.reports.names import name_of
from veritally.reports.queries.choices import months_in_use
from veritally.reports.queries.queue import queue, queue_selection, queue_table
from veritally.reports.sides import Sides
from veritally.web.charts import ranked_bars
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.drilling import with_key
from veritally.web.filters import filter_bar
from veritally.web.forms.reclassifying import SelectionForm
from veritally.web.pager import paged
from veritally.web.pages import PageContext, tenant_page

PAGE_ROWS = 200
TOP = 5


@tenant_page()
def unallocated(page: PageContext) -> HttpResponseBase:
    tenant, grouping = page.tenant, page.choice("by", DIMENSIONS, "agent")
    chart, filters = Chart(tenant), page.filters.of_balances
    # The account filter follows the reader from other pages, but only some accounts hold spend.
    account = next((a for a in chart.bearers() if a.code == filters.account), chart.accounts[UNALLOCATED])
    filters = replace(filters, account=account.code)
    source = Sides(page.reader, filters).pattern
    selection = queue_selection(source, filters, months_in_use(page.reader))
    rows = queue(page.reader, selection, grouping)
    if wants_download(page):
        return download(page, filters, "unallocated", lambda: queue_table(rows, segmented=bool(chart.segments)))

    lines, by_key = [], Counter[str | None]()
    for row in rows:
        by_key[row.values[grouping][0]] += row.cents
    skipped = skip if (skip := page.number("skip") or 0) < len(rows) else 0
    url = partial(page.url, "unallocated", filters=filters, by=grouping)
    pager = paged(rows[skipped:], PAGE_ROWS, url, start=skipped, after=lambda _: {"skip": skipped + PAGE_ROWS})
    for row in pager.rows:
        narrowed = with_key(filters, grouping, row.values[grouping][0])
        # An adjustment may be dated in a later month than the spend that it moves.
        makes_it_up = replace(narrowed, start=None, end=None, usage_month=row.month)
        lines.append(
            {
                "row": row,
                "name": row.describe(grouping),
                "others": [row.describe(name) for name in DIMENSIONS if name != grouping],
                "scope": json.dumps({**narrowed.scope, "month": row.month}),
                "url": page.url("journal", filters=makes_it_up),
            }
        )
    return page.render(
        "pages/unallocated.html",
        "unallocated",
        bar=filter_bar(page, filters, by=grouping) | {"needs_account": True, "expenses_only": True},
        downloads=download_links(page, "unallocated", filters, by=grouping),
        account=account,
        source=chart.label(source),
        segmented=bool(chart.segments),
        bars=ranked_bars(
            (
                (
                    name_of(grouping, key),
                    cents,
                    page.url("unallocated", filters=with_key(filters, grouping, key), by=grouping),
                )
                for key, cents in nlargest(TOP, by_key.items(), key=lambda item: abs(item[1]))
            ),
            TOP,
        ),
        grouping=grouping,
        groupings=[(name.capitalize(), page.url("unallocated", by=name), name == grouping) for name in DIMENSIONS],
        other_dimensions=[name for name in DIMENSIONS if name != grouping],
        lines=lines,
        count=len(rows),
        first_row=skipped + 1,
        last_row=skipped + len(lines),
        pager=pager,
        total=by_key.total(),
        form=SelectionForm(page, account=source, month=selection and list(selection.months)),
        whole_scope=json.dumps(dict(filters.scope)),
    )
