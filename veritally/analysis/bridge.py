"""Why spend changed between two periods, in parts that add up to the change exactly."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from fractions import Fraction
from math import floor
from typing import Any, NamedTuple

from ledger.accounts import Chart
from ledger.models import USAGE_SOURCE
from veritally.analysis.bridge_spend import OTHER, PeriodSpend, period_spend
from veritally.analysis.comparison import Period, comparison
from veritally.analysis.model_names import joined_names
from veritally.analysis.movers import Mover, mover_titles, movers_by
from veritally.chains import engine
from veritally.core.money import cents_text, smallest_cents
from veritally.decisions.sums import Sums
from veritally.reports.filters import Filters
from veritally.reports.names import name_of
from veritally.reports.table import Column, Kind, Table, money_columns
from veritally.tenants.reader import Reader

PARTS = {
    "volume": "Volume",
    "mix": "Mix",
    "price": "Cost per token",
    "new": "New models",
    "vanished": "Vanished models",
    "other": "Other",
}
MAX_JSON_MOVERS = 100


class ModelChange(NamedTuple):
    """A model's tokens in each period, with the cents that they cost."""

    name: str
    tokens_before: int
    before: int
    tokens_after: int
    after: int
    part: str
    """`both`, or the part that takes it whole: `new`, `vanished` or `other`."""


@dataclass(frozen=True)
class Bridge:
    """Amounts are cents of net spend on expense accounts, by posting date."""

    filters: Filters
    """Without dates."""
    period: Period
    against: Period
    part_month: bool
    currency: str
    before: int
    after: int
    parts: dict[str, int]
    """By the keys of PARTS."""
    other: dict[str, int]
    """What makes up that part, by the keys of OTHER, largest first."""
    models: list[ModelChange]
    movers: dict[str, list[Mover]]
    """By `agent`, `model`, `provider` and each segment's key."""
    titles: dict[str, str]
    """Of those groupings."""
    notes: list[str]
    """What a reader must know to read it rightly."""

    @property
    def change(self) -> int:
        return self.after - self.before

    @property
    def steps(self) -> list[tuple[str, int]]:
        """From the one total to the other."""
        parts = ((PARTS[name], cents) for name, cents in self.parts.items())
        return [(self.against.name, self.before), *parts, (self.period.name, self.after)]

    @property
    def amounts(self) -> dict[str, int]:
        return {"before": self.before, "after": self.after, "change": self.change} | self.parts

    def figures(self) -> dict[str, str]:
        return {name: cents_text(cents) for name, cents in self.amounts.items()}

    def as_json(self) -> dict[str, Any]:
        periods = {"period": self.period, "against": self.against}
        movers = {by: [mover.as_json() for mover in found[:MAX_JSON_MOVERS]] for by, found in self.movers.items()}
        return {
            **self.figures(),
            "movers": movers["agent"],
            "movers_by": movers,
            "movers_left_out": {by: len(self.movers[by]) - len(shown) for by, shown in movers.items()},
            "other_parts": {name: cents_text(cents) for name, cents in self.other.items()},
            "models": [
                model._asdict() | {"before": cents_text(model.before), "after": cents_text(model.after)}
                for model in self.models
            ],
            **{name: {"from": str(period.start), "to": str(period.end)} for name, period in periods.items()},
            "part_month": self.part_month,
            "currency": self.currency,
            "notes": self.notes,
        }


def bridge(reader: Reader, filters: Filters, against: Period | None = None) -> Bridge:
    """The filter's period, or this month, against the one given or else the one before."""
    compared = comparison(filters, against, reader.tenant.today())
    filters = replace(filters.of_balances, start=None, end=None)
    with engine.snapshot():
        chart, sums = Chart(reader), Sums(reader)
        before, after = (period_spend(reader, sums, chart, filters, p) for p in (compared.against, compared.period))
        titles, joined = mover_titles(chart), joined_names(before.spellings | after.spellings)
        movers = {grouping: movers_by(chart, grouping, before, after, joined) for grouping in titles}
        last_usage = _last_usage(reader, compared.period) if compared.part_month else None
    models, bare_change = _models(before, after, joined)
    other = Counter(no_tokens=bare_change + sum(each.after - each.before for each in models if each.part == "other"))
    other.update(after.other)
    other.subtract(before.other)
    parts = split(models, smallest_cents(reader.tenant.currency)) | {"other": int(other.total())}

    notes = []
    if compared.part_month:
        notes.append(f"The period has not ended, so {compared.period.name} is set against {compared.against.name}.")
    if last_usage and last_usage < compared.period.end - timedelta(days=1):
        day = Period(last_usage, last_usage).name
        notes.append(f"No usage is posted after {day}, so spend may look lower only because it is still to come in.")
    if feeds := sorted(before.feeds | after.feeds):
        measurer = "another feed" if reader.limit else ", ".join(feeds)
        notes.append(f"Where a bill has no tokens, they are those measured by {measurer}.")
    if (before.cents or after.cents) and not models:
        notes.append("This spend has no token counts, so all of its change is under Other.")
    return Bridge(
        filters, compared.period, compared.against, compared.part_month, reader.tenant.currency, before.cents,
        after.cents, parts, {k: int(other[k]) for k in sorted(OTHER, key=lambda k: -abs(other[k])) if other[k]},
        models, movers, titles, notes,
    )  # fmt: skip


