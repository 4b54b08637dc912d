"""Moving spend between expense accounts, and perhaps making a rule of it."""

from collections.abc import Sequence

from adjustments.kinds.base import Plan, RequestKind, Terms, register
from adjustments.models import Request
from adjustments.planning import at_month_end, cleaned, from_json, plan_reclassification, still_there
from adjustments.position_balances import position_balances_of_each
from adjustments.requests import RequestState
from adjustments.rules import publish_rules_asked, rules_asked
from ledger.accounts import Chart
from veritally.core.errors import Refused
from veritally.decisions.services import Recording
from veritally.policies.rules import Rule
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
