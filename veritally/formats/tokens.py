"""The kinds of token that are priced apart, and their spellings. Every source's counts are brought to this one form.

A charge's `input_tokens` and `output_tokens` are totals. The parts named here lie inside them and do not
overlap, so each token is priced exactly once.

A name is compared as a set of words, whatever their order, case, separators and nesting: `cachedInputTokens` and
`prompt_tokens_details.cached_tokens` are both "cache". A name with a word too many is of no known kind.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

INPUT, OUTPUT, WEB_SEARCHES = "input", "output", "web_searches"
# Keys of a charge's detail.
UNREAD = "unread"
"""The names of the counts and costs in its usage that are of no known kind."""
VERTEX = "vertex"
"""Google served it through Vertex AI, not the Gemini API."""


class Kind(NamedTuple):
    label: str
    spelling: str | None
    within: str | None = None
    """The total that it is a part of."""
    wider: str | None = None
    """The kind whose price may stand in for its own."""


KINDS = {
    INPUT: Kind("Input", "input"),
    OUTPUT: Kind("Output", "output"),
    "cache_read": Kind("Cached input", "cache", INPUT, INPUT),
    "cache_write": Kind("Cache write", "cache write", INPUT, INPUT),
    "cache_write_1h": Kind("Cache write, 1 hour", "1h", INPUT, "cache_write"),
    "cache_write_12h": Kind("Cache write, 12 hours", "12h", INPUT, "cache_write"),
    "cache_write_other": Kind("Cache write, other lifetime", "lifetime", INPUT, "cache_write"),
    "audio_input": Kind("Audio input", "audio input", INPUT, INPUT),
    "audio_cache_read": Kind("Cached audio", "audio cache", INPUT, "cache_read"),
    "image_input": Kind("Image input", "image input", INPUT, INPUT),
    "image_cache_read": Kind("Cached images", "image cache", INPUT, "cache_read"),
    "video_input": Kind("Video input", "video input", INPUT, INPUT),
    "reasoning": Kind("Reasoning", "reasoning", OUTPUT, OUTPUT),
    "audio_output": Kind("Audio output", "audio output", OUTPUT, OUTPUT),
    "image_output": Kind("Image output", "image output", OUTPUT, OUTPUT),
    "video_output": Kind("Video output", "video output", OUTPUT, OUTPUT),
    "other_input": Kind("Input of an unknown kind", None, INPUT),
    "other_output": Kind("Output of an unknown kind", None, OUTPUT),
    WEB_SEARCHES: Kind("1,000 web searches", "web search"),
    "file_searches": Kind("1,000 file searches", "file search"),
}
SEARCHES = (WEB_SEARCHES, "file_searches")
HARMLESS = "harmless"
"""What stands for the kind of a timing, a limit, or a count of something free."""

# Figures that have no price of their own, but help to work out those that have.
_OTHER_FIGURES = {
    "total": "total",
    "uncached": "uncached",
    "cache_write_short": "short",
    "text_input": "text input",
    "document_input": "document input",
    "text_cache_read": "text cache",
    "document_cache_read": "document cache",
    "video_cache_read": "video cache",
    "tool_input": "tool input",
    "tool_audio_input": "tool audio input",
    "text_output": "text output",
    "accepted_output": "accepted prediction",
    "rejected_output": "rejected prediction",
    "cost": "cost",
    "cost_ticks": "cost ticks",
}
_SYNONYMS = {
    "input": "prompt in",
    "output": "completion completions candidates response generated out",
    "cache": "cached",
    "read": "hit hits reads",
    "write": "creation writes written",
    "reasoning": "thinking thought thoughts",
    "short": "5m 30m",
    "1h": "60m",
    "search": "searches",
    "requests": "request calls call queries",
    "token": "tokens",
    "cost": "costs",
}
_FILLERS = frozenset({"token", "count", "num", "details", "detail", "usage", "use", "ephemeral", "content", "by"})
_PHRASES = (
    (r"(no|non|not)_cached?|cache_miss", "uncached"),
    (r"server_(side_)?tool_us(ag)?e|^tool_usage|(in_)?usd", ""),
    (r"^(gen_ai|llm|ai)(?=_usage|_token_count)", ""),
    (r"request_tokens", "input_tokens"),
    # Vertex AI's numbers for them, which LangChain passes on.
    *((f"modality_{n}", name) for n, name in enumerate(("text", "image", "video", "audio", "document"), 1)),
    (r"modality", ""),
)
_NO_COUNT = re.compile(
    r"(?!.*(audio|video)).*\b(time|ms|latency|duration)\b"
    r"|(?!.*write).*\bttl\b"
    r"|.*\b(per|price|rate|ratio|percent|max|limit|remaining|budget|window|type|id|name|key|version|index)\b"
    r"|(model )?requests$|fetch requests web$|(executed )?requests tool$|requested requests tool$"
    r"|(document|image|input|text|video) (input )?(text )?tool( video)?$"
)
_OTHER_UNITS = frozenset(
    {"seconds", "duration", "characters", "chars", "bytes", "images", "pages", "units", "requests"}
)
_ON_TOP = re.compile("cache_(read|creation|write)_input_token|ephemeral|thoughts_token|tool_use_prompt")
_STANDARD_TIERS = frozenset({"", "auto", "default", "standard", "scale", "message", "on_demand", "not_available", "--"})

_WORDS = {other: word for word, others in _SYNONYMS.items() for other in others.split()}
_SPELLED = {
    frozenset(spelling.split()): name
    for name, spelling in ({name: kind.spelling for name, kind in KINDS.items()} | _OTHER_FIGURES).items()
    if spelling
}


class Meaning(NamedTuple):
    kind: str | None
    """None if it is not known."""
    words: frozenset[str]
    on_top: bool
    """Whether the name is Anthropic's, Bedrock's or Gemini's for tokens that they leave out of input or output."""

    @property
    def unknown_kind(self) -> str | None:
        """For a name that is not known: the kind to price it as, if it seems to count tokens."""
        if self.words & {"cost", *_OTHER_UNITS} or not self.words & {"token", INPUT, OUTPUT, "cache"}:
            return None
        return "other_output" if self.words & {OUTPUT, "reasoning"} else "other_input"


