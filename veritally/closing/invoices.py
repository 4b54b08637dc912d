"""Entering and voiding providers' invoices."""

import hashlib
import io
from dataclasses import asdict, dataclass
from typing import IO, Any

from adjustments.guarding import guard, may_wait
from adjustments.kinds.base import Terms, register
from adjustments.kinds.guarded import Effect, GuardedKind
from adjustments.models import Move
from adjustments.splits import parse_cents
from ledger.models import Position
from ledger.true_ups import expect_usage
from veritally.chains.models import Document
from veritally.closing.models import Invoice
from veritally.closing.reconciliation import active_invoices, reconciliation
from veritally.closing.waiting import refuse_if_waiting
from veritally.core.days import month_of, parse_month
from veritally.core.errors import InvalidInput, NotFound, Refused, TooLarge, Waiting
from veritally.core.money import cents_text
from veritally.core.text import MAX_REASON_CHARS, quoted, required_text
from veritally.decisions.services import Recording, recording
from veritally.formats.providers import canonical_provider
from veritally.ingest.spellings import Spellings
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_DOCUMENT_BYTES = 15 << 20


@dataclass(frozen=True)
class NewInvoice:
    """As it was typed."""

    provider: str
    month: str
    number: str
    total: str
    tax: str = ""
    credits: str = ""
    prepaid: str = ""


def parse_provider(tenant: Tenant, text: str) -> str:
    """As the books spell it, unless a bill or an entry is already filed under this very spelling."""
    name = canonical_provider(required_text(text, "provider"))
    filed = (model.of(tenant).filter(provider=name).exists() for model in (Position, Move, Invoice))
    return name if any(filed) else Spellings(tenant).of(name)


def add_invoice(
    tenant: Tenant, actor: Actor, *, invoice: NewInvoice, document: tuple[str, IO[bytes]] | None = None
) -> Invoice:
    actor.require(Permission.PREPARE)
    record = _cleaned(tenant, invoice) | {"document_name": None, "document_sha256": None, "voids": None}
    content = b""
    if document:
        content = document[1].read(MAX_DOCUMENT_BYTES + 1)
        if len(content) > MAX_DOCUMENT_BYTES:
            raise TooLarge(f"An invoice's document is at most {MAX_DOCUMENT_BYTES >> 20} MB.")
        if not content:
            raise InvalidInput(f"The document {quoted(document[0])} is empty.")
        record["document_name"] = required_text(document[0], "document's name")
        record["document_sha256"] = hashlib.sha256(content).hexdigest()
    with may_wait(tenant):
        try:
            seq = _enter(tenant, actor, invoice, record, content)
        except Waiting:
            _keep_document(tenant, record, content)  # For the approval to find.
            raise
    return Invoice.of(tenant).get(seq=seq)


def _enter(tenant: Tenant, actor: Actor, invoice: NewInvoice, record: dict[str, Any], content: bytes) -> int:
    with may_wait(tenant), recording(tenant, actor, "invoice.add") as write:
        for other in active_invoices(tenant).filter(provider=record["provider"]):
            if other.number.casefold() == str(record["number"]).casefold():
                raise Refused(
                    f"Invoice {quoted(other.number)} from {other.provider} is already entered, for {other.month}.",
                    code="duplicate_invoice",
                )
        if record["total_cents"] < 0:
            document = [record["document_name"], record["document_sha256"]] if content else None
            guard(write, CreditNoteKind, {"invoice": asdict(invoice), "document": document})
        _keep_document(tenant, record, content)
        if content:
            write.sources = [{"name": record["document_name"], "sha256": record["document_sha256"]}]
        return _write(write, record)


def _keep_document(tenant: Tenant, record: dict[str, Any], content: bytes) -> None:
    if content:
        Document.all_tenants.update_or_create(
            tenant=tenant, sha256=record["document_sha256"], defaults={"content": content}
        )


def void_invoice(tenant: Tenant, actor: Actor, *, seq: int, reason: str) -> Invoice:
    """Take a mistaken invoice off the reconciliation. Whatever was posted for it stays until it is reversed."""
    actor.require(Permission.PREPARE)
    with may_wait(tenant), recording(tenant, actor, "invoice.void") as write:
        write.reason = required_text(reason, "reason", MAX_REASON_CHARS)
        invoice = _standing(tenant, seq)
        guard(write, VoidKind, {"invoice": seq}, reason=write.reason)
        _write(write, {name: getattr(invoice, name) for name in Invoice.committed[2:]} | {"voids": seq})
    return invoice


