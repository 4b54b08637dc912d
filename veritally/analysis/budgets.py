"""The budget against actual spend: for a month, and for its fiscal quarter and year to date."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

from django.db.models import F, Sum

from ledger.accounts import Chart
from ledger.models import DailyBalance
from veritally.analysis.budget_lines import line_for, line_label, wider
from veritally.analysis.fiscal import quarter_start, year_start
from veritally.analysis.models import BudgetMonth
from veritally.chains import engine
from veritally.core.days import first_day, last_day, month_of, months_between, parse_month
from veritally.core.money import cents_text
from veritally.reports.filters import Filters
from veritally.reports.sides import Sides
from veritally.reports.table import Column, Kind, Table
from veritally.tenants.reader import Reader

if TYPE_CHECKING:
    import pandas as pd

PERIODS = {"month": "Month", "quarter": "Quarter to date", "year_to_date": "Year to date"}

ByLine = dict[str | None, Counter[str]]
"""Cents by a line's pattern, or None for what no line takes, and then by month."""


class Figures(NamedTuple):
    budget: int
    actual: int

    @property
    def variance(self) -> int:
        return self.actual - self.budget

    def as_json(self) -> dict[str, str]:
        return {name: cents_text(getattr(self, name)) for name in ("budget", "actual", "variance")}


class BudgetLine(NamedTuple):
    pattern: str | None
    """None for the spend that no line takes."""
    label: str
    month: Figures
    quarter: Figures
    year_to_date: Figures

    @property
    def periods(self) -> tuple[Figures, Figures, Figures]:
        return self.month, self.quarter, self.year_to_date

    def as_json(self) -> dict[str, Any]:
        return {"line": self.pattern, "label": self.label} | {name: getattr(self, name).as_json() for name in PERIODS}


@dataclass(frozen=True)
class BudgetReport:
    month_name: str
    month: Figures
    quarter: Figures
    year_to_date: Figures
    lines: list[BudgetLine]
    note: str | None
    """Why the filter leaves some of the budget out."""

    @property
    def has_budget(self) -> bool:
        return any(line.pattern for line in self.lines)

    def as_json(self) -> dict[str, Any]:
        totals = {name: getattr(self, name).as_json() for name in PERIODS}
        return totals | {"lines": [line.as_json() for line in self.lines]}

    def table(self) -> Table:
        titles = [f"{period} {name}" for period in PERIODS.values() for name in ("budget", "actual", "variance")]
        return Table(
            "Budget against actual",
            [Column("Line", width=48), *(Column(title, Kind.MONEY, max(16, len(title) + 3)) for title in titles)],
            [
                (line.label, *(cents for each in line.periods for cents in (*each, each.variance)))
                for line in self.lines
            ],
        )


def stored_budget(reader: Reader, first: str, last: str) -> dict[str, dict[str, int]]:
    """Cents by month and pattern, of the lines that lie wholly within the reader's limit."""
    records = BudgetMonth.of(reader.tenant).filter(month__range=(first, last)).order_by("month", "seq")
    return {
        month: {pattern: cents for pattern, cents in json.loads(text) if reader.sees(pattern)}
        for month, text in dict(records.values_list("month", "lines")).items()
    }


