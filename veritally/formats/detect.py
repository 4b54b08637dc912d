"""Telling a source's format from its header or its first records."""

from collections.abc import Sequence, Set

from veritally.core.errors import InvalidInput
from veritally.formats import generic
from veritally.formats.columns import column_key
from veritally.formats.format import Format, Record, TableFormat
from veritally.formats.vendors import (
    anthropic_cost,
    anthropic_cost_report,
    anthropic_usage,
    aws_cost_explorer,
    azure,
    claude_spend,
    cloudflare,
    cursor,
    focus,
    github,
    google_cloud,
    langfuse,
    litellm_daily,
    litellm_logs,
    openai_cost,
    openai_cost_2024,
    openai_usage,
    openrouter,
    otel,
    replies,
)

_VENDORS = tuple(
    module.FORMAT
    for module in (
        openai_cost, openai_usage, anthropic_cost, anthropic_cost_report, anthropic_usage, openrouter, litellm_logs,
        litellm_daily, cursor, langfuse, focus, azure, aws_cost_explorer, google_cloud, github, claude_spend,
        openai_cost_2024, cloudflare,
    )
)  # fmt: skip
FORMATS: dict[str, Format] = {
    format.name: format for format in (generic.FORMAT, *_VENDORS, otel.FORMAT, replies.FORMAT)
}


def detect(keys: Set[str], titles: Sequence[str] = ()) -> TableFormat | None:
    """The format whose header has these column keys, or None if they are not a header."""
    claimed: list[TableFormat] = [format for format in _VENDORS if format.claims(keys)]
    if len(claimed) > 1:
        names = " and ".join(format.name for format in claimed)
        raise InvalidInput(f"The columns fit both {names}. Choose the format.", option="format")
    if not claimed and aws_cost_explorer.claims_titles(titles):
        return aws_cost_explorer.FORMAT
    return claimed[0] if claimed else generic.FORMAT if generic.FORMAT.claims(keys) else None


def detect_record(record: Record) -> Format | None:
    if table := detect(set(map(column_key, record))):
        return table
    return next((format for format in (otel.FORMAT, replies.FORMAT) if format.claims(record)), None)
