"""Giving a charge its amount in the books' currency, and keeping in its detail how that was worked out."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from veritally.core.errors import Note
from veritally.core.money import nanos_text, to_nanos
from veritally.core.patterns import matches
from veritally.core.spelling import vendor_key
from veritally.core.text import quoted
from veritally.formats.charges import Charge
from veritally.formats.tokens import INPUT, KINDS, SEARCHES, UNREAD, VERTEX
from veritally.pricing import list_prices
from veritally.pricing.kinds import EXACT, Prices, completed, cost_of, counts_of, plain, scaled
from veritally.pricing.models import Term
from veritally.pricing.terms import active_terms
from veritally.tenants.models import Tenant

PRICE, ORIGINAL = "price", "original"
"""Keys of a charge's detail. A row with a price is an estimate."""

_ASSUMED = "assumed"
_SNAPSHOT = re.compile(r"[-@](20[0-9]{2}-?[0-9]{2}-?[0-9]{2}|latest)$")
_LONG_PROMPT = 10**9
_LONGEST_PROMPT = 2**21


class NoPrice(Exception):
    def __init__(self, why: str, kinds: Sequence[str] = (), currency: str | None = None) -> None:
        """If the model has a price, `kinds` are those that it lacks, and `currency` is what it is in."""
        super().__init__(why)
        self.kinds, self.currency = kinds, currency


class NoRate(Exception):
    """Its argument is the currency."""


class _Quote(NamedTuple):
    prices: Prices
    currency: str
    source: str
    priced_apart: frozenset[str] = frozenset()
    """The kinds for which a wider kind's price may not stand in."""


def price_notes(charge: Charge) -> Iterator[Note]:
    """What was assumed in valuing it."""
    for kind in (charge.detail or {}).get(PRICE, {}).get(_ASSUMED, ()):
        label, wider = KINDS[kind].label.lower(), KINDS[KINDS[kind].wider or INPUT].label.lower()
        yield Note("price_assumed", f'Some models have no price for "{label}", so it is priced as {wider}.')


def _lacking(named: str, kinds: Sequence[str], quote: _Quote, unread: Sequence[str]) -> NoPrice:
    labels = " or ".join(KINDS[kind].label.lower().removeprefix("1,000 ") for kind in kinds)
    if unread and any(KINDS[kind].spelling is None for kind in kinds):
        labels += f" ({', '.join(map(quoted, unread))})"
    why = f"The price of {named}, which is in {quote.currency}, does not cover {labels}."
    return NoPrice(why, kinds, quote.currency)


