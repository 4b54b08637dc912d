"""Accounts payable books a top-up's or a contract's invoice to prepaid, so it is no bill for a month's usage."""

import json

from adjustments.kinds.reclassification import ReclassificationKind
from adjustments.planning import PlannedMove
from adjustments.requests import active_moves, pending
from ledger.models import CLEARING, PAYABLE
from veritally.core.days import add_months
from veritally.tenants.models import Tenant


class Prepayments:
    """Those that are posted, and those that wait for approval."""

    def __init__(self, tenant: Tenant) -> None:
        posted = active_moves(tenant).filter(position=None, from_account=PAYABLE).exclude(to_account=CLEARING)
        self._paid = set(posted.values_list("provider", "month", "amount_cents"))
        for plan in pending(tenant).exclude(kind=ReclassificationKind.name).values_list("plan", flat=True):
            for move in (PlannedMove(*each) for each in json.loads(plan)):
                if move.position is None and move.from_account == PAYABLE and move.to_account != CLEARING:
                    self._paid.add((move.provider, move.month, move.amount_cents))

    def has(self, provider: str, month: str, total_cents: int, tax_cents: int) -> bool:
        """Whether an invoice for the month equals one of that month or the next, with or without its tax."""
        months, sums = (month, add_months(month, 1)), (total_cents, total_cents - tax_cents)
        return any((provider, each, cents) in self._paid for each in months for cents in sums)
