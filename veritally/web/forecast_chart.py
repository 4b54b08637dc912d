"""The geometry of the forecast's chart: the month's spend adding up, where it is heading, and the budget."""

from collections.abc import Iterable
from typing import Any

from veritally.analysis.forecast_result import Forecast
from veritally.web.charts import _axis, _short

_TOP, _HEIGHT = 12, 170
_LEFT, _WIDTH = 60, 925
"""In thousandths of the chart's width. The lines stretch to fit a screen, and the text keeps its size."""


def forecast_chart(forecast: Forecast) -> dict[str, Any] | None:
    """What parts/forecast_chart.html draws."""
    days, budget = forecast.days, forecast.month.budget
    amounts = [cents for day in days for cents in day[1:] if cents is not None]
    if not any(amounts):
        return None
    axis = _axis(min(0, *amounts, budget or 0), max(0, *amounts, budget or 0))

    def x(number: int) -> int:
        return _LEFT + _WIDTH * number // len(days)

    def y(cents: int) -> int:
        return _TOP + _HEIGHT * (axis[-1] - cents) // (axis[-1] - axis[0])

    def series(name: str) -> list[tuple[int, int]]:
        return [(0, 0), *((day.day.day, cents) for day in days if (cents := getattr(day, name)) is not None)]

    def points(some: Iterable[tuple[int, int]]) -> str:
        return " ".join(f"{x(number)},{y(cents)}" for number, cents in some)

    return {
        "forecast": forecast,
        "actual": points(series("actual")),
        "ahead": points(series("forecast")) if forecast.available else None,
        "range": points([*series("high"), *reversed(series("low"))]),
        "budget": None if budget is None else y(budget),
        "lines": [{"y": y(cents), "label": _short(cents), "zero": cents == 0} for cents in axis],
        "days": [{"x": f"{x(number) / 10}%", "label": number} for number in (1, 5, 10, 15, 20, 25, len(days))],
    }
