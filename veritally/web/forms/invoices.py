"""Entering and voiding a `month`'s invoices."""

from collections import defaultdict

from django import forms
from django.http import HttpResponse

from veritally.closing import invoices
from veritally.closing.models import Invoice
from veritally.closing.reconciliation import active_invoices
from veritally.web.filters import whole
from veritally.web.forms import facts, fields
from veritally.web.forms.attachments import KeptFile
from veritally.web.forms.month_end import ProviderForm


class InvoiceForm(ProviderForm):
    actions = ("invoice",)
    provider = fields.text("Provider", list="providers")
    number = fields.text("Invoice number", maxlength=100)
    total = fields.amount("Total to pay")
    tax = fields.amount("Tax and fees in it", "None")
    credits = fields.amount("Credits deducted", "None")
    prepaid = fields.amount("Prepaid deducted", "None")
    document = fields.Attachment("Document", forms.FileInput())
    kept_name = fields.hidden()
    kept_token = fields.hidden()
    without_kept = forms.BooleanField(label="Leave it out", required=False)
    kept: KeptFile | None = None

    def prepare(self) -> None:
        if "provider" in self.about:
            del self.fields["provider"]
        if isinstance(sent := self.page.sent, InvoiceForm) and (kept := sent.kept):
            self.initial.update(kept_name=kept.name, kept_token=kept.token)
        elif self.value_of("kept_token"):
            self.kept = KeptFile(self.page, self.value_of("kept_name"), self.value_of("kept_token"))

    def was_typed(self, name: str) -> bool:
        return name != "without_kept" and super().was_typed(name)

    def shows(self) -> dict[str, str]:
        entered = defaultdict[str, list[Invoice]](list)
        for invoice in active_invoices(self.reader.whole_books).filter(month=self.about["month"]):
            entered[invoice.provider].append(invoice)
        return {f"{provider}, invoices": facts.invoices(each) for provider, each in entered.items()}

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
        names = ("provider", "month", "number", "total", "tax", "credits", "prepaid")
        invoice = invoices.NewInvoice(**{name: typed[name] for name in names})
        new = invoices.add_invoice(self.tenant, self.actor, invoice=invoice, document=document)
        filters = whole(self.about["month"], scope={"provider": new.provider})
        return self.page.redirect("bill", saying=f"Invoice {new.number} is entered.", filters=filters)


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
