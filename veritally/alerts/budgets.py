"""Budgets that spend has passed, or is forecast to pass."""

from collections.abc import Iterator
from dataclasses import replace

from ledger.accounts import Chart
from veritally.alerts.alert import Alert, amount_text, key_of, link_to
from veritally.alerts.models import Kind
from veritally.analysis.budget_lines import line_filters
from veritally.analysis.budgets import stored_budget
from veritally.analysis.fiscal import year_months
from veritally.analysis.forecast import Forecast, ForecastLine, Outlook, forecast
from veritally.core.days import first_day, month_of
from veritally.reports.filters import Filters
from veritally.tenants.reader import Reader


def budgets_at_risk(reader: Reader, filters: Filters, made: Forecast | None = None) -> Iterator[Alert]:
    """One for each line: about this month or else, if all of its months have a budget, the fiscal year.

    `made` is the forecast under these filters, if the caller has it.
    """
    month = month_of(reader.tenant.today())
    year = year_months(month, reader.tenant.fiscal_start)
    if not made and not any(stored_budget(reader, year[0], year[-1]).values()):  # Spares a forecast.
        return
    ahead, chart = made or forecast(reader, filters), Chart(reader.tenant)

    def alert(line: ForecastLine) -> Alert | None:
        if _is_over(line.month):
            outlook, period, name = line.month, month, f"{first_day(month):%B}"
        elif ahead.months_budgeted == len(year) and _is_over(line.year):
            outlook, period, name = line.year, f"year to {year[-1]}", f"the year to {first_day(year[-1]):%B %Y}"
        else:
            return None
        budget = f"its budget of {amount_text(reader, outlook.budget or 0)} for {name}"
        heading_for = amount_text(reader, outlook.forecast or 0)
        if outlook.actual > (outlook.budget or 0):
            then = f" The forecast is {heading_for}." if ahead.available else ""
            sentence = f"{line.label} has passed {budget}, at {amount_text(reader, outlook.actual)}.{then}"
        else:
            sentence = f"{line.label} is forecast to pass {budget}, and reach {heading_for}."
        key = key_of(Kind.BUDGET, f"{period}:{line.pattern or 'total'}", filters)
        behind = replace(line_filters(chart, line.pattern), scope=filters.scope) if line.pattern else filters
        return Alert(Kind.BUDGET, key, sentence, link_to(reader, "budgets", filters=behind))

    lines = sorted((line for line in ahead.lines if line.pattern), key=lambda line: -(line.month.variance or 0))
    # Unbudgeted spend can take the total over while every line keeps within its own.
    label = f"Spend for {filters.narrowing_text}" if filters.narrowing_text else "Total spend"
    total = ForecastLine(None, label, ahead.month, ahead.year)
    yield from list(filter(None, map(alert, lines))) or filter(None, [alert(total)])


def _is_over(outlook: Outlook) -> bool:
    if outlook.forecast is None:
        return outlook.budget is not None and outlook.actual > outlook.budget
    return outlook.over
