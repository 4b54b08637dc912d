"""Numbers as people and spreadsheets write them. Every function raises ValueError with the cause."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import cache

from veritally.core.money import NANOS_PER_UNIT, to_nanos

DOLLAR = "$"
DOLLARS = frozenset({"USD", "AUD", "CAD", "HKD", "MXN", "NZD", "SGD", "TWD"})
CROWN, CROWNS = "kr", ("SEK", "NOK", "DKK")
MAX_COUNT = 10**15

_SYMBOLS = {
    "US$": "USD", "CA$": "CAD", "AU$": "AUD", "NZ$": "NZD", "HK$": "HKD", "MX$": "MXN", "NT$": "TWD", "A$": "AUD",
    "C$": "CAD", "R$": "BRL", "S$": "SGD", "$": DOLLAR, "€": "EUR", "£": "GBP", "₹": "INR", "¥": "JPY", "₩": "KRW",
    "₪": "ILS", "₺": "TRY", "ZŁ": "PLN", "KČ": "CZK",
}  # fmt: skip
_NAMES = {
    "EURO": "EUR",
    "US DOLLAR": "USD",
    "STERLING": "GBP",
    "POUND": "GBP",
    "YEN": "JPY",
    "円": "JPY",
    "元": "CNY",
    "RMB": "CNY",
}
_CODES = DOLLARS | {"BRL", "CHF", "CNY", "CZK", "DKK", "EUR", "GBP", "ILS", "INR", "JPY", "NOK", "PLN", "SEK"}
_CURRENCY = re.compile("|".join([*map(re.escape, _SYMBOLS), "[A-Z]{3}"]))
_EXPONENT = re.compile(r"(.*?)(E[+-]?[0-9]{1,5})?", re.DOTALL)
_SHAPES = {
    mark: re.compile(rf"(?=.*[0-9])([0-9]*|[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}})+)(?:[{mark}]([0-9]*))?")
    for mark, group in ((".", ","), (",", "."))
}


def currency_named(text: str) -> str | None:
    """The currency that a symbol, a name or a common code stands for."""
    text = text.upper()
    return _SYMBOLS.get(text) or _NAMES.get(text.removesuffix("S")) or (text if text in _CODES else None)


def stands_for(written: str | None, currency: str) -> bool:
    """Whether what `readings` found beside an amount can mean this currency. `¥` is the yuan's sign too."""
    return (
        written in (None, currency)
        or (written == DOLLAR and currency in DOLLARS)
        or (written, currency) == ("JPY", "CNY")
    )


def is_iso_code(text: str) -> bool:
    return text in _CODES or (len(text) == 3 and text.isalpha() and text.isupper() and text in _iso_codes())


@cache
def _iso_codes() -> frozenset[str]:
    from iso4217 import Currency  # It takes a tenth of a second, and the common codes need none of it.

    return frozenset(currency.code for currency in Currency)


def is_figure(text: str) -> bool:
    """Whether the text can be read as an amount."""
    return bool(readings(text.strip())[0])


def readings(text: str) -> tuple[dict[str, Decimal], str | None]:
    """What the text means under each decimal mark that fits it, and the currency written beside it."""
    if len(text) > 100:
        return {}, None
    # Full-width forms only: a superscript or a fraction is not a digit.
    text = "".join(
        unicodedata.normalize("NFKC", char) if "！" <= char <= "～" or char.isspace() else char for char in text
    )
    text = text.replace("−", "-").upper()
    named = _CURRENCY.search(text)
    if named and not (named[0] in _SYMBOLS or is_iso_code(named[0])):
        return {}, None
    text = _CURRENCY.sub("", text, count=1).strip() if not named or _at_edge(text, named) else text
    negative = True
    if named and re.fullmatch("- *[?]*", text):  # Zero in Excel's accounting format.
        text = "-0"
    if text[:1] == "(" and text[-1:] == ")":
        text = text[1:-1]
    elif text[:1] == "-":
        text = text[1:]
    elif text[-1:] == "-":
        text = text[:-1]
    else:
        negative, text = False, text.removeprefix("+")
    split = _EXPONENT.fullmatch(text.strip())
    values = {}
    for mark, shape in _SHAPES.items():
        if split and (found := shape.fullmatch(split[1])):
            digits = re.sub("[^0-9]", "", found[1])
            if split[2] and digits != found[1]:
                continue
            values[mark] = Decimal(f"{'-' * negative}{digits or 0}.{found[2] or 0}{split[2] or ''}")
    return values, named and _SYMBOLS.get(named[0], named[0])


def plainest_nanos(text: str) -> int:
    """Its value under the first decimal mark that fits, or 0. Only for checking a sum, never for booking."""
    value = next(iter(readings(text.strip())[0].values()), Decimal(0))
    return int(value * NANOS_PER_UNIT) if abs(value) < 10**12 else 0


def _at_edge(text: str, found: re.Match[str]) -> bool:
    return not (re.search("[0-9]", text[: found.start()]) and re.search("[0-9]", text[found.end() :]))


def only_mark(text: str) -> str | None:
    """The decimal mark that this text proves, if it can be read in just one way."""
    values, _ = readings(text)
    return next(iter(values)) if len(values) == 1 else None


def parse_amount(text: str, mark: str | None, settle: Callable[[], str]) -> tuple[int, str | None]:
    """An amount in nanos, and any currency beside it. `settle` names the mark of a text like `1,234`."""
    values, currency = readings(text)
    if not values:
        raise ValueError("is not an amount")
    if mark is None:
        mark = settle() if len(set(values.values())) > 1 else next(iter(values))
    if mark not in values:
        raise ValueError(f'is not an amount with "{mark}" as its decimal mark')
    return to_nanos(values[mark]), currency


def parse_decimal(text: str) -> Decimal:
    """A price or a rate that someone typed."""
    values = set(readings(text.strip())[0].values())
    if len(values) > 1 and "," not in text:
        values = {readings(text.strip())[0]["."]}
    if len(values) != 1:
        raise ValueError("can be read in two ways. Write it like 1234.5" if values else "is not a number")
    return values.pop()


def parse_count(text: str) -> int:
    """A token count. Being whole, `27,062` and `27.062` are both read as thousands."""
    if len(text) < 16 and text.isascii() and text.isdigit():
        return int(text)
    values, currency = readings(text)
    whole = [value for value in values.values() if 0 <= value < MAX_COUNT and value == int(value)]
    if not whole or currency:
        raise ValueError("is not a whole number of tokens")
    return int(max(whole))
