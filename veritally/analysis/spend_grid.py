"""Net spend by account, by one segment and by month."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from ledger.accounts import Chart
from ledger.models import Segment
from veritally.analysis.budgets import by_month, daily_spend
from veritally.chains import engine
from veritally.core.codings import account_of, value_at
from veritally.core.money import cents_text
from veritally.reports.filters import Filters
from veritally.reports.segments import value_label
from veritally.tenants.reader import Reader


class GridLine(NamedTuple):
    account: str
    account_label: str
    value: str | None
    value_label: str | None
    """None only where there is no segment."""
    cents: Counter[str]
    """By month."""


@dataclass(frozen=True)
class SpendGrid:
    currency: str
    segment: Segment | None
    months: list[str]
    """Those with spend."""
    lines: list[GridLine]

    @property
    def totals(self) -> Counter[str]:
        return Counter({month: sum(line.cents[month] for line in self.lines) for month in self.months})

    def as_json(self) -> dict[str, Any]:
        def amounts(cents: Counter[str]) -> dict[str, Any]:
            by_name = {month: cents_text(cents[month]) for month in self.months}
            return {"months": by_name, "total": cents_text(cents.total())}

        names = ("account", "account_label", "value", "value_label")
        return {
            "currency": self.currency,
            "by": self.segment and self.segment.key,
            "lines": [{name: getattr(line, name) for name in names} | amounts(line.cents) for line in self.lines],
            **amounts(self.totals),
        }


def spend_grid(reader: Reader, filters: Filters, by: str | None = None) -> SpendGrid:
    """`by` is a segment's key. The default is the first segment, if there is one."""
    with engine.snapshot():
        chart = Chart(reader)
        segment = chart.segment(by) if by else next(iter(chart.segments), None)
        spend = daily_spend(reader, filters, chart, filters.start or date.min, filters.end or date.max)
    sums = defaultdict[tuple[str, str | None], Counter[str]](Counter)
    for (coding, month), cents in by_month(spend).items():
        sums[account_of(coding), value_at(coding, segment.place) if segment else None][month] += cents
    lines = [
        GridLine(account, chart.label(account), value, value_label(chart, segment, value) if segment else None, cents)
        for (account, value), cents in sums.items()
        if any(cents.values())
    ]
    lines.sort(key=lambda line: (line.account, line.value is None, line.value))
    months = sorted({month for line in lines for month, cents in line.cents.items() if cents})
    return SpendGrid(reader.tenant.currency, segment, months, lines)
