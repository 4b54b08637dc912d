"""Entering and voiding providers' invoices."""

import hashlib
from dataclasses import dataclass
from typing import IO, Any

from adjustments.models import Move
from adjustments.requests import waiting_about
from adjustments.splits import parse_cents
from ledger.models import Position
from ledger.true_ups import expect_usage
from veritally.chains.models import Document
from veritally.closing.models import Invoice
from veritally.closing.reconciliation import active_invoices, reconciliation
from veritally.core.days import month_of, parse_month
from veritally.core.errors import InvalidInput, NotFound, Refused, TooLarge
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
    with recording(tenant, actor, "invoice.add") as write:
        for other in active_invoices(tenant).filter(provider=record["provider"]):
            if other.number.casefold() == str(record["number"]).casefold():
                raise Refused(
                    f"Invoice {quoted(other.number)} from {other.provider} is already entered, for {other.month}.",
                    code="duplicate_invoice",
                )
        if content:
            Document.all_tenants.update_or_create(
                tenant=tenant, sha256=record["document_sha256"], defaults={"content": content}
            )
            write.sources = [{"name": record["document_name"], "sha256": record["document_sha256"]}]
        seq = _write(write, record)
    return Invoice.of(tenant).get(seq=seq)


def void_invoice(tenant: Tenant, actor: Actor, *, seq: int, reason: str) -> Invoice:
    """Take a mistaken invoice off the reconciliation. Whatever was posted for it stays until it is reversed."""
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, "invoice.void") as write:
        write.reason = required_text(reason, "reason", MAX_REASON_CHARS)
        invoice = active_invoices(tenant).filter(seq=seq).first()
        if invoice is None:
            raise NotFound(f"There is no invoice {seq}, or it is already void.")
        _write(write, {name: getattr(invoice, name) for name in Invoice.committed[2:]} | {"voids": seq})
    return invoice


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


def _write(write: Recording, record: dict[str, Any]) -> int:
    if waiting := waiting_about(write.tenant, record["provider"], record["month"], ("true-up", "settlement")):
        raise Refused(
            f"Request {waiting.seq}, a {waiting.kind} of this bill, is waiting for approval. Decide on it first."
        )
    seq = write.add(Invoice, [record | {"made_by": write.actor.label, "made_at": write.now}])
    bill = (record["provider"], record["month"])
    expect_usage(write, *bill, reconciliation(write.tenant, *bill).unexplained)
    write.inputs = {name: record[name] for name in ("provider", "month", "number")}
    write.result = {"invoice": record["voids"] or seq, "total": cents_text(record["total_cents"])}
    return seq
