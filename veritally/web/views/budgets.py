"""Budgets against actual, and the forecast."""

from dataclasses import replace

from django.http.response import HttpResponseBase
from django.urls import path

from ledger.accounts import Chart
from veritally.analysis.budget_import import starting_sheet
from veritally.analysis.budget_lines import line_filters
from veritally.analysis.budgets import PERIODS, budget_report
from veritally.analysis.fiscal import quarter_start, span_name, year_months
from veritally.analysis.forecast import forecast
from veritally.core.days import first_day, last_day, month_of
from veritally.tenants.roles import Permission
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.filters import filter_bar
from veritally.web.forecast_chart import forecast_chart
from veritally.web.forms.base import submit
from veritally.web.forms.budgets import BudgetSheetForm
from veritally.web.pages import PageContext, tenant_page

MAX_ROWS = 200


@tenant_page(get=Permission.READ_OWN, post=Permission.PREPARE)
def budgets_page(page: PageContext) -> HttpResponseBase:
    if done := submit(page, BudgetSheetForm):
        return done
    reader, today, start = page.reader, page.tenant.today(), page.tenant.fiscal_start
    month = month_of(page.filters.end or page.filters.start or today)
    filters = replace(page.filters.of_balances, start=first_day(month), end=last_day(month))
    if wants_download(page):
        tables = {
            "budget": lambda: budget_report(reader, filters, month).table(),
            "forecast": lambda: forecast(reader, filters).table(),
            "sheet": lambda: starting_sheet(reader, filters, month),
        }
        chosen = page.choice("table", tables, "budget")
        return download(page, filters, "budget sheet" if chosen == "sheet" else chosen, tables[chosen])

    chart, year, period = Chart(page.reader), year_months(month, start), page.choice("period", PERIODS, "month")
    report = budget_report(reader, filters, month)
    ahead = forecast(reader, filters) if month == month_of(today) else None
    firsts = dict(zip(PERIODS, (month, quarter_start(month, start), year[0]), strict=True))

    # A pool is not over its budget for holding spend that the month-end run will allocate.
    passing = {
        line.pattern
        for line in (ahead.lines if ahead and ahead.available else ())
        if not (line.month if period == "month" else line.year).over and (line.month.forecast or 0) < line.month.actual
    }

    def url(pattern: str | None) -> str | None:
        narrowed = pattern and replace(line_filters(chart, pattern), start=filters.start, end=filters.end)
        return page.url("budgets", filters=narrowed, period=period) if narrowed else None

    return page.render(
        "pages/budgets.html",
        "budgets",
        bar=filter_bar(page, filters, months_only=True, period=period),
        downloads=download_links(page, "budgets", filters),
        forecast_downloads=download_links(page, "budgets", filters, table="forecast"),
        sheet_url=download_links(page, "budgets", filters, table="sheet")["csv"],
        now_url=page.url("budgets", filters=replace(filters, start=None, end=None)),
        month=month,
        year=span_name(year[0], year[-1]),
        report=report,
        totals=[
            {
                "title": title,
                "span": span_name(firsts[name], month),
                "figures": getattr(report, name),
                "url": page.url("spend", filters=replace(filters, start=first_day(firsts[name]))),
            }
            for name, title in PERIODS.items()
        ],
        periods=[(title, page.url("budgets", period=name), name == period) for name, title in PERIODS.items()],
        lines=[
            (line.label, url(line.pattern), getattr(line, period), line.pattern in passing)
            for line in report.lines[:MAX_ROWS]
        ],
        more=len(report.lines[MAX_ROWS:]),
        total=getattr(report, period),
        forecast=ahead,
        outlooks=ahead
        and [
            (span_name(month, month), ahead.month, ahead.month.budget is not None),
            (span_name(year[0], year[-1]), ahead.year, ahead.months_budgeted == len(year)),
        ],
        forecast_lines=ahead and [(line, url(line.pattern)) for line in ahead.lines[:MAX_ROWS]],
        chart=ahead and forecast_chart(ahead),
        segments=chart.segments,
        form=BudgetSheetForm(page),
    )


ROUTES = [path("budgets", budgets_page, name="budgets")]
