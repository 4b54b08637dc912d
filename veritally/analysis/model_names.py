"""Which names are spellings of one model. Stored names stay as they are."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

# Only makers and hosts: `acme/classifier` and `globex/classifier` are two models.
_SELLERS = (
    "openai|anthropic|google|gemini|vertex_ai|azure|azure_ai|bedrock|converse|openrouter|mistral|mistralai|meta|"
    "meta-llama|cohere|deepseek|deepseek-ai|x-ai|xai|qwen|moonshotai|amazon|groq|together_ai|perplexity|models"
)
_PREFIX = re.compile(rf"^(?:(?:{_SELLERS})/)*(?:(?:(?:us|eu|apac|au|jp|global)\.)?(?:anthropic|amazon|meta|cohere)\.)?")
_SNAPSHOT = re.compile(r"[-@_ ](20[0-9]{2})-?(0[1-9]|1[0-2])-?([0-3][0-9])(?:-v[0-9](?::[0-9])?)?$")


@lru_cache(maxsize=4096)
def _read(name: str) -> tuple[str, str]:
    """The model, and the date of its snapshot if the name has one."""
    text = _PREFIX.sub("", name.strip().casefold())
    snapshot = _SNAPSHOT.search(text)
    words = re.findall(r"[0-9]+|[^\W\d_]+", text[: snapshot.start() if snapshot else None].replace("+", " plus "))
    if words[:1] == ["claude"]:  # Anthropic writes both "3.5 Sonnet" and "Sonnet 3.5", and "4-0" for 4.
        words = sorted((word for word in words if word not in ("latest", "0")), key=str.isdigit)
    return " ".join(words) or name, "".join(snapshot.groups()) if snapshot else ""


def undated(name: str) -> str:
    """What all spellings and snapshots of a model have in common."""
    return _read(name)[0]


def joined_names(names: Iterable[str]) -> dict[str, str]:
    """For each name, the shortest spelling of its model.

    A dated name joins the plain one only while it is the model's one snapshot, as two may be priced differently.
    """
    read = {name: _read(name) for name in sorted(set(names), key=lambda name: (len(name), name))}
    snapshots = defaultdict[str, set[str]](set)
    for model, snapshot in read.values():
        snapshots[model] |= {snapshot} - {""}
    shortest: dict[tuple[str, str], str] = {}
    return {
        name: shortest.setdefault((model, snapshot if len(snapshots[model]) > 1 else ""), name)
        for name, (model, snapshot) in read.items()
    }
