"""Anthropic's Console token CSV and usage_report pages. Their five token counts do not overlap."""

import re
from collections.abc import Set

from veritally.core.hashing import fingerprint
from veritally.formats import tokens
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import Cells, Columns
from veritally.formats.counting import CACHE, Style, note_unread, row_counter
from veritally.formats.format import RowReader, TableFormat, bucket_period, required_moment
from veritally.formats.vendors.anthropic_cost_report import DEFAULT_WORKSPACE

_STYLE = Style(CACHE)
_OWN = re.compile("usage(input|output)tokens|(uncachedinput|output|cachereadinput|cachecreationephemeral.*)tokens$")
# The kinds that a whole export has, and their columns in the CSV.
_EXPECTED = {
    "uncached": "usage_input_tokens_no_cache",
    "cache_read": "usage_input_tokens_cache_read",
    "cache_write_short": "usage_input_tokens_cache_write_5m",
    "cache_write_1h": "usage_input_tokens_cache_write_1h",
    "output": "usage_output_tokens",
    "web_searches": "web_search_count",
}
_TIER = ("usage_type", "service_tier")


def _claims(keys: Set[str]) -> bool:
    counted = any(map(_OWN.match, keys))
    return counted and bool(keys & {"usagedateutc", "startingat"}) and not keys & {"costusd", "amount"}


def _reader(columns: Columns) -> RowReader:
    start, end = required_moment(columns, "usage_date_utc", "starting_at"), columns.moment("ending_at")
    kinds = {its.kind for its in tokens.token_columns(columns.header).values()}
    kinds |= {"cache_write_short"} if "cache_write" in kinds else set()
    missing = [title for kind, title in _EXPECTED.items() if kind not in kinds]
    if missing := missing + [_TIER[0]] * (columns.find(*_TIER) is None):
        columns.findings.note("column_missing", f"It lacks {', '.join(missing)}, so its estimate may be off.")
    count = row_counter(columns, _STYLE)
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
        counts = count(cells)
        note_unread(columns.findings, counts, _STYLE)
        if not (counts.input or counts.output or counts.parts):
            return Skipped("a day without usage", day)
        tier, long = tokens.tier_named(served(cells), speed(cells)), tokens.is_long_context(window(cells))
        workspace = workspace_name(cells) or DEFAULT_WORKSPACE
        return Charge(
            line, day, at, fingerprint(when, model(cells), workspace, key(cells), tier, long), True, "anthropic",
            model(cells), key(cells) or workspace, workspace, None, "USD", None, counts.input, counts.output,
            f"{tier or 'standard'} tokens", detail=counts.detail(tier, long),
        )  # fmt: skip

    return read


FORMAT = TableFormat("anthropic-usage", "Anthropic token usage", "anthropic-usage", _claims, _reader)
