"""LiteLLM's spend logs and callback events: one row per request, under the same id in both but for a job's.

`saved_cache_cost`, `hidden_params.response_cost` and `user_api_key_spend` are not further charges.
"""

from collections.abc import Set
from datetime import UTC
from typing import Any

from veritally.formats import tree
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import CellError, Cells, Columns
from veritally.formats.counting import Style, count_usage, note_unread
from veritally.formats.dates import day_and_instant
from veritally.formats.format import RowReader, TableFormat, priced, required_moment
from veritally.formats.own_values import TEAM, Segments, folded, labels, tagged, with_group
from veritally.formats.providers import canonical_provider, is_vertex, provider_of
from veritally.formats.vendors.litellm_calls import Requests


def _claims(keys: Set[str]) -> bool:
    return "starttime" in keys and bool(keys & {"spend", "responsecost", "customllmprovider"})


def _agent(metadata: Any, tags: Any) -> str | None:
    """From what the logs and the callback both have, so that they agree about a request."""
    names = [tag[6:].strip() for tag in tags or () if isinstance(tag, str) and tag.lower().startswith("agent:")]
    return (
        tree.text(tree.branch(metadata, "spend_logs_metadata"), "agent")
        or tree.text({"request_tags": next(iter(names), None)}, "request_tags")
        or tree.text(metadata, "user_api_key_alias", "user_api_key_team_alias")
    )


def _gl(segments: Segments, metadata: Any, tags: Any) -> str | None:
    if not segments:
        return None
    values = tagged(segments, tree.branch(metadata, "spend_logs_metadata"), labels(tags))
    return folded(None, with_group(segments, values, tree.text(metadata, "user_api_key_team_alias"), TEAM))


def _reader(columns: Columns) -> RowReader:
    start, read_id = required_moment(columns, "startTime"), columns.id("request_id", "id")
    columns.require("spend", "response_cost", "prompt_tokens")
    cost, cache_hit = columns.amount("spend", "response_cost"), columns.flag("cache_hit")
    read_input, read_output = columns.count("prompt_tokens"), columns.count("completion_tokens")
    read_metadata, read_tags = columns.nested("metadata"), columns.nested("request_tags")
    read_model, read_provider, status, user, end_user = (
        columns.text(name, blank="none") for name in ("model", "custom_llm_provider", "status", "user", "end_user")
    )
    requests, segments = Requests(columns), columns.conventions.segments

    def read(line: int, cells: Cells) -> Charge | Skipped:
        day, at = day_and_instant(start(cells), UTC, columns.conventions.zone)
        code, nanos = priced(cost(cells), "USD", "USD")
        metadata, tags, detail = read_metadata(cells), read_tags(cells), None
        if not isinstance(tags, list | None):
            raise CellError("request_tags", "it must be a list")
        tokens_in, tokens_out = read_input(cells), read_output(cells)
        if not nanos:
            if cache_hit(cells):
                return Skipped("a reply from the gateway's cache", day)
            if (status(cells) or "").lower() == "failure":
                return Skipped("a failed call", day)
            if tokens_in or tokens_out:  # LiteLLM writes 0 for a model that it has no price for.
                usage = tree.branch(metadata, "usage_object", "additional_usage_values")
                counts = count_usage({**usage, "prompt_tokens": tokens_in, "completion_tokens": tokens_out}, Style())
                note_unread(columns.findings, counts, Style())
                nanos, tokens_in, tokens_out = None, counts.input, counts.output
                detail = counts.detail(on_vertex=is_vertex(read_provider(cells)))
        hosted_by, model = read_provider(cells), read_model(cells)
        if model and hosted_by:
            model = model.removeprefix(f"{hosted_by}/")
        principal = (
            tree.text(metadata, "user_api_key_user_email", "user_api_key_user_id")
            or user(cells)
            or end_user(cells)
            or tree.text(metadata, "user_api_key_team_alias")
        )
        charge = Charge(
            line, day, at, read_id(cells), False, canonical_provider(hosted_by) if hosted_by else provider_of(model),
            model, _agent(metadata, tags), principal, _gl(segments, metadata, tags), code, nanos, tokens_in, tokens_out,
            detail=detail,
        )  # fmt: skip
        return requests.judged(charge, cells, metadata)

    return read


FORMAT = TableFormat("litellm", "LiteLLM requests", "litellm", _claims, _reader)
