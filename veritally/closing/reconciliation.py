"""Each provider's service month against its invoices: metered + true-up + tax and fees - credits = invoice."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet, Sum

from adjustments.kinds.posted import PostedKinds
from adjustments.models import Move
from adjustments.planning import within
from ledger.metering import CREDITS, TAX, TRUE_UP, metered_in
from ledger.models import ACCRUED, CLEARING, INVOICE_SOURCE, Entry, Position
from veritally.chains import engine
from veritally.closing.models import Invoice
from veritally.core.days import first_day, last_day
from veritally.core.money import cents_text
from veritally.tenants.models import Tenant

RECONCILED, NO_INVOICE, UNEXPLAINED, TO_POST = "reconciled", "no invoice", "unexplained", "tax or credits to post"
FROM_PREPAID, ESTIMATED, ACCRUED_TOO = "paid from prepaid", "accrued", "accrued and booked"
TO_DRAW, OVERDRAWN, OVERSETTLED = "prepaid to draw", "too much drawn", "too much settled"

FIGURES = ("Metered", "True-up", "Tax and fees", "Credits", "Prepaid", "Unexplained", "Invoice")


@dataclass
class Reconciliation:
    """Cents, by usage month, whenever they were posted."""

    provider: str
    month: str
    metered: int = 0
    invoices: list[Invoice] = field(default_factory=list)
    posted: Counter[str] = field(default_factory=Counter)
    """What stands in the ledger of each part of the invoices. Credits are negative."""
    settled: int = 0
    drawn: int = 0
    accrued: int = 0
    """The accrual that stands on the month's last day."""
    invoiced_in_month: bool = False

    @property
    def total(self) -> int:
        return sum(invoice.total_cents for invoice in self.invoices)

    @property
    def tax(self) -> int:
        return sum(invoice.tax_cents for invoice in self.invoices)

    @property
    def credits(self) -> int:
        return sum(invoice.credit_cents for invoice in self.invoices)

    @property
    def prepaid(self) -> int:
        """What prepaid credits paid for: as the invoices state it or, where there are none, as it was drawn."""
        return sum(invoice.prepaid_cents for invoice in self.invoices) if self.invoices else self.drawn

    @property
    def true_up(self) -> int:
        return self.posted[TRUE_UP]

    @property
    def billed_usage(self) -> int:
        return self.total + self.prepaid + self.credits - self.tax

    @property
    def unexplained(self) -> int:
        return self.billed_usage - self.metered - self.true_up

    @property
    def figures(self) -> dict[str, int]:
        """By title, with the signs that make the others add up to the last."""
        signed = (self.metered, self.true_up, self.tax, -self.credits, -self.prepaid, self.unexplained, self.total)
        return dict(zip(FIGURES, signed, strict=True))

    @property
    def due(self) -> dict[str, int]:
        """What a true-up would post, by part."""
        wanted = {TRUE_UP: self.billed_usage - self.metered, TAX: self.tax, CREDITS: -self.credits}
        return {part: cents - self.posted[part] for part, cents in wanted.items() if cents != self.posted[part]}

    @property
    def in_clearing(self) -> int:
        return self.metered + self.posted.total() - self.settled - self.drawn

    @property
    def to_settle(self) -> int:
        return self.total - self.settled

    @property
    def to_draw(self) -> int:
        """What the invoices say was prepaid or, with none, the whole month, less what is drawn."""
        return self.prepaid - self.drawn if self.invoices else self.in_clearing

    @property
    def state(self) -> str:
        faults = {
            ACCRUED_TOO: self.accrued and (self.invoiced_in_month or self.metered),
            OVERDRAWN: self.drawn and self.to_draw < 0,
            NO_INVOICE: self.due and not self.invoices,
            UNEXPLAINED: self.unexplained,
            TO_POST: self.due,
            TO_DRAW: self.invoices and self.to_draw,
            OVERSETTLED: not within(self.settled, self.total),
        }
        uninvoiced = FROM_PREPAID if self.drawn else ESTIMATED if self.accrued else RECONCILED
        return next((state for state, found in faults.items() if found), RECONCILED if self.invoices else uninvoiced)

    @property
    def fault(self) -> str | None:
        """What keeps it from being done, for a reader."""
        unexplained, to_draw, to_settle = (
            cents_text(abs(cents), grouped=True) for cents in (self.unexplained, self.to_draw, self.to_settle)
        )
        return {
            ACCRUED_TOO: "an accrual stands beside booked spend, and may be the same cost",
            OVERDRAWN: f"{to_draw} more was drawn from prepaid credits than they paid for",
            NO_INVOICE: f"{unexplained} has no invoice and is not drawn from prepaid credits",
            UNEXPLAINED: f"{unexplained} is unexplained",
            TO_POST: "the invoice's tax or credits are not posted",
            TO_DRAW: f"{to_draw} that the invoice deducts as prepaid is not drawn from prepaid credits",
            OVERSETTLED: f"{to_settle} more was settled than is invoiced",
        }.get(self.state)

    @property
    def done(self) -> bool:
        return self.fault is None

    def as_json(self) -> dict[str, Any]:
        names = ("metered", "true_up", "tax", "credits", "prepaid", "unexplained", "settled", "drawn", "accrued")
        return (
            {"provider": self.provider, "month": self.month, "state": self.state}
            | {name: cents_text(getattr(self, name)) for name in (*names, "in_clearing")}
            | {"invoice": cents_text(self.total), "invoices": list(map(invoice_json, self.invoices))}
        )


