"""Each vendor's way of counting in its replies, and what a reply says of its cost outside `usage`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from veritally.formats import tree
from veritally.formats.counting import CACHE, Counts, Style, count_usage
from veritally.formats.providers import provider_of

Node = Mapping[str, Any]


class Shape(NamedTuple):
    style: Style
    provider: str | None = None


OPENAI = Shape(Style(rest_is_output=True, states_cost=True))
ANTHROPIC = Shape(Style(CACHE, states_cost=True))
GEMINI = Shape(Style(frozenset({"reasoning", "tool_input"}), states_cost=True), "google")
BEDROCK = Shape(ANTHROPIC.style, "aws")
COHERE = Shape(Style(states_cost=True), "cohere")
AI_SDK = Shape(Style(varies=True, rest_is_output=True, states_cost=True))

# Members of a usage that repeat or itemise the others, or are read apart.
_REPEATS = ("iterations", "raw", "cost_details", "costDetails", "market_cost")
_AI_SDK_USAGE = {"cachedInputTokens", "reasoningTokens", "inputTokenDetails", "outputTokenDetails"}
_AI_SDK_RESULT = {"providerMetadata", "finishReason", "totalUsage"}
_BILLED_TOOLS = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")


def shape_of(reply: Node, usage: Node) -> Shape | None:
    if "promptTokenCount" in usage or "prompt_token_count" in usage:
        return GEMINI
    if "inputTokens" in usage or "promptTokens" in usage:
        return _camel_case_shape(reply, usage)
    if "billed_units" in usage:
        return COHERE
    if "prompt_tokens" in usage or "input_tokens_details" in usage:
        return OPENAI
    if "input_tokens" not in usage:
        return None
    # Both vendors say `input_tokens`, with opposite rules for the cache.
    return ANTHROPIC if reply.get("type") == "message" or any(name.startswith("cache_") for name in usage) else OPENAI


def _camel_case_shape(reply: Node, usage: Node) -> Shape:
    model = tree.text(reply, "model", "modelId") or tree.text(tree.branch(reply, "response"), "modelId") or ""
    marked = "promptTokens" in usage or usage.keys() & _AI_SDK_USAGE or reply.keys() & _AI_SDK_RESULT
    if not marked and provider_of(model) not in ("openai", "google", "xai"):
        return BEDROCK
    # Before its version 6, the SDK passed on Anthropic's and Bedrock's input as it came, without the cache.
    theirs = "claude" in model or metadata_of(reply).keys() & {"anthropic", "bedrock"}
    is_older = "inputTokenDetails" not in usage and not tree.branch(usage, "inputTokens")
    return Shape(AI_SDK.style._replace(on_top=CACHE)) if theirs and is_older else AI_SDK


def metadata_of(reply: Node) -> Node:
    """What Vercel's SDK and gateway add, by provider."""
    message = tree.branch(next(iter(tree.branches(reply, "choices")), None), "message", "delta")
    return tree.branch(reply, "providerMetadata", "provider_metadata") or tree.branch(message, "provider_metadata")


def counts_of(reply: Node, usage: Node, shape: Shape) -> Counts:
    own = tree.branch(usage, "billed_units") if shape is COHERE else usage
    figures = {name: value for name, value in own.items() if name not in _REPEATS}
    metadata = metadata_of(reply)
    if "total_cost" in tree.branch(usage, "cost"):
        figures["cost"] = usage["cost"]["total_cost"]
    if figures.get("cost") is None:
        routed = tree.branch(tree.branch(metadata, "openrouter"), "usage")
        figures["cost"] = (tree.branch(metadata, "gateway") or routed).get("cost")
    # Another name for the same amount is no further cost.
    figures = {n: v for n, v in figures.items() if n == "cost" or "cost" not in n.lower() or v != figures["cost"]}
    return count_usage(figures | _beside_sdk_usage(usage, metadata) | _tools(reply, usage), shape.style)


def _beside_sdk_usage(usage: Node, metadata: Node) -> dict[str, Any]:
    """What the SDK has no field for, it leaves under the provider's own names."""
    theirs = tree.branch(metadata, "anthropic", "bedrock")
    names = ("cacheCreationInputTokens", "cacheWriteInputTokens", "cache_creation", "cacheDetails", "server_tool_use")
    places = (theirs, tree.branch(theirs, "usage"), tree.branch(usage, "raw"))
    return {name: place[name] for place in places for name in names if name in place}


def _tools(reply: Node, usage: Node) -> dict[str, Any]:
    """Hosted tools are billed by the call. Where a reply does not count them, its output shows them."""
    stated = {name: each for name, each in tree.branch(reply, "tool_usage").items() if name != "image_gen"}
    calls = Counter(
        item["type"]
        for item in tree.branches(reply, "output")
        if item.get("type") in _BILLED_TOOLS and item.get("status") != "failed"
        if tree.branch(item, "action").get("type", "search") == "search"  # Opening a page is free.
    )
    if "web_search" in stated or "server_side_tool_usage_details" in usage:
        del calls["web_search_call"]
    if image_tool(reply):
        del calls["image_generation_call"]
    # Google bills grounding by the prompt or by the query, past a free allowance, so it is only named.
    grounds = (tree.branch(each, "groundingMetadata") for each in tree.branches(reply, "candidates"))
    return {"tool_usage": stated, "groundingMetadata": sum("webSearchQueries" in each for each in grounds), **calls}


def image_tool(reply: Node) -> tuple[str, Node] | None:
    """The model and the usage of OpenAI's image tool, whose tokens are not in the reply's own."""
    usage = tree.branch(tree.branch(reply, "tool_usage"), "image_gen")
    if not tree.count(usage, "output_tokens"):
        return None
    tool = next((each for each in tree.branches(reply, "tools") if each.get("type") == "image_generation"), None)
    return tree.text(tool, "model") or "image_generation", usage


def billed_elsewhere(reply: Node, usage: Node) -> int:
    """What the vendor behind a gateway bills for a call that was made with the customer's own key."""
    gateway = tree.branch(metadata_of(reply), "gateway")
    if usage.get("is_byok") is True:
        upstream = tree.nanos(tree.branch(usage, "cost_details"), "upstream_inference_cost")
        return upstream or tree.nanos(usage, "market_cost") or 0
    return (tree.nanos(gateway, "marketCost") or 0) if tree.nanos(gateway, "cost") == 0 else 0
