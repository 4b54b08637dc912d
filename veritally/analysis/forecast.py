"""Where spend is heading, to the end of this month and of the fiscal year."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date
from fractions import Fraction
from itertools import accumulate
from math import isqrt
from typing import TYPE_CHECKING

from django.db.models import Sum

from ledger.accounts import Chart
from ledger.models import USAGE_SOURCE
from ledger.periods import Periods
from veritally.analysis.budgets import Budget, ByLine, by_month, daily_spend, total
from veritally.analysis.fiscal import year_months
from veritally.analysis.forecast_due import Due, accruals_due, allocations_due, contracts_due
from veritally.analysis.forecast_history import DAY, LOOK_BACK, SILENT_AFTER, coverage
from veritally.analysis.forecast_result import Day, Forecast, ForecastLine, Outlook
from veritally.analysis.forecast_usage import LEAST_DAYS, PARTS, Pace, days_from, pace_of
from veritally.chains import engine
from veritally.core.days import first_day, last_day, month_of
from veritally.core.money import apportion, divide, smallest_cents
from veritally.decisions.sums import Sums
from veritally.reports.filters import Filters
from veritally.reports.sides import Sides
from veritally.tenants.reader import Reader

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Day", "Forecast", "ForecastLine", "Outlook", "forecast"]

_DEVIATIONS = Fraction(172, 100)
"""Student's t for nine in ten, with the 21 degrees of freedom that four weeks leave."""
_LAGS_AFTER = DAY * 3
_MILLION = 10**6
_TOO_LITTLE = f"There is too little history to forecast from: it takes {LEAST_DAYS} complete days of recent spend."


def forecast(reader: Reader, filters: Filters) -> Forecast:
    """As of today. The filter's own dates are not used."""
    with engine.snapshot():
        return _Forecaster(reader, replace(filters.of_balances, start=None, end=None)).result()


def _day_name(day: date) -> str:
    return f"{day.day} {day:%b}"


