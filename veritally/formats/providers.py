"""One name for each company that sends a bill."""

import re
from functools import lru_cache

UNKNOWN = "unknown"

_SPELLINGS = {
    "anthropic": ("anthropicmessages", "claude"),
    "aws": ("amazon", "amazonwebservices", "amazonbedrock", "awsbedrock", "bedrock", "bedrockconverse"),
    "azure": (
        "azaiagents", "azaiinference", "azaiopenai", "azureai", "azureaiinference", "azureaiopenai", "azurechat",
        "azureopenai", "azureresponses", "microsoft", "microsoftazure",
    ),
    "cursor": (),
    "google": (
        "gcp", "gcpgemini", "gcpgenai", "gcpvertexagent", "gcpvertexai", "gemini", "googleai", "googleaistudio",
        "googlecloud", "googlecloudplatform", "googlegenai", "googlegenerativeai", "googlegla", "googlevertex",
        "googlevertexai", "vertex", "vertexai", "vertexaibeta", "vertexanthropic",
    ),
    "mistral": ("mistralai",),
    "openai": ("openaichat", "openairesponses", "textcompletionopenai"),
    "openrouter": (),
    "xai": (),
}  # fmt: skip
_MAKERS = {
    "anthropic": "claude",
    "cohere": "command-",
    "deepseek": "deepseek-(chat|reasoner|v[0-9])",
    "google": "gemini",
    "mistral": "(codes|devs|magis|minis|mis|pix|vox)tral",
    "openai": "gpt-(?!oss)|o[0-9](-|$)|chatgpt|codex|computer-use|text-embedding-(3|ada)|ft:",
    "perplexity": "sonar(-|$)",
    "xai": "grok",
}
_CANONICAL = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others)}


@lru_cache(maxsize=1024)
def canonical_provider(name: str | None) -> str:
    lowered = " ".join((name or "").lower().split())
    bare = re.sub(r"[ ._-]|,? (inc|llc|ltd|pbc|corporation|emea sarl)\.?$", "", lowered)
    return _CANONICAL.get(bare, lowered or UNKNOWN)


def is_vertex(name: str | None) -> bool:
    """Google's agent kit writes `gcp.vertex.agent` whichever of Google's APIs it calls."""
    lowered = (name or "").lower()
    return "vertex" in lowered and "agent" not in lowered


@lru_cache(maxsize=1024)
def provider_of(model: str | None) -> str:
    """For a source that names no provider: the model's maker, who bills it unless it is bought through a cloud."""
    name = (model or "").lower().removeprefix("models/")
    # A name such as openai/gpt-5 is a reseller's, and does not say which.
    return next((maker for maker, start in _MAKERS.items() if "/" not in name and re.match(start, name)), UNKNOWN)
