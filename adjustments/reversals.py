"""What reversing a request would post, and what stands in the way."""

from collections.abc import Collection

from django.db.models import OuterRef, Subquery

from adjustments.models import Move
from adjustments.planning import PlannedMove, in_open_period
from adjustments.requests import RequestState, active_moves
from ledger.periods import Periods
from veritally.core.errors import Refused
from veritally.tenants.models import Tenant


def plan_reversal(tenant: Tenant, state: RequestState) -> list[PlannedMove]:
    return in_open_period(state.kind.plan_reversal(tenant, state), Periods(tenant).lock())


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
