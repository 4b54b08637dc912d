"""Langfuse's observations, as exported or from its API. A `totalCost` of 0 does not mean free."""

from collections.abc import Set
from datetime import UTC
from typing import Any

from veritally.formats import tree
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import CellError, Cells, Columns, Reader
from veritally.formats.counting import CACHE, Counts, Style, count_usage, note_unread
from veritally.formats.dates import day_and_instant
from veritally.formats.format import RowReader, TableFormat, priced, required_moment
from veritally.formats.own_values import folded, labels, tagged
from veritally.formats.providers import provider_of

_STYLE = Style(varies=True)


def _claims(keys: Set[str]) -> bool:
    own = keys & {"traceid", "totalcost", "calculatedtotalcost", "usagedetails", "costdetails", "providedmodelname"}
    return "starttime" in keys and bool(own - {"traceid"}) and len(own) > 1


def _counts(usage: Any) -> Counts:
    """Senders differ on what lies inside input and output, and the total tells. Without one, the cache is on top."""
    has_total = tree.count(usage, "total", "total_tokens")
    return count_usage(usage, _STYLE if has_total else _STYLE._replace(on_top=CACHE))


def _if_json(read: Reader[Any], cells: Cells) -> Any:
    """Metadata may be any text."""
    try:
        return read(cells)
    except CellError:
        return None


def _reader(columns: Columns) -> RowReader:
    start, read_id = required_moment(columns, "startTime"), columns.id("id")
    cost = columns.amount("totalCost", "calculatedTotalCost")
    usage_details, cost_details = columns.nested("usageDetails", "usage"), columns.nested("costDetails")
    read_input, read_output = columns.count("inputUsage"), columns.count("outputUsage")
    kind, model, provided_model, trace_name, name, user = map(
        columns.text, ("type", "model", "providedModelName", "traceName", "name", "userId")
    )

    segments, metadata, tags = (
        columns.conventions.segments,
        columns.nested("metadata"),
        columns.nested("tags", "traceTags"),
    )

    def gl(cells: Cells) -> str | None:
        if not segments:
            return None
        facts = _if_json(metadata, cells)
        return folded(None, tagged(segments, facts if isinstance(facts, dict) else {}, labels(_if_json(tags, cells))))

    def read(line: int, cells: Cells) -> Charge | Skipped:
        day, at = day_and_instant(start(cells), UTC, columns.conventions.zone)
        usage, costs = usage_details(cells), cost_details(cells)
        counts = _counts(usage or {"input": read_input(cells), "output": read_output(cells)})
        counted = counts.input or counts.output
        nanos = priced(cost(cells), "USD", "USD")[1] or tree.nanos(costs, "total")
        if not nanos:
            if (kind(cells) or "").lower() not in ("", "generation", "embedding"):
                return Skipped("not a model call", day)
            # A cost under a name of the sender's own is no figure to book, but it shows that the call was not free.
            if not (counted or any(isinstance(found, dict) and any(found.values()) for found in (usage, costs))):
                return Skipped("a call without usage", day)
            note_unread(columns.findings, counts, _STYLE)
        named = model(cells) or provided_model(cells)
        return Charge(
            line, day, at, read_id(cells), False, provider_of(named), named, trace_name(cells) or name(cells),
            user(cells), gl(cells), "USD", nanos or None, counts.input if counted else None,
            counts.output if counted else None, detail=None if nanos else counts.detail(),
        )  # fmt: skip

    return read


FORMAT = TableFormat("langfuse", "Langfuse observations", "langfuse", _claims, _reader)
