"""Drivers: tables of weights by month and segment value, such as headcount by department."""

import json
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from ledger.accounts import Chart
from ledger.models import Segment
from veritally.allocations.models import DriverMonth
from veritally.core.codings import filled, with_value
from veritally.core.errors import InvalidInput, Note, NotFound, Refused
from veritally.core.money import to_nanos
from veritally.core.text import quoted, required_text
from veritally.decisions.services import recording
from veritally.formats.columns import column_key
from veritally.formats.numbers import parse_decimal
from veritally.formats.readers.lists import Row, UploadedList, read_list
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_DRIVERS, MAX_MONTHS, MAX_WEIGHTS = 100, 240, 5000

Weights = dict[str, int]
"""In billionths and above zero, by a pattern that names only segment values, such as `/ENG`."""

_MONTH = ("month", "period", "date")
_WEIGHT = (
    "headcount", "heads", "employees", "fte", "ftes", "seats", "licences", "licenses", "users", "count", "units",
    "share", "percent", "percentage",
)  # fmt: skip


class Imported(NamedTuple):
    name: str
    months: list[str]
    replaced: list[str]
    """Those of them that had other figures."""
    notes: list[Note]

    @property
    def summary(self) -> str:
        span = self.months[0] + f" to {self.months[-1]}" * bool(self.months[1:])
        replaced = f" It replaces the figures for {', '.join(self.replaced)}." if self.replaced else ""
        return f"The driver {self.name} has figures for {span}.{replaced}"

    def as_json(self) -> dict[str, Any]:
        notes = [note.text for note in self.notes]
        return {"driver": self.name, "months": self.months, "replaced": self.replaced, "notes": notes}


def driver_names(tenant: Tenant) -> list[str]:
    return sorted(DriverMonth.of(tenant).values_list("name", flat=True).distinct(), key=str.casefold)


def find_driver(tenant: Tenant, name: str) -> str:
    """Its name as it is stored."""
    if found := _spelled(driver_names(tenant), name):
        return found
    raise NotFound(f"There is no driver {quoted(name)}.", code="unknown_driver", command="driver import")


def figures(tenant: Tenant, name: str) -> dict[str, Weights]:
    """By month, in order."""
    stored = DriverMonth.of(tenant).filter(name=name).order_by("month", "seq").values_list("month", "weights")
    return {month: dict(json.loads(text)) for month, text in dict(stored).items()}


def weights(tenant: Tenant, name: str, month: str) -> Weights:
    """The month's, or else the latest before it. Empty if there are none."""
    stored = DriverMonth.of(tenant).filter(name=name, month__lte=month).order_by("month", "seq").last()
    return dict(json.loads(stored.weights)) if stored else {}


def weight_text(nanos: int) -> str:
    return f"{Decimal(nanos).scaleb(-9).normalize():f}"


def import_driver(tenant: Tenant, actor: Actor, *, name: str, data: bytes) -> Imported:
    """The file's months take the place of any figures that they had."""
    actor.require(Permission.PREPARE)
    name = " ".join(required_text(name, "driver's name", 100).split())
    by_month, notes = _read(Chart(tenant), name, data)
    with recording(tenant, actor, "driver.import", only_if_written=True) as write:
        names = driver_names(tenant)
        name = _spelled(names, name) or name
        if name not in names and len(names) >= MAX_DRIVERS:
            raise Refused(f"A tenant has at most {MAX_DRIVERS} drivers.")
        before = figures(tenant, name)
        changed = [month for month, new in by_month.items() if before.get(month) != new]
        write.inputs = {"name": name, "months": changed}
        shared = {"name": name, "made_by": actor.label}
        if changed:
            write.add(
                DriverMonth,
                [shared | {"month": each, "weights": json.dumps(list(by_month[each].items()))} for each in changed],
            )
    return Imported(name, list(by_month), [month for month in changed if month in before], notes)


