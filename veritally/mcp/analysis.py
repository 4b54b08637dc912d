"""The tools that explain spend. Each returns the body of its route in /v1."""

from typing import Annotated

from pydantic import Field

from veritally.analysis import forecast as forecasts
from veritally.analysis.bridge import bridge
from veritally.analysis.budgets import budget_json
from veritally.analysis.commentary import explain_json
from veritally.analysis.comparison import parse_period
from veritally.analysis.spend_grid import spend_grid
from veritally.mcp.tools import Account, Day, Json, Month, Name, Values, caller
from veritally.reports.filters import Filters, parse_filters
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Permission


def explain(
    month: Month = None,
    from_day: Day = None,
    to_day: Day = None,
    against: Annotated[str | None, Field(description="YYYY-MM, or FROM..TO. The default is the period before.")] = None,
    account: Account = None,
    agent: Name = None,
    principal: Name = None,
    model: Name = None,
    provider: Name = None,
    segment: Values = None,
) -> Json:
    """Why spend changed, and who moved most. Without dates, the period is this month so far.

    `volume`, `mix`, `price`, `new`, `vanished` and `other` add up to `change`. `commentary` says it in words.
    """
    reader, filters = _asked(account, agent, principal, model, provider, segment, month, from_day, to_day)
    return explain_json(reader, bridge(reader, filters, parse_period(against) if against else None))


def budget_against_actual(
    month: Annotated[str | None, Field(description="YYYY-MM. The default is this month.")] = None,
    account: Account = None,
    agent: Name = None,
    principal: Name = None,
    model: Name = None,
    provider: Name = None,
    segment: Values = None,
) -> Json:
    """Finance's budget for a month, and for its fiscal quarter and year to date. `variance` is actual less budget.

    These are not the gate's spending limits: to learn whether you may spend, call ask_gate.
    """
    reader, filters = _asked(account, agent, principal, model, provider, segment)
    return budget_json(reader, filters, month)


def forecast(
    account: Account = None,
    agent: Name = None,
    principal: Name = None,
    model: Name = None,
    provider: Name = None,
    segment: Values = None,
) -> Json:
    """Spend to the end of this month and of the fiscal year, with a range, against budget. `method` says how."""
    reader, filters = _asked(account, agent, principal, model, provider, segment)
    return forecasts.forecast(reader, filters).as_json() | {"currency": reader.tenant.currency}


def spend_by_account(
    by: Annotated[str | None, Field(description="A segment's key. The default is the first segment.")] = None,
    month: Month = None,
    from_day: Day = None,
    to_day: Day = None,
    account: Account = None,
    agent: Name = None,
    principal: Name = None,
    model: Name = None,
    provider: Name = None,
    segment: Values = None,
) -> Json:
    """Net spend month by month, with a line for each account and value of one segment, such as department."""
    reader, filters = _asked(account, agent, principal, model, provider, segment, month, from_day, to_day)
    return spend_grid(reader, filters, by).as_json()


def _asked(*values: str | list[str] | None) -> tuple[Reader, Filters]:
    names = ("account", "agent", "principal", "model", "provider", "segment", "month", "from", "to")
    reader = Reader(*caller(Permission.READ_OWN))
    return reader, parse_filters(reader, dict(zip(names, values, strict=False)))


READING = (explain, budget_against_actual, forecast, spend_by_account)
