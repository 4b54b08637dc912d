"""One period's net spend under a filter, and how much of it has tokens behind it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from django.db.models import BooleanField, ExpressionWrapper, F, Q, Sum

from ledger.accounts import Chart
from ledger.models import INVOICE_SOURCE, ROUNDING_SOURCE, USAGE_SOURCE, Position
from veritally.analysis.comparison import Period
from veritally.analysis.tokens import bill_line, booked_tokens, measured_tokens
from veritally.core.money import divide, round_to_cents, smallest_cents
from veritally.decisions.sums import Sums
from veritally.reports.filters import Filters
from veritally.reports.sides import Sides
from veritally.tenants.reader import Reader

if TYPE_CHECKING:
    from pandas import DataFrame

OTHER = {
    "no_tokens": "Seats, refunds and other charges without tokens",
    "accruals": "Accruals, contracts and expired credits",
    "true_ups": "True-ups to invoices",
    "late": "Late usage of closed months",
    "reclassified": "Reclassified spend of other periods",
    "rounding": "Rounding",
}
"""The kinds of spend that have no tokens."""

_NAMES = ("provider", "agent", "principal", "model")
_USAGE, _MOVED = "usage", "moved"


@dataclass(frozen=True)
class PeriodSpend:
    lines: "DataFrame"
    """The selected postings' `cents`, by `kind`, `coding`, provider, agent and model. An unknown name is empty."""
    models: "DataFrame"
    """By `model` as it is spelled: `tokens`, the `cents` that they cost, and the `bare` cents that have none."""
    other: Counter[str]
    spellings: set[str]
    """Of every model in the period, so that a filter does not change which are joined."""
    feeds: set[str]
    """The measuring feeds that gave tokens."""

    @property
    def cents(self) -> int:
        return int(self.lines["cents"].sum())


def frame(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> "DataFrame":
    """Of Python's own values, so that no sum overflows or becomes a float."""
    import pandas as pd

    return pd.DataFrame(list(rows), columns=list(columns), dtype=object)


def period_spend(reader: Reader, sums: Sums, chart: Chart, filters: Filters, period: Period) -> PeriodSpend:
    """The sums are those of the whole period, which every filter shares, and a part of a bill is a share of them."""
    on_side = cache(Sides(reader, filters, chart.expenses()).__contains__)
    books = Reader.unrestricted(reader.tenant)  # Only what `on_side` keeps is counted, and it applies the limit.
    wanted = [(_NAMES.index(name), value or "") for name, value in filters.scope.items()]

    def selected(coding: str, names: Sequence[str]) -> bool:
        return on_side(coding) and all(names[place] == value for place, value in wanted)

    lines = frame(
        (
            (kind, position, coding, *names, cents, selected(coding, names))
            for kind, position, coding, names, cents in _postings(books, sums, period)
        ),
        ("kind", "position", "coding", *_NAMES, "cents", "selected"),
    )
    posted = lines[lines["kind"] == _USAGE].groupby("position")["cents"].sum().to_dict()
    lines = lines[lines["selected"].astype(bool)]
    of_usage = lines["kind"].isin([_USAGE, _MOVED])
    net = lines[of_usage].groupby("position")["cents"].sum().to_dict()
    other = Counter[str]({str(k): cents for k, cents in lines[~of_usage].groupby("kind")["cents"].sum().items()})

    booked, smallest, rows = booked_tokens(books, sums, period), smallest_cents(reader.tenant.currency), []
    positions = books.of(Position).filter(month__in=period.months, source=USAGE_SOURCE)
    for seq, coding, *known in positions.values_list("seq", "account", *_NAMES).iterator():
        names, whole = [name or "" for name in known], posted.get(seq, 0)
        tokens, bare_nanos = booked.get(seq, (0, 0))
        if not (whole or tokens):
            continue
        bare = round_to_cents(bare_nanos, smallest) if tokens > 0 else whole
        # Tokens follow their cost. A reclassification may also move cost of days outside the period, which has none.
        part = sorted((0, net.get(seq, 0), whole))[1]
        share, of = (abs(part), abs(whole)) if whole else (int(selected(coding, names)), 1)
        its_bare = divide(bare * share, of * smallest) * smallest
        its_tokens = divide(max(tokens, 0) * share, of)
        rows.append((bill_line(names[0], names[3]), names[3], tokens, bare, its_tokens, part - its_bare, its_bare))
    models = frame(rows, ("line", "model", "all_tokens", "all_bare", "tokens", "cents", "bare"))
    other["reclassified"] = sum(net.values()) - models["cents"].sum() - models["bare"].sum()
    models = models.groupby(["line", "model"], as_index=False).sum()
    feeds = _take_measured(models, measured_tokens(books, sums, period))
    spellings = {*models["model"], *lines["model"]}
    return PeriodSpend(lines, models[["model", "tokens", "cents", "bare"]], other, spellings, feeds)


def _postings(reader: Reader, sums: Sums, period: Period) -> Iterator[tuple[str, int, str, list[str], int]]:
    """Kind, position, coding, names and cents, with a line for each side of a move."""
    days, cents = period.narrowing(Filters()), Sum("amount_cents")
    entries = days.entries(reader).annotate(late=ExpressionWrapper(Q(ts__gt=F("usage_day")), BooleanField()))
    kinds = {ROUNDING_SOURCE: "rounding", INVOICE_SOURCE: "true_ups"}
    for source, late, position, coding, *names, total in sums.of(
        entries, ("source", "late", "position", "account", *_NAMES), cents
    ):
        yield kinds.get(source, "late" if late else _USAGE), position, coding, [name or "" for name in names], total
    for rounding in (False, True):
        moves = replace(days, rounding=rounding).moves(reader)
        for position, source, target, *names, total in sums.of(
            moves, ("position", "from_account", "to_account", *_NAMES), cents
        ):
            kind = "rounding" if rounding else "accruals" if position is None else _MOVED
            for coding, signed in ((target, total), (source, -total)):
                yield kind, position or 0, coding, [name or "" for name in names], signed


def _take_measured(models: "DataFrame", measured: dict[str, tuple[int, str]]) -> set[str]:
    """Give a bill's lines that have no tokens those that a feed measured, in step with their cost."""
    feeds = set()
    for line, rows in models[models["line"].isin(list(measured))].groupby("line"):
        (tokens, feed), billed = measured[str(line)], rows["all_bare"].sum()
        if billed > 0 and not rows["all_tokens"].any():
            for place, cents in zip(rows.index, rows["bare"], strict=True):
                if cents > 0:
                    models.loc[place, ["tokens", "cents", "bare"]] = divide(tokens * cents, billed), cents, 0
                    feeds.add(feed)
    return feeds
