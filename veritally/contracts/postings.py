"""What has been posted for each contract and commitment, by the name of its step."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from django.db.models import Q

from adjustments.models import Move, Request, Step
from adjustments.requests import posted_reversals
from veritally.contracts.account import prepaid_code
from veritally.contracts.models import ContractVersion
from veritally.tenants.models import Tenant

COMMITMENT = "commitment "
BALANCE_KINDS = ("commitment-balance", "commitment-deferral")


class Posting(NamedTuple):
    """A reversal is the posting that it takes back, with the opposite sign."""

    month: str
    day: date
    provider: str
    debit: str
    credit: str
    cents: int
    decision: int
    is_payment: bool
    """It adds to the prepaid account. Any other posting uses the contract or the commitment."""


Postings = dict[str, list[Posting]]


def postings(tenant: Tenant) -> Postings:
    steps = Step.of(tenant).filter(Q(name__startswith="contract ") | Q(name__startswith=COMMITMENT))
    by_adjustment = dict(steps.values_list("adjustment", "name"))
    versions = ContractVersion.of(tenant).values_list("request", "contract")
    by_request = {request: f"contract {number}" for request, number in versions}
    for request in Request.of(tenant).filter(kind__in=BALANCE_KINDS):
        by_request[request.seq] = COMMITMENT + request.terms["commitment"]
    found: Postings = defaultdict(list)
    if not (by_adjustment or by_request):
        return found
    originals, prepaid = dict(posted_reversals(tenant).values_list("seq", "reverses")), prepaid_code(tenant)
    wanted = Q(adjustment__in=steps.values("adjustment")) | Q(to_account=prepaid) | Q(from_account=prepaid)
    for move in Move.of(tenant).filter(wanted, position=None).order_by("seq"):
        debit, credit, cents = move.to_account, move.from_account, move.amount_cents
        if original := originals.get(move.request):
            debit, credit, cents = credit, debit, -cents
        if name := by_adjustment.get(move.adjustment) or by_request.get(original or move.request):
            posting = Posting(move.month, move.ts, move.provider, debit, credit, cents, move.decision, debit == prepaid)
            found[name].append(posting)
    return found


def paid(some: Iterable[Posting]) -> int:
    return sum(each.cents for each in some if each.is_payment)


def used(some: Iterable[Posting]) -> int:
    return sum(each.cents for each in some if not each.is_payment)


def used_by_month(some: Iterable[Posting]) -> dict[str, list[Posting]]:
    found = defaultdict(list)
    for each in some:
        if not each.is_payment:
            found[each.month].append(each)
    return found
