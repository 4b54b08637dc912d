"""The two-line entries that are no reclassification. Their accounts tell them apart."""

from django.db.models import Q

from adjustments.models import Request
from ledger.models import ACCRUED, CLEARING, PAYABLE, PREPAID

_OWN_ACCOUNTS = (CLEARING, PREPAID, ACCRUED, PAYABLE)

RECLASSIFIES = ~Q(debit_account__in=_OWN_ACCOUNTS) & ~Q(credit_account__in=_OWN_ACCOUNTS)
"""Selects the adjustments that move spend between expense accounts."""
MIRRORED = Q(debit_account=PAYABLE) | Q(credit_account=PAYABLE)
"""Selects the adjustments that copy what accounts payable booked in the ERP, and so never go back to it."""


def kind_of(debit_account: str, credit_account: str) -> Request.Kind:
    """A reversal is of the kind that it reverses."""
    accounts = {debit_account, credit_account}
    if PAYABLE in accounts:
        return Request.Kind.TOP_UP if PREPAID in accounts else Request.Kind.SETTLEMENT
    if PREPAID in accounts:
        return Request.Kind.DRAWDOWN if CLEARING in accounts else Request.Kind.EXPIRY
    return Request.Kind.ACCRUAL if ACCRUED in accounts else Request.Kind.RECLASSIFICATION