class Budget:
    """Some months' lines, as far as they lie wholly within a filter. A line is never split to fit one."""

    def __init__(self, reader: Reader, filters: Filters, months: Sequence[str]) -> None:
        self.chart = Chart(reader)
        # Which line takes a coding depends on all of them, whoever asks.
        self._stored = stored_budget(Reader.unrestricted(reader.tenant), months[0], months[-1])
        self._by_dimension, self._has_wider = bool(filters.scope), False
        self.cents: ByLine = defaultdict(Counter)
        narrowed = Sides(reader, filters).pattern
        for month, lines in {} if filters.scope else self._stored.items():
            for pattern, cents in lines.items():
                if narrowed in wider(pattern) and reader.sees(pattern):
                    self.cents[pattern][month] = cents
        self.cents = dict(self.cents)

    def line(self, coding: str, month: str) -> str | None:
        pattern = line_for(coding, self._stored.get(month, ()), len(self.chart.segments))
        self._has_wider |= bool(pattern and pattern not in self.cents)
        return pattern if pattern in self.cents else None

    def by_line(self, cents: Mapping[tuple[str, str], int]) -> ByLine:
        """From cents by coding and month."""
        found: ByLine = defaultdict(Counter)
        for (coding, month), amount in cents.items():
            if amount:
                found[self.line(coding, month)][month] += amount
        return found

    def labels(self, *spend: ByLine) -> dict[str | None, str]:
        """Of the lines to show beside this spend, in order."""
        found: dict[str | None, str] = {each: line_label(self.chart, each) for each in sorted(filter(None, self.cents))}
        if any(None in each for each in spend):
            found[None] = "Not budgeted at this level" if self._has_wider else "Unbudgeted"
        return found

    @property
    def note(self) -> str | None:
        if self._by_dimension and self._stored:
            return "A budget is by account and segment, so none applies to an agent, principal, model or provider."
        if self._has_wider:
            return "Some of this spend falls under budget lines that are wider than the filter. Those are left out."
        return None


def total(cents: Iterable[Mapping[str, int]], months: Sequence[str]) -> int:
    return sum(each.get(month, 0) for each in cents for month in months)


def daily_spend(reader: Reader, filters: Filters, chart: Chart, first: date, last: date) -> "pd.DataFrame":
    """Net `cents` on expense accounts by `coding` and posting `day`, as the trial balance has them."""
    import pandas as pd

    filters = replace(filters.of_balances, start=first, end=last)
    sides = Sides(reader, filters, chart.expenses())
    rows: list[tuple[str, date, int]]
    if filters.selects_positions:
        entries = filters.entries(reader).filter(sides.on("account"))
        rows = list(entries.values_list("account", "ts").annotate(Sum("amount_cents")))
        for side, sign in (("to_account", 1), ("from_account", -1)):
            moved = filters.moves(reader).filter(sides.on(side)).values_list(side, "ts").annotate(Sum("amount_cents"))
            rows += [(coding, day, sign * cents) for coding, day, cents in moved]
    else:
        balances = reader.of(DailyBalance).filter(filters.period("day"), sides.on("account"))
        rows = list(balances.values_list("account", "day", F("debit_cents") - F("credit_cents")))
    return pd.DataFrame(rows, columns=["coding", "day", "cents"]).astype({"cents": "int64"})


def by_month(spend: "pd.DataFrame") -> dict[tuple[str, str], int]:
    """Cents by coding and month."""
    sums = spend.assign(month=spend["day"].map(month_of)).groupby(["coding", "month"], as_index=False)[["cents"]].sum()
    return {(coding, month): int(cents) for coding, month, cents in sums.itertuples(index=False)}


def budget_report(reader: Reader, filters: Filters, month: str) -> BudgetReport:
    """The filter's own dates are not used."""
    start = reader.tenant.fiscal_start
    year = months_between(year_start(month, start), month)
    spans = [month], months_between(quarter_start(month, start), month), year
    with engine.snapshot():
        budget = Budget(reader, filters, year)
        spend = daily_spend(reader, filters, budget.chart, first_day(year[0]), last_day(month))
    actual = budget.by_line(by_month(spend))
    labels = budget.labels(actual)

    def figures(patterns: Iterable[str | None]) -> tuple[Figures, Figures, Figures]:
        planned, spent = ([cents.get(each, Counter()) for each in patterns] for cents in (budget.cents, actual))
        one, two, three = (Figures(total(planned, span), total(spent, span)) for span in spans)
        return one, two, three

    lines = [BudgetLine(pattern, label, *figures([pattern])) for pattern, label in labels.items()]
    return BudgetReport(month, *figures(labels), lines, budget.note)


def budget_json(reader: Reader, filters: Filters, month: str | None) -> dict[str, Any]:
    """As the API and MCP give it. The default is this month."""
    report = budget_report(reader, filters, parse_month(month) if month else month_of(reader.tenant.today()))
    return report.as_json() | {"period": report.month_name, "currency": reader.tenant.currency, "note": report.note}
