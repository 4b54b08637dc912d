"""Entering and voiding providers' invoices."""

import hashlib
import io
from collections.abc import Mapping, Sequence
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
from veritally.closing.exchange import in_books_currency, open_exchange_account
from veritally.closing.models import ForeignAmount, Invoice
from veritally.closing.reconciliation import active_invoices, reconciliations
from veritally.closing.waiting import refuse_if_waiting
from veritally.core.days import month_of, parse_month
from veritally.core.errors import InvalidInput, NotFound, Refused, TooLarge, VeritallyError, Waiting
from veritally.core.money import cents_text
from veritally.core.text import MAX_REASON_CHARS, counted, quoted, required_text
from veritally.decisions.services import Recording, recording
from veritally.formats.numbers import is_iso_code, readings, stands_for
from veritally.formats.providers import canonical_provider
from veritally.ingest.spellings import Spellings
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_DOCUMENT_BYTES = 15 << 20
MAX_INVOICES = 1000
LIST_ACTION = "invoice.add_list"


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
    currency: str = ""
    """That of the four amounts, if it is not the books'."""
    booked: str = ""
    """The total in the books' currency, as accounts payable booked it."""
    rate: str = ""


def parse_provider(tenant: Tenant, text: str) -> str:
    """As the books spell it, unless a bill or an entry is already filed under this very spelling."""
    name = canonical_provider(required_text(text, "provider"))
    filed = (model.of(tenant).filter(provider=name).exists() for model in (Position, Move, Invoice))
    return name if any(filed) else Spellings(tenant).of(name)


def add_invoice(
    tenant: Tenant, actor: Actor, *, invoice: NewInvoice, document: tuple[str, IO[bytes]] | None = None
) -> Invoice:
    actor.require(Permission.PREPARE)
    record = _cleaned(tenant, invoice)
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
        _require_new(record, standing_by_number(tenant))
        if record["total_cents"] < 0:
            document = [record["document_name"], record["document_sha256"]] if content else None
            guard(write, CreditNoteKind, {"invoice": asdict(invoice), "document": document})
        _keep_document(tenant, record, content)
        if content:
            write.sources = [{"name": record["document_name"], "sha256": record["document_sha256"]}]
        return _write(write, record)


def add_invoices(
    tenant: Tenant,
    actor: Actor,
    *,
    invoices: Mapping[str, NewInvoice],
    source: dict[str, str] | None = None,
    vendors: dict[str, str] | None = None,
) -> list[Invoice]:
    """All or none. Each is under the name of its place, such as "Line 4", by which a refusal's `rows` give each fault.

    `source` is the list's file, and `vendors` the names in it that a person matched to providers.
    """
    actor.require(Permission.PREPARE)
    if not (invoices or vendors):
        return []
    with may_wait(tenant), recording(tenant, actor, LIST_ACTION) as write:
        records = _cleaned_list(tenant, invoices)
        if any(record["total_cents"] < 0 for record in records):
            typed = {place: asdict(invoice) for place, invoice in invoices.items()}
            guard(write, CreditNoteListKind, {"invoices": typed, "source": source, "vendors": vendors})
        first = _add(write, records)
        write.sources, write.inputs = [source] if source else [], {"vendors": vendors} if vendors else {}
        write.result = {"invoices": len(records), "total": cents_text(sum(each["total_cents"] for each in records))}
        return list(Invoice.of(tenant).filter(seq__gte=first).order_by("seq"))


def require_few_enough(count: int) -> None:
    if count > MAX_INVOICES:
        raise TooLarge(f"At most {MAX_INVOICES:,} invoices are entered at once, and these are {count:,}.")


def _cleaned_list(tenant: Tenant, invoices: Mapping[str, NewInvoice]) -> list[dict[str, Any]]:
    require_few_enough(len(invoices))
    standing, places = standing_by_number(tenant), dict[tuple[str, str], str]()
    records, faults = [], dict[str, VeritallyError]()
    for place, invoice in invoices.items():
        try:
            _require_new(record := _cleaned(tenant, invoice), standing)
            if (first := places.setdefault((record["provider"], record["number"].casefold()), place)) != place:
                message = f"Invoice {quoted(record['number'])} is given twice: see {first.lower()}."
                raise InvalidInput(message, code="duplicate_invoice")
            _require_no_request(tenant, record)
            records.append(record)
        except VeritallyError as fault:
            faults[place] = fault
    for place, first_fault in faults.items():
        raise first_fault.within(place, rows={each: fault.message for each, fault in faults.items()})
    return records


def standing_by_number(tenant: Tenant) -> dict[tuple[str, str], Invoice]:
    """By provider, and number in lower case."""
    return {(invoice.provider, invoice.number.casefold()): invoice for invoice in active_invoices(tenant)}