class Valuer:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._quote = lru_cache(maxsize=1 << 14)(self._find_quote)
        self._fitting = lru_cache(maxsize=1 << 14)(self._find_fitting)
        self.rate = lru_cache(maxsize=1 << 12)(self._find_rate)

    def value(self, charge: Charge, earlier: dict[str, Any] | None = None) -> Charge:
        """`earlier` is the detail of the booked row that this one repeats or restates, whose price and rate stand."""
        detail, currency, earlier = dict(charge.detail or {}), charge.currency, earlier or {}
        if charge.nanos is None:
            amount, detail[PRICE] = self._estimate(charge, earlier.get(PRICE))
            currency = detail[PRICE]["currency"]
        else:
            amount = Decimal(charge.nanos).scaleb(-9, EXACT)
        try:
            if currency != self._tenant.currency and amount:
                kept = earlier.get(ORIGINAL, {})
                rate = Decimal(kept["rate"]) if kept.get("currency") == currency else self.rate(currency, charge.day)
                if rate is None:
                    raise NoRate(currency)
                detail[ORIGINAL] = {"currency": currency, "amount": nanos_text(to_nanos(amount)), "rate": plain(rate)}
                amount = EXACT.multiply(amount, rate)
            return charge._replace(currency=self._tenant.currency, nanos=to_nanos(amount), detail=detail or None)
        except ValueError as error:
            raise NoPrice(f"What it comes to {error}.") from None

    def _estimate(self, charge: Charge, kept: dict[str, Any] | None) -> tuple[Decimal, dict[str, Any]]:
        counts, detail = counts_of(charge), charge.detail or {}
        if charge.input_tokens is None and charge.output_tokens is None:
            raise NoPrice("It has neither a cost nor token counts.")
        if any(count < 0 for count in counts.values()):
            raise NoPrice("Its cached or reasoning tokens are more than the total that should include them.")
        model, tier = charge.model or "", detail.get("tier")
        # A total's tokens are many prompts', so only its source can say that they were long.
        length = charge.input_tokens or 0
        if charge.bucket or length > _LONGEST_PROMPT:
            length = _LONG_PROMPT * detail.get("long_context", 0)
        steps = list_prices.thresholds(charge.provider, model)
        passed = steps[: bisect_left(steps, length)]
        half_hour = f"{charge.at[:14]}{'00' if charge.at[14] < '3' else '30'}" if charge.at else f"{charge.day}T12:00"
        step = passed[-1] + 1 if passed else 0
        quote = self._quote(charge.provider, model, tier, charge.day, half_hour, step, VERTEX in detail)
        if kept:
            now = quote.prices if quote and quote.currency == kept["currency"] else {}
            prices = {**now, **{kind: Decimal(text) for kind, text in kept["prices"].items()}}
            quote = _Quote(prices, kept["currency"], kept["source"], quote.priced_apart if quote else frozenset())
        named = (quoted(model) if model else "usage that names no model") + (f" in the {tier} tier" if tier else "")
        if quote is None:
            raise NoPrice(f"No price is known for {named}.")
        borrowing = [kind for kind in counts if kind not in quote.prices]
        prices = completed(quote.prices, quote.priced_apart) if borrowing else dict(quote.prices)
        if missing := [kind for kind in borrowing if kind not in prices]:
            raise _lacking(named, missing, quote, detail.get(UNREAD, ()))
        amount, used = cost_of(counts, prices), list(counts)
        if list_prices.PER_REQUEST in prices and not charge.bucket:
            amount += prices[list_prices.PER_REQUEST] / 1000
            used.append(list_prices.PER_REQUEST)
        facts = {"source": quote.source, "currency": quote.currency, "prices": {k: plain(prices[k]) for k in used}}
        assumed = [kind for kind in borrowing if kind != "reasoning"]  # Which is output by definition.
        return amount, facts | ({_ASSUMED: assumed} if assumed else {})

    @cached_property
    def _terms(self) -> list[Term]:
        return active_terms(self._tenant)

    def _find_quote(
        self, provider: str, model: str, tier: str | None, day: str, at: str, length: int, on_vertex: bool
    ) -> _Quote | None:
        listed = list_prices.list_prices(provider, model, datetime.fromisoformat(f"{at}Z"), tier, length, on_vertex)
        own = [(term, term.values) for term in self._fitting(Term.Kind.PRICE, provider, model, day, tier)]
        if tier and not any(INPUT in prices for _, prices in own):
            standard = self._fitting(Term.Kind.PRICE, provider, model, day, None)
            if tier in list_prices.HALF_PRICE_TIERS:
                own[:0] = [(term, scaled(term.values, Decimal("0.5"))) for term in standard]
            elif any(INPUT in term.values for term in standard):
                return None
        whole = next(((term, prices) for term, prices in reversed(own) if INPUT in prices), None)
        if whole:
            currency, given = str(whole[0].currency), whole[1]
            searches = {k: listed[k] for k in SEARCHES if listed and k in listed and currency == list_prices.CURRENCY}
            quote = _Quote(searches | given, currency, f"price {whole[0].seq}")
        elif listed:
            quote = self._discounted(listed, provider, model, day)
        else:
            return None
        # A price without input and output adds to the model's.
        for term, prices in own:
            if whole and term is whole[0]:
                quote = quote._replace(prices={**quote.prices, **prices})
            elif INPUT not in prices and term.currency == quote.currency:
                quote = quote._replace(prices={**quote.prices, **prices}, source=f"{quote.source}, price {term.seq}")
        return quote

    def _discounted(self, listed: Prices, provider: str, model: str, day: str) -> _Quote:
        source, apart = list_prices.source(), list_prices.priced_apart(provider, model, listed)
        if discounts := self._fitting(Term.Kind.DISCOUNT, provider, model, day, None):
            percent = discounts[-1].values["percent"]
            listed = {kind: EXACT.multiply(price, 1 - percent / 100) for kind, price in listed.items()}
            source += f", less {plain(percent)}%"
        return _Quote(listed, list_prices.CURRENCY, source, apart)

    def _find_fitting(self, kind: Term.Kind, provider: str, model: str, day: str, tier: str | None) -> list[Term]:
        """The best comes last: the one that names the model most closely, then the provider, then the latest."""
        names, until = {model, _SNAPSHOT.sub("", model)}, date.fromisoformat(day)
        fitting = [
            term
            for term in self._terms
            if (term.kind, term.tier) == (kind, tier)
            and term.starts <= until
            and vendor_key(term.provider or provider) == vendor_key(provider)
            and (term.model is None or any(matches(term.model, name) for name in names))
        ]

        def closeness(term: Term) -> tuple[Any, ...]:
            pattern = "*" if term.model is None else term.model
            return "*" not in pattern, len(pattern), term.provider is not None, term.starts, term.seq

        return sorted(fitting, key=closeness)

    def _find_rate(self, currency: str, day: str) -> Decimal | None:
        wanted, until = (Term.Kind.RATE, currency, self._tenant.currency), date.fromisoformat(day)
        rates = [
            term for term in self._terms if (term.kind, term.currency, term.into) == wanted and term.starts <= until
        ]
        return max(rates, key=lambda term: (term.starts, term.seq)).values["rate"] if rates else None
