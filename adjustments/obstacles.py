"""Why a waiting request can no longer post. Approval refuses it, and the inbox flags it, by these same tests."""

from collections.abc import Iterable, Sequence
from typing import Any

from adjustments.models import Request
from adjustments.planning import PlannedMove, from_json, still_there
from adjustments.position_balances import position_balances_of_each
from adjustments.prepaid import overdrawn
from adjustments.requests import PENDING, RequestState, find_request
from adjustments.reversals import built_upon, moved_on, plan_reversal
from ledger.accounts import Chart
from ledger.metering import TRUE_UP, invoiced, metered_in
from ledger.periods import Periods
from veritally.core.errors import Refused
from veritally.core.money import cents_from_text
from veritally.tenants.models import Tenant

_AGAIN = "Reject the request, and make a new one."


def obstacles(tenant: Tenant, states: Iterable[RequestState]) -> dict[int, Refused]:
    """The refusal that approval would meet, by request, for those of these that wait and cannot post."""
    waiting = [state for state in states if state.status == PENDING]
    reversals = {s.request.reverses: s.request.seq for s in waiting if s.request.reverses is not None}
    found = {reversals[request]: refusal for request, refusal in moved_on(tenant, reversals).items()}
    if moving := [state for state in waiting if state.reclassifies]:
        chart, selections = Chart(tenant), [from_json(state.request.terms).selection for state in moving]
        for state, selection, held in zip(
            moving, selections, position_balances_of_each(tenant, selections), strict=True
        ):
            if not still_there(state.plan, held):
                found[state.request.seq] = Refused(
                    f"Some of this spend is no longer on {chart.label(selection.account)}: it has been moved or "
                    "refunded since the request was made. Reject the request, and make a new one for what remains.",
                    code="more_than_remains",
                )
    for state in (state for state in waiting if state.subject != Request.Kind.RECLASSIFICATION):
        if refusal := obstacle(tenant, state.request.kind, state.request.terms, state.plan):
            found[state.request.seq] = refusal
    return found


def obstacle(tenant: Tenant, kind: str, terms: dict[str, Any], plan: Sequence[PlannedMove]) -> Refused | None:
    """What stands in the way of a request that reclassifies nothing, when it is made and when it is approved."""
    if kind == Request.Kind.ACCRUAL and Periods(tenant).lock().covers(terms["month"]):
        return Refused(f"{terms['month']} is closed, so nothing can be accrued in it.", code="closed")
    if kind == Request.Kind.REOPENING and getattr(Periods(tenant).latest, "seq", None) != terms["close"]:
        return Refused(f"{terms['month']} is no longer the latest month closed. {_AGAIN}", code="out_of_order")
    if kind == Request.Kind.TRUE_UP and _usage_after(tenant, terms, plan) != cents_from_text(terms["billed_usage"]):
        return Refused(
            f"The month's spend has changed, so this no longer reaches the invoice. {_AGAIN}", code="changed"
        )
    if terms.get("of") == Request.Kind.TRUE_UP:
        original = find_request(tenant, terms["reverses"])
        if refusal := built_upon(tenant, original):
            return refusal
        if _undated(plan_reversal(tenant, original)) != _undated(plan):
            return Refused(f"Late spend has since been offset against this true-up. {_AGAIN}", code="changed")
    return overdrawn(tenant, plan)


def _usage_after(tenant: Tenant, terms: dict[str, Any], plan: Sequence[PlannedMove]) -> int:
    provider, month = terms["provider"], terms["month"]
    true_up = [
        *invoiced(tenant, provider, month)[TRUE_UP].values(),
        *(m.amount_cents for m in plan if m.part == TRUE_UP),
    ]
    return metered_in(tenant, month).get(provider, 0) + sum(true_up)


def _undated(plan: Sequence[PlannedMove]) -> list[PlannedMove]:
    return [move._replace(ts="") for move in plan]
