"""The month-end run's steps for contracts and commitments: what their schedules call for, less what is posted."""

from collections import Counter
from collections.abc import Sequence

from adjustments.planning import PlannedMove, in_open_period
from adjustments.steps import PlannedStep
from ledger.accounts import Chart
from ledger.models import CLEARING
from ledger.periods import Lock, Periods
from veritally.contracts.account import open_prepaid_account, prepaid_code
from veritally.contracts.commitments import Commitment, Month, standing_commitments
from veritally.contracts.contracts import Contract, standing_contracts
from veritally.contracts.postings import COMMITMENT, Posting, paid, postings, used, used_by_month
from veritally.core.days import month_end_or_today
from veritally.core.money import cents_text
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor


def plan_steps(tenant: Tenant, month: str, so_far: Sequence[PlannedMove] = ()) -> list[PlannedStep]:
    """Those with something due through the month, or something to say. No earlier step bears on them."""
    posted = postings(tenant)
    contracts, commitments = standing_contracts(tenant), standing_commitments(tenant, posted)
    if not (contracts or commitments):
        return []
    planner = _Planner(tenant, month, Periods(tenant).lock())
    steps = [planner.contract(each, posted[each.step]) for each in contracts]
    steps += [planner.commitment(each, posted[each.step]) for each in commitments]
    return [step for step in steps if step.moves or step.note]


def prepare(tenant: Tenant, actor: Actor, plan: Sequence[PlannedMove]) -> None:
    """Before a run is submitted: a commitment may be the first to use the prepaid account."""
    if any((move.step or "").startswith(COMMITMENT) for move in plan):
        open_prepaid_account(tenant, actor)


def due_in_clearing(tenant: Tenant, month: str) -> Counter[str]:
    """What the run has yet to add to each provider's bill for the month."""
    cents = Counter[str]()
    for move in (move for step in plan_steps(tenant, month) for move in step.moves if move.month == month):
        cents[move.provider] += move.amount_cents * ((move.from_account == CLEARING) - (move.to_account == CLEARING))
    return cents


def months_text(months: Sequence[str]) -> str:
    return min(months) if min(months) == max(months) else f"{min(months)} to {max(months)}"


class _Planner:
    def __init__(self, tenant: Tenant, through: str, lock: Lock) -> None:
        self._through, self._lock, self._today = through, lock, tenant.today()
        self._chart, self._prepaid = Chart(tenant), prepaid_code(tenant)

    def contract(self, contract: Contract, posted: Sequence[Posting]) -> PlannedStep:
        terms, by_month = contract.terms, used_by_month(posted)
        source = CLEARING if terms.in_arrears else self._prepaid
        moves, unsplit = list[PlannedMove](), dict[tuple[str, bool], list[str]]()
        for month in sorted(month for month in {*contract.schedule, *by_month} if month <= self._through):
            if self._is_done(contract, month, by_month[month]):
                continue
            split = contract.split(self._chart, month)
            if split.note:
                unsplit.setdefault((split.note, split.waits), []).append(month)
            if not split.waits:
                due = Counter(split.cents)
                due.subtract(_by_coding(by_month[month]))
                moves += [self._move(month, terms.provider, source, to, cents) for to, cents in due.items()]
        notes = [
            f"{why}, so {months_text(months)} "
            + ("waits." if waits else f"is all on {contract.terms_in(months[0]).target}.")
            for (why, waits), months in unsplit.items()
        ]
        return self._step(contract.step, f"Contract: {terms.name}", moves, " ".join(notes) or None)

    def _is_done(self, contract: Contract, month: str, posted: Sequence[Posting]) -> bool:
        """A month keeps its split, unless it is open and its terms have changed or its driver had no figures."""
        standing, terms = _by_coding(posted), contract.terms_in(month)
        if sum(standing.values()) != contract.schedule.get(month, 0):
            return False
        if self._lock.covers(month) or not standing:
            return True
        if [*standing] == [terms.target]:
            return not terms.driver
        return bool(terms.driver) and contract.recoded(month) < posted[-1].decision

    def commitment(self, commitment: Commitment, posted: Sequence[Posting]) -> PlannedStep:
        posted = [each for each in posted if CLEARING in (each.debit, each.credit)]
        held, moves = commitment.has_purchase(self._through), list[PlannedMove]()
        for month in sorted(m for m in {*commitment.months, *(each.month for each in posted)} if m <= self._through):
            wanted = commitment.months.get(month, Month()) if held else Month()
            there = [each for each in posted if each.month == month]
            moves += [
                self._move(month, commitment.provider, CLEARING, self._prepaid, wanted.purchased - paid(there)),
                self._move(month, commitment.provider, self._prepaid, CLEARING, wanted.used - used(there)),
            ]
        return self._step(commitment.step, f"Commitment: {commitment.id}", moves, self._doubt(commitment))

    def _doubt(self, commitment: Commitment) -> str | None:
        month, balance = self._through, commitment.balance(self._through)
        amount = cents_text(abs(balance), grouped=True)
        remedy = (
            "Import the bill with its purchase, and accept that row if it is held. If the purchase came before these "
            "books, or was booked as spend, enter what was left of it under Contracts."
        )
        if commitment.lacks_rate:
            return f"Its purchase is in {commitment.lacks_rate}, and waits for an exchange rate."
        if balance < 0 and not commitment.has_purchase(month):
            return f"{amount} of its use is booked as spend, but its purchase is not held as prepaid. {remedy}"
        if balance < 0 and month in commitment.months:
            return f"Its use is {amount} more than its purchases, so its prepaid balance is below zero. {remedy}"
        if balance > 0 and month not in commitment.months and any(each < month for each in commitment.months):
            return f"{amount} is still prepaid, and no use is booked in {month}. Import that bill, with its service."
        return None

    def _move(self, month: str, provider: str, credit: str, debit: str, cents: int) -> PlannedMove:
        day = month_end_or_today(month, self._today).isoformat()
        return PlannedMove(None, month, provider, None, None, None, day, credit, debit, cents)

    def _step(self, name: str, title: str, planned: Sequence[PlannedMove], note: str | None) -> PlannedStep:
        moves = [move._replace(step=name) for move in planned if move.amount_cents]
        if closed := [move.month for move in moves if self._lock.covers(move.month)]:
            title += f", catching up {months_text(closed)} (closed) on {self._lock.first_open_day}"
        return PlannedStep(name, title, in_open_period(moves, self._lock), note)


def _by_coding(posted: Sequence[Posting]) -> dict[str, int]:
    cents = Counter[str]()
    for each in posted:
        cents[each.debit] += each.cents
    return {coding: total for coding, total in cents.items() if total}
