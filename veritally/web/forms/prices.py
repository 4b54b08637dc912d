"""Entering and withdrawing prices, discounts and rates, and settling the rows that were held."""

from typing import Any

from django import forms
from django.db.models import Count, F, Max, QuerySet, Sum
from django.http import HttpResponse

from veritally.core.money import NANOS_PER_UNIT, cents_text, nanos_text
from veritally.core.patterns import literal
from veritally.core.text import counted
from veritally.ingest.held import services as held
from veritally.ingest.held.missing_prices import missing_prices
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import HeldRow, Import
from veritally.ingest.result import ImportResult
from veritally.pricing.kinds import plain
from veritally.pricing.models import Term
from veritally.pricing.terms import PRICE_KINDS, NewTerm, withdraw_term
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm
from veritally.web.pages import PageContext
from veritally.web.templatetags.figures import separated

_FIGURES = {Term.Kind.PRICE: list(PRICE_KINDS), Term.Kind.DISCOUNT: ["percent"], Term.Kind.RATE: ["rate"]}


def held_outcome(page: PageContext, result: ImportResult) -> str:
    added = f"{cents_text(result.posted_cents, grouped=True)} {page.tenant.currency}"
    count = open_held_rows(page.reader.whole_books).count()
    left = f" {counted(count, 'row is', 'rows are')} still held." if count else ""
    settled = counted(result.rows - result.held, "held row")
    return f"Settled {settled}, posting {added}.{left} {result.notes_text}".strip()


def _in_short(rows: QuerySet[HeldRow]) -> str:
    """Rows never change and their numbers only rise, so the count and the last number tell any two sets apart."""
    # In two parts, as amounts in a currency with small units can add up to more than SQLite's integers hold.
    sums = {"whole": Sum(F("nanos") / NANOS_PER_UNIT), "rest": Sum(F("nanos") % NANOS_PER_UNIT)}
    groups = rows.values_list("currency").annotate(count=Count("seq"), last=Max("seq"), **sums).order_by("currency")
    if not groups:
        return ""
    costs = " and ".join(
        f"{separated(nanos_text(int(whole) * NANOS_PER_UNIT + int(rest)))} {currency}"
        for currency, _, _, whole, rest in groups
        if whole is not None
    )
    count, last = sum(group[1] for group in groups), max(group[2] for group in groups)
    return f"{counted(count, 'row')}{costs and f' for {costs}'} (up to no. {last})"


def _held_from_files(page: PageContext, **which: object) -> dict[str, str]:
    """Live rows are left out: they go on arriving until what they lack is entered."""
    rows = open_held_rows(page.reader.whole_books).filter(**which)
    return {"Held from files": _in_short(rows.filter(decision__in=page.reader.of(Import).values("decision")))}


def _terms_in_short(terms: QuerySet[Term]) -> str:
    if (last := terms.last()) is None:
        return ""
    figures = ", ".join(f"{name} {plain(value)}" for name, value in last.values.items())
    subject = last.model or last.provider or last.currency or "any model"
    return f"{terms.count()} (the latest is no. {last.seq}: {subject}, {figures}, from {last.starts})"


class TermForm(PageForm):
    """Its action is the kind of term."""

    route = "prices"

    def in_force(self, **which: object) -> QuerySet[Term]:
        terms = self.reader.of(Term)
        withdrawn = terms.filter(withdraws__isnull=False).values("withdraws")
        return terms.filter(kind=self.actions[0], **which).exclude(seq__in=withdrawn).order_by("seq")

    def shows(self) -> dict[str, str]:
        return {f"{self.actions[0].capitalize()}s entered": _terms_in_short(self.in_force())}

    def save(self) -> HttpResponse:
        kind, typed = Term.Kind(self.action), self.typed
        model = "" if typed.get("no-model") else typed.get("model") or None
        figures = {name: typed[name] for name in _FIGURES[kind]}
        others = {name: typed.get(name) or None for name in ("provider", "tier", "currency")}
        term = NewTerm(kind, typed["starts"], figures, model=model, **others)
        _, result = held.enter_term_and_post(self.tenant, self.actor, term=term)
        outcome = held_outcome(self.page, result) if result.rows else result.notes_text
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

    def shows(self) -> dict[str, str]:
        currencies = set(self.in_force().values_list("currency", flat=True))
        return {f"Rates for {each}": _terms_in_short(self.in_force(currency=each)) for each in currencies}

    def matters(self, label: str) -> bool:
        return label == f"Rates for {self.value_of('currency').strip().upper()}"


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
        self.fields = {**prices, **self.fields, "no-model": fields.hidden(), "held-model": fields.hidden()}

    def shows(self) -> dict[str, str]:
        model, provider, tier = self.value_of("model"), self.value_of("provider"), self.value_of("tier") or None
        lacking = {"reason": HeldRow.Reason.NO_PRICE, "provider": provider, "lacks": tier}
        entered = _terms_in_short(self.in_force(model=model, provider=provider, tier=tier))
        return {"Prices entered": entered} | _held_from_files(
            self.page, model=self.value_of("held-model") or None, **lacking
        )

    def _lacking(self, group: dict[str, Any]) -> dict[str, forms.Field]:
        provider, model, tier = group["provider"], group["model"], group["lacks"]
        kinds, currency = missing_prices(self.reader.whole_books, provider, model, tier)
        self.adds_to_a_price = bool(currency)
        self.style("currency", {"readonly": self.adds_to_a_price})
        self.initial.update(model=literal(model or ""), provider=provider, tier=tier or "", starts=group["first"])
        self.initial.update({"currency": currency or self.tenant.currency, "no-model": None if model else "yes"})
        self.initial["held-model"] = model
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

    def shows(self) -> dict[str, str]:
        currency = self.value_of("currency")
        rows = _held_from_files(self.page, reason=HeldRow.Reason.NO_RATE, lacks=currency)
        return {f"Rates for {currency}": _terms_in_short(self.in_force(currency=currency))} | rows


class RetryHeldForm(PageForm):
    actions = ("retry",)
    overlap = fields.overlap()

    def shows(self) -> dict[str, str]:
        return _held_from_files(self.page, reason__in=HeldRow.FIXABLE)

    def save(self) -> HttpResponse:
        result = held.retry_held(self.tenant, self.actor, **self.typed)
        return self.page.redirect("held", saying=held_outcome(self.page, result))


class HeldRowsForm(PageForm):
    """Dismisses the ticked rows or all of them, or accepts the ticked conflicts."""

    actions = ("", "all", "accept")
    row = fields.several()
    reason = fields.reason()
    overlap = fields.overlap()

    def shows(self) -> dict[str, str]:
        return {"Held": _in_short(open_held_rows(self.reader.whole_books))}

    def matters(self, label: str) -> bool:
        """A ticked row never changes, and is refused if it has left the queue."""
        return self.value_of("action") == "all"

    def save(self) -> HttpResponse:
        seqs = [int(text) for text in self.typed["row"] if text.isdecimal() and len(text) < 16]
        reason, overlap = self.typed["reason"], self.typed["overlap"]
        if self.action == "accept":
            result = held.accept_conflicts(self.tenant, self.actor, seqs=seqs, reason=reason, overlap=overlap)
            return self.page.redirect("held", saying=held_outcome(self.page, result))
        count = held.dismiss_held(self.tenant, self.actor, seqs=None if self.action == "all" else seqs, reason=reason)
        return self.page.redirect("held", saying=f"Dismissed {counted(count, 'row')}.")
