"""The kinds of token that are priced apart. Every source's counts are brought to this one form.

A charge's `input_tokens` and `output_tokens` are totals. The parts named here lie inside them and do not
overlap, so each token is priced exactly once.
"""

from typing import Any

INPUT_PARTS = ("cache_read", "cache_write", "cache_write_1h", "audio_input", "audio_cache_read", "image_input")
OUTPUT_PARTS = ("reasoning", "audio_output", "image_output")
WEB_SEARCHES = "web_searches"

_STANDARD_TIERS = frozenset({"", "auto", "default", "standard", "scale", "message", "on_demand", "not_available", "--"})


def tier_named(*names: str | None) -> str | None:
    """The first of these that is not the standard way of serving a request: `batch`, `flex`, `priority`, `fast`."""
    lowered = ((name or "").strip().lower().removesuffix("-tier").removeprefix("on_demand_") for name in names)
    return next((name for name in lowered if name not in _STANDARD_TIERS), None)


def is_long_context(window: str | None) -> bool:
    """`200k-1M` and `> 200k` are; `0-200k` and `≤ 200k` are not."""
    return (window or "").strip().lower().startswith((">", "200k"))


def detail(tier: str | None = None, long_context: bool = False, **parts: int | None) -> dict[str, Any] | None:
    """A charge's detail, without what is zero or unknown."""
    facts = {"tier": tier, "long_context": long_context, **parts}
    return {name: value for name, value in facts.items() if value} or None
