"""What reversing a request would post, and what stands in the way."""

from collections.abc import Collection

from django.db.models import OuterRef, Subquery

from adjustments.models import Move, Request
from adjustments.planning import PlannedMove, in_open_period
from adjustments.requests import POSTED, RequestState, active_moves, active_requests, request_states
from ledger.models import CLEARING, INVOICE_SOURCE, Position
from ledger.periods import Periods
from ledger.true_ups import posted_since
from veritally.core.days import month_end_or_today
from veritally.core.errors import Refused
from veritally.tenants.models import Tenant


def plan_reversal(tenant: Tenant, state: RequestState) -> list[PlannedMove]:
    if state.outcome and state.request.kind == Request.Kind.TRUE_UP:
        # Ledger entries always credit clearing, so these are negative. Offsets may have lowered the true-up.
        first = state.plan[0]
        lines = posted_since(tenant, first.provider, first.month, state.outcome.decision)
        plan = [
            first._replace(from_account=CLEARING, to_account=account, amount_cents=-cents, part=part)
            for part, account, cents in lines
        ]
    else:
        plan = [move._replace(from_account=move.to_account, to_account=move.from_account) for move in state.plan]
    if state.request.kind in (Request.Kind.RECLASSIFICATION, Request.Kind.TRUE_UP):
        # Spend that came in since may have joined these positions, up to the month's end.
        today = tenant.today()
        plan = [move._replace(ts=max(move.ts, month_end_or_today(move.month, today).isoformat())) for move in plan]
    return in_open_period(plan, Periods(tenant).lock())


def check_reversible(tenant: Tenant, state: RequestState) -> None:
    request = state.request
    if request.kind == Request.Kind.REVERSAL:
        raise Refused(f"Request {request.seq} is itself a reversal. Make the original request again instead.")
    if request.kind == Request.Kind.REOPENING:
        raise Refused(f"Request {request.seq} reopened a month. Close the month again instead.")
    if state.status != POSTED:
        raise Refused(f"Request {request.seq} is {state.status}, so there is nothing to reverse.")
    if refusal := moved_on(tenant, [request.seq]).get(request.seq) or built_upon(tenant, state):
        raise refusal


def moved_on(tenant: Tenant, requests: Collection[int]) -> dict[int, Refused]:
    """Those of these posted requests that cannot be reversed, because a later one took their spend further."""
    onward = active_moves(tenant).filter(
        position=OuterRef("position"), from_account=OuterRef("to_account"), seq__gt=OuterRef("seq")
    )
    moves = Move.of(tenant).filter(request__in=list(requests))
    followed = moves.annotate(later=Subquery(onward.order_by("-seq").values("request")[:1]))
    pairs = followed.filter(later__isnull=False).values_list("request", "later").distinct()
    return {
        request: Refused(f"Request {later} has since moved this spend on. Reverse that one first.", code="moved_on")
        for request, later in sorted(pairs)
    }


def built_upon(tenant: Tenant, state: RequestState) -> Refused | None:
    """A true-up cannot be reversed under a later one of the same bill, or under a reclassification of it."""
    if state.outcome is None or state.request.kind != Request.Kind.TRUE_UP:
        return None
    provider, month = state.plan[0].provider, state.plan[0].month
    others = active_requests(tenant, Request.Kind.TRUE_UP).filter(seq__gt=state.request.seq)
    later = [
        other.request.seq
        for other in request_states(tenant, others)
        if other.status == POSTED and (other.plan[0].provider, other.plan[0].month) == (provider, month)
    ]
    positions = Position.of(tenant).filter(month=month, provider=provider, source=INVOICE_SOURCE).values("seq")
    moves = active_moves(tenant).filter(position__in=positions, decision__gt=state.outcome.decision)
    if later := [*later, *moves.values_list("request", flat=True)]:
        return Refused(f"Request {max(later)} builds on this true-up. Reverse that one first.", code="moved_on")
    return None