def _require_new(record: dict[str, Any], standing: Mapping[tuple[str, str], Invoice]) -> None:
    if other := standing.get((record["provider"], record["number"].casefold())):
        raise Refused(
            f"Invoice {quoted(other.number)} from {other.provider} is already entered, for {other.month}.",
            code="duplicate_invoice",
        )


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


@register
class CreditNoteListKind(GuardedKind):
    """Invoices that come together are entered together, so a credit note among them makes all of them wait."""

    name = "invoice-list"

    def effect(self, tenant: Tenant, terms: Terms) -> Effect:
        records = _cleaned_list(tenant, _listed(terms))
        notes = [_bill_effect(tenant, "Enter credit note", each) for each in records if each["total_cents"] < 0]
        said = [note.sentence for note in notes]
        if others := [each["total_cents"] for each in records if each["total_cents"] >= 0]:
            total = f"{cents_text(sum(others), grouped=True)} {tenant.currency}"
            said.append(f"Also enter {counted(len(others), 'invoice')}, of {total}.")
        return Effect(" ".join(said), sum(note.cents for note in notes), [each["month"] for each in records])

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        add_invoices(tenant, actor, invoices=_listed(terms), source=terms["source"], vendors=terms["vendors"])


def _listed(terms: Terms) -> dict[str, NewInvoice]:
    return {place: NewInvoice(**typed) for place, typed in terms["invoices"].items()}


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
    record: dict[str, Any] = dict.fromkeys(("document_name", "document_sha256", "voids")) | {
        "provider": parse_provider(tenant, invoice.provider),
        "month": month,
        "number": required_text(invoice.number, "invoice number", 100),
    }
    currency, amounts = typed_amounts(tenant, invoice)
    if currency == tenant.currency and not (invoice.booked + invoice.rate).strip():
        return record | amounts
    if currency == tenant.currency:
        raise InvalidInput(f"Name the invoice's currency: one in {currency} needs no rate and no booked amount.")
    booked, rate = in_books_currency(tenant, month, currency, amounts, invoice.booked, invoice.rate)
    return record | booked | {"foreign": amounts | {"currency": currency, "rate": rate}}


def typed_amounts(tenant: Tenant, invoice: NewInvoice) -> tuple[str, dict[str, int]]:
    """Its currency, and its amounts in that."""
    currency = invoice.currency.strip().upper() or tenant.currency
    if currency != tenant.currency and not is_iso_code(currency):
        raise InvalidInput(f"{quoted(invoice.currency)} is not a currency code such as EUR.")
    typed = {
        "total_cents": required_text(invoice.total, "invoice's total"),
        "tax_cents": invoice.tax,
        "credit_cents": invoice.credits,
        "prepaid_cents": invoice.prepaid,
    }
    for text in typed.values() if currency != tenant.currency else ():
        if not stands_for(readings(text.strip())[1], currency):
            raise InvalidInput(f"{quoted(text)} is not in {currency}, the invoice's currency.")
    amounts = {name: parse_cents(text, currency) if text.strip() else 0 for name, text in typed.items()}
    if min(amounts["credit_cents"], amounts["prepaid_cents"]) < 0:
        raise InvalidInput("Give credits and prepaid credits without a minus sign: they are deducted from the invoice.")
    return currency, amounts


def _require_no_request(tenant: Tenant, record: dict[str, Any]) -> None:
    refuse_if_waiting(tenant, record["provider"], record["month"], ("true-up", "settlement"))


def _add(write: Recording, records: Sequence[dict[str, Any]]) -> int:
    """Returns the first one's seq."""
    first = write.add(Invoice, [record | {"made_by": write.actor.label, "made_at": write.now} for record in records])
    if foreign := [each["foreign"] | {"invoice": seq} for seq, each in enumerate(records, first) if "foreign" in each]:
        account = open_exchange_account(write)
        write.add(ForeignAmount, [each | {"account": account} for each in foreign])
    for month in sorted({record["month"] for record in records}):
        unexplained = {bill.provider: bill.unexplained for bill in reconciliations(write.tenant, month)}
        for provider in sorted({record["provider"] for record in records if record["month"] == month}):
            expect_usage(write, provider, month, unexplained.get(provider, 0))
    return first


def _write(write: Recording, record: dict[str, Any]) -> int:
    _require_no_request(write.tenant, record)
    seq = _add(write, [record])
    write.inputs = {name: record[name] for name in ("provider", "month", "number")}
    write.result = {"invoice": record["voids"] or seq, "total": cents_text(record["total_cents"])}
    return seq
