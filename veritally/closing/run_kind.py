"""The kind of request that a month-end run is, and what would make a waiting one wrong.

Approval does not work the allocations out again. Usage that arrives meanwhile only adds to their sources, and the next
run takes it.
"""

from collections import Counter
from collections.abc import Sequence

from django.db.models import Sum

from adjustments.kinds.base import ASK_AGAIN, Plan, Terms, register
from adjustments.models import Move, Request, Step
from adjustments.planning import PlannedMove, at_month_end, within
from adjustments.position_balances import Selection, position_balances
from adjustments.requests import RequestState
from adjustments.steps import PlannedStep, sort_of
from ledger.models import Entry
from veritally.allocations.models import AllocationChange, DriverMonth
from veritally.allocations.standing import STEP_PREFIX, allocations
from veritally.closing import bill_steps, recurring
from veritally.closing.run import MONTH_END, plan_run, waiting_run
from veritally.closing.true_up import PostsTrueUps
from veritally.contracts import steps as contracts
from veritally.core.codings import account_of
from veritally.core.days import first_day
from veritally.core.errors import Refused
from veritally.core.money import cents_text
from veritally.tenants.models import Tenant


@register
class MonthEndKind(PostsTrueUps):
    name, has_steps = MONTH_END, True
    preview_differs = "The run’s journal is no longer the one you saw, so nothing was stored. Check it again."

    def describe(self, request: Request, currency: str) -> str:
        amount = cents_text(request.amount_cents, grouped=True)
        return f"a month-end run of {amount} {currency} for {request.terms['month']}"

    def plan(self, tenant: Tenant, terms: Terms) -> Plan:
        return plan_run(tenant, terms["month"]).plan

    def check_waiting(self, tenant: Tenant, waiting: Sequence[RequestState]) -> dict[int, Refused]:
        return {
            state.request.seq: Refused(f"{why} {ASK_AGAIN}", code="changed")
            for state in waiting
            if (why := _allocations_changed(tenant, state) or _spend_gone(tenant, state) or _overtaken(tenant, state))
        }

    def built_upon(self, tenant: Tenant, request: int) -> Refused | None:
        month = Request.of(tenant).defer("plan").get(seq=request).terms["month"]
        if (waiting := waiting_run(tenant, month)) and waiting.reverses != request:
            message = f"Request {waiting.seq}, about the run for {month}, is waiting for approval. Decide on it first."
            return Refused(message, code="request_waiting")
        return super().built_upon(tenant, request)

    def plan_reversal(self, tenant: Tenant, original: RequestState) -> Plan:
        return at_month_end(super().plan_reversal(tenant, original), tenant.today())


def _allocating(state: RequestState) -> list[PlannedStep]:
    return [step for step in state.steps if step.moves and step.name.startswith(STEP_PREFIX)]


def _allocations_changed(tenant: Tenant, state: RequestState) -> str | None:
    if not (steps := _allocating(state)):
        return None
    since, months = {"decision__gt": state.request.decision}, {move.month for step in steps for move in step.moves}
    changed = {f"{STEP_PREFIX}{change.number}" for change in AllocationChange.of(tenant).filter(**since)}
    drivers = set(DriverMonth.of(tenant).filter(month__lte=max(months), **since).values_list("name", flat=True))
    driven = {each.step for each in allocations(tenant) if each.driver in drivers}
    moved = Move.of(tenant).filter(month__in=months, **since).values("adjustment")
    posted = set(Step.of(tenant).filter(adjustment__in=moved).values_list("name", flat=True).distinct())
    for step in steps:
        if step.name in changed:
            return f"“{step.title}” has been changed or removed since the run was made."
        if step.name in driven:
            return f"The driver of “{step.title}” has new figures."
        if step.name in posted:
            return f"Another run has since posted “{step.title}” for the same spend."
    return None


def _spend_gone(tenant: Tenant, state: RequestState) -> str | None:
    """Only where a move or a refund has since taken from a source are its balances read."""
    taken, brought = Counter[tuple[int | None, str]](), Counter[tuple[int | None, str]]()
    plan = [move for step in _allocating(state) for move in step.moves]
    for move in plan:
        taken[move.position, move.from_account] += move.amount_cents
        brought[move.position, move.to_account] += move.amount_cents
    if not (months := tuple(sorted({move.month for move in plan}))):
        return None
    since, lowered = state.request.decision, Counter[tuple[int | None, str]]()
    moves = Move.of(tenant).filter(month__in=months, decision__gt=since, position__isnull=False)
    for position, source, target, cents in moves.values_list("position", "from_account", "to_account", "amount_cents"):
        lowered[position, source] += cents
        lowered[position, target] -= cents
    refunds = Entry.of(tenant).filter(ts__gte=first_day(months[0]), decision__gt=since, amount_cents__lt=0)
    for position, coding, cents in refunds.values_list("position", "account").annotate(Sum("amount_cents")):
        lowered[position, coding] -= cents * (taken[position, coding] > 0)
    at_risk = [place for place, cents in lowered.items() if cents * taken[place] > 0]
    for account in {account_of(coding) for _, coding in at_risk}:
        for balance in position_balances(tenant, Selection(account, months)):
            brought[balance.position, balance.coding] += balance.cents
    if short := [
        coding for position, coding in at_risk if not within(taken[position, coding], brought[position, coding])
    ]:
        return f"Some of this spend is no longer on {min(short)}: it has been moved or refunded since the run was made."
    return None


def _overtaken(tenant: Tenant, state: RequestState) -> str | None:
    """The other steps are quick to work out again. Each may post less than is due by now, but never more."""
    month, allocating = state.request.terms["month"], {step.name for step in _allocating(state)}
    asked = [step for step in state.steps if step.moves and step.name not in allocating]
    if not asked:
        return None
    so_far = [move for move in state.plan if sort_of(move.step) not in ("true-up", "drawdown")]
    steps = [
        *contracts.plan_steps(tenant, month, [move for move in so_far if move.step in allocating]),
        *recurring.plan_steps(tenant, month),
        *bill_steps.plan_steps(tenant, month, so_far),
    ]
    now = {step.name: step.moves for step in steps}
    for step in asked:
        due = _lines(now.get(step.name, ()))
        if not all(within(cents, due[line]) for line, cents in _lines(step.moves).items()):
            return f"The books have changed, and “{step.title}” is no longer due as it stands here."
    return None


def _lines(moves: Sequence[PlannedMove]) -> Counter[tuple[str | None, ...]]:
    cents = Counter[tuple[str | None, ...]]()
    for move in moves:
        cents[move.month, move.from_account, move.to_account, move.part] += move.amount_cents
    return cents
