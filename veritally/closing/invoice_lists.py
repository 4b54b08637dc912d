"""Importing a list of invoices as accounts payable exports it, with every vendor's rows in it."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

from adjustments.guarding import may_wait
from adjustments.models import Move
from adjustments.requests import pending
from ledger.models import Position
from veritally.closing.invoices import (
    LIST_ACTION,
    NewInvoice,
    add_invoices,
    parse_provider,
    standing_by_number,
    typed_amounts,
)
from veritally.closing.models import Invoice, RecurringAccrual
from veritally.closing.prepayments import Prepayments
from veritally.closing.reconciliation import foreign_amounts, invoices_json
from veritally.contracts.kinds import ContractKind
from veritally.contracts.models import ContractVersion
from veritally.core.days import add_months, month_of, parse_month
from veritally.core.errors import InvalidInput, Note, VeritallyError
from veritally.core.money import cents_text, nanos_text
from veritally.core.spelling import vendor_key
from veritally.core.text import counted, quoted, required_text
from veritally.decisions.models import Decision
from veritally.decisions.services import OWN_PREFIX
from veritally.formats.numbers import DOLLAR, currency_named, stands_for
from veritally.formats.providers import UNKNOWN, canonical_provider
from veritally.formats.readers.lists import Row, read_list
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

VENDOR = ("vendor", "vendor name", "supplier", "supplier name", "provider", "contact name", "contact", "payee", "name")
NUMBER = (
    "invoice number", "invoice no", "invoice num", "invoice nr", "bill number", "bill no", "reference no",
    "document number", "document no", "number", "num", "invoice", "bill", "reference", "ref no", "no", "invoice id",
)  # fmt: skip
TOTAL = (
    "total", "invoice total", "total amount", "gross", "gross amount", "amount gross", "invoice amount", "bill amount",
    "amount",
)  # fmt: skip
NET = ("net", "net amount", "amount net", "subtotal")
FOREIGN = ("amount foreign currency", "foreign amount", "transaction amount", "original amount")
BOOKED = ("booked", "booked amount", "base amount", "home amount", "functional amount")
TAX = ("tax", "tax total", "total tax", "tax amount", "amount tax", "vat", "vat amount", "sales tax", "gst")
PERIOD = ("service month", "service period", "billing period", "month", "period")
DATE = ("invoice date", "bill date", "date", "document date", "transaction date")
CURRENCY, RATE = ("currency", "currency code", "invoice currency"), ("exchange rate", "fx rate")
KIND, STATUS = ("type", "transaction type", "document type"), ("status", "invoice status")

_LEGAL_FORM = re.compile(
    r"[ ,]+(inc|incorporated|l\.?l\.?c|ltd|limited|pbc|corp|corporation|co|opco|gmbh|b\.?v|s\.?a\.?s|sarl|plc|pty|pte"
    r"|l\.?p|ireland|emea|uk)\.?$"
)
_TRADING_AS = {"anysphere": "cursor"}
_SELL_ONLY_AI = ("anthropic", "cursor", "mistral", "openai", "openrouter", "xai")
_SELL_MUCH_ELSE = ("amazon", "google", "microsoft")
_LAST_EARLY_DAY = 15
"""An invoice dated up to this day of a month may well bill the month before."""

OTHER_VENDOR, NO_BILL, PREPAYMENT, OTHER_MONTH = "other_vendor", "no_bill", "prepayment", "other_month"
_WHY = {
    OTHER_VENDOR: "no provider in the books has that name",
    NO_BILL: "it is a payment, or is void",
    PREPAYMENT: "it equals a prepayment that is booked or waits for approval",
    OTHER_MONTH: "it is dated neither in the month nor in the next",
}


class LeftOut(NamedTuple):
    line: int
    vendor: str
    reason: str


@dataclass
class ListResult:
    entered: list[Invoice] = field(default_factory=list)
    already_entered: int = 0
    left_out: list[LeftOut] = field(default_factory=list)
    passed_over: list[Note] = field(default_factory=list)

    @property
    def sentences(self) -> list[str]:
        months = ", ".join(sorted({invoice.month for invoice in self.entered}))
        total = cents_text(sum(invoice.total_cents for invoice in self.entered), grouped=True)
        said = [f"Entered {counted(len(self.entered), 'invoice')} for {months}, of {total} in all."]
        said = said if self.entered else ["No invoice was entered."]
        said += [f"{counted(self.already_entered, 'was', 'were')} entered before."] if self.already_entered else []
        for reason, why in _WHY.items():
            rows = [each for each in self.left_out if each.reason == reason]
            by_line = (f"line {each.line}, {each.vendor}" for each in rows)
            names = list(dict.fromkeys(each.vendor for each in rows) if reason == OTHER_VENDOR else by_line)
            more = f" and {len(names) - 20:,} more" if names[20:] else ""
            listed = f"{'; '.join(names[:20])}{more}".removesuffix(".")
            said += [f"Left out {counted(len(rows), 'row')}, as {why}: {listed}."] if rows else []
        return said + [note.text for note in self.passed_over]

    def as_json(self, tenant: Tenant) -> dict[str, Any]:
        return {
            "rows": len(self.entered) + self.already_entered + len(self.left_out),
            "entered": invoices_json(tenant, self.entered),
            "already_entered": self.already_entered,
            "left_out": [each._asdict() for each in self.left_out],
            "notes": [note.text for note in self.passed_over],
        }


def import_invoices(
    tenant: Tenant, actor: Actor, *, name: str, data: bytes, month: str = "", vendors: Iterable[str] = ()
) -> ListResult:
    """`month` is for rows without a period. Each of `vendors` is `NAME=PROVIDER`, and is remembered."""
    actor.require(Permission.PREPARE)
    month, own = month and parse_month(month), (f"amount {tenant.currency}", f"total {tenant.currency}")
    listed = read_list(data, VENDOR, NUMBER, (*TOTAL, *NET, *FOREIGN, *own))
    result, source = ListResult(passed_over=listed.notes), {"name": required_text(name, "file's name", 500)}
    with may_wait(tenant):
        remembered, named = _remembered(tenant), dict(_vendor_named(tenant, text) for text in vendors)
        providers, standing = _Providers(tenant, remembered | named), standing_by_number(tenant)
        foreign = foreign_amounts(tenant, list(standing.values()))
        prepayments, new = Prepayments(tenant), dict[int, NewInvoice]()
        dated = defaultdict[str, dict[str, int]](dict)
        for row in listed.rows:
            vendor = row.required(row.text, *VENDOR)
            provider = providers.of(vendor)
            if not provider or _is_no_bill(row):
                result.left_out.append(LeftOut(row.line, vendor, NO_BILL if provider else OTHER_VENDOR))
                continue
            typed, period = _typed(tenant, row, own), row.month(*PERIOD)
            invoice = NewInvoice(provider, period or month, row.required(row.text, *NUMBER), **typed)
            try:
                currency, amounts = typed_amounts(tenant, invoice)
            except VeritallyError as error:
                raise row.refusal(error.message) from None
            if before := standing.get((provider, invoice.number.strip().casefold())):
                was = foreign.get(before.seq, before)
                if (getattr(was, "currency", tenant.currency), was.total_cents) != (currency, amounts["total_cents"]):
                    cause = f"invoice {quoted(before.number)} is already entered, with {cents_text(was.total_cents)}"
                    raise row.refusal(f"{cause} as its total. Void that one first, or correct the list")
                result.already_entered += 1
                continue
            day = None if period else row.day(*DATE)
            service = period or _month_by_date(row, day, month)
            months = (service, add_months(service, 1))
            prepaid = prepayments.has(provider, service, amounts["total_cents"], amounts["tax_cents"])
            if day and month_of(day) not in months:
                result.left_out.append(LeftOut(row.line, vendor, OTHER_MONTH))
            elif currency == tenant.currency and prepaid:
                result.left_out.append(LeftOut(row.line, vendor, PREPAYMENT))
            else:
                new[row.line] = NewInvoice(provider, service, invoice.number, **typed)
                if day and month and (day.day <= _LAST_EARLY_DAY or month_of(day) > month):
                    _require_one_month(row, provider, dated[provider], day)
        result.entered = add_invoices(
            tenant,
            actor,
            invoices={f"Line {line}": invoice for line, invoice in new.items()},
            source=source | {"sha256": hashlib.sha256(data).hexdigest()},
            vendors={key: provider for key, provider in named.items() if remembered.get(key) != provider},
        )
    return result


def _typed(tenant: Tenant, row: Row, in_own_currency: tuple[str, ...]) -> dict[str, str]:
    """Its figures, as a person would type them."""
    total, booked, tax = row.amount(*TOTAL), row.amount(*BOOKED, *in_own_currency), row.amount(*TAX)
    stated = row.text(*CURRENCY)
    currency = stated and (currency_named(stated) or stated.upper())
    if original := row.amount(*FOREIGN):
        total, booked = original, booked or total
    elif not total and (net := row.amount(*NET)):
        total = (net[0] + (tax[0] if tax else 0), net[1])
    elif not total and booked:
        total, booked, currency = booked, None, tenant.currency
    if not total:
        raise row.refusal("it is empty", *TOTAL, *NET, *FOREIGN, *in_own_currency)
    if currency in (None, DOLLAR):
        written = total[1] or currency
        currency = tenant.currency if stands_for(written, tenant.currency) else written
    if currency == DOLLAR:
        raise row.refusal("it is in dollars, and does not say which. Add a column for the currency")
    for amount, expected in ((total, currency), (tax, currency), (booked, tenant.currency)):
        if amount and not stands_for(amount[1], str(expected)):
            raise row.refusal(f"an amount that should be in {expected} is in {amount[1]}")
    sign = -1 if total[0] > 0 and "credit" in _kind(row) and "card" not in _kind(row) else 1
    signed = {"total": total, "tax": tax, "booked": booked}
    typed = {name: nanos_text(sign * amount[0]) for name, amount in signed.items() if amount}
    typed |= {name: nanos_text(amount[0]) for name in ("credits", "prepaid") if (amount := row.amount(name))}
    if currency == tenant.currency:
        return {name: text for name, text in typed.items() if name != "booked"}
    return typed | {"currency": str(currency), "rate": "" if booked else row.text(*RATE) or ""}


def _kind(row: Row) -> str:
    return (row.text(*KIND) or "").casefold()


def _is_no_bill(row: Row) -> bool:
    status = (row.text(*STATUS) or "").casefold()
    return "payment" in _kind(row) or status.startswith(("void", "cancel", "deleted", "rejected"))


def _month_by_date(row: Row, day: date | None, month: str) -> str:
    if month:
        return month
    if day and day.day > _LAST_EARLY_DAY:
        return month_of(day)
    cause = f"an invoice of {day} may bill that month or the one before" if day else "it has no period and no date"
    error = row.refusal(f"{cause}. Name the service month, or add a column for the period")
    error.option = "month"
    raise error


def _require_one_month(row: Row, provider: str, lines_by_month: dict[str, int], day: date) -> None:
    lines_by_month.setdefault(month_of(day), row.line)
    if len(lines_by_month) > 1:
        raise row.refusal(
            f"{provider} also has an invoice on line {min(lines_by_month.values())}, dated in another month, so they "
            "may bill different months. Add a column for the period"
        )


def _bare(vendor: str) -> str:
    """Without its legal form and country, as in `OpenAI Ireland Ltd.`"""
    name = " ".join(vendor[:200].casefold().split())
    while (shorter := _LEGAL_FORM.sub("", name)) != name:
        name = shorter
    return name


def _vendor_named(tenant: Tenant, text: str) -> tuple[str, str]:
    vendor, equals, provider = text.rpartition("=")
    if not (equals and vendor.strip()):
        raise InvalidInput(f"{quoted(text)} does not name a vendor and its provider. Write it like Acme Inc.=acme.")
    return vendor_key(_bare(vendor)), parse_provider(tenant, provider) if provider.strip() else ""


def _remembered(tenant: Tenant) -> dict[str, str]:
    rows = Decision.of(tenant).filter(action=OWN_PREFIX + LIST_ACTION).order_by("seq")
    return {key: provider for row in rows for key, provider in row.fields["inputs"].get("vendors", {}).items()}


class _Providers:
    """Meets a vendor's legal name with a provider of the books. A name that is merely similar meets none."""

    def __init__(self, tenant: Tenant, named: Mapping[str, str]) -> None:
        books = (
            Position.of(tenant),
            Move.of(tenant).filter(position=None),
            Invoice.of(tenant),
            RecurringAccrual.of(tenant),
            ContractVersion.of(tenant),
        )
        known = {name for rows in books for name in rows.values_list("provider", flat=True).distinct()} - {UNKNOWN}
        known |= {request.terms["provider"] for request in pending(tenant).filter(kind=ContractKind.name)}
        self._named = named
        self._by_key = {vendor_key(_bare(name)): name for name in (*_SELL_ONLY_AI, *sorted(known, reverse=True))}

    def of(self, vendor: str) -> str | None:
        key = vendor_key(bare := _bare(vendor))
        if key in self._named:
            return self._named[key] or None
        if key in _SELL_MUCH_ELSE:
            return None
        return self._by_key.get(key) or self._by_key.get(_TRADING_AS.get(key) or vendor_key(canonical_provider(bare)))
