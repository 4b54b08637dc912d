"""What each provider's month comes to: its metered usage, and what its invoices added."""

import json
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from django.db.models import F, QuerySet, Sum

from ledger.models import INVOICE_SOURCE, Position, TrueUpBasis
from veritally.core.money import NANOS_PER_CENT, apportion, round_to_cents
from veritally.tenants.models import Tenant

ProviderMonth = tuple[str, str]

# What an entry from an invoice is for. It carries this as its `policy`.
TRUE_UP, TAX, CREDITS = "true-up", "tax and fees", "credits"


class Metered(NamedTuple):
    cents: int
    """The exact total, rounded once."""
    posted_cents: int


def metered(tenant: Tenant, among: Collection[ProviderMonth] | None = None) -> dict[ProviderMonth, Metered]:
    """In order of month and provider."""
    positions = Position.of(tenant).exclude(source=INVOICE_SOURCE)
    if among is not None:
        positions = positions.filter(month__in={month for _, month in among})
    return _metered(positions, among)


def metered_in(tenant: Tenant, month: str) -> dict[str, int]:
    """The cents of each provider."""
    totals = _metered(Position.of(tenant).filter(month=month).exclude(source=INVOICE_SOURCE), None)
    return {provider: total.cents for (provider, _), total in totals.items()}


def _metered(positions: QuerySet[Position], among: Collection[ProviderMonth] | None) -> dict[ProviderMonth, Metered]:
    # Summing the remainders keeps the database's sum small, whatever the month's total.
    totals = positions.values_list("provider", "month").annotate(
        posted=Sum("posted_cents"), remainder=Sum(F("exact_nanos") - F("posted_cents") * NANOS_PER_CENT)
    )
    return {
        (provider, month): Metered(round_to_cents(posted * NANOS_PER_CENT + remainder), posted)
        for provider, month, posted, remainder in sorted(totals, key=lambda total: (total[1], total[0]))
        if among is None or (provider, month) in among
    }


def unswept(tenant: Tenant, among: Collection[ProviderMonth] | None = None) -> list[tuple[str, str, int]]:
    """Each provider and month whose posted cents are off its exact total, with the cents to add."""
    totals = metered(tenant, among).items()
    return [(*key, total.cents - total.posted_cents) for key, total in totals if total.cents != total.posted_cents]


def invoiced(tenant: Tenant, provider: str, month: str) -> defaultdict[str, dict[str, int]]:
    """The cents that stand posted from invoices, by part and account."""
    parts = defaultdict[str, dict[str, int]](dict)
    positions = Position.of(tenant).filter(month=month, provider=provider, source=INVOICE_SOURCE)
    for part, account, cents in positions.exclude(posted_cents=0).values_list("policy", "account", "posted_cents"):
        parts[str(part)][account] = cents
    return parts


def offsets_due(tenant: Tenant, among: Collection[ProviderMonth]) -> list[tuple[str, str, str, str, int]]:
    """The provider, month, earliest date, account and cents of each entry that keeps usage from counting twice.

    Usage that arrives after a true-up was part of it. So the true-up shrinks by as much, down to nothing, and grows
    back if that usage is undone. It never exceeds what was approved: any further difference shows as unexplained.
    """
    approved = TrueUpBasis.of(tenant).filter(month__in={month for _, month in among}).order_by("seq")
    bases = {(b.provider, b.month): b for b in approved if (b.provider, b.month) in among}
    totals, due = metered(tenant, bases) if bases else {}, []
    for key, basis in bases.items():
        shares: dict[str, int] = json.loads(basis.shares)
        if whole := sum(shares.values()):
            arrived = (totals[key].cents if key in totals else 0) - basis.metered_cents
            wanted = sorted((0, whole - arrived, whole))[1]
            posted = invoiced(tenant, *key)[TRUE_UP]
            for account, cents in zip(shares, apportion(wanted, list(shares.values())), strict=True):
                if cents != posted.get(account, 0):
                    due.append((*key, str(basis.day), account, cents - posted.get(account, 0)))
    return due
