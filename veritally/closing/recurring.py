"""Recurring accruals: costs that the month-end run accrues in each month whose invoice has not come."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any

from adjustments.planning import REVERSING, PlannedMove
from adjustments.splits import parse_cents
from adjustments.steps import PlannedStep, moves_of_step
from ledger.accounts import Chart
from ledger.models import ACCRUED, UNALLOCATED
from ledger.periods import Periods
from veritally.closing.invoices import parse_provider
from veritally.closing.models import RecurringAccrual
from veritally.closing.reconciliation import Reconciliation, reconciliations
from veritally.core.codings import account_of
from veritally.core.days import add_months, first_day, last_day, parse_month
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.money import cents_text
from veritally.core.text import required_text
from veritally.decisions.services import Recording, recording
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission


@dataclass(frozen=True)
class Recurring:
    """One as it stands, with its latest end."""

    seq: int
    provider: str
    account: str
    amount_cents: int
    first_month: str
    last_month: str | None

    @property
    def step(self) -> str:
        return f"accrual {self.seq}"

    def covers(self, month: str) -> bool:
        return self.first_month <= month <= (self.last_month or month)

    def as_json(self) -> dict[str, Any]:
        facts = {"accrual": self.seq, "provider": self.provider, "amount": cents_text(self.amount_cents)}
        return facts | {"to": self.account, "from": self.first_month, "until": self.last_month}


def recurring_accruals(tenant: Tenant) -> list[Recurring]:
    found = {}
    for row in RecurringAccrual.of(tenant).order_by("seq"):
        seq = row.ends or row.seq
        found[seq] = Recurring(seq, row.provider, row.account, row.amount_cents, row.first_month, row.last_month)
    return list(found.values())


def add_recurring(
    tenant: Tenant, actor: Actor, *, provider: str, amount: str, account: str, first_month: str, last_month: str = ""
) -> Recurring:
    """It posts nothing by itself: each month's accrual is approved with that month's run."""
    actor.require(Permission.PREPARE)
    if (cents := parse_cents(required_text(amount, "amount"), tenant.currency)) <= 0:
        raise InvalidInput("Give an amount above zero.")
    first, last = parse_month(first_month), parse_month(last_month) if last_month.strip() else None
    if last and last < first:
        raise InvalidInput(f"Its last month, {last}, is before its first, {first}.")
    with recording(tenant, actor, "recurring.add") as write:
        coding = Chart(tenant).coding(required_text(account, "account"))
        if account_of(coding) == UNALLOCATED:
            raise InvalidInput("Choose the account that bears it: only metered spend can wait as unallocated.")
        new = Recurring(write.next_seq(RecurringAccrual), parse_provider(tenant, provider), coding, cents, first, last)
        for other in recurring_accruals(tenant):
            if (other.provider, other.account) == (new.provider, coding) and _share_a_month(other, new):
                raise Refused(
                    f"Recurring accrual {other.seq} already accrues {new.provider} on {coding} in some of these "
                    "months. End it first.",
                    code="overlaps",
                )
        return _store(write, new, ends=None)


def end_recurring(tenant: Tenant, actor: Actor, *, seq: int, last_month: str) -> Recurring:
    """What runs have accrued stays. A month before its first ends it altogether."""
    actor.require(Permission.PREPARE)
    last = parse_month(last_month)
    with recording(tenant, actor, "recurring.end") as write:
        found = next((each for each in recurring_accruals(tenant) if each.seq == seq), None)
        if found is None:
            raise NotFound(f"There is no recurring accrual {seq}.")
        if found.last_month and found.last_month <= last:
            raise Refused(f"Recurring accrual {seq} already ends with {found.last_month}.", code="already_ended")
        return _store(write, replace(found, last_month=last), ends=seq)


def _share_a_month(one: Recurring, other: Recurring) -> bool:
    month = max(one.first_month, other.first_month)
    return one.covers(month) and other.covers(month)


def _store(write: Recording, accrual: Recurring, *, ends: int | None) -> Recurring:
    terms = {name: value for name, value in asdict(accrual).items() if name != "seq"}
    write.add(RecurringAccrual, [terms | {"ends": ends, "made_by": write.actor.label, "made_at": write.now}])
    write.inputs = accrual.as_json()
    return accrual


def plan_steps(tenant: Tenant, month: str) -> list[PlannedStep]:
    in_force = [each for each in recurring_accruals(tenant) if each.covers(month)]
    if not in_force or Periods(tenant).lock().covers(month):
        return []
    bills, before = _bills(tenant, month), _bills(tenant, add_months(month, -1))
    standing, of_provider = {each: _standing(tenant, each, month) for each in in_force}, Counter[str]()
    for each, cents in standing.items():
        of_provider[each.provider] += cents
    steps, chart = [], Chart(tenant)
    for each in in_force:
        bill = bills.get(each.provider) or Reconciliation(each.provider, month)
        step = PlannedStep(each.step, f"Accrual: {each.provider}")
        if bill.invoices or standing[each]:
            steps.append(step)
        elif other := bill.accrued - of_provider[each.provider]:
            steps.append(step._replace(note=f"{cents_text(other, grouped=True)} is accrued for this month already."))
        elif lacking := chart.lacking(each.account):
            note = (
                f"{chart.label(each.account)} needs a value for {lacking[0].name}. End this accrual, and add it anew."
            )
            steps.append(step._replace(note=note))
        else:
            steps.append(step._replace(moves=_moves(each, month), note=_still_missing(before.get(each.provider))))
    return steps


def _bills(tenant: Tenant, month: str) -> dict[str, Reconciliation]:
    return {bill.provider: bill for bill in reconciliations(tenant, month)}


def _standing(tenant: Tenant, accrual: Recurring, month: str) -> int:
    moves = moves_of_step(tenant, accrual.step).filter(month=month, ts__lte=last_day(month))
    return sum(move.amount_cents * (1 if move.from_account == ACCRUED else -1) for move in moves)


def _moves(accrual: Recurring, month: str) -> list[PlannedMove]:
    end, start = last_day(month).isoformat(), first_day(add_months(month, 1)).isoformat()
    coding, cents = accrual.account, accrual.amount_cents
    move = PlannedMove(None, month, accrual.provider, None, None, None, end, ACCRUED, coding, cents, step=accrual.step)
    return [move, move._replace(ts=start, from_account=coding, to_account=ACCRUED, part=REVERSING)]


def _still_missing(before: Reconciliation | None) -> str | None:
    if not (before and before.awaits_invoice):
        return None
    return (
        f"The invoice for {before.month} has not come either, and its accrual of "
        f"{cents_text(before.awaits_invoice, grouped=True)} reverses in this month. Enter that invoice, or accrue it "
        "again by hand once this run is posted."
    )
