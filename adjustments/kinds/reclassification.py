"""Moving spend between expense accounts, and perhaps making a rule of it."""

from collections.abc import Sequence

from adjustments.kinds.base import Plan, RequestKind, Terms, register
from adjustments.models import Request
from adjustments.planning import Reclassification, at_month_end, cleaned, from_json, plan_reclassification, still_there
from adjustments.position_balances import position_balances_of_each
from adjustments.requests import RequestState
from ledger.accounts import Chart
from ledger.attribution import MAX_RULES
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import Refused
from veritally.core.patterns import literal
from veritally.decisions.services import Recording
from veritally.policies.rules import Rule, current_rules, publish_rules
from veritally.tenants.models import Tenant


@register
class ReclassificationKind(RequestKind):
    name = "reclassification"
    reclassifies = True

    def rules(self, terms: Terms) -> list[Rule]:
        return rules_asked(from_json(terms))

    def plan(self, tenant: Tenant, terms: Terms) -> Plan:
        chart = Chart(tenant)
        return plan_reclassification(tenant, chart, cleaned(chart, from_json(terms)))

    def check_waiting(self, tenant: Tenant, waiting: Sequence[RequestState]) -> dict[int, Refused]:
        chart, selections = Chart(tenant), [from_json(state.request.terms).selection for state in waiting]
        balances = position_balances_of_each(tenant, selections)
        return {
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
        publish_rules_asked(write, from_json(request.terms))

    def plan_reversal(self, tenant: Tenant, original: RequestState) -> Plan:
        return at_month_end(super().plan_reversal(tenant, original), tenant.today())


def rules_asked(asked: Reclassification) -> list[Rule]:
    """One rule for each thing selected, whatever its month."""
    rules: list[Rule] = []
    for scope in asked.selection.scopes or ({},):
        match = {name: literal(scope[name] or "") for name in DIMENSIONS if name in scope}
        if asked.rule_name and (rule := Rule(asked.rule_name, asked.targets[0].account, match)) not in rules:
            rules.append(rule)
    return rules


def publish_rules_asked(write: Recording, asked: Reclassification) -> None:
    """They go just ahead of the rules that now send spend to the account it was taken from, or last."""
    if new := rules_asked(asked):
        rules = [rule for rule in current_rules(write.tenant) if rule not in new]
        if len(rules) + len(new) > MAX_RULES:
            raise Refused(f"A tenant has at most {MAX_RULES:,} rules.")
        place = next((n for n, rule in enumerate(rules) if rule.account == asked.selection.account), len(rules))
        publish_rules(write, [*rules[:place], *new, *rules[place:]])
