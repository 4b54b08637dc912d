"""Moving spend between expense accounts, and perhaps making a rule of it."""

from collections.abc import Sequence

from adjustments.kinds.base import ASK_AGAIN, Plan, RequestKind, Terms, register
from adjustments.models import Request
from adjustments.planning import at_month_end, cleaned, from_json, plan_reclassification, redirection, still_there
from adjustments.position_balances import position_balances_of_each
from adjustments.requests import RequestState, find_request
from ledger.accounts import Chart
from veritally.core.errors import Refused
from veritally.decisions.services import Recording
from veritally.policies.rules import Rule, current_rules, publish_rules, rules_before
from veritally.tenants.models import Tenant


@register
class ReclassificationKind(RequestKind):
    name = "reclassification"
    reclassifies = True

    def rules(self, state: RequestState) -> list[Rule]:
        request, tenant = state.request, state.request.tenant
        if not request.terms["rule"]:
            return []
        if state.outcome and state.approval:
            posted = state.outcome.decision
            return _without(rules_before(tenant, posted + 1), rules_before(tenant, posted))
        return redirection(rules_before(tenant, request.decision), from_json(request.terms)).new

    def plan(self, tenant: Tenant, terms: Terms) -> Plan:
        chart = Chart(tenant)
        return plan_reclassification(tenant, chart, cleaned(chart, from_json(terms)))

    def check_waiting(self, tenant: Tenant, waiting: Sequence[RequestState]) -> dict[int, Refused]:
        chart, selections = Chart(tenant), [from_json(state.request.terms).selection for state in waiting]
        balances = position_balances_of_each(tenant, selections)
        outdated = {state.request.seq: why for state in waiting if (why := _rules_changed(tenant, state))}
        return outdated | {
            state.request.seq: Refused(
                f"Some of this spend is no longer on {chart.label(selection.account)}: it has been moved or "
                "refunded since the request was made. Reject the request, and make a new one for what remains.",
                code="more_than_remains",
            )
            for state, selection, remaining in zip(waiting, selections, balances, strict=True)
            if not still_there(state.plan, remaining)
        }

    def post(self, write: Recording, request: Request, plan: Plan) -> None:
        super().post(write, request, plan)
        if (change := redirection(current_rules(write.tenant), from_json(request.terms))).added:
            publish_rules(write, change.rules)

    def plan_reversal(self, tenant: Tenant, original: RequestState) -> Plan:
        return at_month_end(super().plan_reversal(tenant, original), tenant.today())

    def post_reversal(self, write: Recording, request: Request, plan: Plan) -> None:
        """The rules that it made go too, or the mistake would go on being made."""
        super().post_reversal(write, request, plan)
        rules = current_rules(write.tenant)
        if (left := _without(rules, find_request(write.tenant, request.terms["reverses"]).rules)) != rules:
            publish_rules(write, left)


def _without(rules: Sequence[Rule], these: Sequence[Rule]) -> list[Rule]:
    left = list(rules)
    for rule in these:
        if rule in left:
            left.remove(rule)
    return left


def _rules_changed(tenant: Tenant, state: RequestState) -> Refused | None:
    """Whether its rule would by now take other spend than its maker saw."""
    asked = from_json(state.request.terms)
    if not asked.rule_name:
        return None
    now = redirection(current_rules(tenant), asked)
    if now.refusal:
        return Refused(f"Its rule can no longer be made. {now.refusal.message}", code="rules_changed")
    if now.added and now.reach != redirection(rules_before(tenant, state.request.decision), asked).reach:
        message = "The rules have changed since the request was made, so its rule would take other spend."
        return Refused(f"{message} {ASK_AGAIN}", code="rules_changed")
    return None
