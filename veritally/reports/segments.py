"""Segments as reports show them: a column for each, and a name for each value."""

from collections.abc import Iterable, Sequence
from typing import Any

from ledger.accounts import Chart
from ledger.models import Segment
from veritally.reports.names import name_of
from veritally.reports.table import Column
from veritally.tenants.reader import Reader


def value_label(chart: Chart, segment: Segment, code: str | None) -> str:
    """`ENG · Engineering`, or `(no department)`."""
    value = chart.values(segment).get(code or "")
    return value.label if value else code or name_of(segment.name.lower(), None)


def segment_choices(reader: Reader, chart: Chart, segment: Segment) -> list[str | None]:
    """Its values' codes, and then None for spend without one, which no limit on this segment takes in."""
    return [*chart.values(segment), *[None] * (segment.key not in reader.limit)]


def segment_columns(segments: Iterable[Segment], beside: Sequence[Column], title: str = "{}") -> list[Column]:
    """Titled so that none can be taken for one of the columns beside them."""
    taken = {column.title.casefold() for column in beside}
    titles = (title.format(segment.name) for segment in segments)
    return [Column(f"{each} (segment)" if each.casefold() in taken else each, width=20) for each in titles]


def segments_json(reader: Reader) -> dict[str, Any]:
    chart = Chart(reader)
    return {
        "segments": [
            {"key": segment.key, "name": segment.name, "required": segment.required}
            | {"values": [{"code": value.code, "name": value.name} for value in chart.values(segment).values()]}
            for segment in chart.segments
        ]
    }
