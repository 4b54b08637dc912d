"""Langfuse's observations, as exported or from its API. A `totalCost` of 0 does not mean free."""

from collections.abc import Set
from datetime import UTC
from typing import Any

from veritally.formats import tokens, tree
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import Cells, Columns
from veritally.formats.dates import day_and_instant
from veritally.formats.format import RowReader, TableFormat, priced, required_moment
from veritally.formats.providers import provider_of

_CACHE_READ = ("input_cached_tokens", "cache_read_input_tokens", "input_cache_read", "cached_tokens")
_CACHE_WRITE = ("cache_creation_input_tokens", "input_cache_creation")
_REASONING = ("output_reasoning_tokens", "output_reasoning", "completion_details.reasoning", "reasoning_tokens")


def _claims(keys: Set[str]) -> bool:
    own = keys & {"traceid", "totalcost", "calculatedtotalcost", "usagedetails", "costdetails", "providedmodelname"}
    return "starttime" in keys and bool(own - {"traceid"}) and len(own) > 1


def _tokens(usage: Any) -> tuple[int, int, dict[str, Any] | None]:
    """Senders differ on whether cached and reasoning tokens are inside input and output. The total tells."""
    given_in = tree.count(usage, "input", "input_tokens", "prompt_tokens")
    given_out = tree.count(usage, "output", "output_tokens", "completion_tokens")
    cached, written, reasoning = (tree.count(usage, *names) for names in (_CACHE_READ, _CACHE_WRITE, _REASONING))
    total = tree.count(usage, "total", "total_tokens")
    beyond = total - given_in - given_out if total else cached + written
    if cached + written > given_in or beyond in (cached + written, cached + written + reasoning):
        given_in, beyond = given_in + cached + written, beyond - cached - written
    if reasoning > given_out or beyond == reasoning:
        given_out += reasoning
    return given_in, given_out, tokens.detail(cache_read=cached, cache_write=written, reasoning=reasoning)


def _reader(columns: Columns) -> RowReader:
    start, read_id = required_moment(columns, "startTime"), columns.id("id")
    cost = columns.amount("totalCost", "calculatedTotalCost")
    usage_details, cost_details = columns.nested("usageDetails", "usage"), columns.nested("costDetails")
    read_input, read_output = columns.count("inputUsage"), columns.count("outputUsage")
    kind, model, provided_model, trace_name, name, user = map(
        columns.text, ("type", "model", "providedModelName", "traceName", "name", "userId")
    )

    def read(line: int, cells: Cells) -> Charge | Skipped:
        day, at = day_and_instant(start(cells), UTC, columns.conventions.zone)
        usage, costs = usage_details(cells), cost_details(cells)
        input_tokens, output_tokens, detail = _tokens(
            usage or {"input": read_input(cells), "output": read_output(cells)}
        )
        nanos = priced(cost(cells), "USD", "USD")[1] or tree.nanos(costs, "total")
        if not nanos:
            if (kind(cells) or "").lower() not in ("", "generation", "embedding"):
                return Skipped("not a model call", day)
            # A cost under a name of the sender's own is no figure to book, but it shows that the call was not free.
            if not any(isinstance(found, dict) and any(found.values()) for found in (usage, costs)) and not (
                input_tokens or output_tokens
            ):
                return Skipped("a call without usage", day)
        named, counted = model(cells) or provided_model(cells), input_tokens or output_tokens
        return Charge(
            line, day, at, read_id(cells), False, provider_of(named), named, trace_name(cells) or name(cells),
            user(cells), None, "USD", nanos or None, input_tokens if counted else None,
            output_tokens if counted else None, detail=None if nanos else detail,
        )  # fmt: skip

    return read


FORMAT = TableFormat("langfuse", "Langfuse observations", "langfuse", _claims, _reader)
