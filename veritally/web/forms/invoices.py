"""Entering and voiding a `month`'s invoices."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from django import forms
from django.forms import BoundField
from django.http import HttpResponse

from veritally.closing import invoices
from veritally.closing.entries import expected_bills
from veritally.closing.invoice_lists import import_invoices
from veritally.closing.models import Invoice
from veritally.closing.reconciliation import Reconciliation, active_invoices
from veritally.core.errors import InvalidInput
from veritally.core.hashing import fingerprint
from veritally.core.text import counted
from veritally.formats.readers.lists import MAX_LIST_BYTES
from veritally.tenants.reader import Reader
from veritally.web.filters import whole
from veritally.web.forms import facts, fields
from veritally.web.forms.attachments import KeptFile
from veritally.web.forms.base import PageForm
from veritally.web.forms.month_end import ProviderForm

BLANK_ROWS = 2
MAX_GRID_PROVIDERS = 150
"""More would pass the number of fields that a form may send. A list takes the rest."""


def _lesser_fields() -> dict[str, forms.Field]:
    """Those that most invoices leave empty."""
    return {
        "tax": fields.amount("Tax and fees in it", "None"),
        "credits": fields.amount("Credits deducted", "None"),
        "prepaid": fields.amount("Prepaid deducted", "None"),
        "currency": fields.optional("Currency", "The books’", maxlength=3),
        "booked": fields.amount("Booked in {currency} as", "At the rate"),
        "rate": fields.amount("Or the rate", "As entered"),
    }


_LESSER = tuple(_lesser_fields())


def _entered(reader: Reader, month: str) -> dict[str, str]:
    entered = defaultdict[str, list[Invoice]](list)
    for invoice in active_invoices(reader.whole_books).filter(month=month):
        entered[invoice.provider].append(invoice)
    return {f"{provider}, invoices": facts.invoices(each) for provider, each in entered.items()}


class InvoiceForm(ProviderForm):
    actions = ("invoice",)
    provider = fields.text("Provider", list="providers")
    number = fields.text("Invoice number", maxlength=100)
    total = fields.amount("Total to pay")
    document = fields.Attachment("Document", forms.FileInput())
    kept_name = fields.hidden()
    kept_token = fields.hidden()
    without_kept = forms.BooleanField(label="Leave it out", required=False)
    kept: KeptFile | None = None

    def prepare(self) -> None:
        self.fields.update(_lesser_fields())
        if "provider" in self.about:
            del self.fields["provider"]
        if isinstance(sent := self.page.sent, InvoiceForm) and (kept := sent.kept):
            self.initial.update(kept_name=kept.name, kept_token=kept.token)
        elif self.value_of("kept_token"):
            self.kept = KeptFile(self.page, self.value_of("kept_name"), self.value_of("kept_token"))

    def was_typed(self, name: str) -> bool:
        return name != "without_kept" and super().was_typed(name)

    def shows(self) -> dict[str, str]:
        return _entered(self.reader, self.about["month"])

    def submit(self) -> HttpResponse | None:
        response = super().submit()
        attached = self.typed["document"]
        if self.kept and (response or attached or self.typed["without_kept"] or not self.kept.exists):
            self.kept.discard()
            self.kept = None
        if attached and not response:
            name, file = attached
            file.seek(0)
            if 0 < len(content := file.read(invoices.MAX_DOCUMENT_BYTES + 1)) <= invoices.MAX_DOCUMENT_BYTES:
                self.kept = KeptFile.keep(self.page, name, content)
        return response

    def save(self) -> HttpResponse:
        typed, document = self.typed | self.about, self.typed["document"]
        if self.kept and not (document or typed["without_kept"]):
            document = self.kept.open()
        names = ("provider", "month", "number", "total", *_LESSER)
        invoice = invoices.NewInvoice(**{name: typed[name] for name in names})
        new = invoices.add_invoice(self.tenant, self.actor, invoice=invoice, document=document)
        filters = whole(self.about["month"], scope={"provider": new.provider})
        return self.page.redirect("bill", saying=f"Invoice {new.number} is entered.", filters=filters)


@dataclass(frozen=True)
class GridRow:
    bill: Reconciliation | None
    provider: BoundField
    number: BoundField
    total: BoundField
    more: list[BoundField]
    error: str | None

    @property
    def has_more(self) -> bool:
        return any(field.value() for field in self.more)


class InvoiceGridForm(PageForm):
    """A row for each provider, and blank ones. Fields are named for their provider, since rows may come and go."""

    actions, route = ("invoices",), "reconciliation"

    @cached_property
    def bills(self) -> dict[str, Reconciliation]:
        found = self.about.get("bills") or expected_bills(self.reader.whole_books, self.about["month"])
        return {fingerprint(bill.provider)[:10]: bill for bill in found[:MAX_GRID_PROVIDERS]}

    @property
    def has_contracts(self) -> bool:
        return any(bill.contracted or bill.commitments for bill in self.bills.values())

    def prepare(self) -> None:
        sent = self.page.sent if isinstance(self.page.sent, InvoiceGridForm) else self
        providers = {name[9:]: sent.value_of(name) for name in sent.data if name.startswith("provider-")}
        providers |= {} if self.is_bound else {key: bill.provider for key, bill in self.bills.items()}
        known = sorted((key for key in providers if not key.startswith("new")), key=providers.__getitem__)
        self.keys = [*known, *(f"new{number}" for number in range(1, BLANK_ROWS + 1))]
        for key in self.keys:
            whose = providers[key] if key in known else f"other provider {key[3:]}"
            row = {
                "provider": fields.optional("", "Another provider", list="providers", size=16, **{"aria-label": whose}),
                "number": fields.text(
                    "", required=False, maxlength=100, size=14, **{"aria-label": f"Invoice number, {whose}"}
                ),
                "total": fields.amount("", required=False, size=12, **{"aria-label": f"Total to pay, {whose}"}),
            }
            if key in known:
                row["provider"], self.initial[f"provider-{key}"] = fields.hidden(), whose
            self.fields.update({f"{name}-{key}": field for name, field in (row | _lesser_fields()).items()})

    @property
    def rows(self) -> list[GridRow]:
        sent = self.page.sent if self.was_sent else None
        faults = sent.error.details.get("rows", {}) if sent and sent.error else {}
        places = sent.places if isinstance(sent, InvoiceGridForm) else {}
        return [
            GridRow(
                self.bills.get(key),
                self[f"provider-{key}"],
                self[f"number-{key}"],
                self[f"total-{key}"],
                [self[f"{name}-{key}"] for name in _LESSER],
                faults.get(places.get(key)),
            )
            for key in self.keys
        ]

    @cached_property
    def places(self) -> dict[str, str]:
        """What each row that was filled in is called in a refusal."""
        filled = {name.partition("-")[2] for name in self._visible() if self.value_of(name).strip()}
        return {key: f"Row {number}" for number, key in enumerate(self.keys, 1) if key in filled}

    def shows(self) -> dict[str, str]:
        return _entered(self.reader, self.about["month"])

    def matters(self, label: str) -> bool:
        typed = filter(str.strip, (self.value_of(f"provider-{key}") for key in self.places))
        return any(label == f"{invoices.parse_provider(self.reader.whole_books, name)}, invoices" for name in typed)

    def save(self) -> HttpResponse:
        month, typed, names = self.about["month"], self.typed, ("provider", "number", "total", *_LESSER)
        if not self.places:
            raise InvalidInput("Give the number and the total of at least one invoice.")
        new = {
            place: invoices.NewInvoice(month=month, **{name: typed[f"{name}-{key}"] for name in names})
            for key, place in self.places.items()
        }
        entered = invoices.add_invoices(self.tenant, self.actor, invoices=new)
        saying = f"{counted(len(entered), 'invoice is', 'invoices are')} entered."
        return self.page.redirect(self.route, saying=saying, filters=whole(month))


class InvoiceListForm(PageForm):
    """It shows no facts: the service compares each row with what is entered."""

    actions, route = ("invoice-list",), "reconciliation"
    invoice_list = fields.Attachment("List of invoices", forms.FileInput({"required": True}))
    vendors = fields.lines(
        "Vendors under another name", 2, hint="One a line, and remembered", placeholder="Microsoft Corporation=azure"
    )

    def save(self) -> HttpResponse:
        if not self.typed["invoice_list"]:
            raise InvalidInput("Choose the file to import.")
        (name, file), month = self.typed["invoice_list"], self.about["month"]
        data, vendors = file.read(MAX_LIST_BYTES + 1), filter(str.strip, self.typed["vendors"].splitlines())
        result = import_invoices(self.tenant, self.actor, name=name, data=data, month=month, vendors=vendors)
        return self.page.redirect(self.route, saying=" ".join(result.sentences), filters=whole(month))


class VoidInvoiceForm(ProviderForm):
    actions = ("void",)
    row_fields = ("seq",)
    seq = fields.hidden_number()
    reason = fields.reason("Reason for voiding")

    def shows(self) -> dict[str, str]:
        return self.bill_facts() | {"True-up": "posted" if any(self.bill.posted.values()) else ""}

    def save(self) -> HttpResponse:
        voided = invoices.void_invoice(self.tenant, self.actor, seq=self.typed["seq"] or 0, reason=self.typed["reason"])
        filters = whole(self.about["month"], scope={"provider": self.about["provider"]})
        return self.page.redirect("bill", saying=f"Invoice {voided.number} is void.", filters=filters)
