"""What people's words say: the field, currency, unit or month that a column's title or a line of text names."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache

from veritally.formats import dates
from veritally.formats.numbers import currency_named, is_iso_code

UNITS = {
    "ones": Fraction(1),
    "cents": Fraction(1, 100),
    "thousandths": Fraction(1, 1000),
    "millionths": Fraction(1, 10**6),
    "billionths": Fraction(1, 10**9),
    "thousands": Fraction(1000),
    "millions": Fraction(10**6),
}
_UNIT_WORDS = {
    "cents": r"\b(cents|cent$|pence|minor units?)\b|¢|\(p\)",
    "billionths": r"\bnanos?\b",
    "millionths": r"\bmicros\b|\bmicro ?(dollars|usd)\b",
    "thousands": r"\b(milliers|tausend)\b|千円|"
    r"\bin (\S+ )?thousands?\b|\bthousands?( of\b| ?\)|$)|(?<![0-9.,])[('’$€£ ]000s?\b|"
    r"\( ?k ?\)|[$€£] ?k\b|\bk ?([$€£]|usd|eur|gbp|tokens)|\b(usd|eur|gbp|tokens) k$|\bt ?eur\b",
    "millions": r"\bin (\S+ )?millions?\b|\bmillions?( of\b| ?\)|$)|\( ?m{1,2} ?\)|[$€£] ?m\b|\bm ?tok(ens)?\b",
}
# Spelled as a title's words, in the order of preference.
_SUGGESTED = {
    "date": r"(usage |invoice |transaction |posting |charge |billing |start )?(date|day|datum|fecha)|"
    r"(booked|created|billed|posted|paid)( on| at)?|time ?stamp|time|when",
    "month": r"(usage |billing )?(month|period)|monat|mois",
    "provider": r"provider|vendor|supplier|merchant|payee|anbieter|lieferant|fournisseur",
    "model": r"model( name| id)?|engine|llm|modell",
    "agent": r"agent|bot|app|application|project",
    "principal": r"principal|owner|user|employee|email|team",
    "gl": r"gl( account| code)?",
    "input_tokens": r"(input|prompt|in) tokens( .*)?|tokens (in|input|prompt)( \(.*)?",
    "output_tokens": r"(output|completion|out) tokens( .*)?|tokens (out|output|completion)( \(.*)?",
}
_PRICED = {
    "price": r"(unit )?(price|rate)( per .*)?|cost per .*|unit cost",
    "quantity": r"quantity|qty|seats|licen[cs]es|units",
}
_CURRENCY_TITLE = re.compile(r"\b(currency|curr?|ccy|währung|waehrung|devise|moneda|valuta|divisa|通貨|货币)\b")
_MONEY = {"cost", "costs", "amount", "amt", "spend", "spent", "betrag", "kosten", "montant", "importe"}
# Alone these may count anything, as in "Total time", so they are money only among words of the next set.
_MAYBE_MONEY = {
    "actual",
    "total",
    "subtotal",
    "net",
    "billed",
    "invoiced",
    "paid",
    "payable",
    "due",
    "charge",
    "charges",
    "charged",
}
_BESIDE_MONEY = {
    "actual", "after", "credit", "credits", "discount", "discounts", "final", "grand", "in", "incl", "including",
    "invoice", "line", "of", "price", "tax", "to", "value", "vat", "with", "cents",
}  # fmt: skip
_NOT_THE_CHARGE = re.compile(
    r"\b(list|gross|before|budget\w*|forecast\w*|estimat\w*|est|expected|plan\w*|target|unit|per|rate|avg|average|"
    r"cumul\w*|running|ytd|mtd|prev\w*|prior|last|sav\w+|discount|tax|vat|credits?|refund\w*|limit|max|min|cap|"
    r"quota|balance|remaining|tokens?|count|usage amount|amount of|cent(er|re)|"
    r"id|code|no|number|type|category|pct|percent\w*|"
    r"share|input|output|prompt|completion|cached?|reasoning|original|local|foreign|upstream|revenue|margin)\b|%"
)
# In English, German, French, Spanish, Italian, Dutch, Portuguese and the Nordic languages.
_MONTHS = [
    re.compile(name)
    for name in (
        "jan(v|uar[yi]?|vier|eiro)?|ene(ro)?|gen(naio)?", "feb(r|ruar[yi]?|rero|braio)?|f[eé]v(r|rier|ereiro)?",
        "m[aä]r(ch|s|z|zo|ço)?|mrz|mrt|maart", "apr(ile?)?|a[bv]r(il)?", "ma[yij]|mayo|maio|mei|mag(gio)?",
        "jun(e|i|io|ho)?|juin|giu(gno)?", "jul(y|i|io|ho)?|juil(l|let)?|lug(lio)?",
        "aug(ust(i|us)?)?|ao[uû]t|ago(sto)?",
        "sep(t|tember|tembre|tiembre)?|set(tembre|embro)?", "o[ck]t(ober|obre|ubre)?|ott(obre)?|out(ubro)?",
        "nov(ember|embre|iembre|embro)?", "d[eé][cz](ember|embre|embro)?|dic(iembre|embre)?|des(ember)?",
    )
]  # fmt: skip
_SPELLED_DOLLARS = re.compile(r"\b(us |canadian |australian |singapore |new zealand |hong kong )?dollars\b", re.I)
_WHOSE = {
    "us": "USD", "canadian": "CAD", "australian": "AUD", "singapore": "SGD", "new zealand": "NZD", "hong kong": "HKD",
}  # fmt: skip
_MONTH = re.compile(
    r"(?P<name>[^\W\d_]{3,10})\.?(?:[-/ '’]{0,2}(?P<year>(?:20)?[0-9]{2}))?|"
    r"(?P<y>20[0-9]{2})[-/. ](?P<m>[0-9]{1,2}|[^\W\d_]{3,10})|"
    r"(?P<m2>[0-9]{1,2})[-/.](?P<y2>20[0-9]{2})"
)


@lru_cache(maxsize=4096)
def spaced(title: str) -> str:
    """`costUSD`, `cost_usd` and `Cost  USD` are all `cost usd`."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_.]", " ", title[:500]).lower().split())