def active_invoices(tenant: Tenant) -> QuerySet[Invoice]:
    voided = Invoice.of(tenant).filter(voids__isnull=False).values("voids")
    return Invoice.of(tenant).filter(voids=None).exclude(seq__in=voided).order_by("seq")


def invoice_json(invoice: Invoice) -> dict[str, Any]:
    amounts = {
        "total": invoice.total_cents,
        "tax": invoice.tax_cents,
        "credits": invoice.credit_cents,
        "prepaid": invoice.prepaid_cents,
    }
    names = ("provider", "month", "number", "document_name", "document_sha256")
    return (
        {"invoice": invoice.seq}
        | {name: getattr(invoice, name) for name in names}
        | {name: cents_text(cents) for name, cents in amounts.items()}
    )


def reconciliations(tenant: Tenant, month: str) -> list[Reconciliation]:
    """One for each provider with anything in the month."""
    facts = defaultdict[str, dict[str, Any]](lambda: {"invoices": [], "posted": Counter()})
    with engine.snapshot():
        for provider, cents in metered_in(tenant, month).items():
            facts[provider]["metered"] = cents
        for invoice in active_invoices(tenant).filter(month=month):
            facts[invoice.provider]["invoices"].append(invoice)
        positions = Position.of(tenant).filter(month=month, source=INVOICE_SOURCE)
        for provider, part, cents in positions.values_list("provider", "policy").annotate(Sum("posted_cents")):
            facts[provider]["posted"][part] = cents
        if any(fact["posted"] for fact in facts.values()):
            entries = Entry.of(tenant).filter(ts__range=(first_day(month), last_day(month)))
            entries = entries.filter(position__in=positions.values("seq"))
            for provider, cents in entries.values_list("provider").annotate(Sum("amount_cents")):
                facts[provider]["invoiced_in_month"] = bool(cents)
        kinds = PostedKinds(tenant)
        for move in Move.of(tenant).filter(month=month, position=None):
            if effect := _effect(move, kinds.of(move).name):
                name, cents = effect
                facts[move.provider][name] = facts[move.provider].get(name, 0) + cents
    return [
        Reconciliation(provider, month, **fact)
        for provider, fact in sorted(facts.items())
        if any(any(value.values()) if name == "posted" else value for name, value in fact.items())
    ]


def reconciliation(tenant: Tenant, provider: str, month: str) -> Reconciliation:
    found = (each for each in reconciliations(tenant, month) if each.provider == provider)
    return next(found, None) or Reconciliation(provider, month)


def _effect(move: Move, kind: str) -> tuple[str, int] | None:
    """The figure of its bill that a move adds to, or that its reversal takes from."""
    name = {"settlement": "settled", "drawdown": "drawn", "accrual": "accrued"}.get(kind)
    if name and (name != "accrued" or move.ts <= last_day(move.month)):
        return name, move.amount_cents * (1 if move.to_account == CLEARING or move.from_account == ACCRUED else -1)
    return None
