"""The one filter that pages, the API, commands and files all share."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from django.db.models import Q, QuerySet

from adjustments.models import Move
from adjustments.position_balances import cleaned_scope
from ledger.accounts import Chart
from ledger.models import ROUNDING_SOURCE, Entry, Position
from veritally.core.codings import NO_VALUE, SEPARATOR
from veritally.core.days import first_day, last_day, parse_day, parse_month
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import InvalidInput
from veritally.core.limits import Limit
from veritally.core.text import quoted, storable
from veritally.ingest.models import Import
from veritally.tenants.reader import Reader


@dataclass(frozen=True)
class Filters:
    """Dates are posting dates, both included. In `scope` and `segments`, None selects spend without a value.

    `Sides` applies `account` and `segments`.
    """

    start: date | None = None
    end: date | None = None
    account: str | None = None
    scope: Mapping[str, str | None] = field(default_factory=dict)
    search: str = ""
    only: str | None = None
    """`adjustments` for reclassifications, or `entries` for the rest. Like the fields below, only for the journal."""
    usage_month: str | None = None
    """The month of the spend itself, whenever it was posted or reclassified."""
    rounding: bool | None = None
    """Just the rounding entries and their adjustments, or everything else."""
    imported: int | None = None
    """Just the entries that this import posted."""
    segments: Mapping[str, str | None] = field(default_factory=dict)
    """A value's code, by its segment's key."""
    limit: Limit = field(default_factory=dict)
    """The reader's own, so that a report can say what it covers. `Reader` enforces it with or without this."""

    @property
    def by_segment(self) -> bool:
        return bool(self.segments or self.limit)

    @property
    def one_sided(self) -> bool:
        """It may count one side of a posting without the other, so debits need not equal credits."""
        return bool(self.account) or self.by_segment

    @property
    def of_balances(self) -> "Filters":
        return replace(self, search="", only=None, usage_month=None, rounding=None, imported=None)

    def within(self, start: date, end: date) -> "Filters":
        return replace(self, start=max(start, self.start or start), end=min(end, self.end or end))

    def period(self, column: str = "ts") -> Q:
        bounds = {f"{column}__gte": self.start, f"{column}__lte": self.end}
        return Q(**{lookup: day for lookup, day in bounds.items() if day})

    @property
    def selects_positions(self) -> bool:
        """If so, neither daily balances nor whole adjustments can answer it."""
        return bool(self.scope or self.usage_month or self.imported) or self.rounding is not None

    def entries(self, reader: Reader) -> QuerySet[Entry]:
        """Those of the period and the selected positions, on any account."""
        entries = reader.of(Entry).filter(self.period(), **self.scope)
        if self.usage_month:
            entries = entries.filter(usage_day__range=(first_day(self.usage_month), last_day(self.usage_month)))
        if self.imported:
            entries = entries.filter(decision__in=reader.of(Import).filter(seq=self.imported).values("decision"))
        return entries.filter(self._by_rounding(Q(source=ROUNDING_SOURCE)))

    def moves(self, reader: Reader) -> QuerySet[Move]:
        """Those of the period and the selected positions, between any accounts."""
        moves = reader.of(Move).filter(self.period(), **self.scope)
        if self.usage_month:
            moves = moves.filter(month=self.usage_month)
        if self.imported:
            moves = moves.none()
        rounded = reader.of(Position).filter(source=ROUNDING_SOURCE).values("seq")
        return moves.filter(self._by_rounding(Q(position__in=rounded)))

    def _by_rounding(self, is_rounding: Q) -> Q:
        return Q() if self.rounding is None else is_rounding if self.rounding else ~is_rounding

    @property
    def period_text(self) -> str:
        if self.start and self.end:
            return f"{self.start} to {self.end}"
        return f"From {self.start}" if self.start else f"Through {self.end}" if self.end else "All dates"

    @property
    def narrowing_text(self) -> str:
        parts = [f"account {self.account}"] if self.account else []
        named = {**{key: " or ".join(codes) for key, codes in self.limit.items()}, **self.segments, **self.scope}
        parts += [f"no {name}" if value is None else f"{name} {value}" for name, value in named.items()]
        parts += [f"{word} {value}" for word, value in (("search", self.search), ("only", self.only)) if value]
        parts += [f"usage month {self.usage_month}"] if self.usage_month else []
        parts += [] if self.rounding is None else ["only rounding" if self.rounding else "without rounding"]
        parts += [f"import {self.imported}"] if self.imported else []
        return ", ".join(parts)


def parse_filters(reader: Reader, values: Mapping[str, Any]) -> Filters:
    """Read `from`, `to`, `month`, `account`, `segment`, `q` and the dimensions. An empty dimension means "unknown".

    A reader who is limited to one value of a segment has that value as their filter.
    """
    start, end = (parse_day(text) if (text := values.get(name)) else None for name in ("from", "to"))
    if month := values.get("month"):
        if start or end:
            raise InvalidInput("Give a month, or from and to days, not both.")
        start, end = first_day(parse_month(month)), last_day(parse_month(month))
    if start and end and start > end:
        raise InvalidInput(f"The period ends on {end}, before it starts on {start}.")
    try:
        account, segments = _parse_coding(reader, values.get("account"), listed(values.get("segment")))
    except InvalidInput as error:
        # One answer for what does not exist and what is someone else's.
        if reader.limit and error.code in ("unknown_account", "unknown_value"):
            raise reader.actor.beyond_limit("The filter names an account or a value that you do not have.") from None
        raise
    if any(segments.get(key, "") is None for key in reader.limit):
        raise reader.actor.beyond_limit("The filter asks for spend without a value.")
    return Filters(
        start,
        end,
        account,
        cleaned_scope({name: values[name] for name in DIMENSIONS if values.get(name) is not None}),
        storable(values.get("q") or "").strip()[:200],
        values["only"] if values.get("only") in ("entries", "adjustments") else None,
        parse_month(usage_month) if (usage_month := values.get("usage_month")) else None,
        {"only": True, "without": False}.get(values.get("rounding") or ""),
        int(number) if re.fullmatch("[0-9]{1,15}", number := values.get("import") or "") else None,
        {key: codes[0] for key, codes in reader.limit.items() if len(codes) == 1} | segments,
        reader.limit,
    )


def listed(given: str | Iterable[str] | None) -> list[str]:
    """A parameter that may be repeated, or have `|` between its values."""
    return [part for text in ([given] if isinstance(given, str) else given or ()) for part in text.split("|")]


def _parse_coding(reader: Reader, account: str | None, pairs: list[str]) -> tuple[str | None, dict[str, str | None]]:
    """A coding given as the account comes apart into that account and its segment values."""
    if not (account or pairs):
        return None, {}
    chart, segments = Chart(reader), dict[str, str | None]()
    if account and chart.segments and SEPARATOR in account and not chart.find(account):
        account, *codes = chart.pattern(account, assets=True).split(SEPARATOR)
        pairs = [*pairs, *(f"{each.key}={code}" for each, code in zip(chart.segments, codes, strict=False) if code)]
    for key, code in _segment_values(chart, pairs):
        if segments.setdefault(key, code) != code:
            raise InvalidInput(f"The filter gives two values for {key}. Give one.")
    return chart.get(account).code if account else None, segments


def _segment_values(chart: Chart, pairs: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    for pair in pairs:
        key, equals, code = pair.partition("=")
        if not equals:
            raise InvalidInput(f"A segment filter is KEY=CODE, such as department=SALES, not {quoted(pair)}.")
        segment = chart.segment(key)
        yield segment.key, None if code.strip() in ("", NO_VALUE) else chart.value(segment, code).code