def currency_in(text: str) -> str | None:
    """The one currency that a title or a sentence names, as in `Cost (EUR)`, `Amount €` or `All in euros`."""
    text = _SPELLED_DOLLARS.sub(lambda found: _WHOSE.get((found[1] or "").lower().strip(), "$"), text[:500])
    text = re.sub(r"^(Euro|Sterling|Pound|Yen) (?=[A-Z])", "", re.sub(r"\bRs\b", "INR", text))  # A company's name.
    words = re.findall(r"[A-Za-z]{0,2}\$|[^\W\d_]+|[^\w\s]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    # A rarer code may be a word too, as ALL and TRY are.
    rare = re.findall(r"(?:\(|\bin )([A-Z]{3})\b", text)
    named = {*filter(None, map(currency_named, words)), *filter(is_iso_code, rare)}
    named = named - {"$"} or named
    return named.pop() if len(named) == 1 else None


def unit_in(text: str) -> str | None:
    words = spaced(text)
    if re.search(r"\bper (thousand|million|1|k|m|cent)", words):  # A price, as in "per million tokens".
        return None
    return next((unit for unit, pattern in _UNIT_WORDS.items() if re.search(pattern, words)), None)


def names_currency_column(title: str) -> bool:
    return bool(_CURRENCY_TITLE.search(spaced(title)))


def names_money(title: str) -> bool:
    return not _MONEY.isdisjoint(re.findall(r"[^\W\d_]+", spaced(title))) or currency_in(title) is not None


def may_be_the_charge(title: str) -> bool:
    """Whether a column of this title may hold what was charged. A budget, a list price or a part of it does not."""
    text = re.sub(r"\b(after|net of|incl\w*|excl\w*|with|without) \w+", "", spaced(title))
    words = {word for word in re.findall(r"[^\W\d_]+", text) if not currency_named(word)}
    if _NOT_THE_CHARGE.search(text):
        return False
    if words & _MONEY:
        return True
    return words <= _MAYBE_MONEY | _BESIDE_MONEY and bool(words & _MAYBE_MONEY or (not words and currency_in(title)))


def suggested_fields(header: Sequence[str], *, priced: bool = False) -> dict[str, str]:
    """The column that most likely holds each field. It is offered to a person, and never applied unasked.

    A price and a quantity are offered where no column holds a cost, or if `priced`.
    """
    money = [
        title for title in header if may_be_the_charge(title) and not re.fullmatch(_SUGGESTED["date"], spaced(title))
    ]
    fitting = {
        field: [title for title in header if re.fullmatch(pattern, spaced(title))]
        for field, pattern in (_SUGGESTED | (_PRICED if priced or not money else {})).items()
    }
    fitting["currency"] = list(filter(names_currency_column, header))
    fitting["cost"] = money if len(money) == 1 else []
    if not (priced or fitting.get("price")):
        fitting.pop("quantity", None)
    fitting["month"] *= not fitting["date"]
    return {field: titles[0] for field, titles in fitting.items() if titles}


def month_named(text: str) -> tuple[int | None, int] | None:
    """The year, if it is given, and the month of `Jun 2026`, `Jun-26`, `2026-06`, `06/2026` or `June`."""
    if found := _MONTH.fullmatch(re.sub(r"\*+$| ?\(?(mtd|actuals?|to date)\)?$", "", text.strip().lower())):
        month, year = found["name"] or found["m"] or found["m2"], found["year"] or found["y"] or found["y2"]
        numbers = (number for number, name in enumerate(_MONTHS, 1) if name.fullmatch(month))
        number = int(month) if month.isdigit() else next(numbers, 0)
        return (int(f"20{year[-2:]}") if year else None, number) if 1 <= number <= 12 else None
    if text[4:5] == "-":  # A workbook keeps a month as one of its days.
        with suppress(ValueError):
            moment = dates.parse_moment(text.strip(), None, str)
            return moment.year, moment.month
    return None
