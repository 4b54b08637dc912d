"""Each provider's service month against its invoices: metered + true-up + tax and fees - credits = invoice."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery, Sum

from adjustments.models import Move, Step
from adjustments.planning import PlannedMove, within
from ledger.metering import CREDITS, EXCHANGE, INVOICE_PARTS, TAX, TRUE_UP, metered_in
from ledger.models import ACCRUED, CLEARING, INVOICE_SOURCE, PAYABLE, PREPAID, Entry, Position
from veritally.chains import engine
from veritally.closing.exchange import exchange_difference
from veritally.closing.models import ForeignAmount, Invoice
from veritally.core.days import first_day, last_day
from veritally.core.money import cents_text
from veritally.tenants.models import Tenant

RECONCILED, NO_INVOICE, UNEXPLAINED, TO_POST = "reconciled", "no invoice", "unexplained", "tax or credits to post"
FROM_PREPAID, ESTIMATED, ACCRUED_TOO = "paid from prepaid", "accrued", "accrued and booked"
TO_DRAW, OVERDRAWN, OVERSETTLED = "prepaid to draw", "too much drawn", "too much settled"
AS_ACCRUED, TO_BOOK, TO_REVALUE = "invoiced as accrued", "invoice to post", "exchange difference to post"

CONTRACTS, COMMITMENTS = "Contracts", "Commitments"
AGAINST_ACCRUAL, EXCHANGE_DIFFERENCE = "Set against accrual", "Exchange difference"
FIGURES = (
    "Metered", CONTRACTS, COMMITMENTS, "True-up", AGAINST_ACCRUAL, EXCHANGE_DIFFERENCE, "Tax and fees", "Credits",
    "Prepaid", "Unexplained", "Invoice",
)  # fmt: skip
_ONLY_IF_USED = (CONTRACTS, COMMITMENTS, AGAINST_ACCRUAL, EXCHANGE_DIFFERENCE)

# For each state that keeps a bill from being done: what its amount is called, and how a reader is told.
_FAULTS = {
    ACCRUED_TOO: ("Accrued as well as booked", "an accrual of {} stands beside booked spend, and may be the same cost"),
    OVERDRAWN: ("Drawn in excess", "{} more was drawn from prepaid credits than they paid for"),
    NO_INVOICE: ("Not invoiced", "{} has no invoice and is not drawn from prepaid credits"),
    UNEXPLAINED: ("Unexplained", "{} is unexplained"),
    TO_POST: ("Tax and credits to post", "{} of the invoice's tax or credits is not posted"),
    TO_REVALUE: ("Exchange difference to post", "an exchange difference of {} is not posted"),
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
    foreign: dict[int, ForeignAmount] = field(default_factory=dict)
    """For those in another currency, by the invoice's seq."""
    exchange: int = 0
    """The part of the invoices that is due to the rate."""
    contracts: Counter[str] = field(default_factory=Counter)
    """The month's shares of contracts that are billed in arrears, by coding."""
    commitments: int = 0
    """Cloud commitments that the bill charges for, less the shares of them that are metered and were paid before."""
    posted: Counter[str] = field(default_factory=Counter)
    """What stands in the ledger of each part of the invoices. Credits are negative."""
    settled: int = 0
    drawn: int = 0
    accruals: Counter[str] = field(default_factory=Counter)
    """What stands accrued on the month's last day, by coding."""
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
    def contracted(self) -> int:
        return self.contracts.total()

    @property
    def expected(self) -> int:
        """What the books had before any invoice."""
        return self.metered + self.contracted + self.commitments

    @property
    def in_the_books(self) -> int:
        """What an invoice is compared with."""
        return self.expected + self.accrued + self.posted.total()

    @property
    def accrued(self) -> int:
        return self.accruals.total()

    def _is_the_accrued_cost(self, cents: int) -> bool:
        """Beside metered usage, an amount nearer to nothing than to the accrual is a difference in that usage."""
        return self.accrued > 0 and cents > 0 and (not self.expected or 2 * cents >= self.accrued)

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
        return self.billed_usage - self.exchange - self.expected - self.true_up - self.against_accrual

    @property
    def figures(self) -> dict[str, int]:
        """By title, with the signs that make the others add up to the last."""
        booked = (self.metered, self.contracted, self.commitments, self.true_up, self.against_accrual, self.exchange)
        signed = (*booked, self.tax, -self.credits, -self.prepaid, self.unexplained, self.total)
        return dict(zip(FIGURES, signed, strict=True))

    @property
    def due(self) -> dict[str, int]:
        """What a true-up would post, by part."""
        usage = self.billed_usage - self.exchange - self.expected
        wanted = {TRUE_UP: usage, TAX: self.tax, CREDITS: -self.credits, EXCHANGE: self.exchange}
        return {part: cents - self.posted[part] for part, cents in wanted.items() if cents != self.posted[part]}

    @property
    def in_clearing(self) -> int:
        return self.expected + self.posted.total() - self.settled - self.drawn

    @property
    def to_settle(self) -> int:
        return self.total - self.settled

    @property
    def to_draw(self) -> int:
        """What the invoices say was prepaid or, with none, the month's usage, less what is drawn."""
        return self.prepaid - self.drawn if self.invoices else self.in_clearing - self.contracted

    @property
    def _faults(self) -> dict[str, int]:
        """All that keeps it from being done, by state, so that a waiver of one amount hides no other."""
        twice = self._is_the_accrued_cost(self.invoiced_in_month) or 0 < self.awaits_invoice in (
            self.metered,
            self.contracted,
        )
        overdrawn = self.drawn and self.to_draw < 0
        extras = [cents for part, cents in self.due.items() if part in (TAX, CREDITS)]
        found = {
            ACCRUED_TOO: (self.accrued and twice, self.accrued),
            OVERDRAWN: (overdrawn, -self.to_draw),
            NO_INVOICE: (self.due and not self.invoices and not overdrawn, -self.unexplained),
            UNEXPLAINED: (self.invoices and self.unexplained, self.unexplained),
            TO_POST: (self.invoices and extras, sum(map(abs, extras))),
            TO_REVALUE: (self.invoices and EXCHANGE in self.due, self.due.get(EXCHANGE, 0)),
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
        if_used = {"contracts": self.contracted, "commitments": self.commitments, "exchange_difference": self.exchange}
        return (
            {"provider": self.provider, "month": self.month, "state": self.state}
            | {name: cents_text(getattr(self, name)) for name in (*names, "against_accrual", "in_clearing")}
            | {name: cents_text(cents) for name, cents in if_used.items() if cents}
            | {"invoice": cents_text(self.total)}
            | {"invoices": [invoice_json(each, self.foreign.get(each.seq)) for each in self.invoices]}
        )


def figure_titles(found: Iterable[Reconciliation]) -> list[str]:
    """The columns for these bills. The rarer ones are there only when a bill needs them."""
    used = {title for each in found for title, cents in each.figures.items() if cents}
    return [title for title in FIGURES if title in used or title not in _ONLY_IF_USED]


def active_invoices(tenant: Tenant) -> QuerySet[Invoice]:
    voided = Invoice.of(tenant).filter(voids__isnull=False).values("voids")
    return Invoice.of(tenant).filter(voids=None).exclude(seq__in=voided).order_by("seq")


def foreign_amounts(tenant: Tenant, invoices: Sequence[Invoice]) -> dict[int, ForeignAmount]:
    """By the invoice's seq."""
    seqs = {invoice.seq for invoice in invoices}
    found = ForeignAmount.of(tenant).filter(invoice__range=(min(seqs), max(seqs))) if seqs else ()
    return {each.invoice: each for each in found if each.invoice in seqs}


def invoices_json(tenant: Tenant, invoices: Iterable[Invoice]) -> list[dict[str, Any]]:
    foreign = foreign_amounts(tenant, invoices := list(invoices))
    return [invoice_json(invoice, foreign.get(invoice.seq)) for invoice in invoices]


def invoice_json(invoice: Invoice, foreign: ForeignAmount | None) -> dict[str, Any]:
    names = ("provider", "month", "number", "document_name", "document_sha256")
    original = {"original": {"currency": foreign.currency, "rate": foreign.rate} | _amounts(foreign)} if foreign else {}
    return {"invoice": invoice.seq} | {name: getattr(invoice, name) for name in names} | _amounts(invoice) | original


def _amounts(of: Invoice | ForeignAmount) -> dict[str, Any]:
    amounts = {"total": of.total_cents, "tax": of.tax_cents, "credits": of.credit_cents, "prepaid": of.prepaid_cents}
    return {name: cents_text(cents) for name, cents in amounts.items()}


def reconciliations(tenant: Tenant, month: str, planned: Iterable[PlannedMove] = ()) -> list[Reconciliation]:
    """One for each provider with anything in the month, as it would stand after the `planned` moves."""
    bills: dict[str, Reconciliation] = {}

    def bill(provider: str) -> Reconciliation:
        return bills.get(provider) or bills.setdefault(provider, Reconciliation(provider, month))

    with engine.snapshot():
        for provider, cents in metered_in(tenant, month).items():
            bill(provider).metered = cents
        invoices = list(active_invoices(tenant).filter(month=month))
        foreign = foreign_amounts(tenant, invoices)
        for invoice in invoices:
            bill(invoice.provider).invoices.append(invoice)
            if invoice.seq in foreign:
                bill(invoice.provider).foreign[invoice.seq] = foreign[invoice.seq]
        for each in bills.values():
            each.exchange = exchange_difference(tenant, each.invoices, each.foreign)
        positions = Position.of(tenant).filter(month=month, source=INVOICE_SOURCE)
        for provider, part, cents in positions.values_list("provider", "policy").annotate(Sum("posted_cents")):
            bill(provider).posted[str(part)] = cents
        if any(each.posted for each in bills.values()):
            entries = Entry.of(tenant).filter(ts__range=(first_day(month), last_day(month)))
            entries = entries.filter(position__in=positions.values("seq"))
            for provider, cents in entries.values_list("provider").annotate(Sum("amount_cents")):
                bill(provider).invoiced_in_month = cents
        step = Step.of(tenant).filter(adjustment=OuterRef("adjustment")).values("name")[:1]
        moves = Move.of(tenant).filter(month=month, position=None).annotate(step=Subquery(step))
        for provider, day, source, target, cents, name in moves.values_list(
            "provider", "ts", "from_account", "to_account", "amount_cents", "step"
        ):
            move = PlannedMove(None, month, provider, None, None, None, str(day), source, target, cents, step=name)
            _count(bill(provider), move)
    for move in planned:
        if move.position is None and move.month == month:
            _count(bill(move.provider), move)
    return [each for _, each in sorted(bills.items()) if _has_anything(each)]


def reconciliation(tenant: Tenant, provider: str, month: str, planned: Iterable[PlannedMove] = ()) -> Reconciliation:
    found = (each for each in reconciliations(tenant, month, planned) if each.provider == provider)
    return next(found, None) or Reconciliation(provider, month)


def _has_anything(bill: Reconciliation) -> bool:
    by_name = (*bill.posted.values(), *bill.accruals.values(), *bill.contracts.values())
    return any(
        (bill.metered, bill.invoices, bill.commitments, bill.settled, bill.drawn, bill.invoiced_in_month, *by_name)
    )


def _count(bill: Reconciliation, move: PlannedMove) -> None:
    """Its accounts say which figure it belongs to. The same move the other way takes it back."""
    in_month = move.ts[:7] <= bill.month
    if move.part in INVOICE_PARTS:
        bill.posted[str(move.part)] += move.amount_cents
        bill.invoiced_in_month += move.amount_cents if in_month else 0
        return
    sides = (move.from_account, move.to_account)
    for credit, debit, cents in ((*sides, move.amount_cents), (*sides[::-1], -move.amount_cents)):
        if credit == ACCRUED and in_month:
            bill.accruals[debit] += cents
        elif credit == CLEARING and debit == PAYABLE:
            bill.settled -= cents
        elif credit == CLEARING and debit == PREPAID:
            bill.drawn -= cents
        elif credit == CLEARING and (move.step or "").startswith("commitment "):  # Their account's code varies.
            bill.commitments += cents
        elif credit == CLEARING:
            bill.contracts[debit] += cents
