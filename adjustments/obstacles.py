"""Why a waiting request can no longer post. Approval refuses it, and the inbox flags it, by these same tests."""

from collections.abc import Iterable

from adjustments.kinds.base import Plan, RequestKind, Terms, kind_named
from adjustments.prepaid import overdrawn
from adjustments.requests import PENDING, RequestState
from veritally.core.errors import Refused
from veritally.tenants.models import Tenant


def obstacles(tenant: Tenant, states: Iterable[RequestState]) -> dict[int, Refused]:
    """The refusal that approval would meet, by request, for those of these that wait and cannot post."""
    waiting, found = [state for state in states if state.status == PENDING], dict[int, Refused]()
    for name in {state.request.kind for state in waiting}:
        found |= kind_named(name).check_waiting(tenant, [state for state in waiting if state.request.kind == name])
    for state in waiting:
        if refusal := obstacle(tenant, state.kind, state.request.terms, state.plan):
            found[state.request.seq] = refusal
    return found


def obstacle(tenant: Tenant, kind: RequestKind, terms: Terms, plan: Plan) -> Refused | None:
    return kind.check(tenant, terms, plan) or overdrawn(tenant, plan)