class _Forecaster:
    def __init__(self, reader: Reader, filters: Filters) -> None:
        # A share comes out of spend that is not yet the reader's. Only what `sides` keeps is in the result.
        tenant, books = reader.tenant, Reader.unrestricted(reader.tenant)
        self.today, self.smallest = tenant.today(), smallest_cents(tenant.currency)
        self.month = month_of(self.today)
        self.year = year_months(self.month, tenant.fiscal_start)
        self.days, self.end = days_from(first_day(self.month), last_day(self.month)), last_day(self.year[-1])
        self.budget, self.lock = Budget(reader, filters, self.year), Periods(tenant).lock()
        self.sides = Sides(reader, filters, Chart(tenant).expenses())
        self.spend = daily_spend(reader, filters, self.budget.chart, first_day(self.year[0]), self.end)

        self.notes: list[str] = []
        self.through: date | None = None
        self.has_pace = self.has_new = False
        self.usage = Due()
        """In twelfths of a cent, like `by_day`."""
        self.by_day = Counter[date]()
        self.variance = defaultdict[date, Fraction](Fraction)
        self.line_variance = defaultdict[tuple[str | None, date], Fraction](Fraction)

        entries, covered = _entries(books, filters, self.today - LOOK_BACK), coverage(books)
        months = entries.assign(month=entries["day"].map(month_of)).groupby(["month", "provider", "coding"])
        posted = {key[:3]: int(key[3]) for key in months["cents"].sum().reset_index().itertuples(index=False)}
        self.moved, self.shares = allocations_due(books, filters, self.month, self.lock, posted)
        for name, usage in entries[entries["source"] == USAGE_SOURCE].groupby("provider"):
            provider = str(name)
            weights = {each: self._weights(provider, each) for each in usage["coding"].unique()}
            ours = {each: ends for each, ends in weights.items() if any(to in self.sides for to in ends)}
            if not (ours and (own := covered.get(provider))):
                continue
            through, usage = _day_name(own.through), usage[usage["coding"].isin(list(ours))]
            if own.through < self.today - SILENT_AFTER:
                self.notes.append(f"{provider} has had no usage since {through}, so none is forecast.")
                continue
            self.through = min(self.today - DAY, max(own.through, self.through or own.through))
            if not (pace := pace_of(usage, own, self.end)):
                self.has_new = True
                self.notes.append(f"{provider} has under {LEAST_DAYS} days of history, so only its actuals count.")
                continue
            if pace.monthly:
                self.notes.append(f"{provider} comes as one total a month, so its latest month is repeated.")
            elif own.through < self.today - _LAGS_AFTER:
                self.notes.append(f"{provider} is complete through {through}. Its later days are estimated.")
            self._add(pace, ours)

        self.fixed = contracts_due(books, filters, self.year[-1])
        metered = [name for name, each in covered.items() if each.through >= self.today - SILENT_AFTER]
        self.fixed.update(accruals_due(books, filters, self.month, self.year[-1], self.lock, metered))
        self.fixed, self.moved = self._kept(self.fixed), self._kept(self.moved)
        self.available = self.has_pace or (bool(self.fixed) and not self.has_new)

    def _weights(self, provider: str, coding: str) -> Counter[str]:
        return self.shares.get((provider, coding)) or Counter({coding: 1})

    def _kept(self, due: Due) -> Due:
        return Due({key: cents for key, cents in due.items() if cents and key[0] in self.sides and key[1] in self.year})

    def _add(self, pace: Pace, weights: dict[str, Counter[str]]) -> None:
        import pandas as pd

        self.has_pace = True
        # Usage of a closed month will be posted on the first open day.
        opens = date.fromisoformat(self.lock.first_open_day) if self.lock.through else date.min
        days = [max(day, opens) for day in pace.ahead.index]
        by_months = pace.ahead.groupby(pd.Index(list(map(month_of, days))).to_numpy()).sum()
        millionths = defaultdict[str | None, Counter[str]](Counter)
        for coding, ends in weights.items():
            for month, parts in by_months[coding].items():
                for to, part in zip(ends, apportion(int(parts), list(ends.values())), strict=True):
                    self.usage[to, str(month)] += part
            for to in filter(self.sides.__contains__, ends):
                millionths[self.budget.line(to, self.month)][coding] += ends[to] * _MILLION // ends.total()

        def share(frame: "pd.DataFrame", of: Counter[str]) -> list[int]:
            sums = frame[list(of)].to_numpy(dtype=object).dot(list(of.values()))
            return [divide(int(each), _MILLION) for each in sums]

        whole, ends_on = sum(millionths.values(), Counter[str]()), sorted({*self.days, self.end})
        for day, parts in zip(days, share(pace.ahead, whole), strict=True):
            self.by_day[day] += parts
        for day, variance in zip(ends_on, pace.variances(share(pace.history, whole), ends_on), strict=True):
            self.variance[day] += variance
        ends_on = sorted({self.days[-1], self.end})
        for line, of in millionths.items():
            for day, variance in zip(ends_on, pace.variances(share(pace.history, of), ends_on), strict=True):
                self.line_variance[line, day] += variance

    def _cents(self, parts: int) -> int:
        return divide(parts, PARTS * self.smallest) * self.smallest

    def _range(self, certain: int, estimated: int, variance: Fraction) -> tuple[int | None, int | None, int | None]:
        """The forecast, its low and its high. The low is never under what is certain."""
        if not self.available:
            return None, None, None
        margin = self._cents(isqrt(int(variance * _DEVIATIONS**2)) * PARTS)
        return certain + estimated, certain + max(min(estimated, 0), estimated - margin), certain + estimated + margin

    def _estimated(self) -> dict[tuple[str, str], int]:
        """Each month is rounded once, so that it does not depend on how many codings there are."""
        parts, found = self._kept(self.usage), dict[tuple[str, str], int]()
        for month in self.year:
            keys = [key for key in parts if key[1] == month]
            running = [0, *map(self._cents, accumulate(parts[key] for key in keys))]
            found |= {key: running[place + 1] - running[place] for place, key in enumerate(keys)}
        return found

    def result(self) -> Forecast:
        budget, due = self.budget, Due(self.fixed)
        due.update(self.moved)
        actual, certain, estimated = map(budget.by_line, (by_month(self.spend), due, self._estimated()))
        labels = budget.labels(actual, certain, estimated)

        def outlook(patterns: Collection[str | None], months: Sequence[str], variance: Fraction) -> Outlook:
            def cents(of: ByLine) -> int:
                return total((of[each] for each in patterns if each in of), months)

            planned = any(month in budget.cents.get(each, ()) for each in patterns for month in months)
            figures = self._range(cents(actual) + cents(certain), cents(estimated), variance)
            return Outlook(cents(actual), *figures, cents(budget.cents) if planned else None)

        spans = ([self.month], self.days[-1]), (self.year, self.end)
        month, year = (outlook(labels, months, self.variance[end]) for months, end in spans)
        lines = [
            ForecastLine(
                each, label, *(outlook([each], months, self.line_variance[each, end]) for months, end in spans)
            )
            for each, label in labels.items()
        ]
        notes = [*(self.notes if self.available else ()), *filter(None, [budget.note])]
        if self.available and self.moved:
            notes.append("Allocations post at month end: the forecast includes those still due, and actuals do not.")
        budgeted = {each for months in budget.cents.values() for each in months}
        if 0 < len(budgeted) < len(self.year):
            notes.append(f"The year's budget covers {len(budgeted)} of its 12 months.")
        series = self._series(month)
        return Forecast(
            self.month, self.year[-1], self.through, self._method(), notes, month, year, lines, series, len(budgeted)
        )

    def _series(self, month: Outlook) -> list[Day]:
        """What the month-end run will post falls on the last day."""
        by_day, series = self.spend.groupby("day")["cents"].sum(), []
        posted = parts = 0
        for day in self.days:
            posted, parts = posted + int(by_day.get(day, 0)), parts + self.by_day[day]
            figures = self._range(posted, self._cents(parts), self.variance[day])
            actual = posted if day <= (self.through or self.today - DAY) else None
            series.append(Day(day, actual, *(month[1:4] if day == self.days[-1] else figures)))
        return series

    def _method(self) -> str:
        if not self.available:
            return _TOO_LITTLE
        parts = [f"Actuals through {_day_name(self.through)}" if self.through else "Actuals"]
        parts += ["each weekday's mean over the last four weeks"] * self.has_pace
        parts += ["contracts and accruals still due"] * bool(self.fixed)
        allocated = ", after allocations" * any(
            len(ends) > 1 or coding not in ends
            for (_, coding), ends in self.shares.items()
            if any(each in self.sides for each in (coding, *ends))
        )
        spread = "; the range aims to hold nine outcomes in ten if spend stays level" * self.has_pace
        return f"{', plus '.join(parts)}{allocated}{spread}."


def _entries(reader: Reader, filters: Filters, since: date) -> "pd.DataFrame":
    """Spend as first posted, on every coding, by the day of its usage: a late file is then no spike."""
    import pandas as pd

    entries = filters.entries(reader).filter(ts__gte=since, usage_day__gte=since)
    rows = Sums(reader).of(entries, ("provider", "source", "account", "usage_day"), Sum("amount_cents"))
    return pd.DataFrame(rows, columns=["provider", "source", "coding", "day", "cents"]).astype({"cents": "int64"})
