"""A price for each kind of token, and what a charge's tokens come to at those prices."""

from collections.abc import Mapping
from decimal import Context, Decimal
from functools import lru_cache

from veritally.formats.charges import Charge
from veritally.formats.tokens import INPUT_PARTS, OUTPUT_PARTS, WEB_SEARCHES

Prices = Mapping[str, Decimal]
"""Per million tokens, and per thousand web searches."""

EXACT = Context(prec=80)
# A kind that has no price of its own costs what this wider kind does.
WIDER = {
    "cache_read": "input",
    "cache_write": "input",
    "cache_write_1h": "cache_write",
    "audio_input": "input",
    "audio_cache_read": "cache_read",
    "image_input": "input",
    "reasoning": "output",
    "audio_output": "output",
    "image_output": "output",
}


def completed(prices: Prices) -> dict[str, Decimal]:
    filled = dict(prices)
    for kind, wider in WIDER.items():
        if wider in filled:
            filled.setdefault(kind, filled[wider])
    return filled


def scaled(prices: Prices, factor: Decimal) -> dict[str, Decimal]:
    """A tier changes the price of tokens, not of searches."""
    return {kind: price if kind == WEB_SEARCHES else EXACT.multiply(price, factor) for kind, price in prices.items()}


def counts_of(charge: Charge) -> dict[str, int]:
    """Disjoint counts that add up to the charge's totals. One is negative if the source contradicts itself."""
    counts = {"input": charge.input_tokens or 0, "output": charge.output_tokens or 0}
    for kind, count in (charge.detail or {}).items():
        if kind in WIDER or kind == WEB_SEARCHES:
            counts[kind] = count
            counts["input"] -= count * (kind in INPUT_PARTS)
            counts["output"] -= count * (kind in OUTPUT_PARTS)
    return {kind: count for kind, count in counts.items() if count}


def cost_of(counts: Mapping[str, int], prices: Prices) -> Decimal:
    total = Decimal(0)
    for kind, count in counts.items():
        total = EXACT.fma(prices[kind], count * 1000 if kind == WEB_SEARCHES else count, total)
    return total.scaleb(-6, EXACT)


@lru_cache(maxsize=4096)
def plain(number: Decimal) -> str:
    return format(number.normalize(EXACT), "f")
