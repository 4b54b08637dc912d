"""Entering, changing and ending contracts. Each is a request, and so obeys the tenant's rules of approval."""

import re
from dataclasses import dataclass
from datetime import date

from adjustments.kinds.base import Terms
from adjustments.models import Move
from adjustments.requests import RequestState
from adjustments.services import submit
from adjustments.splits import parse_cents
from ledger.accounts import Chart
from ledger.models import ROUNDING, UNALLOCATED, Position
from ledger.periods import Periods
from veritally.allocations.drivers import find_driver
from veritally.chains.writer import tenant_lock
from veritally.contracts.account import open_prepaid_account, prepaid_code
from veritally.contracts.commitments import standing_commitments
from veritally.contracts.contracts import Contract, find_contract
from veritally.contracts.kinds import CommitmentBalanceKind, CommitmentDeferralKind, ContractChangeKind, ContractKind
from veritally.contracts.postings import postings, used, used_by_month
from veritally.contracts.schedule import earned
from veritally.contracts.steps import months_text
from veritally.core.codings import account_of, applied
from veritally.core.days import add_months, first_day, month_of, months_between, parse_day, parse_month
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.money import cents_from_text, cents_text, smallest_cents
from veritally.core.text import quoted, required_text
from veritally.formats.providers import canonical_provider
from veritally.ingest.spellings import Spellings
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_MONTHS = 120
UNUSED = "unused"
"""As a refund: all that the days after the end had cost."""


@dataclass(frozen=True)
class NewContract:
    """As it was typed."""

    name: str
    provider: str
    amount: str
    start: str
    end: str
    to: str
    driver: str = ""
    seats: str = ""
    in_arrears: bool = False


@dataclass(frozen=True)
class Change:
    """As it was typed. None leaves a term as it is, and an empty driver or number of seats removes it."""

    from_month: str | None = None
    name: str | None = None
    amount: str | None = None
    end: str | None = None
    to: str | None = None
    driver: str | None = None
    seats: str | None = None


def add_contract(
    tenant: Tenant, actor: Actor, *, contract: NewContract, reason: str = "", key: str | None = None
) -> RequestState:
    actor.require(Permission.PREPARE)
    with tenant_lock(tenant):
        start = parse_day(contract.start)
        terms = {
            "provider": _provider(tenant, contract.provider),
            "start": str(start),
            "in_arrears": contract.in_arrears,
        }
        terms |= _read(tenant, start, **{name: getattr(contract, name) for name in _CHANGEABLE})
        terms |= {"month": month_of(start), "date": str(min(start, tenant.today()))}
        terms |= {"paid": "0.00" if contract.in_arrears else terms["amount"]}
        return _submit(tenant, actor, ContractKind.name, terms, reason, key)


def change_contract(
    tenant: Tenant, actor: Actor, *, contract: str | int, change: Change, reason: str, key: str | None = None
) -> RequestState:
    """Earlier months stay as they were. What is left of the amount is spread over the rest of the term."""
    actor.require(Permission.PREPARE)
    with tenant_lock(tenant):
        found = find_contract(tenant, contract)
        before = found.as_json()
        typed = {
            name: str(before[name] or "") if (new := getattr(change, name)) is None else new for name in _CHANGEABLE
        }
        after = _read(tenant, found.terms.start, **typed)
        if before | after == before:
            raise InvalidInput("That changes nothing in the contract.")
        first = parse_month(change.from_month) if change.from_month else min(next_month(found), after["end"][:7])
        day = max(found.terms.start, first_day(first))
        return _change(actor, found, after, max(first, month_of(found.terms.start)), day, reason, key)


def end_contract(
    tenant: Tenant,
    actor: Actor,
    *,
    contract: str | int,
    day: str,
    refund: str = "",
    reason: str,
    key: str | None = None,
) -> RequestState:
    """In arrears, the days after `day` are dropped. Paid ahead, what is not refunded is expensed in the last month."""
    actor.require(Permission.PREPARE)
    with tenant_lock(tenant):
        found, last = find_contract(tenant, contract), parse_day(day)
        terms = found.terms
        if not terms.start <= last < terms.end:
            raise InvalidInput(f"An early end is from {terms.start} on, and before {terms.end}.")
        cents = earned(found.schedule, terms.start, terms.end, last, smallest_cents(tenant.currency))
        if terms.in_arrears and refund.strip():
            raise InvalidInput("Nothing is paid ahead on a contract in arrears, so nothing can be refunded.")
        if not terms.in_arrears and refund.strip().casefold() != UNUSED:
            cents = terms.amount_cents - (_positive(tenant, refund, "refund") if refund.strip() else 0)
        return _change(actor, found, {"end": str(last), "amount": cents_text(cents)}, month_of(last), last, reason, key)


def enter_balance(
    tenant: Tenant, actor: Actor, *, commitment: str, amount: str, source: str = "", reason: str, key: str | None = None
) -> RequestState:
    """What was left of a commitment when its rows begin in these books. `source` bore its purchase, if one did."""
    actor.require(Permission.PREPARE)
    with tenant_lock(tenant):
        known = (each for each in standing_commitments(tenant, postings(tenant)) if each.months)
        if (found := next((each for each in known if each.id == commitment.strip()), None)) is None:
            raise NotFound(f"No imported bill has a commitment {quoted(commitment)}.", command="contract list")
        month, cents = min(found.months), _positive(tenant, amount, "amount")
        terms = {"commitment": found.id, "provider": found.provider, "month": month, "date": str(first_day(month))}
        terms |= {"paid": cents_text(cents)} | ({"from": _bearer(tenant, source, whole=True)} if source.strip() else {})
        kind = CommitmentDeferralKind if source.strip() else CommitmentBalanceKind
        return _submit(tenant, actor, kind.name, terms, reason, key)


