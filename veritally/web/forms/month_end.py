"""Invoices, and the entries that they lead to. Each form is about a `month`."""

from django import forms
from django.http import HttpResponse

from adjustments.requests import PENDING, RequestState
from adjustments.splits import parse_cents
from ledger.accounts import EXPIRED_NAME, Chart
from ledger.models import EXPIRED, UNALLOCATED
from veritally.closing import invoices
from veritally.closing.entries import NewEntry, request_entry
from veritally.closing.true_up import request_true_up
from veritally.core.hashing import gl_label
from veritally.web.filters import whole
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm


class InvoiceForm(PageForm):
    actions = ("invoice",)
    provider = fields.text("Provider", list="providers")
    number = fields.text("Invoice number", maxlength=100)
    total = fields.amount("Total to pay")
    tax = fields.amount("Tax and fees in it", "None")
    credits = fields.amount("Credits deducted", "None")
    prepaid = fields.amount("Prepaid deducted", "None")
    document = fields.Attachment("Document", forms.FileInput())

    def prepare(self) -> None:
        if "provider" in self.about:
            del self.fields["provider"]

    def save(self) -> HttpResponse:
        typed = self.typed | self.about
        document = typed.pop("document")
        new = invoices.add_invoice(self.tenant, self.actor, invoice=invoices.NewInvoice(**typed), document=document)
        filters = whole(self.about["month"], scope={"provider": new.provider})
        return self.page.redirect("bill", saying=f"Invoice {new.number} is entered.", filters=filters)


class VoidInvoiceForm(PageForm):
    actions = ("void",)
    row_fields = ("seq",)
    seq = fields.hidden_number()
    reason = fields.reason("Reason for voiding")

    def save(self) -> HttpResponse:
        voided = invoices.void_invoice(self.tenant, self.actor, seq=self.typed["seq"] or 0, reason=self.typed["reason"])
        filters = whole(self.about["month"], scope={"provider": self.about["provider"]})
        return self.page.redirect("bill", saying=f"Invoice {voided.number} is void.", filters=filters)


class RequestForm(PageForm):
    """Asks for a two-line entry, unless it has its own `ask`, and says on its page what became of the request."""

    route: str
    is_for_the_month = True
    key = fields.token()
    reason = fields.reason()

    def prepare(self) -> None:
        if "day" in self.fields:
            self.style("day", {"max": self.tenant.today().isoformat()})
            self.initial.setdefault("day", self.tenant.today())

    def offer_accounts(self, blank: str) -> None:
        accounts = (each for each in Chart(self.tenant).expenses() if each.code != UNALLOCATED and each.label != blank)
        self.offer("account", fields.account_choices(blank, accounts))

    def ask(self, reason: str, key: str | None) -> RequestState:
        known = self.typed | self.about if self.is_for_the_month else self.typed
        typed = {name: known.get(name, "") for name in ("provider", "month", "amount", "day", "account")}
        entry = NewEntry(self.action, **typed)
        return request_entry(self.tenant, self.actor, entry=entry, reason=reason, key=key)

    def save(self) -> HttpResponse:
        state = self.ask(self.typed["reason"], self.typed["key"] or None)
        dated = f", dated {state.plan[0].ts}" if state.plan else ""
        ending = "is sent for approval" if state.status == PENDING else f"is posted{dated}" if dated else "took effect"
        saying = f"Request {state.request.seq}, {state.describe(self.tenant.currency)}, {ending}."
        scope = {"provider": self.about["provider"]} if "provider" in self.about else {}
        return self.page.redirect(self.route, saying=saying, filters=whole(self.about["month"], scope=scope))


class AccrualForm(RequestForm):
    actions, route = ("accrual",), "reconciliation"
    provider = fields.text("Provider", list="providers")
    amount = fields.amount("Estimate")
    account = fields.choice("Account", required=True)

    def prepare(self) -> None:
        self.offer_accounts("Choose…")


class TrueUpForm(RequestForm):
    actions, route = ("true-up",), "bill"
    seen = fields.hidden()
    account = fields.choice("Account")

    def prepare(self) -> None:
        can_spread = self.about.get("can_spread")
        self.offer_accounts("Spread in proportion to net spend" if can_spread else "Choose…")
        self.style("account", {"required": not can_spread})

    def ask(self, reason: str, key: str | None) -> RequestState:
        account, seen = self.typed["account"] or None, parse_cents(self.typed["seen"], None)
        return request_true_up(
            self.tenant, self.actor, **self.about, reason=reason, account=account, key=key, seen_cents=seen
        )


class SettlementForm(RequestForm):
    actions, route = ("settlement",), "bill"
    amount = fields.amount("Amount")
    day = fields.day("Booked in the ERP on")


class DrawdownForm(RequestForm):
    actions, route = ("drawdown",), "bill"
    amount = fields.amount("Amount")


class TopUpForm(RequestForm):
    actions, route = ("top-up",), "clearing"
    is_for_the_month = False  # It goes by its day, whichever month is in view.
    provider = fields.text("Provider", list="providers")
    amount = fields.amount("Amount")
    day = fields.day("Date")


class ExpiryForm(TopUpForm):
    actions = ("expiry",)
    account = fields.choice("Account")

    def prepare(self) -> None:
        super().prepare()
        self.offer_accounts(str(Chart(self.tenant).accounts.get(EXPIRED) or gl_label(EXPIRED, EXPIRED_NAME)))
