"""What each provider's month comes to: its metered usage, and what its invoices added."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from django.db.models import F, QuerySet, Sum

from ledger.models import INVOICE_SOURCE, ROUNDING, ROUNDING_SOURCE, Position, TrueUpBasis
from ledger.periods import Periods
from veritally.core.codings import account_of
from veritally.core.money import NANOS_PER_CENT, apportion, round_to_cents, smallest_cents
from veritally.tenants.models import Tenant

ProviderMonth = tuple[str, str]

# What an entry from an invoice is for. It carries this as its `policy`.
TRUE_UP, TAX, CREDITS, EXCHANGE = INVOICE_PARTS = ("true-up", "tax and fees", "credits", "exchange difference")

OWN_SHARE_CENTS = 100
"""An account whose positions' rounding comes to this much bears it itself."""

# Summing the remainders keeps the database's sum small, whatever the month's total.
_REMAINDER = F("exact_nanos") - F("posted_cents") * NANOS_PER_CENT


class Metered(NamedTuple):
    cents: int
    """The exact total, rounded once."""
    posted_cents: int


def metered(tenant: Tenant, among: Collection[ProviderMonth] | None = None) -> dict[ProviderMonth, Metered]:
    """In order of month and provider."""
    positions = Position.of(tenant).exclude(source=INVOICE_SOURCE)
    if among is not None:
        positions = positions.filter(month__in={month for _, month in among})
    return _metered(tenant, positions, among)


def metered_in(tenant: Tenant, month: str) -> dict[str, int]:
    """The cents of each provider."""
    totals = _metered(tenant, Position.of(tenant).filter(month=month).exclude(source=INVOICE_SOURCE), None)
    return {provider: total.cents for (provider, _), total in totals.items()}


def _metered(
    tenant: Tenant, positions: QuerySet[Position], among: Collection[ProviderMonth] | None
) -> dict[ProviderMonth, Metered]:
    totals = positions.values_list("provider", "month").annotate(posted=Sum("posted_cents"), remainder=Sum(_REMAINDER))
    return _rounded(tenant, totals, among)


def _rounded(
    tenant: Tenant, totals: Iterable[tuple[str, str, int, int]], among: Collection[ProviderMonth] | None
) -> dict[ProviderMonth, Metered]:
    """From each provider and month, with its posted cents and its remainder."""
    smallest, found = smallest_cents(tenant.currency), {}
    for provider, month, posted, remainder in sorted(totals, key=lambda total: (total[1], total[0])):
        if among is None or (provider, month) in among:
            nanos = posted * NANOS_PER_CENT + remainder
            # The first release posted hundredths of a yen. A month that it swept stays as it is.
            cents = posted if posted == round_to_cents(nanos) else round_to_cents(nanos, smallest)
            found[provider, month] = Metered(cents, posted)
    return found


def rounding_due(tenant: Tenant, among: Collection[ProviderMonth] | None = None) -> list[tuple[str, str, str, int]]:
    """The provider, month, account and cents of each entry that brings a provider's month to its exact total.

    It depends on totals alone, and so not on the order in which usage came. A closed month that adds up is left alone.
    """
    positions = Position.of(tenant).exclude(source=INVOICE_SOURCE)
    if among is not None:
        positions = positions.filter(month__in={month for _, month in among})
    totals = defaultdict[ProviderMonth, list[int]](lambda: [0, 0])
    remainders, swept = (defaultdict[ProviderMonth, Counter[str]](Counter) for _ in range(2))
    for provider, month, code, source, posted, remainder in positions.values_list(
        "provider", "month", "account", "source"
    ).annotate(posted=Sum("posted_cents"), remainder=Sum(_REMAINDER)):
        totals[provider, month][0] += int(posted)
        totals[provider, month][1] += int(remainder)
        remainders[provider, month][code] += 0 if source == ROUNDING_SOURCE else int(remainder)
        swept[provider, month][code] += int(posted) if source == ROUNDING_SOURCE else 0
    rounded = _rounded(tenant, [(*key, posted, remainder) for key, (posted, remainder) in totals.items()], among)
    smallest, open_from, due = smallest_cents(tenant.currency), Periods(tenant).lock().first_open_day[:7], []
    for (provider, month), total in rounded.items():
        left = total.cents - total.posted_cents
        if not left and month < open_from:
            continue
        for code, remainder in sorted(remainders[provider, month].items()):
            share = round_to_cents(remainder, smallest) if abs(round_to_cents(remainder)) >= OWN_SHARE_CENTS else 0
            if account_of(code) != ROUNDING and (cents := share - swept[provider, month][code]):
                due.append((provider, month, code, cents))
                left -= cents
        if left:
            due.append((provider, month, ROUNDING, left))
    return due


def unswept(tenant: Tenant) -> list[tuple[str, str, int]]:
    """The provider, month and cents of each rounding entry that is due."""
    return [(provider, month, cents) for provider, month, _, cents in rounding_due(tenant)]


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
            for account, cents in zip(
                shares, apportion(wanted, list(shares.values()), smallest_cents(tenant.currency)), strict=True
            ):
                if cents != posted.get(account, 0):
                    due.append((*key, str(basis.day), account, cents - posted.get(account, 0)))
    return due