@lru_cache(maxsize=4096)
def meaning(name: str) -> Meaning:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name[:200])
    written = "_".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=tokens)", "_", spaced.lower())))
    on_top = bool(_ON_TOP.search(written))
    for phrase, word in _PHRASES:
        written = re.sub(f"(?<![^_])(?:{phrase})(?![^_])", word, written)
    words = frozenset(_WORDS.get(word, word) for word in written.split("_") if word)
    telling = _telling(words)
    kind = _SPELLED.get(telling) or (HARMLESS if _NO_COUNT.match(" ".join(sorted(telling))) else None)
    return Meaning(kind, words, on_top)


def _telling(words: frozenset[str]) -> frozenset[str]:
    """Without the words that others imply."""
    left = {"lifetime" if re.fullmatch("(?!1h|12h)[0-9]+[mhd]", word) else word for word in words - _FILLERS}
    left.discard("total")
    if left & {"short", "1h", "12h", "lifetime"}:
        left -= {"cache", "write", "ttl", INPUT}
    elif left & {"cache", "uncached"}:
        left -= {INPUT, "read"}
    elif left & {"reasoning", "prediction"}:
        left.discard(OUTPUT)
    elif "search" in left:
        left -= {"requests", INPUT}
    return frozenset(left or ({"total"} if words & {"total", "token"} else ()))


def token_columns(titles: Iterable[str]) -> dict[str, Meaning]:
    """The columns that count tokens or searches. A bare `Prompt` or `Cached` may hold anything, so is left out."""
    meanings = ((title, meaning(title)) for title in titles)
    return {
        title: its
        for title, its in meanings
        if its.kind in SEARCHES or ("token" in its.words and its.kind != HARMLESS and (its.kind or its.unknown_kind))
        if "cost" not in its.words
    }


def is_other_count(title: str) -> bool:
    """Whether a column seems to count something billable besides tokens, as `compute_units` does."""
    its = meaning(title)
    return its.kind is None and bool(its.words & {"count", "num", *_OTHER_UNITS})


def tier_named(*names: str | None) -> str | None:
    """The first of these that is not the standard way of serving a request: `batch`, `flex`, `priority`, `fast`."""
    lowered = ((name or "").strip().lower().removesuffix("-tier").removeprefix("on_demand_") for name in names)
    return next((name for name in lowered if name not in _STANDARD_TIERS), None)


def is_long_context(window: str | None) -> bool:
    """`200k-1M` and `> 200k` are; `0-200k` and `≤ 200k` are not."""
    return (window or "").strip().lower().startswith((">", "200k"))


def detail(tier: str | None = None, long_context: bool = False, **parts: Any) -> dict[str, Any] | None:
    """A charge's detail, without what is zero or unknown."""
    facts = {"tier": tier, "long_context": long_context, **parts}
    return {name: value for name, value in facts.items() if value} or None
