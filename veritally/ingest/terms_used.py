"""Saying which hand-entered rates, prices and discounts lie behind an amount, as a mistyped one outlives an undo."""

import re
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any

import orjson

from veritally.core.errors import Note
from veritally.core.spelling import vendor_key
from veritally.core.text import quoted
from veritally.formats.charges import Charge
from veritally.ingest.models import Import
from veritally.ingest.result import ImportResult
from veritally.ingest.tables import tables_written
from veritally.pricing.kinds import plain
from veritally.pricing.models import Term
from veritally.pricing.terms import active_terms
from veritally.pricing.valuing import ORIGINAL, PRICE, price_notes
from veritally.tenants.models import Tenant

_OWN_PRICE, _DISCOUNT = re.compile(r"price ([0-9]+)\b"), re.compile(r", less ([0-9.]+)%")


class TermsUsed:
    """Gathered from the detail that each row keeps of its valuation."""

    def __init__(self) -> None:
        self._rates: set[tuple[str, str, str]] = set()
        self._sources: set[str] = set()

    def add(self, day: str, detail: Mapping[str, Any]) -> None:
        if original := detail.get(ORIGINAL):
            self._rates.add((original["currency"], original["rate"], day))
        if price := detail.get(PRICE):
            self._sources.add(price["source"])

    def count(self, charge: Charge, result: ImportResult) -> None:
        """Note how a charge that is being booked was valued."""
        if charge.detail:
            self.add(charge.day, charge.detail)
        if charge.detail and PRICE in charge.detail:
            result.estimated += charge.rows
            result.estimated_nanos += charge.nanos or 0
            result.notes += [note for note in price_notes(charge) if note not in result.notes]

    def update(self, other: "TermsUsed") -> None:
        self._rates |= other._rates
        self._sources |= other._sources

    def notes(self, tenant: Tenant) -> list[Note]:
        """For an import's result. A restated row keeps its rate, which may have been withdrawn since."""
        standing = self.standing(tenant)
        rates = {(term.currency, term.values["rate"]) for term in standing if term.kind == Term.Kind.RATE}
        kept = sorted({(currency, rate) for currency, rate, _ in self._rates if (currency, Decimal(rate)) not in rates})
        used = [*map(_described, standing), *(f"1 {c} = {rate} {tenant.currency} (withdrawn)" for c, rate in kept)]
        return [Note("terms_used", f"Amounts were worked out with {'; '.join(used)}.")] if used else []

    def standing(self, tenant: Tenant) -> list[Term]:
        numbers = {int(number) for source in self._sources for number in _OWN_PRICE.findall(source)}
        percents = {Decimal(found[1]) for found in map(_DISCOUNT.search, self._sources) if found}
        terms = active_terms(tenant) if numbers or percents or self._rates else []
        latest_first = sorted(terms, key=lambda term: (term.starts, term.seq), reverse=True)
        for currency, rate, day in self._rates:
            alike = (t for t in latest_first if t.currency == currency and t.values.get("rate") == Decimal(rate))
            numbers.add(next((term.seq for term in alike if str(term.starts) <= day), 0))
        return [term for term in terms if term.seq in numbers or term.values.get("percent") in percents]


def still_standing(tenant: Tenant, undone: Import) -> list[Note]:
    """For an undo's result: what the import used, and would use again."""
    used = TermsUsed()
    for day in undone.covered_days:
        rows = (
            tables_written(undone)
            .usage.of(tenant)
            .filter(day=day, decision=undone.decision, original=None, detail__isnull=False)
        )
        for detail in rows.values_list("detail", flat=True).iterator():
            used.add(day, orjson.loads(detail or "{}"))
    return [
        _withdrawable("term_stands", f"The import used {_described(term)}, which still stands.", term)
        for term in used.standing(tenant)
    ]


def taken_over(tenant: Tenant, seq: int) -> list[Note]:
    """For a term just entered: where another for the same thing starts later, and so ends it."""
    terms = active_terms(tenant)
    new = next(term for term in terms if term.seq == seq)
    later = [term for term in terms if _subject(term) == _subject(new) and term.starts > new.starts]
    if not later:
        return []
    first = min(later, key=lambda term: (term.starts, -term.seq))
    text = f"It applies only through {first.starts - timedelta(days=1)}. Then {_described(first)} takes over."
    return [_withdrawable("later_term", text, first)]


def _subject(term: Term) -> tuple[object, ...]:
    currency = term.currency if term.kind == Term.Kind.RATE else None
    kinds = None if "input" in term.values else term.values.keys()  # A price for just some kinds ends no other.
    return term.kind, currency, kinds, term.provider and vendor_key(term.provider), term.model, term.tier


def _described(term: Term) -> str:
    return f"{term.kind} {term.seq} ({described(term)})"


def described(term: Term) -> str:
    figures = {name: plain(value) for name, value in term.values.items()}
    if term.kind == Term.Kind.RATE:
        what = f"1 {term.currency} = {figures['rate']} {term.into}"
    elif term.kind == Term.Kind.DISCOUNT:
        what = f"{figures['percent']}%"
    else:
        model = quoted(term.model) if term.model else "no model"
        prices = ", ".join(f"{name.replace('_', ' ')} {price}" for name, price in figures.items())
        what = f"{model} in {term.currency}: {prices},"
    return f"{what} from {term.starts}"


def _withdrawable(code: str, text: str, term: Term) -> Note:
    group = "rate" if term.kind == Term.Kind.RATE else "price"
    advice = f"If that {term.kind} is wrong, withdraw it from the prices and rates."
    return Note(code, f"{text} {advice}", command=f"{group} remove {term.seq}")
