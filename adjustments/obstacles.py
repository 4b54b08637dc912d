"""Why a waiting request can no longer post. Approval refuses it, and the inbox flags it, by these same tests."""

from collections.abc import Collection, Iterable

from django.db.models import OuterRef, Subquery

from adjustments.holdings import holdings_of_each
from adjustments.models import Move
from adjustments.planning import from_json, still_there
from adjustments.requests import PENDING, Standing, standing_moves
from ledger.accounts import Chart
from veritally.core.errors import Refused
from veritally.tenants.models import Tenant


def obstacles(tenant: Tenant, standings: Iterable[Standing]) -> dict[int, Refused]:
    """The refusal that approval would meet, by request, for those of these that wait and cannot post."""
    waiting = [standing for standing in standings if standing.status == PENDING]
    reversals = {s.request.reverses: s.request.seq for s in waiting if s.request.reverses is not None}
    found = {reversals[request]: refusal for request, refusal in moved_on(tenant, reversals).items()}
    if moving := [standing for standing in waiting if standing.request.reverses is None]:
        chart, selections = Chart(tenant), [from_json(standing.request.terms).selection for standing in moving]
        for standing, selection, held in zip(moving, selections, holdings_of_each(tenant, selections), strict=True):
            if not still_there(standing.plan, held):
                found[standing.request.seq] = Refused(
                    f"Some of this spend is no longer on {chart.label(selection.account)}: it has been moved or "
                    "refunded since the request was made. Reject the request, and make a new one for what remains.",
                    code="more_than_remains",
                )
    return found


def moved_on(tenant: Tenant, requests: Collection[int]) -> dict[int, Refused]:
    """Those of these posted requests that cannot be reversed, because a later one took their spend further."""
    onward = standing_moves(tenant).filter(
        position=OuterRef("position"), from_account=OuterRef("to_account"), seq__gt=OuterRef("seq")
    )
    moves = Move.of(tenant).filter(request__in=list(requests))
    followed = moves.annotate(later=Subquery(onward.order_by("-seq").values("request")[:1]))
    pairs = followed.filter(later__isnull=False).values_list("request", "later").distinct()
    return {
        request: Refused(f"Request {later} has since moved this spend on. Reverse that one first.", code="moved_on")
        for request, later in sorted(pairs)
    }
