"""Which periods the sheets for management cover, and their figures."""

from dataclasses import dataclass, replace
from datetime import date

from veritally.analysis.bridge import Bridge, bridge
from veritally.analysis.budgets import BudgetReport, budget_report
from veritally.analysis.commentary import Kept, kept_on
from veritally.analysis.comparison import Period
from veritally.analysis.fiscal import quarter_start, year_start
from veritally.analysis.forecast import Forecast, forecast
from veritally.analysis.spend_grid import SpendGrid, spend_grid
from veritally.core.days import add_months, first_day, last_day, month_of, months_between
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import trial_balance
from veritally.tenants.reader import Reader


@dataclass(frozen=True)
class Figures:
    reader: Reader
    filters: Filters
    grid: SpendGrid
    bridge: Bridge
    kept: Kept | None
    budget: BudgetReport
    """As at the bridge's last month."""
    forecast: Forecast | None
    trend: dict[str, int]
    """Cents by month, for up to a year that ends with the bridge."""

    @property
    def budget_periods(self) -> list[Period]:
        """The month, and its quarter and year to date."""
        month, start = self.budget.month_name, self.reader.tenant.fiscal_start
        firsts = month, quarter_start(month, start), year_start(month, start)
        return [Period(first_day(first), last_day(month)) for first in firsts]

    def in_trial_balance(self, start: date | None, end: date | None) -> int:
        """The expense accounts' movement, which is worked out apart from the figures that are set against it."""
        balances = trial_balance(self.reader, replace(self.filters, start=start, end=end))
        return sum(balance.movement for balance in balances if balance.type == "expense")


def figures_for(reader: Reader, filters: Filters) -> Figures:
    """A workbook of all dates is about the latest month that has spend."""
    grid, this_month = spend_grid(reader, filters), month_of(reader.tenant.today())
    latest = max((month for month in grid.months if month <= this_month), default=this_month)
    found = bridge(reader, filters if filters.start or filters.end else Period.of_month(latest).narrowing(filters))
    month = month_of(found.period.end)
    year = spend_grid(reader, replace(filters, start=first_day(add_months(month, -11)), end=found.period.end))
    totals = year.totals
    # A forecast is always as of today, so it has no place in the workbook of a period long past.
    earliest = max(add_months(this_month, -1), year_start(this_month, reader.tenant.fiscal_start))
    ahead = forecast(reader, filters) if earliest <= month <= this_month else None
    return Figures(
        reader, filters, grid, found, kept_on(reader, found), budget_report(reader, filters, month),
        ahead if ahead and ahead.available else None,
        {each: totals[each] for each in months_between(min(year.months, default=month), month)},
    )  # fmt: skip