def _last_usage(reader: Reader, period: Period) -> date | None:
    entries = period.narrowing(Filters()).entries(Reader.unrestricted(reader.tenant)).filter(source=USAGE_SOURCE)
    return entries.order_by("-ts").values_list("ts", flat=True).first()


def _models(before: PeriodSpend, after: PeriodSpend, joined: Mapping[str, str]) -> tuple[list[ModelChange], int]:
    """Those with tokens in either period, and the change in all cost that has none."""
    was, now = (
        spend.models.groupby(spend.models["model"].map(joined))[["tokens", "cents", "bare"]].sum()
        for spend in (before, after)
    )
    names = was.index.union(now.index)
    models, bare_change = [], 0
    for name, (q0, c0, bare0), (q1, c1, bare1) in zip(
        names, *(side.reindex(names, fill_value=0).itertuples(index=False) for side in (was, now)), strict=True
    ):
        if not q0:
            c0, bare0 = 0, bare0 + c0
        if not q1:
            c1, bare1 = 0, bare1 + c1
        bare_change += bare1 - bare0
        if q0 or q1:
            # A model that was charged for without tokens was in use, so it is neither new nor vanished.
            part = "both" if q0 and q1 else "other" if (bare1 if q0 else bare0) > 0 else "vanished" if q0 else "new"
            models.append(ModelChange(name_of("model", name or None), int(q0), int(c0), int(q1), int(c1), part))
    return sorted(models, key=lambda model: (-abs(model.after - model.before), model.name)), bare_change


def split(models: Iterable[ModelChange], smallest: int = 1) -> dict[str, int]:
    """Every part but `other`."""
    models = list(models)
    both = [model for model in models if model.part == "both"]
    cost_before, cost_after = sum(model.before for model in both), sum(model.after for model in both)
    growth = Fraction(sum(model.tokens_after for model in both), sum(model.tokens_before for model in both) or 1)
    at_old_rates = sum((Fraction(model.tokens_after * model.before, model.tokens_before) for model in both), Fraction())
    exact = [cost_before * growth - cost_before, at_old_rates - cost_before * growth, cost_after - at_old_rates]
    unit = 1 if (cost_after - cost_before) % smallest else smallest
    rounded = [floor(part / unit) * unit for part in exact]
    by_remainder = sorted(range(len(exact)), key=lambda place: rounded[place] - exact[place])
    for place in by_remainder[: (cost_after - cost_before - sum(rounded)) // unit]:
        rounded[place] += unit
    return dict(zip(("volume", "mix", "price"), rounded, strict=True)) | {
        name: sum(model.after - model.before for model in models if model.part == name) for name in ("new", "vanished")
    }


def bridge_table(found: Bridge) -> Table:
    return Table("Why spend changed", [Column("Step", width=34), *money_columns("Amount")], found.steps, summed=False)


def movers_table(found: Bridge, grouping: str) -> Table:
    columns = [Column(found.titles[grouping], width=34), *_period_columns(found)]
    rows = [(mover.name, mover.before, mover.after, mover.change) for mover in found.movers[grouping]]
    return Table(f"Movers by {found.titles[grouping].lower()}", columns, rows)


def explanation_table(found: Bridge) -> Table:
    """The whole page as one sheet. Each section adds up to the change, save that which details Other."""
    rows: list[tuple[Any, ...]] = [("Total", "Net spend", found.before, found.after, found.change)]
    rows += [("Bridge", PARTS[name], None, None, cents) for name, cents in found.parts.items()]
    rows += [("Within Other", OTHER[name], None, None, cents) for name, cents in found.other.items()]
    for grouping, movers in found.movers.items():
        rows += [(found.titles[grouping], mover.name, mover.before, mover.after, mover.change) for mover in movers]
    columns = [Column("Section"), Column("Name", width=44), *_period_columns(found)]
    return Table("Why spend changed", columns, rows, summed=False)


def _period_columns(found: Bridge) -> list[Column]:
    titles = (f"Before: {found.against.name}", f"After: {found.period.name}", "Change")
    return [Column(title, Kind.MONEY, max(16, len(title) + 4)) for title in titles]
