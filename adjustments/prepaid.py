"""The prepaid credits that are left with each provider."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from django.db.models import Q

from adjustments.models import Move
from adjustments.planning import PlannedMove
from ledger.models import PREPAID
from veritally.core.errors import Refused
from veritally.core.money import cents_text
from veritally.tenants.models import Tenant


def prepaid_balances(tenant: Tenant) -> Counter[str]:
    balances = Counter[str]()
    for provider, _, cents in _changes(_posted(tenant)):
        balances[provider] += cents
    return balances


def overdrawn(tenant: Tenant, plan: Sequence[PlannedMove]) -> Refused | None:
    """The refusal, if the plan would leave less than no credits at the end of any day."""
    for provider in {provider for provider, _, cents in _changes(plan) if cents < 0}:
        by_day = Counter[str]()
        for whose, day, cents in _changes([*_posted(tenant), *plan]):
            by_day[day] += cents if whose == provider else 0
        days = sorted(by_day)
        balance, day = min(zip(accumulate(by_day[day] for day in days), days, strict=True))
        if balance < 0:
            return Refused(
                f"On {day}, that would take {cents_text(-balance, grouped=True)} more than is prepaid with {provider}.",
                code="overdrawn",
            )
    return None


def _posted(tenant: Tenant) -> Iterable[Move]:
    return Move.of(tenant).filter(Q(to_account=PREPAID) | Q(from_account=PREPAID), position=None)


def _changes(moves: Iterable[Move | PlannedMove]) -> Iterator[tuple[str, str, int]]:
    for move in moves:
        if PREPAID in (move.to_account, move.from_account):
            yield move.provider, str(move.ts), move.amount_cents * (1 if move.to_account == PREPAID else -1)
