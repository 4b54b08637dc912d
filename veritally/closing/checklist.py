"""What should be true of a month before it is closed."""

from dataclasses import dataclass

from adjustments.models import Move
from adjustments.position_balances import Selection, position_balances
from adjustments.requests import pending, request_states
from ledger.metering import unswept
from ledger.models import UNALLOCATED
from ledger.periods import Periods
from veritally.closing.models import Invoice
from veritally.closing.reconciliation import Reconciliation, reconciliations
from veritally.core.days import first_day, last_day, month_of
from veritally.core.money import cents_text
from veritally.core.text import counted
from veritally.ingest.history import open_held_rows
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import trial_balance
from veritally.reports.queries.late import late_entries
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader

CHAINS = "chains"
TITLES = {
    CHAINS: "Chains verify",
    "rounding": "Rounding swept",
    "approvals": "No approvals waiting",
    "held": "Nothing held",
    "unallocated": "Unallocated cleared",
    "invoices": "Invoices reconciled",
}


@dataclass(frozen=True)
class Item:
    name: str
    done: bool
    detail: str
    waiver: str | None = None

    @property
    def title(self) -> str:
        return TITLES[self.name]

    @property
    def state(self) -> str:
        return "done" if self.done else "waived" if self.waiver else "open"


def checklist(tenant: Tenant, month: str, chains: Item) -> list[Item]:
    """`chains` is the caller's, since a close walks them in full and a page cannot."""
    return [chains, *(check(tenant, month) for check in (_rounding, _approvals, _held, _unallocated, _invoices))]


def _rounding(tenant: Tenant, month: str) -> Item:
    due = [cents for _, usage_month, cents in unswept(tenant) if usage_month <= month]
    detail = f"Closing posts {cents_text(sum(due))} of rounding first." if due else "No rounding is left to post."
    return Item("rounding", True, detail)


def _approvals(tenant: Tenant, month: str) -> Item:
    waiting = [
        str(state.request.seq)
        for state in request_states(tenant, pending(tenant).order_by("seq"))
        if not state.plan or min(move.ts for move in state.plan)[:7] <= month
    ]
    if not waiting:
        return Item("approvals", True, "No request for this month is waiting.")
    return Item("approvals", False, f"{counted(len(waiting), 'request is', 'requests are')} waiting: {_some(waiting)}.")


def _held(tenant: Tenant, month: str) -> Item:
    rows = open_held_rows(tenant).filter(day__lte=last_day(month)).count()
    detail = f"{counted(rows, 'row is', 'rows are')} held, and not in the books." if rows else "No row is held."
    return Item("held", not rows, detail)


def _unallocated(tenant: Tenant, month: str) -> Item:
    [balance] = trial_balance(Reader.unrestricted(tenant), Filters(end=last_day(month), account=UNALLOCATED))
    if balance.closing:
        amount = cents_text(balance.closing, grouped=True)
        return Item("unallocated", False, f"{amount} is on {balance.label} at the month's end.")
    if position_balances(tenant, Selection(UNALLOCATED, (month,))):
        return Item("unallocated", False, f"{balance.label} nets to zero, but still holds charges and refunds.")
    return Item("unallocated", True, f"Nothing is on {balance.label}.")


def _invoices(tenant: Tenant, month: str) -> Item:
    found = [*open_earlier_bills(tenant, month), *reconciliations(tenant, month)]
    if faults := [f"{each.provider}, {each.month}: {each.fault}" for each in found if each.fault]:
        return Item("invoices", False, f"{_some(faults, '; ')}.")
    return Item("invoices", True, "Every provider's month is invoiced, prepaid or accrued.")


def open_earlier_bills(tenant: Tenant, month: str) -> list[Reconciliation]:
    """Those of earlier months that have changed since the latest close. What that close waived stays waived."""
    since = getattr(Periods(tenant).latest, "decision", 0)
    late = late_entries(Reader.unrestricted(tenant), Filters(first_day(month), last_day(month))).values_list(
        "provider", "usage_day"
    )
    touched = {(provider, month_of(day)) for provider, day in late.distinct()}
    for rows in (Invoice.of(tenant), Move.of(tenant).filter(position=None)):
        touched.update(rows.filter(decision__gt=since).values_list("provider", "month"))
    return [
        each
        for earlier in sorted({earlier for _, earlier in touched if earlier < month})
        for each in reconciliations(tenant, earlier)
        if (each.provider, earlier) in touched and each.fault
    ]


def _some(texts: list[str], separator: str = ", ") -> str:
    return separator.join(texts[:10]) + (f"{separator}and {len(texts) - 10:,} more" if texts[10:] else "")
