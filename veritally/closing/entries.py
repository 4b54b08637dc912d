"""Settlements, prepaid credits and accruals: requests for two-line entries on the adjustments chain."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from adjustments.kinds.base import ASK_AGAIN, Plan, RequestKind, Terms, kind_named, register
from adjustments.planning import REVERSING, PlannedMove, within
from adjustments.prepaid import prepaid_balances
from adjustments.requests import RequestState
from adjustments.services import submit
from adjustments.splits import parse_cents
from ledger.accounts import Chart, open_expired_credits
from ledger.models import ACCRUED, CLEARING, PAYABLE, PREPAID, UNALLOCATED
from ledger.periods import Periods
from veritally.chains.writer import tenant_lock
from veritally.closing.accruals import released_since
from veritally.closing.invoices import parse_provider
from veritally.closing.reconciliation import Reconciliation, reconciliation, reconciliations
from veritally.closing.waiting import refuse_if_waiting
from veritally.contracts.steps import due_in_clearing, plan_steps
from veritally.core.codings import account_of
from veritally.core.days import add_months, first_day, last_day, month_end_or_today, month_of, parse_day, parse_month
from veritally.core.errors import InvalidInput, Refused
from veritally.core.money import cents_from_text, cents_text
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission


@dataclass(frozen=True)
class NewEntry:
    """As it was typed. Each kind reads just the fields that it has."""

    kind: str
    provider: str
    month: str = ""
    amount: str = ""
    day: str = ""
    account: str = ""


def request_entry(
    tenant: Tenant, actor: Actor, *, entry: NewEntry, reason: str, key: str | None = None
) -> RequestState:
    actor.require(Permission.PREPARE)
    with tenant_lock(tenant):
        if not isinstance(kind := kind_named(entry.kind), EntryKind):
            raise TypeError(f"not a kind of entry: {entry.kind}")
        terms = kind.terms(tenant, actor, entry)
        return submit(tenant, actor, kind=entry.kind, terms=terms, reason=reason, key=key)


def expected_bills(tenant: Tenant, month: str) -> list[Reconciliation]:
    """With the contracts and commitments that the run has yet to post, since invoices are entered before it."""
    return reconciliations(tenant, month, [move for step in plan_steps(tenant, month) for move in step.moves])


def contracts_unposted(tenant: Tenant, provider: str, month: str) -> Refused | None:
    """Until the run has posted them they look like a difference, which would then be booked twice."""
    if not (cents := due_in_clearing(tenant, month)[provider]):
        return None
    message = f"{cents_text(abs(cents), grouped=True)} of contracts and commitments is not posted yet."
    return Refused(f"{message} Run the month end first.", code="run_first", command="month-end")


class BillKind(RequestKind):
    """It is worked out from where a provider's month stands, which may change while it waits."""

    def moves(self, tenant: Tenant, terms: Terms) -> Plan:
        """What the terms come to now. It may refuse."""
        raise NotImplementedError

    def plan(self, tenant: Tenant, terms: Terms) -> Plan:
        refuse_if_waiting(tenant, terms["provider"], terms["month"])
        return self.moves(tenant, terms)

    def ask_again(self, tenant: Tenant, state: RequestState) -> None:
        """Refuse as a new request for the same would be refused."""
        self.moves(tenant, state.request.terms | {"amount": cents_text(state.plan[0].amount_cents)})

    def check_waiting(self, tenant: Tenant, waiting: Sequence[RequestState]) -> dict[int, Refused]:
        found = {}
        for state in waiting:
            try:
                self.ask_again(tenant, state)
            except Refused as refusal:
                found[state.request.seq] = Refused(f"{refusal.message} {ASK_AGAIN}", code=refusal.code)
        return found


class EntryKind(RequestKind):
    has_month = True
    """Otherwise it belongs to the month of its date."""

    def account(self, tenant: Tenant, actor: Actor, typed: str) -> str | None:
        """The coding that bears it, if this kind has one."""
        return None

    def terms(self, tenant: Tenant, actor: Actor, entry: NewEntry) -> Terms:
        today = tenant.today()
        day = parse_day(entry.day) if entry.day.strip() else today
        if day > today:
            raise InvalidInput(f"The date cannot be after today, {today}.")
        month = parse_month(entry.month) if self.has_month else month_of(day)
        if month > month_of(day):
            raise InvalidInput(f"The month {month} has not begun on {day}.")
        if (account := self.account(tenant, actor, entry.account)) and account_of(account) == UNALLOCATED:
            raise InvalidInput("Choose the account that bears it: only metered spend can wait as unallocated.")
        amount = cents_text(parse_cents(entry.amount, tenant.currency)) if entry.amount.strip() else None
        terms = {"provider": parse_provider(tenant, entry.provider), "month": month, "amount": amount}
        return terms | {"date": day.isoformat() if entry.day.strip() else None, "to": account}