@register
class VoidKind(GuardedKind):
    name = "invoice-void"

    def effect(self, tenant: Tenant, terms: Terms) -> Effect:
        invoice = _standing(tenant, terms["invoice"])
        return _bill_effect(tenant, "Void invoice", vars(invoice))

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        void_invoice(tenant, actor, seq=terms["invoice"], reason=reason)


@register
class CreditNoteKind(GuardedKind):
    """An invoice with a negative total takes a difference away just as a void does."""

    name = "credit-note"

    def effect(self, tenant: Tenant, terms: Terms) -> Effect:
        return _bill_effect(tenant, "Enter credit note", _cleaned(tenant, NewInvoice(**terms["invoice"])))

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        document = None
        if terms["document"]:
            name, sha256 = terms["document"]
            document = (name, io.BytesIO(Document.intact(tenant, sha256) or b""))
        add_invoice(tenant, actor, invoice=NewInvoice(**terms["invoice"]), document=document)


def _bill_effect(tenant: Tenant, verb: str, record: dict[str, Any]) -> Effect:
    _require_no_request(tenant, record)
    parts = {"tax": record["tax_cents"], "credits": record["credit_cents"], "prepaid": record["prepaid_cents"]}
    within = "".join(f", {name} {cents_text(cents, grouped=True)}" for name, cents in parts.items() if cents)
    total = f"{cents_text(record['total_cents'], grouped=True)} {tenant.currency}"
    sentence = f"{verb} {quoted(record['number'])} from {record['provider']} for {record['month']}, of {total}{within}."
    return Effect(sentence, record["total_cents"], [record["month"]])


def _standing(tenant: Tenant, seq: int) -> Invoice:
    if invoice := active_invoices(tenant).filter(seq=seq).first():
        return invoice
    raise NotFound(f"There is no invoice {seq}, or it is already void.")


def document_of(invoice: Invoice) -> bytes:
    if invoice.document_sha256 is None:
        raise NotFound(f"Invoice {quoted(invoice.number)} has no document.")
    if (content := Document.intact(invoice.tenant, invoice.document_sha256)) is None:
        raise Refused(
            f"The document of invoice {quoted(invoice.number)} was changed or removed: it does not match its hash.",
            code="changed_document",
        )
    return content


def _cleaned(tenant: Tenant, invoice: NewInvoice) -> dict[str, Any]:
    month = parse_month(invoice.month)
    if month > month_of(tenant.today()):
        raise InvalidInput(f"The service month {month} has not begun.")
    tax, credits, prepaid = (
        parse_cents(text, tenant.currency) if text.strip() else 0
        for text in (invoice.tax, invoice.credits, invoice.prepaid)
    )
    if min(credits, prepaid) < 0:
        raise InvalidInput("Give credits and prepaid credits without a minus sign: they are deducted from the invoice.")
    return {
        "provider": parse_provider(tenant, invoice.provider),
        "month": month,
        "number": required_text(invoice.number, "invoice number", 100),
        "total_cents": parse_cents(required_text(invoice.total, "invoice's total"), tenant.currency),
        "tax_cents": tax,
        "credit_cents": credits,
        "prepaid_cents": prepaid,
    }


def _require_no_request(tenant: Tenant, record: dict[str, Any]) -> None:
    refuse_if_waiting(tenant, record["provider"], record["month"], ("true-up", "settlement"))


def _write(write: Recording, record: dict[str, Any]) -> int:
    _require_no_request(write.tenant, record)
    seq = write.add(Invoice, [record | {"made_by": write.actor.label, "made_at": write.now}])
    bill = (record["provider"], record["month"])
    expect_usage(write, *bill, reconciliation(write.tenant, *bill).unexplained)
    write.inputs = {name: record[name] for name in ("provider", "month", "number")}
    write.result = {"invoice": record["voids"] or seq, "total": cents_text(record["total_cents"])}
    return seq