def next_month(contract: Contract) -> str:
    """The first month that is open and later than all that are expensed."""
    by_month = used_by_month(postings(contract.tenant)[contract.step])
    after = [add_months(month, 1) for month, some in by_month.items() if used(some)]
    return max(month_of(contract.terms.start), Periods(contract.tenant).lock().first_open_day[:7], *after)


def consequence(tenant: Tenant, state: RequestState) -> str | None:
    """What whoever asked should know, beside the request's own journal."""
    terms, lock = state.request.terms, Periods(tenant).lock()
    if state.request.kind == ContractKind.name:
        closed = [month for month in months_between(terms["month"], terms["end"][:7]) if lock.covers(month)]
        twice = " If a true-up has booked those months' invoices already, reverse it." * terms["in_arrears"]
        said = f"It began in a closed month, so the run catches up {{}} on {lock.first_open_day}.{twice}"
        return said.format(months_text(closed)) if closed else None
    if state.request.kind == ContractChangeKind.name:
        left = cents_text(cents_from_text(terms["left"]), grouped=True)
        return f"That leaves {left} to expense in {months_text([terms['month'], terms['end'][:7]])}."
    return None


_CHANGEABLE = ("name", "amount", "end", "to", "driver", "seats")


def _read(tenant: Tenant, start: date, *, name: str, amount: str, end: str, to: str, driver: str, seats: str) -> Terms:
    name, last = required_text(name, "contract's name", 100), parse_day(end)
    if name.isdecimal():
        raise InvalidInput("A contract's name must be more than a number, since contracts are numbered.")
    if last < start:
        raise InvalidInput(f"The contract ends on {last}, before it starts on {start}.")
    if len(months_between(month_of(start), month_of(last))) > MAX_MONTHS + 1:
        raise InvalidInput(f"A contract runs for at most {MAX_MONTHS // 12} years. Check its days.")
    if seats.strip() and not re.fullmatch("[1-9][0-9]{0,8}", seats.strip()):
        raise InvalidInput(f"The seats are a whole number above zero, not {quoted(seats)}.")
    return {
        "name": name,
        "amount": cents_text(_positive(tenant, amount, "amount")),
        "end": str(last),
        "to": _bearer(tenant, to, whole=not driver.strip()),
        "driver": find_driver(tenant, driver) if driver.strip() else None,
        "seats": int(seats) if seats.strip() else None,
    }


def _change(
    actor: Actor, contract: Contract, changed: Terms, first: str, day: date, reason: str, key: str | None
) -> RequestState:
    tenant, before = contract.tenant, contract.terms
    terms = contract.as_json() | changed
    if first > terms["end"][:7]:
        raise InvalidInput(f"The contract ends on {terms['end']}, so it cannot change from {first}.")
    cents, earlier = cents_from_text(terms["amount"]), sum(c for m, c in contract.schedule.items() if m < first)
    if cents < earlier:
        raise Refused(
            f"The months before {first} have taken {cents_text(earlier, grouped=True)}, so the contract cannot come "
            f"to {cents_text(cents, grouped=True)} in all.",
            code="more_than_remains",
        )
    difference = cents_text(cents - before.amount_cents)
    terms |= {"version": before.seq, "month": first, "date": str(min(day, tenant.today())), "difference": difference}
    terms |= {"paid": "0.00" if before.in_arrears else difference, "left": cents_text(cents - earlier)}
    return _submit(tenant, actor, ContractChangeKind.name, terms, reason, key)


def _submit(tenant: Tenant, actor: Actor, kind: str, terms: Terms, reason: str, key: str | None) -> RequestState:
    if not terms.get("in_arrears"):
        open_prepaid_account(tenant, actor)
    reason = reason.strip() or terms.get("name") or terms["commitment"]
    return submit(tenant, actor, kind=kind, terms=terms, reason=reason, key=key)


def _positive(tenant: Tenant, text: str, what: str) -> int:
    if (cents := parse_cents(text, tenant.currency)) <= 0:
        raise InvalidInput(f"The {what} must be above zero.")
    return cents


def _bearer(tenant: Tenant, text: str, *, whole: bool) -> str:
    """Unless it must be `whole`, a driver may give it its required values."""
    chart = Chart(tenant)
    coding = applied(chart.pattern(required_text(text, "account"), assets=True))
    if account_of(coding) in (UNALLOCATED, ROUNDING, prepaid_code(tenant)):
        raise InvalidInput(f"{chart.label(coding)} cannot bear a contract. Choose the account of its cost.")
    return chart.complete(coding) if whole or not account_of(coding) else coding


def _provider(tenant: Tenant, text: str) -> str:
    name = canonical_provider(required_text(text, "provider"))
    filed = (model.of(tenant).filter(provider=name).exists() for model in (Position, Move))
    return name if any(filed) else Spellings(tenant).of(name)
