"""A forecast as pages, commands and files show it."""

from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from veritally.core.money import cents_text
from veritally.reports.table import Column, Kind, Table

FIGURES = ("actual", "forecast", "low", "high", "budget", "variance")


def _amounts(of: object, *names: str) -> dict[str, str | None]:
    return {name: None if (cents := getattr(of, name)) is None else cents_text(cents) for name in names}


class Outlook(NamedTuple):
    actual: int
    """All that is posted in the period, so it ties to the trial balance."""
    forecast: int | None
    low: int | None
    high: int | None
    budget: int | None

    @property
    def variance(self) -> int | None:
        """Without a budget all of it is variance, so that lines add up to their total."""
        return None if self.forecast is None else self.forecast - (self.budget or 0)

    @property
    def over(self) -> bool:
        return self.budget is not None and (self.variance or 0) > 0

    def as_json(self) -> dict[str, str | None]:
        return _amounts(self, *FIGURES)


class ForecastLine(NamedTuple):
    pattern: str | None
    """None for the spend that no budget line takes."""
    label: str
    month: Outlook
    year: Outlook

    def as_json(self) -> dict[str, Any]:
        return {"line": self.pattern, "label": self.label, "month": self.month.as_json(), "year": self.year.as_json()}


class Day(NamedTuple):
    """Cents from the start of the month. `actual` stops at the last complete day."""

    day: date
    actual: int | None
    forecast: int | None
    low: int | None
    high: int | None

    def as_json(self) -> dict[str, str | None]:
        return {"day": str(self.day), **_amounts(self, *FIGURES[:4])}


@dataclass(frozen=True)
class Forecast:
    month_name: str
    year_end: str
    through: date | None
    method: str
    notes: list[str]
    month: Outlook
    year: Outlook
    lines: list[ForecastLine]
    days: list[Day]
    months_budgeted: int
    """Of the fiscal year. With under twelve, the year's total is set against only part of a budget."""

    @property
    def available(self) -> bool:
        return self.month.forecast is not None

    def as_json(self) -> dict[str, Any]:
        return {
            "available": self.available,
            "method": self.method,
            "notes": self.notes,
            "through": self.through and str(self.through),
            "month": {"ends": self.month_name, **self.month.as_json()},
            "year": {"ends": self.year_end, **self.year.as_json()},
            "months_budgeted": self.months_budgeted,
            "lines": [line.as_json() for line in self.lines],
            "days": [day.as_json() for day in self.days],
        }

    def table(self) -> Table:
        """Without the ranges, since those of lines do not add up to that of the total."""
        names = ("actual", "forecast", "budget", "variance")
        return Table(
            "Forecast",
            [
                Column("Line", width=48),
                *(Column(f"{period} {name}", Kind.MONEY, 18) for period in ("Month", "Year") for name in names),
            ],
            [
                (line.label, *(getattr(each, name) for each in (line.month, line.year) for name in names))
                for line in self.lines
            ],
        )
