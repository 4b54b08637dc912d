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
from veritally.pricing.terms import PRICE_KINDS, NewTerm, active_terms, withdraw_term
from veritally.tenants.roles import Permission
from veritally.web.pages import PageContext, tenant_page

_FIGURES = {Term.Kind.PRICE: list(PRICE_KINDS), Term.Kind.DISCOUNT: ["percent"], Term.Kind.RATE: ["rate"]}


def enter_posted_term(page: PageContext) -> str:
    """Enter the term in the form, and say what came of it."""
    kind = next((kind for kind in _FIGURES if kind == page.field("action")), None)
    if kind is None:
        raise InvalidInput("Choose a price, a discount or a rate.")
    model = "" if page.field("no-model") else page.field("model") or None
    figures = {name: page.field(name) for name in _FIGURES[kind]}
    others = {name: page.field(name) or None for name in ("provider", "tier", "currency")}
    term = NewTerm(kind, page.field("starts"), figures, model=model, **others)
    _, result = enter_term_and_post(page.tenant, page.actor, term=term)
    return f"The {kind.value} is entered. {outcome(page, result) if result.rows else result.notes_text}".strip()


def outcome(page: PageContext, result: ImportResult) -> str:
    added = f"{cents_text(result.posted_cents, grouped=True)} {page.tenant.currency}"
    held = open_held_rows(page.tenant).count()
    left = f" {counted(held, 'row is', 'rows are')} still held." if held else ""
    return (
        f"Settled {counted(result.rows - result.held, 'held row')}, posting {added}.{left} {result.notes_text}".strip()
    )


@tenant_page(post=Permission.PREPARE)
def prices_page(page: PageContext) -> HttpResponse:
    error = None
    try:
        if page.field("action") == "withdraw":
            withdraw_term(page.tenant, page.actor, seq=page.number("seq") or 0)
            return page.redirect("prices", saying="It is withdrawn. Usage that is already booked keeps its amount.")
        if page.posted:
            return page.redirect("prices", saying=enter_posted_term(page))
    except VeritallyError as refusal:
        error = refusal
    terms = [(t, {name: plain(value) for name, value in t.values.items()}) for t in active_terms(page.tenant)[::-1]]
    return page.render(
        "pages/prices.html",
        "prices",
        error=error,
        prices=[pair for pair in terms if pair[0].kind != Term.Kind.RATE],
        rates=[pair for pair in terms if pair[0].kind == Term.Kind.RATE],
        kinds=[(kind, label, page.field(kind)) for kind, label in PRICE_KINDS.items()],
        source=list_prices.source(),
        typed={page.field("action"): page.request.POST},
        month_start=page.tenant.today().replace(day=1).isoformat(),
    )
