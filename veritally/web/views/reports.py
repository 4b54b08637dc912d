"""The trial balance, the account ledger and the journal."""

from dataclasses import replace
from datetime import date
from functools import partial
from itertools import groupby
from typing import Any

from django.http.response import HttpResponseBase

from ledger.accounts import Chart
from ledger.models import CLEARING, Segment
from veritally.chains import engine
from veritally.core.days import month_of
from veritally.reports.filters import Filters
from veritally.reports.queries import journal as journals
from veritally.reports.queries.account_ledger import account_ledger_table, account_lines
from veritally.reports.queries.balances import parse_split, total_of, trial_balance, trial_balance_table
from veritally.reports.queries.choices import labels_in_use
from veritally.reports.queries.periods import period_status
from veritally.reports.queries.spend import Spend, spend_by
from veritally.tenants.roles import Permission
from veritally.web.charts import ranked_bars
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.drilling import linked_balances, spend_chart
from veritally.web.filters import filter_bar
from veritally.web.pager import paged
from veritally.web.pages import PageContext, tenant_page

PAGE_ROWS = 100

_AMOUNTS = {"entries": "posted", "adjustments": "reclassified", None: "net"}


@tenant_page(get=Permission.READ_OWN)
def trial_balance_page(page: PageContext) -> HttpResponseBase:
    filters, segments = page.filters.of_balances, Chart(page.reader).segments
    by = parse_split(page.reader, [key for key in page.request.GET.getlist("by") if key] if segments else None)
    balances, kept = trial_balance(page.reader, filters, by), _split_parameters(by)
    if wants_download(page):
        return download(page, filters, "trial balance", lambda: trial_balance_table(balances, by))
    rows = linked_balances(page, filters, balances)
    accounts = linked_balances(page, filters, trial_balance(page.reader, filters)) if by else rows
    expenses = [row for row in accounts if row["balance"].type == "expense"]
    splits = [("By account", []), *((f"By {segment.name.lower()}", [segment]) for segment in segments)]
    splits += [("By every segment", segments)] if len(segments) > 1 else []
    return page.render(
        "pages/trial_balance.html",
        "trial-balance",
        bar=filter_bar(page, filters) | {"kept": kept},
        downloads=download_links(page, "trial-balance", filters, **kept),
        splits=segments
        and [
            (title, page.url("trial-balance", filters=filters, **_split_parameters(each)), each == by)
            for title, each in splits
        ],
        split_by=by,
        bars=ranked_bars(
            ((row["balance"].label, row["balance"].movement, row["url"]) for row in expenses),
            8,
            labels_in_use(page.reader, "account"),
        ),
        balances=rows,
        total=total_of(balances),
        period_status=period_status(page.reader, filters),
        journal_url=page.url("journal"),
        workbook_url=page.url("workbook"),
    )


def _split_parameters(by: list[Segment]) -> dict[str, str]:
    return {"by": "|".join(segment.key for segment in by)} if by else {}


def _after(page: PageContext) -> journals.Place | None:
    return journals.Place.parse(text) if (text := page.request.GET.get("after")) else None


def _activity(page: PageContext, filters: Filters) -> tuple[dict[str, Any] | None, int]:
    """A chart of the spend that the filter selects, by day within a month, and its total."""
    filters = replace(filters, account=None) if filters.account == CLEARING and not filters.segments else filters
    short = filters.start and filters.end and (filters.end - filters.start).days < 31
    rows = spend_by(page.reader, filters, "account", date.isoformat if short else month_of)

    def amount(row: Spend) -> int:
        return int(getattr(row, _AMOUNTS[filters.only]))

    return spend_chart(page, filters, rows, "account", amount), sum(map(amount, rows))


@tenant_page(get=Permission.READ_OWN)
def ledger(page: PageContext) -> HttpResponseBase:
    filters, after = page.filters.of_balances, _after(page)
    if filters.account is None:
        if not (balances := trial_balance(page.reader, filters)):
            return page.render("pages/no_spend.html", "ledger")
        busiest = max(balances, key=lambda balance: (balance.type == "expense", abs(balance.movement)))
        filters = replace(filters, account=busiest.code)
    if wants_download(page):
        return download(page, filters, f"ledger {filters.account}", lambda: account_ledger_table(page.reader, filters))
    with engine.snapshot():
        balance = trial_balance(page.reader, filters)[0]
        brought_forward, found = account_lines(page.reader, filters, after=after, limit=PAGE_ROWS + 1)
        url = partial(page.url, "ledger", filters=filters)
        items = (list(lines) for _, lines in groupby(found, key=lambda line: line.item.place))
        pager = paged(items, PAGE_ROWS, url, start=after, after=lambda lines: {"after": lines[0].item.place})
    return page.render(
        "pages/ledger.html",
        "ledger",
        bar=filter_bar(page, filters) | {"needs_account": True},
        downloads=download_links(page, "ledger", filters),
        chart=_activity(page, filters)[0],
        balance=balance,
        brought_forward=brought_forward,
        lines=[line for lines in pager.rows for line in lines],
        pager=pager,
    )


@tenant_page(get=Permission.READ_OWN)
def journal(page: PageContext) -> HttpResponseBase:
    filters, after = page.filters, _after(page)
    if wants_download(page):
        return download(
            page, filters, "journal", lambda: journals.detail_table(page.reader, filters, newest_first=True)
        )
    with engine.snapshot():
        found = journals.journal(page.reader, filters, newest_first=True, after=after, limit=PAGE_ROWS + 1)
        url = partial(page.url, "journal", filters=filters)
        pager = paged(found, PAGE_ROWS, url, start=after, after=lambda item: {"after": item.place})
        chart, total = (None, None) if filters.search else _activity(page, filters)
        debit, credit = journals.debits_and_credits(page.reader, filters)
    return page.render(
        "pages/journal.html",
        "journal",
        bar=filter_bar(page, filters) | {"searchable": True},
        downloads=download_links(page, "journal", filters),
        chart=chart,
        total=total,
        debit=debit,
        credit=credit,
        items=pager.rows,
        pager=pager,
    )
