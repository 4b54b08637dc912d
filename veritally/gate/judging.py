"""What the policy says about one call."""

from dataclasses import dataclass
from datetime import datetime

from veritally.core.days import month_of
from veritally.core.money import NANOS_PER_CENT, cents_text, nanos_text
from veritally.core.text import quoted
from veritally.gate.budgets import BudgetUse, budget_use
from veritally.gate.models import Answer, Verdict
from veritally.policies.limits import Limits, Scope
from veritally.tenants.models import Tenant


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    budgets: list[BudgetUse]
    """Those that cover the call, before it."""


def judge(tenant: Tenant, limits: Limits, call: Answer, now: str) -> Judgement:
    """The model is tried first, then the budgets, then the threshold: nobody is asked to approve what is denied."""
    covering = [b for b in limits.budgets if b.scope == Scope.TENANT or b.is_for(getattr(call, b.scope))]
    month = month_of(datetime.fromisoformat(now).astimezone(tenant.zone).date())
    uses, estimate = budget_use(tenant, covering, month, now), call.estimate_nanos
    if not limits.allows(call.model):
        return Judgement(Verdict.DENY, f"The model {quoted(call.model)} is not among those allowed.", uses)
    tightest = min(uses, key=lambda use: use.left_nanos, default=None)
    # An estimate of zero does not open a budget that is used up.
    if tightest and max(estimate, 1) > tightest.left_nanos:
        left = nanos_text(tightest.left_nanos) if tightest.left_nanos > 0 else "nothing"
        reason = (
            f"The budget of {cents_text(tightest.budget.cents, grouped=True)} for {tightest.budget.subject} "
            f"has {left} left this month, and the estimate is {nanos_text(estimate)}."
        )
        return Judgement(Verdict.DENY, reason, uses)
    if limits.threshold_cents is not None and estimate > limits.threshold_cents * NANOS_PER_CENT:
        threshold = cents_text(limits.threshold_cents, grouped=True)
        reason = f"The estimate of {nanos_text(estimate)} is above the approval threshold of {threshold}."
        return Judgement(Verdict.NEEDS_APPROVAL, reason, uses)
    return Judgement(Verdict.ALLOW, "It fits every budget that covers it." if uses else "No budget covers it.", uses)
