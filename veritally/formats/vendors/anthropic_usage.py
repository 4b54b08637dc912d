"""Anthropic's Console token CSV and usage_report pages. Their five token counts do not overlap."""

from collections.abc import Set

from veritally.core.hashing import fingerprint
from veritally.formats import tokens
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import Cells, Columns, column_key
from veritally.formats.format import RowReader, TableFormat, bucket_period, required_moment
from veritally.formats.vendors.anthropic_cost_report import DEFAULT_WORKSPACE

# Each count's name in the CSV, and in the API.
_COUNTS = (
    ("usage_input_tokens_no_cache", "uncached_input_tokens"),
    ("usage_input_tokens_cache_read", "cache_read_input_tokens"),
    ("usage_input_tokens_cache_write_5m", "cache_creation_ephemeral_5m_input_tokens", "usage_input_tokens_cache_write"),
    ("usage_input_tokens_cache_write_1h", "cache_creation_ephemeral_1h_input_tokens"),
    ("usage_output_tokens", "output_tokens"),
)
_SEARCHES = ("web_search_count", "server_tool_use_web_search_requests")
_TIER = ("usage_type", "service_tier")


def _claims(keys: Set[str]) -> bool:
    counted = any(column_key(name) in keys for names in _COUNTS for name in names)
    return counted and bool(keys & {"usagedateutc", "startingat"}) and not keys & {"costusd", "amount"}


def _reader(columns: Columns) -> RowReader:
    start, end = required_moment(columns, "usage_date_utc", "starting_at"), columns.moment("ending_at")
    if missing := [names[0] for names in (*_COUNTS, _SEARCHES, _TIER) if columns.find(*names) is None]:
        columns.findings.note("column_missing", f"It lacks {', '.join(missing)}, so its estimate may be off.")
    counts = [columns.count(*names) for names in _COUNTS]
    searches = columns.count(*_SEARCHES)
    model, key, workspace_name, served, speed, window = (
        columns.text(*names, blank="--")
        for names in (
            ("model_version", "model"), ("api_key", "api_key_id"), ("workspace", "workspace_id"),
            _TIER, ("speed",), ("context_window",),
        )
    )  # fmt: skip
    has_end = columns.find("ending_at") is not None

    def read(line: int, cells: Cells) -> Charge | Skipped:
        day, at, when = bucket_period(start(cells), end(cells))
        if not has_end:  # Nothing tells the midnight hour from the whole day, so hours are summed into days.
            at, when = None, day
        uncached, cached, written, written_1h, output = (count(cells) or 0 for count in counts)
        total = uncached + cached + written + written_1h
        if not (total or output or searches(cells)):
            return Skipped("a day without usage", day)
        tier, long = tokens.tier_named(served(cells), speed(cells)), tokens.is_long_context(window(cells))
        detail = tokens.detail(
            tier, long, cache_read=cached, cache_write=written, cache_write_1h=written_1h, web_searches=searches(cells)
        )
        workspace = workspace_name(cells) or DEFAULT_WORKSPACE
        return Charge(
            line, day, at, fingerprint(when, model(cells), workspace, key(cells), tier, long), True, "anthropic",
            model(cells), key(cells) or workspace, workspace, None, "USD", None, total, output,
            f"{tier or 'standard'} tokens", detail=detail,
        )  # fmt: skip

    return read


FORMAT = TableFormat("anthropic-usage", "Anthropic token usage", "anthropic-usage", _claims, _reader)
