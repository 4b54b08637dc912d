"""A price for each kind of token, and what a charge's tokens come to at those prices."""

from collections.abc import Collection, Mapping
from decimal import Context, Decimal
from functools import lru_cache

from veritally.formats.charges import Charge
from veritally.formats.tokens import INPUT, KINDS, OUTPUT, SEARCHES

Prices = Mapping[str, Decimal]
"""Per million tokens, and per thousand searches."""

EXACT = Context(prec=80)


def completed(prices: Prices, never: Collection[str] = ()) -> dict[str, Decimal]:
    """A kind that has no price of its own gets that of its wider kind, unless it is among those that `never` do."""
    filled = dict(prices)
    for name, kind in KINDS.items():
        if kind.wider in filled and name not in never:
            filled.setdefault(name, filled[kind.wider])
    return filled


def scaled(prices: Prices, factor: Decimal) -> dict[str, Decimal]:
    """A tier changes the price of tokens, not of searches."""
    return {kind: price if kind in SEARCHES else EXACT.multiply(price, factor) for kind, price in prices.items()}


def counts_of(charge: Charge) -> dict[str, int]:
    """Disjoint counts that add up to the charge's totals. One is negative if the source contradicts itself."""
    counts = {INPUT: charge.input_tokens or 0, OUTPUT: charge.output_tokens or 0}
    for kind, count in (charge.detail or {}).items():
        if kind in KINDS:
            counts[kind] = count
            if within := KINDS[kind].within:
                counts[within] -= count
    return {kind: count for kind, count in counts.items() if count}


def cost_of(counts: Mapping[str, int], prices: Prices) -> Decimal:
    total = Decimal(0)
    for kind, count in counts.items():
        total = EXACT.fma(prices[kind], count * 1000 if kind in SEARCHES else count, total)
    return total.scaleb(-6, EXACT)


@lru_cache(maxsize=4096)
def plain(number: Decimal) -> str:
    return format(number.normalize(EXACT), "f")