@register
class SettlementKind(BillKind, EntryKind):
    name, mirrored = "settlement", True

    def moves(self, tenant: Tenant, terms: Terms) -> Plan:
        provider, month = terms["provider"], terms["month"]
        found = reconciliation(tenant, provider, month)
        if not found.invoices:
            raise Refused(f"There is no invoice from {provider} for {month}.", code="no_invoice")
        cents = _capped(_cents(terms, found.to_settle), found.to_settle, "of the invoice is left to settle")
        return [_move(terms, CLEARING, PAYABLE, cents, terms["date"] or tenant.today())]


@register
class TopUpKind(EntryKind):
    name, mirrored, has_month = "top-up", True, False

    def plan(self, tenant: Tenant, terms: Terms) -> Plan:
        return [_move(terms, PREPAID, PAYABLE, _positive_cents(terms), terms["date"] or tenant.today())]


@register
class DrawdownKind(BillKind, EntryKind):
    name = "drawdown"

    def moves(self, tenant: Tenant, terms: Terms) -> Plan:
        provider, month = terms["provider"], terms["month"]
        if refusal := contracts_unposted(tenant, provider, month):
            raise refusal
        found, balance = reconciliation(tenant, provider, month), prepaid_balances(tenant)[provider]
        if found.invoices and not (found.prepaid or found.drawn):
            raise Refused(
                "The invoice deducts no prepaid credits, so all of it is payable. If credits paid for it, void it and "
                "enter it again with what they paid as prepaid, and only the rest as its total."
            )
        if not balance and found.to_draw > 0:
            raise Refused(f"There are no prepaid credits with {provider}. Enter the top-up first.", code="overdrawn")
        cents = _cents(terms, min(found.to_draw, balance))
        cents = _capped(cents, found.to_draw, "of the month is left for prepaid credits to pay")
        return [_move(terms, CLEARING, PREPAID, cents, month_end_or_today(month, tenant.today()))]


@register
class ExpiryKind(EntryKind):
    name, has_month = "expiry", False

    def account(self, tenant: Tenant, actor: Actor, typed: str) -> str:
        """A coding that leaves out the account, such as `/SALES`, is on the usual one."""
        usual = "" if account_of(typed).strip() else open_expired_credits(tenant, actor).code
        return Chart(tenant).coding(usual + typed.strip())

    def plan(self, tenant: Tenant, terms: Terms) -> Plan:
        return [_move(terms, terms["to"], PREPAID, _positive_cents(terms), terms["date"] or tenant.today())]


@register
class AccrualKind(EntryKind):
    name = "accrual"

    def account(self, tenant: Tenant, actor: Actor, typed: str) -> str:
        if not typed.strip():
            raise InvalidInput("Choose the expense account for the accrual.")
        return Chart(tenant).coding(typed, assets=True)

    def plan(self, tenant: Tenant, terms: Terms) -> Plan:
        cents, month = _positive_cents(terms), terms["month"]
        return [
            _move(terms, terms["to"], ACCRUED, cents, last_day(month)),
            _move(terms, ACCRUED, terms["to"], cents, first_day(add_months(month, 1)))._replace(part=REVERSING),
        ]

    def check(self, tenant: Tenant, terms: Terms, plan: Plan) -> Refused | None:
        if Periods(tenant).lock().covers(terms["month"]):
            return Refused(f"{terms['month']} is closed, so nothing can be accrued in it.", code="closed")
        return None

    def built_upon(self, tenant: Tenant, request: int) -> Refused | None:
        return released_since(tenant, request)


def _move(terms: Terms, debit: str, credit: str, cents: int, day: date | str) -> PlannedMove:
    return PlannedMove(None, terms["month"], terms["provider"], None, None, None, str(day), credit, debit, cents)


def _cents(terms: Terms, default: int) -> int:
    return default if terms["amount"] is None else cents_from_text(terms["amount"])


def _positive_cents(terms: Terms) -> int:
    if (cents := _cents(terms, 0)) <= 0:
        raise InvalidInput("Give an amount above zero.")
    return cents


def _capped(cents: int, there: int, what: str) -> int:
    if not cents or not within(cents, there):
        left = f"{cents_text(there, grouped=True) if there else 'None'} {what}."
        raise Refused(
            f"Cannot post {cents_text(cents, grouped=True)}. {left}" if cents else left,
            code="more_than_remains",
            remaining=cents_text(there),
        )
    return cents
