"""The page for prices, discounts and exchange rates."""

from django.http import HttpResponse

from veritally.core.errors import InvalidInput, VeritallyError
from veritally.core.money import cents_text
from veritally.core.text import counted
from veritally.ingest.held.services import enter_term_and_post
from veritally.ingest.history import open_held_rows
from veritally.ingest.result import ImportResult
from veritally.pricing import list_prices
from veritally.pricing.kinds import plain
from veritally.pricing.models import Term
from veritally.pricing.terms import PRICE_KINDS, NewTerm, standing_terms, withdraw_term
from veritally.tenants.roles import Power
from veritally.web.visit import Visit, page

_FIGURES = {Term.Kind.PRICE: list(PRICE_KINDS), Term.Kind.DISCOUNT: ["percent"], Term.Kind.RATE: ["rate"]}


def enter_posted_term(visit: Visit) -> str:
    """Enter the term in the form, and say what came of it."""
    kind = next((kind for kind in _FIGURES if kind == visit.field("action")), None)
    if kind is None:
        raise InvalidInput("Choose a price, a discount or a rate.")
    model = "" if visit.field("no-model") else visit.field("model") or None
    figures = {name: visit.field(name) for name in _FIGURES[kind]}
    others = {name: visit.field(name) or None for name in ("provider", "tier", "currency")}
    term = NewTerm(kind, visit.field("starts"), figures, model=model, **others)
    _, result = enter_term_and_post(visit.tenant, visit.actor, term=term)
    return f"The {kind.value} is entered. {outcome(visit, result) if result.rows else result.notes_text}".strip()


def outcome(visit: Visit, result: ImportResult) -> str:
    added = f"{cents_text(result.posted_cents, grouped=True)} {visit.tenant.currency}"
    held = open_held_rows(visit.tenant).count()
    left = f" {counted(held, 'row is', 'rows are')} still held." if held else ""
    return (
        f"Settled {counted(result.rows - result.held, 'held row')}, posting {added}.{left} {result.notes_text}".strip()
    )


@page(post=Power.PREPARE)
def prices_page(visit: Visit) -> HttpResponse:
    error = None
    try:
        if visit.field("action") == "withdraw":
            withdraw_term(visit.tenant, visit.actor, seq=visit.number("seq") or 0)
            return visit.redirect("prices", saying="It is withdrawn. Usage that is already booked keeps its amount.")
        if visit.posted:
            return visit.redirect("prices", saying=enter_posted_term(visit))
    except VeritallyError as refusal:
        error = refusal
    terms = [(t, {name: plain(value) for name, value in t.values.items()}) for t in standing_terms(visit.tenant)[::-1]]
    return visit.render(
        "pages/prices.html",
        "prices",
        error=error,
        prices=[pair for pair in terms if pair[0].kind != Term.Kind.RATE],
        rates=[pair for pair in terms if pair[0].kind == Term.Kind.RATE],
        kinds=[(kind, label, visit.field(kind)) for kind, label in PRICE_KINDS.items()],
        source=list_prices.source(),
        typed={visit.field("action"): visit.request.POST},
        month_start=visit.tenant.today().replace(day=1).isoformat(),
    )
