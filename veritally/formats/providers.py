"""One name for each company that sends a bill."""

import re
from functools import lru_cache

UNKNOWN = "unknown"

_SPELLINGS = {
    "anthropic": ("claude",),
    "aws": ("amazon", "amazonwebservices", "amazonbedrock", "awsbedrock", "bedrock"),
    "azure": ("azureai", "azureopenai", "microsoftazure"),
    "cursor": (),
    "google": ("gcp", "gemini", "googleai", "googlecloud", "vertex", "vertexai"),
    "mistral": ("mistralai",),
    "openai": (),
    "openrouter": (),
    "xai": (),
}
_CANONICAL = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others)}


@lru_cache(maxsize=1024)
def canonical_provider(name: str | None) -> str:
    lowered = " ".join((name or "").lower().split())
    return _CANONICAL.get(re.sub(r"[ ._-]", "", lowered), lowered or UNKNOWN)
