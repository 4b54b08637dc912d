"""The demo's budget: a little above what each department spends, but for one that is heading over."""

from ledger.accounts import Chart
from veritally.analysis.budget_import import import_budget
from veritally.analysis.fiscal import year_months
from veritally.analysis.forecast import forecast
from veritally.core.days import month_of
from veritally.reports.filters import Filters
from veritally.reports.queries.spend import spend_by
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor

_HEADING_OVER = "SUPPORT"


def add_budget(tenant: Tenant, actor: Actor, last_run: str) -> None:
    """Months after `last_run`, the latest whose allocations are posted, are planned from the forecast."""
    chart, year = Chart(tenant), year_months(month_of(tenant.today()), tenant.fiscal_start)
    spend = {(row.key, row.period): row.net for row in spend_by(Reader(tenant, actor), Filters(), "department")}

    def plan(code: str) -> list[int]:
        ahead = forecast(Reader(tenant, actor), Filters(segments={"department": code}))
        past = {month: spend.get((code, month), 0) for month in year if month <= last_run}
        rest = ((ahead.year.forecast or 0) - sum(past.values())) // (len(year) - len(past))
        percent = 88 if code == _HEADING_OVER else 110
        cents = [
            past[month] * 104 // 100 if month in past else max(rest, ahead.month.forecast or 0) * percent // 100
            for month in year
        ]
        return [-(-each // 10_000) * 100 for each in cents]

    rows = [[code, *map(str, plan(code))] for code in chart.values(chart.segments[0])]
    import_budget(tenant, actor, data="\n".join(map(",".join, [["department", *year], *rows])).encode())
