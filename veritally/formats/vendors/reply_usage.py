"""The `usage` object of each vendor's replies, as totals and the parts inside them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from veritally.formats import tree

Usage = Mapping[str, Any]


class Counts(NamedTuple):
    input: int
    output: int
    parts: dict[str, int]


def openai_parts(usage: Usage) -> dict[str, int]:
    inputs = tree.branch(usage, "prompt_tokens_details", "input_tokens_details")
    outputs = tree.branch(usage, "completion_tokens_details", "output_tokens_details")
    return {
        "cache_read": tree.count(inputs, "cached_tokens")
        or tree.count(
            usage, "cache_read_input_tokens", "prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens"
        ),
        "cache_write": tree.count(inputs, "cache_write_tokens", "cache_creation_tokens")
        or tree.count(usage, "cache_creation_input_tokens"),
        "audio_input": tree.count(inputs, "audio_tokens"),
        "reasoning": tree.count(outputs, "reasoning_tokens"),
        "audio_output": tree.count(outputs, "audio_tokens"),
    }


def openai(usage: Usage) -> Counts:
    """Chat Completions and Responses: cached tokens are inside input, and reasoning inside output."""
    given_in = tree.count(usage, "prompt_tokens", "input_tokens")
    given_out = tree.count(usage, "completion_tokens", "output_tokens")
    # Some compatible APIs leave reasoning out of the output, and only the total shows it.
    return Counts(given_in, max(given_out, tree.count(usage, "total_tokens") - given_in), openai_parts(usage))


def anthropic(usage: Usage) -> Counts:
    """Cache reads and writes are extra to `input_tokens`."""
    cached, by_lifetime = tree.count(usage, "cache_read_input_tokens"), tree.branch(usage, "cache_creation")
    for_an_hour = tree.count(by_lifetime, "ephemeral_1h_input_tokens")
    written = max(
        tree.count(usage, "cache_creation_input_tokens"),
        tree.count(by_lifetime, "ephemeral_5m_input_tokens") + for_an_hour,
    )
    parts = {
        "cache_read": cached,
        "cache_write": written - for_an_hour,
        "cache_write_1h": for_an_hour,
        "web_searches": tree.count(tree.branch(usage, "server_tool_use"), "web_search_requests"),
    }
    return Counts(tree.count(usage, "input_tokens") + cached + written, tree.count(usage, "output_tokens"), parts)


def gemini(usage: Usage) -> Counts:
    """Cached tokens are inside the prompt; thoughts and tool use are extra. The Python SDK's names are snake_case."""
    usage = {name.replace("_", "").lower(): value for name, value in usage.items()}
    prompt, cached, tool, answer = (
        _by_modality(usage, f"{name}tokensdetails") for name in ("prompt", "cache", "tooluseprompt", "candidates")
    )
    thoughts = tree.count(usage, "thoughtstokencount")
    parts = {
        "cache_read": max(tree.count(usage, "cachedcontenttokencount") - cached["AUDIO"], 0),
        "audio_cache_read": cached["AUDIO"],
        "audio_input": max(prompt["AUDIO"] + tool["AUDIO"] - cached["AUDIO"], 0),
        "reasoning": thoughts,
        "audio_output": answer["AUDIO"],
        "image_output": answer["IMAGE"],
    }
    given_in = tree.count(usage, "prompttokencount") + tree.count(usage, "tooluseprompttokencount")
    return Counts(given_in, tree.count(usage, "candidatestokencount", "responsetokencount") + thoughts, parts)


def _by_modality(usage: Usage, name: str) -> Counter[str | None]:
    counts = Counter[str | None]()
    for each in tree.branches(usage, name):
        counts[tree.text(each, "modality")] += tree.count(each, "tokenCount", "token_count")
    return counts


def bedrock(usage: Usage) -> Counts:
    """The Converse API: cache reads and writes are extra."""
    cached, written = tree.count(usage, "cacheReadInputTokens"), tree.count(usage, "cacheWriteInputTokens")
    parts = {"cache_read": cached, "cache_write": written}
    return Counts(tree.count(usage, "inputTokens") + cached + written, tree.count(usage, "outputTokens"), parts)


def cohere(usage: Usage) -> Counts:
    billed = tree.branch(usage, "billed_units")
    return Counts(tree.count(billed, "input_tokens"), tree.count(billed, "output_tokens"), {})
