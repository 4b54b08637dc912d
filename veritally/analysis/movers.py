"""Whose spend moved most between two periods."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from django.db.models import Sum

from ledger.accounts import Chart
from ledger.models import USAGE_SOURCE
from veritally.analysis.bridge_spend import PeriodSpend
from veritally.chains import engine
from veritally.core.codings import value_at
from veritally.core.dimensions import DIMENSIONS
from veritally.core.money import cents_text
from veritally.decisions.sums import Sums
from veritally.reports.filters import Filters
from veritally.reports.names import ROUNDING_NAME, name_of
from veritally.reports.segments import value_label
from veritally.reports.sides import Sides
from veritally.tenants.reader import Reader

_STANDS_OUT = 2
"""How many times its usual day a day must be."""


@dataclass(frozen=True)
class Mover:
    name: str
    before: int
    after: int
    keys: tuple[str | None, ...]
    """What a filter selects it by. A model has one for each spelling, the costliest first."""
    rounding: bool | None = None
    """Set where the key is unknown, since rounding has no agent or model either."""

    @property
    def change(self) -> int:
        return self.after - self.before

    def as_json(self) -> dict[str, Any]:
        figures = {"change": self.change, "before": self.before, "after": self.after}
        spellings = {"spellings": list(self.keys)} if self.keys[1:] else {}
        return {"name": self.name} | {name: cents_text(cents) for name, cents in figures.items()} | spellings


def mover_titles(chart: Chart) -> dict[str, str]:
    return {name: name.capitalize() for name in ("agent", "model", "provider")} | {
        segment.key: segment.name for segment in chart.segments
    }


def movers_by(
    chart: Chart, grouping: str, before: PeriodSpend, after: PeriodSpend, joined: Mapping[str, str]
) -> list[Mover]:
    """All that changed, the largest rise or fall first. They add up to the change."""
    segment = None if grouping in DIMENSIONS else chart.segment(grouping)
    cents = defaultdict[tuple[str, bool], tuple[Counter[str], Counter[str]]](lambda: (Counter(), Counter()))
    apart = grouping in ("agent", "model")
    for side, spend in enumerate((before, after)):
        totals: Any = spend.lines.groupby(["coding" if segment else grouping, "kind"])["cents"].sum()
        for (value, kind), total in totals.items():
            key = value_at(value, segment.place) or "" if segment else value
            cents[joined[key] if grouping == "model" else key, apart and kind == "rounding"][side][key] += total
    movers = []
    for (key, rounding), (was, now) in cents.items():
        name = value_label(chart, segment, key or None) if segment else name_of(grouping, key or None)
        keys = tuple(each or None for each in sorted({*was, *now}, key=lambda each: (-now[each], -was[each], each)))
        only = rounding if apart and not key else None
        movers.append(Mover(ROUNDING_NAME if rounding else name, was.total(), now.total(), keys, only))
    return sorted((mover for mover in movers if mover.change), key=lambda mover: (-abs(mover.change), mover.name))


def peak_days(reader: Reader, filters: Filters, grouping: str) -> dict[str | None, tuple[date, int]]:
    """By key, the day and cents of its costliest usage, where that stands out from its other days."""
    with engine.snapshot():
        chart = Chart(reader)
        segment = None if grouping in DIMENSIONS else chart.segment(grouping)
        entries = filters.entries(reader).filter(Sides(reader, filters, chart.expenses()).on("account"))
        by = ("account" if segment else grouping, "ts")
        rows = Sums(reader).of(entries.filter(source=USAGE_SOURCE), by, Sum("amount_cents"))
    days = defaultdict[str | None, Counter[date]](Counter)
    for value, day, cents in rows:
        days[value_at(value, segment.place) if segment else value][day] += cents
    ranked = {key: sorted(its.items(), key=lambda day: (-day[1], day[0])) for key, its in days.items()}
    return {key: its[0] for key, its in ranked.items() if its[0][1] >= _STANDS_OUT * max(its[len(its) // 2][1], 1)}
