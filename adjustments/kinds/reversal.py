"""Taking a posted request back. Its own kind says how."""

from collections.abc import Sequence

from adjustments.kinds.base import Plan, RequestKind, Terms, kind_named, register
from adjustments.models import Request
from adjustments.requests import POSTED, RequestState, find_request, pending
from adjustments.reversals import moved_on, plan_reversal
from veritally.core.errors import Refused
from veritally.decisions.services import Recording
from veritally.tenants.models import Tenant


@register
class ReversalKind(RequestKind):
    name = "reversal"
    irreversible = "is itself a reversal. Make the original request again instead."

    def plan(self, tenant: Tenant, terms: Terms) -> Plan:
        seq = terms["reverses"]
        original = _reversible(tenant, seq)
        if refusal := moved_on(tenant, [seq]).get(seq) or original.kind.built_upon(tenant, seq):
            raise refusal
        if waiting := pending(tenant).filter(reverses=seq).first():
            raise Refused(f"Request {waiting.seq} to reverse this is already waiting for approval.")
        return plan_reversal(tenant, original)

    def check(self, tenant: Tenant, terms: Terms, plan: Plan) -> Refused | None:
        return kind_named(terms["of"]).check_reversal(tenant, terms["reverses"], plan)

    def check_waiting(self, tenant: Tenant, waiting: Sequence[RequestState]) -> dict[int, Refused]:
        reversals = {state.request.terms["reverses"]: state.request.seq for state in waiting}
        return {reversals[original]: refusal for original, refusal in moved_on(tenant, reversals).items()}

    def post(self, write: Recording, request: Request, plan: Plan) -> None:
        _reversible(write.tenant, request.terms["reverses"]).kind.post_reversal(write, request, plan)


def _reversible(tenant: Tenant, seq: int) -> RequestState:
    state = find_request(tenant, seq)
    if state.kind.irreversible:
        raise Refused(f"Request {seq} {state.kind.irreversible}")
    if state.status != POSTED:
        raise Refused(f"Request {seq} is {state.status}, so there is nothing to reverse.")
    return state
