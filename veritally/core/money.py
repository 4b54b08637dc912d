"""Money as integers: billionths ("nanos") for exact usage, cents for the books."""

from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal

NANOS_PER_UNIT = 10**9
NANOS_PER_CENT = 10**7
MAX_ROW_UNITS = 10**9

_NANO = Decimal("1e-9")
_CONTEXT = Context(prec=40, rounding=ROUND_HALF_UP)
# ISO 4217 gives these no minor unit.
_WHOLE = frozenset("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF".split())  # noqa: SIM905


def decimals_of(currency: str) -> int:
    """Those that the books post in: two, or none as for yen."""
    return 0 if currency in _WHOLE else 2


def smallest_cents(currency: str) -> int:
    """The least that can be posted."""
    return 100 if currency in _WHOLE else 1


def to_nanos(amount: Decimal) -> int:
    """The amount in billionths. Digits past the ninth decimal round half away from zero."""
    if not amount.is_finite():
        raise ValueError("is not a number")
    if amount.copy_abs() >= MAX_ROW_UNITS:
        raise ValueError(f"is too large: one amount must be below {MAX_ROW_UNITS:,}")
    return int(amount.quantize(_NANO, context=_CONTEXT).scaleb(9, _CONTEXT))


def divide(number: int, by: int) -> int:
    """Round half away from zero."""
    whole = (2 * abs(number) + by) // (2 * by)
    return -whole if number < 0 else whole


def round_to_cents(nanos: int, smallest: int = 1) -> int:
    """Round half away from zero, to a multiple of `smallest` cents."""
    unit = NANOS_PER_CENT * smallest
    cents = (abs(nanos) + unit // 2) // unit * smallest
    return -cents if nanos < 0 else cents


def cents_text(cents: int, *, grouped: bool = False) -> str:
    """`12.50`, as money is written in JSON and CSV; `1,234.50` when grouped for a reader."""
    units, rest = divmod(abs(cents), 100)
    return f"{'-' if cents < 0 else ''}{units:{',' if grouped else ''}}.{rest:02}"


def figure_text(cents: int, currency: str) -> str:
    """For a report. Yen shows no decimals, unless the books hold some."""
    text = cents_text(cents, grouped=True)
    return text if decimals_of(currency) else text.removesuffix(".00")


def cents_from_text(text: str) -> int:
    """The inverse of `cents_text`, for what we stored ourselves."""
    return int(text.replace(".", ""))


def rounded_text(nanos: int) -> str:
    """An exact amount for a reader: to the cent, unless that would show it as nothing."""
    return cents_text(round_to_cents(nanos), grouped=True) if round_to_cents(nanos) else nanos_text(nanos)


def nanos_text(nanos: int) -> str:
    """An exact amount with two to nine decimals."""
    units, rest = divmod(abs(nanos), NANOS_PER_UNIT)
    decimals = f"{rest:09}".rstrip("0")
    return f"{'-' if nanos < 0 else ''}{units}.{decimals:0<2}"


def cents_as_js(cents: int) -> str:
    """The amount as JavaScript writes it: `5`, `12.5`, `-0.07`."""
    return cents_text(cents).rstrip("0").rstrip(".")


def apportion(total: int, weights: Sequence[int], smallest: int = 1) -> list[int]:
    """Split `total` in proportion to `weights`, losing nothing: the largest remainders round up.

    Weights may have either sign. They may add up to zero only when the total is zero. The parts are
    multiples of `smallest` if the total is.
    """
    if smallest > 1 and total % smallest == 0:
        return [part * smallest for part in apportion(total // smallest, weights)]
    if total == 0:
        return [0] * len(weights)
    if total < 0:  # So that a refund splits as the charge did.
        return [-part for part in apportion(-total, weights)]
    whole = sum(weights)
    if whole < 0:
        whole, weights = -whole, [-weight for weight in weights]
    shares = [divmod(total * weight, whole) for weight in weights]
    parts = [part for part, _ in shares]
    by_remainder = sorted(range(len(shares)), key=lambda index: -shares[index][1])
    for index in by_remainder[: total - sum(parts)]:
        parts[index] += 1
    return parts
