"""The one filter that pages, the API, commands and files all share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date

from django.db.models import Q

from adjustments.holdings import cleaned_scope
from ledger.accounts import Chart
from veritally.core.days import first_day, last_day, parse_day, parse_month
from veritally.core.errors import InvalidInput
from veritally.core.text import storable
from veritally.tenants.models import Tenant

DIMENSIONS = ("agent", "principal", "model", "provider")


@dataclass(frozen=True)
class Filters:
    """Dates are posting dates, both included. In `scope`, None selects spend whose value is unknown."""

    start: date | None = None
    end: date | None = None
    account: str | None = None
    scope: Mapping[str, str | None] = field(default_factory=dict)
    search: str = ""
    only: str | None = None
    """`entries` or `adjustments`. Like `search`, it narrows the journal alone."""

    @property
    def of_balances(self) -> "Filters":
        return replace(self, search="", only=None)

    def within(self, start: date, end: date) -> "Filters":
        return replace(self, start=max(start, self.start or start), end=min(end, self.end or end))

    def period(self, column: str = "ts") -> Q:
        bounds = {f"{column}__gte": self.start, f"{column}__lte": self.end}
        return Q(**{lookup: day for lookup, day in bounds.items() if day})

    @property
    def period_text(self) -> str:
        if self.start and self.end:
            return f"{self.start} to {self.end}"
        return f"From {self.start}" if self.start else f"Through {self.end}" if self.end else "All dates"

    @property
    def narrowing_text(self) -> str:
        parts = [f"account {self.account}"] if self.account else []
        parts += [f"no {name}" if value is None else f"{name} {value}" for name, value in self.scope.items()]
        parts += [f"{word} {value}" for word, value in (("search", self.search), ("only", self.only)) if value]
        return ", ".join(parts)


def parse_filters(tenant: Tenant, values: Mapping[str, str | None]) -> Filters:
    """Read `from`, `to`, `month`, `account`, `q` and the dimensions. An empty dimension means "unknown"."""
    start, end = (parse_day(text) if (text := values.get(name)) else None for name in ("from", "to"))
    if month := values.get("month"):
        if start or end:
            raise InvalidInput("Give a month, or from and to days, not both.")
        start, end = first_day(parse_month(month)), last_day(parse_month(month))
    if start and end and start > end:
        raise InvalidInput(f"The period ends on {end}, before it starts on {start}.")
    return Filters(
        start,
        end,
        Chart(tenant).get(account).code if (account := values.get("account")) else None,
        cleaned_scope({name: values[name] for name in DIMENSIONS if values.get(name) is not None}),
        storable(values.get("q") or "").strip()[:200],
        values["only"] if values.get("only") in ("entries", "adjustments") else None,
    )
