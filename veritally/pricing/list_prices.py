"""Providers' list prices, from the copy bundled with genai-prices. It is never updated over the network."""

from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache, lru_cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from veritally.core.spelling import vendor_key
from veritally.formats.providers import UNKNOWN
from veritally.formats.tokens import INPUT, OUTPUT, WEB_SEARCHES
from veritally.pricing.kinds import Prices, completed, scaled

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

CURRENCY = "USD"
PER_REQUEST = "requests"
HALF_PRICE_TIERS = ("batch", "flex")
# The list has one price for the Gemini API and Vertex AI. After these days it is the Gemini API's alone, which
# answers with another model and bills for that.
LAST_SHARED_WITH_VERTEX = {"gemini-2.5-flash": date(2026, 11, 30), "gemini-2.5-pro": date(2026, 11, 30)}

_HALVING_PROVIDERS = ("anthropic", "aws", "azure", "google", "openai")
_KEYS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "audio_input": "input_audio_mtok",
    "audio_cache_read": "cache_audio_read_mtok",
    "image_input": "input_image_mtok",
    "image_cache_read": "cache_image_read_mtok",
    "video_input": "input_video_mtok",
    "reasoning": "output_reasoning_mtok",
    "audio_output": "output_audio_mtok",
    "image_output": "output_image_mtok",
    "video_output": "output_video_mtok",
    WEB_SEARCHES: "web_searches_kcount",
    "file_searches": "storage_searches_kcount",
    PER_REQUEST: "requests_kcount",
}


@cache
def source() -> str:
    return f"genai-prices {version('genai-prices')}"


def load() -> "DataSnapshot":
    """Loading takes over a second and 80 MB, so it waits until a row needs a price."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


@lru_cache(maxsize=4096)
def _find(provider: str, model: str) -> "tuple[str, ModelInfo] | None":
    model = model.removeprefix("models/")
    # The list knows some sellers under just one or two spellings.
    alike = (each.id for each in load().providers if vendor_key(provider) in map(vendor_key, (each.id, each.name)))
    provider = next(alike, provider)
    try:
        seller, found = load().find_provider_model(model, None, None if provider == UNKNOWN else provider, None)
    except LookupError:
        return None
    return seller.id, found


@lru_cache(maxsize=4096)
def thresholds(provider: str, model: str) -> tuple[int, ...]:
    """The prompt lengths past which the model's prices have ever changed."""
    found = _find(provider, model)
    dated: Any = found[1].prices if found else []
    tables = [each.prices for each in dated] if isinstance(dated, list) else [dated]
    prices = (price for table in tables for price in vars(table).values())
    return tuple(sorted({tier.start for price in prices for tier in getattr(price, "tiers", ())}))


def priced_apart(provider: str, model: str, listed: Prices) -> frozenset[str]:
    """The kinds that cost more than their wider kind as a rule, so that a list without their price has a gap."""
    found = _find(provider, model)
    name, kinds = found[1].id if found else model, set[str]()
    if not any(listed.values()):
        return frozenset()
    if "cache_write" in listed:
        kinds |= {"cache_write_1h", "cache_write_12h", "cache_write_other"}
    # Gemini's price for input covers audio unless it has another, and a model made for one medium is priced for it.
    if "audio_input" in listed or not ("gemini" in name or "transcribe" in name):
        kinds |= {"audio_input", "audio_cache_read"}
    made_for = {"audio_output": "tts", "image_output": "image", "video_output": "video"}
    return frozenset(kinds | {kind for kind, word in made_for.items() if word not in name})


def list_prices(
    provider: str, model: str, at: datetime, tier: str | None, prompt_tokens: int, on_vertex: bool = False
) -> Prices | None:
    """The prices in force at that time for a prompt of that length, or None if the list has none."""
    if (found := _find(provider, model)) is None:
        return None
    seller, info = found
    if on_vertex and (last := LAST_SHARED_WITH_VERTEX.get(info.id)):
        at = min(at, datetime.combine(last, at.time(), UTC))
    standard = _prices(info.get_prices(at), prompt_tokens)
    if tier is None:
        return standard
    variants = [variant for variant in info.price_variants or () if tier in variant.when.values()]
    if not variants:
        return scaled(standard, Decimal("0.5")) if tier in HALF_PRICE_TIERS and seller in _HALVING_PROVIDERS else None
    # The list dates a tier's prices from when it first recorded them. Before that, the same proportions held.
    starts = [getattr(variant.constraint, "start_date", at.date()) for variant in variants]
    then = max(at, datetime.combine(min(starts), at.time(), UTC))
    special, usual = (_prices(info.get_prices(then, context), prompt_tokens) for context in (variants[0].when, None))
    given, special, usual = standard.keys() | special.keys(), completed(special), completed(usual)
    return {
        kind: price if not usual.get(kind) else round(price * special[kind] / usual[kind], 12)
        for kind, price in completed(standard).items()
        if kind in given
    }


def _prices(table: Any, prompt_tokens: int) -> dict[str, Decimal]:
    given = {name: price for name, price in vars(table).items() if price is not None}
    if not given:  # How the list marks a free model.
        return {INPUT: Decimal(0), OUTPUT: Decimal(0)}

    def applying(price: Any) -> Decimal:
        passed = [tier.price for tier in getattr(price, "tiers", ()) if prompt_tokens > tier.start]
        return Decimal(passed[-1] if passed else getattr(price, "base", price))

    return {kind: applying(given[key]) for kind, key in _KEYS.items() if key in given}
