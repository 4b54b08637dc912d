"""Taking a posted request back. Its own kind says how."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from adjustments.kinds.base import Plan, RequestKind, Terms, kind_named, register
from adjustments.models import Move, Request
from adjustments.planning import PlannedMove, in_open_period
from adjustments.requests import POSTED, RequestState, active_moves, find_request, pending
from ledger.periods import Periods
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


def plan_reversal(tenant: Tenant, state: RequestState) -> list[PlannedMove]:
    return in_open_period(state.kind.plan_reversal(tenant, state), Periods(tenant).lock())


def moved_on(tenant: Tenant, requests: Collection[int]) -> dict[int, Refused]:
    """Those of these posted requests that cannot be reversed, because a later one took their spend further."""
    moves = Move.of(tenant).filter(request__in=list(requests), position__isnull=False)
    arrivals = defaultdict[tuple[int | None, str], dict[int, int]](dict)
    for position, account, request, decision in moves.values_list("position", "to_account", "request", "decision"):
        arrivals[position, account][request] = decision
    if not arrivals:
        return {}
    first = min(decision for by_request in arrivals.values() for decision in by_request.values())
    # Compared here, since SQLite answers the correlated query by reading every move once for each move.
    since = active_moves(tenant).filter(decision__gt=first, position__isnull=False)
    latest: dict[int, int] = {}
    for position, source, later, when in since.values_list(
        "position", "from_account", "request", "decision"
    ).iterator():
        for request, posted in arrivals.get((position, source), {}).items():
            if when > posted:
                latest[request] = max(later, latest.get(request, later))
    return {
        request: Refused(f"Request {later} has since moved this spend on. Reverse that one first.", code="moved_on")
        for request, later in latest.items()
    }
