"""Entering and withdrawing prices, discounts and rates, and settling the rows that were held."""

from typing import Any

from django import forms
from django.http import HttpResponse

from veritally.core.money import cents_text
from veritally.core.patterns import literal
from veritally.core.text import counted
from veritally.ingest.held import services as held
from veritally.ingest.held.missing_prices import missing_prices
from veritally.ingest.history import open_held_rows
from veritally.ingest.result import ImportResult
from veritally.pricing.models import Term
from veritally.pricing.terms import PRICE_KINDS, NewTerm, withdraw_term
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm
from veritally.web.pages import PageContext

_FIGURES = {Term.Kind.PRICE: list(PRICE_KINDS), Term.Kind.DISCOUNT: ["percent"], Term.Kind.RATE: ["rate"]}


def _outcome(page: PageContext, result: ImportResult) -> str:
    added = f"{cents_text(result.posted_cents, grouped=True)} {page.tenant.currency}"
    count = open_held_rows(page.reader.whole_books).count()
    left = f" {counted(count, 'row is', 'rows are')} still held." if count else ""
    settled = counted(result.rows - result.held, "held row")
    return f"Settled {settled}, posting {added}.{left} {result.notes_text}".strip()


class TermForm(PageForm):
    """Its action is the kind of term."""

    route = "prices"

    def save(self) -> HttpResponse:
        kind, typed = Term.Kind(self.action), self.typed
        model = "" if typed.get("no-model") else typed.get("model") or None
        figures = {name: typed[name] for name in _FIGURES[kind]}
        others = {name: typed.get(name) or None for name in ("provider", "tier", "currency")}
        term = NewTerm(kind, typed["starts"], figures, model=model, **others)
        _, result = held.enter_term_and_post(self.tenant, self.actor, term=term)
        outcome = _outcome(self.page, result) if result.rows else result.notes_text
        return self.page.redirect(self.route, saying=f"The {kind.value} is entered. {outcome}".strip())


class PriceForm(TermForm):
    actions = ("price",)
    model = fields.text("Model", placeholder="* is any text")
    provider = fields.optional("Provider", "Any")
    tier = fields.optional("Tier", "Standard")
    currency = fields.text("Currency", maxlength=3)
    starts = fields.day("From")

    def prepare(self) -> None:
        for place, (kind, label) in enumerate(PRICE_KINDS.items()):
            self.fields[kind] = fields.amount(label, "Optional" if place > 1 else "", required=False)

    @property
    def kinds(self) -> list[forms.BoundField]:
        return [self[kind] for kind in PRICE_KINDS]


class DiscountForm(TermForm):
    actions = ("discount",)
    percent = fields.amount("Percent off")
    provider = fields.optional("Provider", "Any")
    model = fields.optional("Model", "Any")
    starts = fields.day("From")


class RateForm(TermForm):
    actions = ("rate",)
    currency = fields.text("Currency", maxlength=3)
    rate = fields.amount("One of it, in {currency}")
    starts = fields.day("From")


class WithdrawTermForm(PageForm):
    actions = ("withdraw",)
    seq = fields.hidden_number()

    def save(self) -> HttpResponse:
        withdraw_term(self.tenant, self.actor, seq=self.typed["seq"] or 0)
        return self.page.redirect("prices", saying="It is withdrawn. Usage that is already booked keeps its amount.")


class HeldPriceForm(TermForm):
    """Asks for just the prices that a `group` of held rows lacks."""

    actions, route = ("price",), "held"
    row_fields = ("model", "provider", "tier")
    model = fields.hidden()
    provider = fields.hidden()
    tier = fields.hidden()
    currency = fields.text("Currency", maxlength=3)
    starts = fields.day("From")

    def prepare(self) -> None:
        prices = (
            self._lacking(self.about["group"])
            if "group" in self.about
            else {kind: fields.hidden() for kind in PRICE_KINDS}
        )
        self.fields = {**prices, **self.fields, "no-model": fields.hidden()}

    def _lacking(self, group: dict[str, Any]) -> dict[str, forms.Field]:
        provider, model, tier = group["provider"], group["model"], group["lacks"]
        kinds, currency = missing_prices(self.reader.whole_books, provider, model, tier)
        self.adds_to_a_price = bool(currency)
        self.style("currency", {"readonly": self.adds_to_a_price})
        self.initial.update(model=literal(model or ""), provider=provider, tier=tier or "", starts=group["first"])
        self.initial.update({"currency": currency or self.tenant.currency, "no-model": None if model else "yes"})
        usual = {
            "input": fields.amount("Price per million in"),
            "output": fields.amount("Price per million out"),
            "cache_read": fields.amount("Per million cached", "As input"),
        }
        return ({} if currency else usual) | {kind: fields.amount(PRICE_KINDS[kind]) for kind in kinds}


class HeldRateForm(TermForm):
    actions, route = ("rate",), "held"
    row_fields = ("currency",)
    currency = fields.hidden()
    rate = fields.amount("")
    starts = fields.day("From")

    def prepare(self) -> None:
        self.fields["rate"].label = f"1 {self.about.get('currency')} in {self.tenant.currency}"


class RetryHeldForm(PageForm):
    actions = ("retry",)
    overlap = fields.overlap()

    def save(self) -> HttpResponse:
        result = held.retry_held(self.tenant, self.actor, **self.typed)
        return self.page.redirect("held", saying=_outcome(self.page, result))


class HeldRowsForm(PageForm):
    """Dismisses the ticked rows or all of them, or accepts the ticked conflicts."""

    actions = ("", "all", "accept")
    row = fields.several()
    reason = fields.reason()
    overlap = fields.overlap()

    def save(self) -> HttpResponse:
        seqs = [int(text) for text in self.typed["row"] if text.isdecimal() and len(text) < 16]
        reason, overlap = self.typed["reason"], self.typed["overlap"]
        if self.action == "accept":
            result = held.accept_conflicts(self.tenant, self.actor, seqs=seqs, reason=reason, overlap=overlap)
            return self.page.redirect("held", saying=_outcome(self.page, result))
        count = held.dismiss_held(self.tenant, self.actor, seqs=None if self.action == "all" else seqs, reason=reason)
        return self.page.redirect("held", saying=f"Dismissed {counted(count, 'row')}.")
