"""A statement for each value of a segment: what it bears in a period, beside the period before."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from django.db.models import Q, Sum

from adjustments.models import Step
from ledger.accounts import Chart
from ledger.models import Account, Segment
from veritally.chains import engine
from veritally.core.codings import account_of, value_at
from veritally.core.days import add_months, first_day, last_day, month_of, months_between
from veritally.core.errors import InvalidInput
from veritally.reports.filters import Filters
from veritally.reports.names import name_of
from veritally.reports.segments import segment_choices, value_label
from veritally.reports.sides import Sides
from veritally.tenants.reader import Reader

GROUPINGS = ("account", "provider", "agent", "principal")
_DAY = timedelta(days=1)


@dataclass
class Figures:
    """Cents. The glossary says what is direct and what is allocated."""

    direct: int = 0
    allocated: int = 0
    before: int = 0

    @property
    def total(self) -> int:
        return self.direct + self.allocated

    @property
    def change(self) -> int:
        return self.total - self.before

    def add(self, measure: str, cents: int) -> None:
        setattr(self, measure, getattr(self, measure) + cents)


def summed(parts: Iterable[Figures]) -> Figures:
    found = Figures()
    for part in parts:
        found = Figures(found.direct + part.direct, found.allocated + part.allocated, found.before + part.before)
    return found


@dataclass
class Statement:
    code: str | None
    label: str
    figures: Figures = field(default_factory=Figures)
    capitalised: int = 0
    """The part of its total that is on asset accounts."""
    parts: defaultdict[str, defaultdict[str | None, Figures]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Figures))
    )

    def lines(self, chart: Chart, grouping: str) -> list[tuple[str | None, str, Figures]]:
        """Each key with its label: accounts in the order of their codes, anything else largest first."""
        found = [
            (key, chart.label(key or "") if grouping == "account" else name_of(grouping, key), figures)
            for key, figures in self.parts[grouping].items()
            if figures != Figures()
        ]
        return sorted(found, key=lambda line: (0 if grouping == "account" else -line[2].total, line[1]))


def period_before(filters: Filters) -> Filters | None:
    """As many whole months again, or else as many days. An open-ended period has none."""
    start, end = filters.start, filters.end
    if not (start and end):
        return None
    first, last = month_of(start), month_of(end)
    whole = (start, end) == (first_day(first), last_day(last))
    earlier = first_day(add_months(first, -len(months_between(first, last)))) if whole else start - (end - start + _DAY)
    return replace(filters, start=earlier, end=start - _DAY)


def figure_titles(filters: Filters) -> dict[str, str]:
    """The attributes of `Figures` that the period has, each with its heading."""
    titles = {"direct": "Direct", "allocated": "Allocated", "total": "Total"}
    if not ((before := period_before(filters)) and before.start and before.end):
        return titles
    month = month_of(before.start)
    one_month = (before.start, before.end) == (first_day(month), last_day(month))
    return titles | {"before": f"{before.start:%b %Y}" if one_month else "Period before", "change": "Change"}


def segment_for_statements(chart: Chart, key: str | None) -> Segment:
    """The one that is named, or else the first."""
    if not chart.segments:
        raise InvalidInput(
            "Statements are by segment, such as department, and there is none.", command="segment create"
        )
    return chart.segment(key) if key else chart.segments[0]


def statements(reader: Reader, filters: Filters, segment: Segment) -> list[Statement]:
    """One for each value that the filter allows, the last for spend without one. Capitalised spend is included."""
    with engine.snapshot():
        chart, before = Chart(reader), period_before(filters)
        choices = segment_choices(reader, chart, segment)
        codes = [filters.segments[segment.key]] if segment.key in filters.segments else choices
        found = {code: Statement(code, value_label(chart, segment, code)) for code in codes}
        assets = {account.code for account in chart.bearers() if account.type == Account.Type.ASSET}
        for period in filter(None, (filters, before)):
            for kind, coding, *names, cents in _postings(reader, period, Sides(reader, period, chart.bearers())):
                statement, account = found[value_at(coding, segment.place)], account_of(coding)
                measure = "before" if period is before else kind
                statement.figures.add(measure, cents)
                statement.capitalised += cents if account in assets and period is filters else 0
                for grouping, key in zip(GROUPINGS, (account, *names), strict=True):
                    statement.parts[grouping][key].add(measure, cents)
    return list(found.values())


def _postings(reader: Reader, filters: Filters, sides: Sides) -> Iterator[tuple[Any, ...]]:
    """Sums as (measure, coding, provider, agent, principal, cents)."""
    entries = filters.entries(reader).filter(sides.on("account")).values_list(*GROUPINGS)
    yield from (("direct", *row) for row in entries.annotate(Sum("amount_cents")).iterator())
    contracts = reader.of(Step).filter(Q(name__startswith="contract ") | Q(name__startswith="commitment "))
    shared = Q(position__isnull=False) | Q(adjustment__in=contracts.values("adjustment"))
    for measure, which in (("direct", ~shared), ("allocated", shared)):
        for side, sign in (("to_account", 1), ("from_account", -1)):
            moves = filters.moves(reader).filter(which, sides.on(side)).values_list(side, *GROUPINGS[1:])
            yield from ((measure, *row, sign * cents) for *row, cents in moves.annotate(Sum("amount_cents")).iterator())
