"""How a true-up takes the place of the accrual that its invoice bills, so that the cost is booked once."""

from collections import Counter

from adjustments.kinds.base import ASK_AGAIN, Plan
from adjustments.models import Move
from adjustments.planning import REVERSING, PlannedMove
from adjustments.requests import active_moves, active_requests
from ledger.metering import TRUE_UP
from ledger.models import ACCRUED
from ledger.periods import Periods
from veritally.closing.reconciliation import Reconciliation, reconciliation
from veritally.core.days import add_months, first_day, last_day
from veritally.core.errors import Refused
from veritally.tenants.models import Tenant


def plan_release(tenant: Tenant, bill: Reconciliation) -> list[PlannedMove]:
    """The moves that take back the accrual and its reversal. For a closed month, the cost lands beside the reversal."""
    if not bill.against_accrual or Periods(tenant).lock().covers(bill.month):
        return []
    end, start = last_day(bill.month).isoformat(), first_day(add_months(bill.month, 1)).isoformat()
    return [
        PlannedMove(None, bill.month, bill.provider, None, None, None, day, credit, debit, cents, REVERSING)
        for code, cents in sorted((+bill.accruals).items())
        for day, debit, credit in ((end, ACCRUED, code), (start, code, ACCRUED))
    ]


def release_in(plan: Plan) -> list[PlannedMove]:
    return [move for move in plan if move.part == REVERSING]


def without_release(plan: Plan) -> list[PlannedMove]:
    """What a true-up posts to the ledger."""
    return [move for move in plan if move.part != REVERSING]


def bearers(bill: Reconciliation, part: str, spend: dict[str, int]) -> dict[str, int]:
    """What a part of the invoices is spread by. Accrued cost stays on the accounts where it was accrued."""
    if not bill.against_accrual:
        return spend
    return dict(sorted((bill.accruals + Counter({} if part == TRUE_UP else spend)).items()))


def release_changed(tenant: Tenant, provider: str, month: str, plan: Plan) -> Refused | None:
    if Periods(tenant).lock().covers(month):  # Both halves of a release then fall on one day, and cancel.
        return None
    if release_in(plan) == plan_release(tenant, reconciliation(tenant, provider, month)):
        return None
    return Refused(f"The month's accrual has changed since this true-up was asked for. {ASK_AGAIN}", code="changed")


def released_since(tenant: Tenant, accrual: int) -> Refused | None:
    """The refusal to reverse an accrual that a true-up has taken back already."""
    own = Move.of(tenant).filter(request=accrual).latest("seq")
    later = active_moves(tenant).filter(position=None, provider=own.provider, month=own.month, seq__gt=own.seq)
    if release := later.filter(request__in=active_requests(tenant, "true-up").values("seq")).first():
        return Refused(
            f"The true-up of request {release.request} has already replaced this accrual with the invoice, "
            "so the cost is booked once.",
            code="moved_on",
        )
    return None
