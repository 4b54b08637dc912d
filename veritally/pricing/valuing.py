"""Giving a charge its amount in the books' currency, and keeping in its detail how that was worked out."""

import re
from bisect import bisect_left
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from veritally.core.money import nanos_text, to_nanos
from veritally.core.patterns import matches
from veritally.core.text import quoted
from veritally.formats.charges import Charge
from veritally.formats.tokens import WEB_SEARCHES
from veritally.pricing import list_prices
from veritally.pricing.kinds import EXACT, Prices, completed, cost_of, counts_of, plain, scaled
from veritally.pricing.models import Term
from veritally.pricing.terms import standing_terms
from veritally.tenants.models import Tenant

PRICE, ORIGINAL = "price", "original"
"""Keys of a charge's detail. A row with a price is an estimate."""

_SNAPSHOT = re.compile(r"[-@](20[0-9]{2}-?[0-9]{2}-?[0-9]{2}|latest)$")
_LONG_PROMPT = 10**9
_LONGEST_PROMPT = 2**21


class NoPrice(Exception):
    """Its argument says why."""


class NoRate(Exception):
    """Its argument is the currency."""


class _Quote(NamedTuple):
    prices: Prices
    currency: str
    source: str


class Valuer:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._quote = lru_cache(maxsize=1 << 14)(self._find_quote)
        self._best = lru_cache(maxsize=1 << 14)(self._find_best)
        self._rate = lru_cache(maxsize=1 << 12)(self._find_rate)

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
                rate = Decimal(kept["rate"]) if kept.get("currency") == currency else self._rate(currency, charge.day)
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
        quote = self._quote(charge.provider, model, tier, charge.day, half_hour, passed[-1] + 1 if passed else 0)
        if kept:
            now = quote.prices if quote and quote.currency == kept["currency"] else {}
            prices = {**now, **{kind: Decimal(text) for kind, text in kept["prices"].items()}}
            quote = _Quote(prices, kept["currency"], kept["source"])
        named = (quoted(model) if model else "usage that names no model") + (f" in the {tier} tier" if tier else "")
        if quote is None:
            raise NoPrice(f"No price is known for {named}.")
        if missing := [kind for kind in counts if kind not in quote.prices]:
            raise NoPrice(f"The price of {named} does not cover {missing[0].replace('_', ' ')}.")
        amount, used = cost_of(counts, quote.prices), list(counts)
        if list_prices.PER_REQUEST in quote.prices and not charge.bucket:
            amount += quote.prices[list_prices.PER_REQUEST] / 1000
            used.append(list_prices.PER_REQUEST)
        prices_used = {kind: plain(quote.prices[kind]) for kind in used}
        return amount, {"source": quote.source, "currency": quote.currency, "prices": prices_used}

    @cached_property
    def _terms(self) -> list[Term]:
        return standing_terms(self._tenant)

    def _find_quote(self, provider: str, model: str, tier: str | None, day: str, at: str, length: int) -> _Quote | None:
        listed = list_prices.list_prices(provider, model, datetime.fromisoformat(f"{at}Z"), tier, length)
        own = self._best(Term.Kind.PRICE, provider, model, day, tier)
        prices = completed(own.values) if own else {}
        if tier and not own and (own := self._best(Term.Kind.PRICE, provider, model, day, None)):
            if tier not in list_prices.HALF_PRICE_TIERS:
                return None
            prices = scaled(completed(own.values), Decimal("0.5"))
        if own:
            if listed and WEB_SEARCHES in listed and own.currency == list_prices.CURRENCY:
                prices.setdefault(WEB_SEARCHES, listed[WEB_SEARCHES])
            return _Quote(prices, str(own.currency), f"price {own.seq}")
        if listed and (discount := self._best(Term.Kind.DISCOUNT, provider, model, day, None)):
            percent = discount.values["percent"]
            prices = {kind: EXACT.multiply(price, 1 - percent / 100) for kind, price in listed.items()}
            return _Quote(prices, list_prices.CURRENCY, f"{list_prices.source()}, less {plain(percent)}%")
        return _Quote(listed, list_prices.CURRENCY, list_prices.source()) if listed else None

    def _find_best(self, kind: Term.Kind, provider: str, model: str, day: str, tier: str | None) -> Term | None:
        """The one that names the model most closely, then the provider, then the latest."""
        names, until = {model, _SNAPSHOT.sub("", model)}, date.fromisoformat(day)
        fitting = [
            term
            for term in self._terms
            if (term.kind, term.tier) == (kind, tier)
            and term.starts <= until
            and term.provider in (None, provider)
            and (term.model is None or any(matches(term.model, name) for name in names))
        ]

        def closeness(term: Term) -> tuple[Any, ...]:
            pattern = "*" if term.model is None else term.model
            return "*" not in pattern, len(pattern), term.provider is not None, term.starts, term.seq

        return max(fitting, key=closeness, default=None)

    def _find_rate(self, currency: str, day: str) -> Decimal | None:
        wanted, until = (Term.Kind.RATE, currency, self._tenant.currency), date.fromisoformat(day)
        rates = [
            term for term in self._terms if (term.kind, term.currency, term.into) == wanted and term.starts <= until
        ]
        return max(rates, key=lambda term: (term.starts, term.seq)).values["rate"] if rates else None
