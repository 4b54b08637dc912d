"""Asking for settlements, prepaid credits and accruals: two-line entries on the adjustments chain."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from adjustments.models import Request
from adjustments.planning import REVERSING, PlannedMove, in_open_period, within
from adjustments.prepaid import prepaid_balances
from adjustments.requests import RequestState, waiting_about
from adjustments.services import submit
from adjustments.splits import parse_cents
from ledger.accounts import Chart, open_expired_credits
from ledger.models import ACCRUED, CLEARING, EXPIRED, PAYABLE, PREPAID, UNALLOCATED
from ledger.periods import Periods
from veritally.chains.writer import tenant_lock
from veritally.closing.invoices import parse_provider
from veritally.closing.reconciliation import reconciliation
from veritally.core.days import add_months, first_day, last_day, month_end_or_today, month_of, parse_day, parse_month
from veritally.core.errors import InvalidInput, Refused
from veritally.core.money import cents_text
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

Kind = Request.Kind
BILL_KINDS = (Kind.TRUE_UP, Kind.SETTLEMENT, Kind.DRAWDOWN)


@dataclass(frozen=True)
class NewEntry:
    """As it was typed. Each kind reads just the fields that it has."""

    kind: Request.Kind
    provider: str
    month: str = ""
    amount: str = ""
    day: str = ""
    account: str = ""


@dataclass(frozen=True)
class _Asked:
    tenant: Tenant
    provider: str
    month: str
    cents: int | None
    day: date
    account: str

    def move(self, debit: str, credit: str, cents: int, day: date | None = None) -> PlannedMove:
        ts = (day or self.day).isoformat()
        return PlannedMove(None, self.month, self.provider, None, None, None, ts, credit, debit, cents)

    @property
    def positive_cents(self) -> int:
        if self.cents is None or self.cents <= 0:
            raise InvalidInput("Give an amount above zero.")
        return self.cents


def request_entry(
    tenant: Tenant, actor: Actor, *, entry: NewEntry, reason: str, key: str | None = None
) -> RequestState:
    actor.require(Permission.PREPARE)
    with tenant_lock(tenant):
        if entry.kind == Kind.EXPIRY and not entry.account:
            open_expired_credits(tenant, actor)
        asked = _cleaned(tenant, entry)
        terms = {
            "provider": asked.provider,
            "month": asked.month,
            "amount": None if asked.cents is None else cents_text(asked.cents),
            "date": asked.day.isoformat() if entry.day.strip() else None,
            "to": asked.account or None,
        }

        def plan() -> list[PlannedMove]:
            return in_open_period(_PLANS[entry.kind](asked), Periods(tenant).lock())

        return submit(tenant, actor, kind=entry.kind, terms=terms, reason=reason, key=key, make_plan=plan)


def refuse_if_waiting(tenant: Tenant, provider: str, month: str) -> None:
    """Each of these is worked out from what the others have posted, so one bill has one waiting at a time."""
    if waiting := waiting_about(tenant, provider, month, BILL_KINDS):
        raise Refused(
            f"Request {waiting.seq}, a {waiting.kind} for {provider} in {month}, is waiting for approval. "
            "Decide on it first.",
            code="request_waiting",
        )


def _cleaned(tenant: Tenant, entry: NewEntry) -> _Asked:
    today = tenant.today()
    day = parse_day(entry.day) if entry.day.strip() else today
    if day > today:
        raise InvalidInput(f"The date cannot be after today, {today}.")
    month = month_of(day) if entry.kind in (Kind.TOP_UP, Kind.EXPIRY) else parse_month(entry.month)
    if month > month_of(day):
        raise InvalidInput(f"The month {month} has not begun on {day}.")
    account = ""
    if entry.kind in (Kind.EXPIRY, Kind.ACCRUAL):
        if entry.kind == Kind.ACCRUAL and not entry.account.strip():
            raise InvalidInput("Choose the expense account for the accrual.")
        account = Chart(tenant).expense(entry.account or EXPIRED).code
        if account == UNALLOCATED:
            raise InvalidInput("Choose the account that bears it: only metered spend can wait as unallocated.")
    cents = parse_cents(entry.amount) if entry.amount.strip() else None
    return _Asked(tenant, parse_provider(tenant, entry.provider), month, cents, day, account)


def _settlement(asked: _Asked) -> list[PlannedMove]:
    refuse_if_waiting(asked.tenant, asked.provider, asked.month)
    found = reconciliation(asked.tenant, asked.provider, asked.month)
    if not found.invoices:
        raise Refused(f"There is no invoice from {asked.provider} for {asked.month}.", code="no_invoice")
    cents = found.to_settle if asked.cents is None else asked.cents
    return [asked.move(CLEARING, PAYABLE, _capped(cents, found.to_settle, "of the invoice is left to settle"))]


def _top_up(asked: _Asked) -> list[PlannedMove]:
    return [asked.move(PREPAID, PAYABLE, asked.positive_cents)]


def _drawdown(asked: _Asked) -> list[PlannedMove]:
    refuse_if_waiting(asked.tenant, asked.provider, asked.month)
    found, balance = reconciliation(asked.tenant, asked.provider, asked.month), prepaid_balances(asked.tenant)
    if found.invoices and not (found.prepaid or found.drawn):
        raise Refused(
            "The invoice deducts no prepaid credits, so all of it is payable. If credits paid for it, void it and "
            "enter it again with what they paid as prepaid, and only the rest as its total."
        )
    if not balance[asked.provider] and found.to_draw > 0:
        raise Refused(f"There are no prepaid credits with {asked.provider}. Enter the top-up first.", code="overdrawn")
    cents = min(found.to_draw, balance[asked.provider]) if asked.cents is None else asked.cents
    cents = _capped(cents, found.to_draw, "of the month is left for prepaid credits to pay")
    return [asked.move(CLEARING, PREPAID, cents, month_end_or_today(asked.month, asked.tenant.today()))]


def _expiry(asked: _Asked) -> list[PlannedMove]:
    return [asked.move(asked.account, PREPAID, asked.positive_cents)]


def _accrual(asked: _Asked) -> list[PlannedMove]:
    cents, next_month = asked.positive_cents, first_day(add_months(asked.month, 1))
    return [
        asked.move(asked.account, ACCRUED, cents, last_day(asked.month)),
        asked.move(ACCRUED, asked.account, cents, next_month)._replace(part=REVERSING),
    ]


def _capped(cents: int, there: int, what: str) -> int:
    if not cents or not within(cents, there):
        left = f"{cents_text(there, grouped=True) if there else 'None'} {what}."
        raise Refused(
            f"Cannot post {cents_text(cents, grouped=True)}. {left}" if cents else left,
            code="more_than_remains",
            remaining=cents_text(there),
        )
    return cents


_PLANS: dict[Request.Kind, Callable[[_Asked], list[PlannedMove]]] = {
    Kind.SETTLEMENT: _settlement,
    Kind.TOP_UP: _top_up,
    Kind.DRAWDOWN: _drawdown,
    Kind.EXPIRY: _expiry,
    Kind.ACCRUAL: _accrual,
}
ENTRY_KINDS = tuple(_PLANS)
