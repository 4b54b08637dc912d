"""The requests that wait on a bill. Each is worked out from what the others posted, so one waits at a time."""

import json
from collections.abc import Collection

from adjustments.kinds.reclassification import ReclassificationKind
from adjustments.models import Request
from adjustments.planning import PlannedMove
from adjustments.requests import pending
from ledger.metering import INVOICE_PARTS
from ledger.models import CLEARING, PREPAID
from veritally.core.errors import Refused
from veritally.tenants.models import Tenant

BILL_KINDS = ("true-up", "settlement", "drawdown")


def waiting_on_bills(
    tenant: Tenant, month: str, kinds: Collection[str] = BILL_KINDS, *, runs: bool = True
) -> dict[str, Request]:
    """By provider, the first request of these kinds, or reversal of one. A run counts for each such step in it."""
    found: dict[str, Request] = {}
    for request in pending(tenant).exclude(kind=ReclassificationKind.name).order_by("-seq"):
        terms = request.terms
        if (kind := terms.get("of", request.kind)) in BILL_KINDS:
            found |= {terms["provider"]: request} if kind in kinds and terms["month"] == month else {}
        elif runs:
            plan = (PlannedMove(*move) for move in json.loads(request.plan))
            found |= {move.provider: request for move in plan if move.month == month and _kind_of(move) in kinds}
    return found


def _kind_of(move: PlannedMove) -> str | None:
    if move.part in INVOICE_PARTS:
        return "true-up"
    return "drawdown" if {move.from_account, move.to_account} == {CLEARING, PREPAID} else None


def still_waiting(request: Request, provider: str, month: str) -> str:
    return f"Request {request.seq}, a {request.kind} for {provider} in {month}, is waiting for approval."


def refuse_if_waiting(tenant: Tenant, provider: str, month: str, kinds: Collection[str] = BILL_KINDS) -> None:
    if waiting := waiting_on_bills(tenant, month, kinds).get(provider):
        raise Refused(f"{still_waiting(waiting, provider, month)} Decide on it first.", code="request_waiting")