def _spelled(names: Sequence[str], name: str) -> str | None:
    return next((each for each in names if each.casefold().split() == name.casefold().split()), None)


def _read(chart: Chart, name: str, data: bytes) -> tuple[dict[str, Weights], list[Note]]:
    if not chart.segments:
        raise Refused("A driver splits spend between a segment's values. Create one first.", command="segment create")
    of_segments = [title for segment in chart.segments for title in (segment.key, segment.name)]
    taken = set(map(column_key, (*of_segments, *_MONTH)))
    weight = [title for title in dict.fromkeys(("weight", name.lower(), *_WEIGHT)) if column_key(title) not in taken]
    listed = read_list(
        data, _MONTH, list(dict.fromkeys(map(str.lower, of_segments))), weight, months_instead=[_MONTH, weight]
    )
    segments = [segment for segment in chart.segments if listed.title(segment.key, segment.name)]
    found: dict[str, Weights] = {}
    lines: dict[tuple[str, str], int] = {}
    for row, month, nanos in _figures(listed, weight):
        pattern = _pattern(chart, segments, row)
        if (first := lines.setdefault((month, pattern), row.line)) != row.line:
            raise row.refusal(f"{pattern.strip('/')} already has a weight for {month}, on line {first}")
        found.setdefault(month, {})[pattern] = nanos
        if len(found) > MAX_MONTHS or len(found[month]) > MAX_WEIGHTS:
            raise row.refusal(f"a file gives at most {MAX_MONTHS} months, of {MAX_WEIGHTS:,} weights each")
    if not found:
        raise listed.refusal("no month has any figures")
    for (month, _), line in lines.items():
        if not any(found[month].values()):
            raise InvalidInput(f"Line {line}: every weight for {month} is zero, so it can split nothing.", line=line)
    unused = [title for title in listed.unused() if listed.title(*_MONTH) or title not in listed.month_columns.values()]
    notes = [Note("not_used", f"Columns not used: {', '.join(map(quoted, unused[:20]))}.")] if unused else []
    by_month = {month: dict(sorted(pair for pair in found[month].items() if pair[1])) for month in sorted(found)}
    return by_month, listed.notes + notes


def _figures(listed: UploadedList, weight: Sequence[str]) -> Iterator[tuple[Row, str, int]]:
    if not listed.title(*_MONTH):
        for row in listed.rows:
            for month, title in listed.month_columns.items():
                if (nanos := _weight(row, title)) is not None:
                    yield row, month, nanos
        return
    named = [title for title in weight if title not in _WEIGHT or title == weight[1]]
    titles = [chosen] if (chosen := listed.title(*named)) else list(filter(None, map(listed.title, weight)))
    if len(titles) != 1:
        which = f"{' and '.join(map(quoted, titles))} could each be the weight" if titles else "it has no weight"
        raise listed.refusal(f'{which}. Title one column "weight"')
    for row in listed.rows:
        yield row, row.required(row.month, *_MONTH), row.required(partial(_weight, row), titles[0])


def _weight(row: Row, title: str) -> int | None:
    text = row.text(title) or ""
    try:
        found = (to_nanos(parse_decimal(text[:-1])), None) if text.endswith("%") else row.amount(title)
    except ValueError as error:
        raise row.refusal(f"{quoted(text)} {error}", title) from None
    if found and found[0] < 0:
        raise row.refusal(f"{quoted(text)} is below zero", title)
    return found[0] if found else None


def _pattern(chart: Chart, segments: Sequence[Segment], row: Row) -> str:
    pattern = ""
    for segment in segments:
        if text := row.text(segment.key, segment.name):
            try:
                pattern = filled(with_value(segment.place, chart.value(segment, text).code), pattern)
            except InvalidInput as error:
                raise row.refusal(error.message, segment.key, segment.name) from None
    if not pattern:
        raise row.refusal("it is empty", segments[0].key, segments[0].name)
    return pattern
