"""Each provider's service month against its invoices: metered + true-up + tax and fees - credits = invoice."""

from collections import Counter, defaultdict
from collections.abc import Iterable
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
AS_ACCRUED, TO_BOOK = "invoiced as accrued", "invoice to post"

AGAINST_ACCRUAL = "Set against accrual"
FIGURES = ("Metered", "True-up", AGAINST_ACCRUAL, "Tax and fees", "Credits", "Prepaid", "Unexplained", "Invoice")

# For each state that keeps a bill from being done: what its amount is called, and how a reader is told.
_FAULTS = {
    ACCRUED_TOO: ("Accrued as well as booked", "an accrual of {} stands beside booked spend, and may be the same cost"),
    OVERDRAWN: ("Drawn in excess", "{} more was drawn from prepaid credits than they paid for"),
    NO_INVOICE: ("Not invoiced", "{} has no invoice and is not drawn from prepaid credits"),
    UNEXPLAINED: ("Unexplained", "{} is unexplained"),
    TO_POST: ("Tax and credits to post", "{} of the invoice's tax or credits is not posted"),
    TO_BOOK: ("Invoiced and not posted", "the accrual of {} has reversed, and the invoice's true-up is not posted"),
    TO_DRAW: ("Prepaid to draw", "{} that the invoice deducts as prepaid is not drawn from prepaid credits"),
    OVERSETTLED: ("Settled in excess", "{} more was settled than is invoiced"),
}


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
    accruals: Counter[str] = field(default_factory=Counter)
    """What stands accrued on the month's last day, by expense account."""
    invoiced_in_month: int = 0
    """How much of `posted` is dated in the month itself."""
    seen_later: bool = False
    """From a later month, in which its accrual has reversed."""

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
    def accrued(self) -> int:
        return self.accruals.total()

    def _is_the_accrued_cost(self, cents: int) -> bool:
        """Beside metered usage, an amount nearer to nothing than to the accrual is a difference in that usage."""
        return self.accrued > 0 and cents > 0 and (not self.metered or 2 * cents >= self.accrued)

    @property
    def against_accrual(self) -> int:
        """The accrual that the invoices bill, while it still stands in for their true-up."""
        billed = self.invoices and self._is_the_accrued_cost(self.due.get(TRUE_UP, 0))
        return self.accrued if billed and not self._is_the_accrued_cost(self.true_up) else 0

    @property
    def awaits_invoice(self) -> int:
        """The accrual that no invoice has followed."""
        return 0 if self.against_accrual or self._is_the_accrued_cost(self.true_up) else self.accrued

    @property
    def unexplained(self) -> int:
        return self.billed_usage - self.metered - self.true_up - self.against_accrual

    @property
    def figures(self) -> dict[str, int]:
        """By title, with the signs that make the others add up to the last."""
        booked = (self.metered, self.true_up, self.against_accrual)
        signed = (*booked, self.tax, -self.credits, -self.prepaid, self.unexplained, self.total)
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
    def _faults(self) -> dict[str, int]:
        """All that keeps it from being done, by state, so that a waiver of one amount hides no other."""
        twice = self._is_the_accrued_cost(self.invoiced_in_month) or 0 < self.awaits_invoice == self.metered
        overdrawn = self.drawn and self.to_draw < 0
        extras = [cents for part, cents in self.due.items() if part != TRUE_UP]
        found = {
            ACCRUED_TOO: (self.accrued and twice, self.accrued),
            OVERDRAWN: (overdrawn, -self.to_draw),
            NO_INVOICE: (self.due and not self.invoices and not overdrawn, -self.unexplained),
            UNEXPLAINED: (self.invoices and self.unexplained, self.unexplained),
            TO_POST: (self.invoices and extras, sum(map(abs, extras))),
            TO_BOOK: (self.seen_later and self.against_accrual, self.against_accrual),
            TO_DRAW: (self.invoices and self.to_draw and not overdrawn, self.to_draw),
            OVERSETTLED: (not within(self.settled, self.total), -self.to_settle),
        }
        return {state: cents for state, (holds, cents) in found.items() if holds}

    @property
    def open_amounts(self) -> dict[str, int]:
        return {_FAULTS[state][0]: cents for state, cents in self._faults.items()}

    @property
    def state(self) -> str:
        invoiced = AS_ACCRUED if self.against_accrual else RECONCILED
        uninvoiced = FROM_PREPAID if self.drawn else ESTIMATED if self.accrued else RECONCILED
        return next(iter(self._faults), invoiced if self.invoices else uninvoiced)

    @property
    def fault(self) -> str | None:
        """What keeps it from being done, for a reader."""
        said = (_FAULTS[state][1].format(cents_text(abs(cents), grouped=True)) for state, cents in self._faults.items())
        return "; ".join(said) or None

    @property
    def done(self) -> bool:
        return self.fault is None

    def as_json(self) -> dict[str, Any]:
        names = ("metered", "true_up", "tax", "credits", "prepaid", "unexplained", "settled", "drawn", "accrued")
        return (
            {"provider": self.provider, "month": self.month, "state": self.state}
            | {name: cents_text(getattr(self, name)) for name in (*names, "against_accrual", "in_clearing")}
            | {"invoice": cents_text(self.total), "invoices": list(map(invoice_json, self.invoices))}
        )


def figure_titles(found: Iterable[Reconciliation]) -> list[str]:
    """The columns for these bills. That of accruals is there only when one of them needs it."""
    accrued = any(each.against_accrual for each in found)
    return [title for title in FIGURES if accrued or title != AGAINST_ACCRUAL]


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
    facts = defaultdict[str, dict[str, Any]](lambda: {"invoices": [], "posted": Counter(), "accruals": Counter()})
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
                facts[provider]["invoiced_in_month"] = cents
        kinds = PostedKinds(tenant)
        for move in Move.of(tenant).filter(month=month, position=None):
            _count(facts[move.provider], move, kinds.of(move).name)
    return [
        Reconciliation(provider, month, **fact)
        for provider, fact in sorted(facts.items())
        if any(any(value.values()) if isinstance(value, Counter) else value for value in fact.values())
    ]


def reconciliation(tenant: Tenant, provider: str, month: str) -> Reconciliation:
    found = (each for each in reconciliations(tenant, month) if each.provider == provider)
    return next(found, None) or Reconciliation(provider, month)


def _count(facts: dict[str, Any], move: Move, kind: str) -> None:
    """Add a move to the figure of its bill, or take its reversal from it."""
    sign = 1 if move.to_account == CLEARING or move.from_account == ACCRUED else -1
    if name := {"settlement": "settled", "drawdown": "drawn"}.get(kind):
        facts[name] = facts.get(name, 0) + sign * move.amount_cents
    elif ACCRUED in (move.from_account, move.to_account) and move.ts <= last_day(move.month):
        facts["accruals"][move.to_account if sign > 0 else move.from_account] += sign * move.amount_cents
