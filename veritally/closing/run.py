"""The month-end run: working out its steps, and asking for them as one request."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from adjustments.models import Request
from adjustments.planning import PlannedMove, in_open_period, plan_digest
from adjustments.requests import RequestState, active_requests, pending, requests_about
from adjustments.services import submit
from adjustments.steps import PlannedStep, lines_json, steps_terms
from ledger.periods import Periods
from veritally.allocations import steps as allocations
from veritally.chains import engine
from veritally.chains.writer import tenant_lock
from veritally.closing import bill_steps, recurring
from veritally.contracts import steps as contracts
from veritally.core.days import month_of, parse_month
from veritally.core.errors import InvalidInput, Refused
from veritally.core.money import cents_text
from veritally.core.text import storable
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MONTH_END = "month-end"


@dataclass(frozen=True)
class Run:
    """What a run would post now."""

    month: str
    steps: list[PlannedStep]
    """Those that move something, or have something to say."""
    standing: bool
    """Whether an allocation, a contract, a commitment or a recurring accrual bears on the month."""
    failed: str | None = None
    """Why it could not be worked out."""

    @cached_property
    def plan(self) -> list[PlannedMove]:
        return [move for step in self.steps for move in step.moves]

    @cached_property
    def amount_cents(self) -> int:
        return sum(step.amount_cents for step in self.steps)

    @cached_property
    def digest(self) -> str:
        return plan_digest(self.plan)

    def as_json(self) -> dict[str, Any]:
        return {
            "month": self.month,
            "amount": cents_text(self.amount_cents),
            "lines": lines_json(self.plan),
            "steps": [step.as_json() for step in self.steps],
            "preview": self.digest,
        }


def plan_run(tenant: Tenant, month: str) -> Run:
    """It only reads, and takes no lock. Whatever would fall in a closed month is dated the first open day."""
    with engine.snapshot():
        steps = allocations.plan_steps(tenant, month, [])
        steps += contracts.plan_steps(tenant, month, _moves(steps))
        steps += recurring.plan_steps(tenant, month)
        standing = bool(steps)
        steps += bill_steps.plan_steps(tenant, month, _moves(steps))
        lock = Periods(tenant).lock()
    dated = [step._replace(moves=in_open_period(step.moves, lock)) for step in steps if step.moves or step.note]
    return Run(month, dated, standing)


def _moves(steps: list[PlannedStep]) -> list[PlannedMove]:
    return [move for step in steps for move in step.moves]


def cannot_run(tenant: Tenant, month: str) -> Refused | InvalidInput | None:
    if month > month_of(tenant.today()):
        return InvalidInput(f"{month} has not begun.", code="not_begun")
    if waiting := waiting_run(tenant, month):
        what = f"{'the reversal of ' if waiting.reverses else ''}a month-end run for {month}"
        return Refused(
            f"Request {waiting.seq}, {what}, is waiting for approval. Decide on it first.", code="request_waiting"
        )
    return None


def preview_run(tenant: Tenant, month: str) -> Run:
    month = parse_month(month)
    if refusal := cannot_run(tenant, month):
        raise refusal
    return plan_run(tenant, month)


def run_due(tenant: Tenant, month: str) -> Run:
    """For the checklist, which has to show whatever stops a run. It is empty while one waits."""
    if cannot_run(tenant, month):
        return Run(month, [], standing=False)
    try:
        return plan_run(tenant, month)
    except (InvalidInput, Refused) as error:
        step = PlannedStep(MONTH_END, "The run cannot be worked out", note=error.message)
        return Run(month, [step], standing=True, failed=error.message)


def post_run(
    tenant: Tenant, actor: Actor, *, month: str, reason: str = "", key: str | None = None, previewed: str | None = None
) -> RequestState | Run:
    """Post the run, or queue it for approval. With nothing to post it stores nothing, and gives the empty run."""
    actor.require(Permission.PREPARE)
    month = parse_month(month)
    asked: dict[str, Any] = {"kind": MONTH_END, "reason": reason.strip() or f"Month-end run for {month}", "key": key}
    with tenant_lock(tenant):
        if key and (earlier := Request.of(tenant).filter(key=storable(key).strip()).defer("plan").first()):
            return submit(tenant, actor, terms=earlier.terms | {"month": month}, **asked)
        run = preview_run(tenant, month)
        if not run.plan and previewed in (None, run.digest):
            return run
        contracts.prepare(tenant, actor, run.plan)
        terms = {"month": month} | steps_terms(run.steps)
        return submit(tenant, actor, terms=terms, previewed=previewed, plan=run.plan, **asked)


def waiting_run(tenant: Tenant, month: str) -> Request | None:
    """The month's run, or the reversal of one, that waits for approval."""
    waiting = (pending(tenant) & requests_about(tenant, [MONTH_END])).defer("plan").order_by("seq")
    return next((request for request in waiting if request.terms["month"] == month), None)


def posted_runs(tenant: Tenant, month: str) -> list[Request]:
    """Those that are not reversed, oldest first."""
    runs = active_requests(tenant, MONTH_END).exclude(seq__in=pending(tenant).values("seq")).defer("plan")
    return [request for request in runs.order_by("seq") if request.terms["month"] == month]
