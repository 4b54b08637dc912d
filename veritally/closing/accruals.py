"""How a true-up takes the place of the accrual that its invoice bills, so that the cost is booked once."""

from collections import Counter

from adjustments.kinds.base import Plan
from adjustments.models import Move
from adjustments.planning import REVERSING, PlannedMove
from adjustments.requests import active_moves
from ledger.metering import INVOICE_PARTS, TRUE_UP
from ledger.models import ACCRUED, TrueUpBasis
from ledger.periods import Periods
from veritally.closing.reconciliation import Reconciliation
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


def to_ledger(plan: Plan) -> list[PlannedMove]:
    """What a plan's true-ups post to the ledger."""
    return [move for move in plan if move.part in INVOICE_PARTS]


def to_adjustments(plan: Plan) -> list[PlannedMove]:
    return [move for move in plan if move.part not in INVOICE_PARTS]


def bearers(bill: Reconciliation, part: str, spend: dict[str, int]) -> dict[str, int]:
    """What a part of the invoices is spread by. Accrued cost stays on the accounts where it was accrued."""
    if not bill.against_accrual:
        return spend
    return dict(sorted((bill.accruals + Counter({} if part == TRUE_UP else spend)).items()))


def released_since(tenant: Tenant, request: int) -> Refused | None:
    """The refusal to reverse a request whose accrual a later true-up has taken back already."""
    accrued = Move.of(tenant).filter(request=request, position=None, from_account=ACCRUED)
    for provider, month, decision in {(m.provider, m.month, m.decision) for m in accrued if m.ts <= last_day(m.month)}:
        true_ups = TrueUpBasis.of(tenant).filter(provider=provider, month=month, decision__gt=decision)
        later = active_moves(tenant).filter(position=None, provider=provider, month=month, to_account=ACCRUED)
        if release := later.filter(decision__in=true_ups.values("decision")).first():
            return Refused(
                f"The true-up of request {release.request} has already replaced this accrual with the invoice, "
                "so the cost is booked once.",
                code="moved_on",
            )
    return None
