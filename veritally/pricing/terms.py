"""Entering and withdrawing a tenant's prices, discounts and exchange rates."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from veritally.core.days import parse_day
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.text import quoted, required_text
from veritally.decisions.services import Recording, recording
from veritally.formats.numbers import parse_decimal, readings, stands_for
from veritally.formats.providers import canonical_provider
from veritally.formats.tokens import INPUT, KINDS, OUTPUT, tier_named
from veritally.pricing.kinds import plain
from veritally.pricing.models import Term
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_TERMS = 50_000
# The prices that a person can enter, and their labels.
PRICE_KINDS = {name: kind.label for name, kind in KINDS.items()}


@dataclass(frozen=True)
class NewTerm:
    """A term as it was typed. A model of "" stands for rows that name none."""

    kind: Term.Kind
    starts: str
    figures: Mapping[str, str | None]
    provider: str | None = None
    model: str | None = None
    tier: str | None = None
    currency: str | None = None


def active_terms(tenant: Tenant) -> list[Term]:
    terms = list(Term.of(tenant).order_by("seq"))
    withdrawn = {term.withdraws for term in terms}
    return [term for term in terms if term.withdraws is None and term.seq not in withdrawn]


def enter_term(tenant: Tenant, actor: Actor, *, term: NewTerm, on_entered: Callable[[Recording, Term], None]) -> int:
    """Returns its number. Entering again the term that was entered last adds nothing."""
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, f"{term.kind.value}.enter", only_if_written=True) as write:
        record, standing = _cleaned(tenant, term), active_terms(tenant)
        if standing and all(getattr(standing[-1], name) == value for name, value in record.items()):
            return standing[-1].seq
        if len(standing) >= MAX_TERMS:
            raise Refused(f"A tenant has at most {MAX_TERMS:,} prices, discounts and rates.")
        seq = _add(write, record)
        on_entered(write, Term(seq=seq, **record))
        return seq


def withdraw_term(tenant: Tenant, actor: Actor, *, seq: int) -> None:
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, "term.withdraw") as write:
        if seq not in {term.seq for term in active_terms(tenant)}:
            raise NotFound(f"There is no price, discount or rate {seq} in force.")
        _add(write, {"kind": Term.Kind.WITHDRAWAL.value, "starts": tenant.today(), "figures": "{}", "withdraws": seq})


def _add(write: Recording, record: dict[str, Any]) -> int:
    write.inputs = {name: str(value) for name, value in record.items() if value is not None}
    return write.add(Term, [dict.fromkeys(Term.committed) | record | {"made_by": write.actor.label}])


def _cleaned(tenant: Tenant, term: NewTerm) -> dict[str, Any]:
    figures = {name: parse_figure(name, text) for name, text in term.figures.items() if text and text.strip()}
    currency = (term.currency or "").strip().upper() or tenant.currency
    if not re.fullmatch("[A-Z]{3}", currency):
        raise InvalidInput(f"{quoted(currency)} is not a currency code such as USD.")
    given_in = currency if term.kind == Term.Kind.PRICE else tenant.currency
    for text in (term.figures[name] or "" for name in figures):
        if not stands_for(readings(text.strip())[1], given_in):
            raise InvalidInput(f"{quoted(text)} is not in {given_in}. Give the figure in {given_in}.")
    record: dict[str, Any] = {"kind": term.kind.value, "starts": parse_day(term.starts)}
    if term.kind == Term.Kind.RATE:
        if currency == tenant.currency:
            raise InvalidInput(f"The books are in {currency}. Name the other currency.")
        if not figures.get("rate"):
            raise InvalidInput(f"Give the rate: how many {tenant.currency} one {currency} is worth, above zero.")
        record |= {"currency": currency, "into": tenant.currency}
    else:
        provider = term.provider and term.provider.strip() and required_text(term.provider, "provider")
        model = term.model and required_text(term.model, "model")
        record |= {"provider": canonical_provider(provider) if provider else None, "model": model}
    if term.kind == Term.Kind.DISCOUNT and not 0 <= figures.get("percent", -1) <= 100:
        raise InvalidInput("A discount is a percentage from 0 to 100.")
    if term.kind == Term.Kind.PRICE:
        if term.model is None:
            raise InvalidInput("Name the model that the price is for.")
        # With neither, it adds to the price that the model has.
        if not figures or (INPUT in figures) != (OUTPUT in figures):
            raise InvalidInput("Give the price of a million input tokens and of a million output tokens. 0 is free.")
        record |= {"currency": currency, "tier": tier_named(term.tier and required_text(term.tier, "tier", 50))}
    return record | {"figures": json.dumps({name: plain(value) for name, value in figures.items()})}


def parse_figure(name: str, text: str) -> Decimal:
    what = f"The {PRICE_KINDS[name].lower()} price" if name in PRICE_KINDS else f"The {name}"
    try:
        value = parse_decimal(text.strip().removesuffix("%") if name == "percent" else text)
    except ValueError as error:
        raise InvalidInput(f"{what} {quoted(text)} {error}.") from None
    if not 0 <= value < 10**8 or value != round(value, 12):
        raise InvalidInput(f"{what} must be from 0 to below 100,000,000, with at most 12 decimals.")
    return abs(value)
