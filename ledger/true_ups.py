"""Posting the ledger entries that bring a provider's month to its invoice, and taking them back."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

from django.db.models import Sum

from ledger.metering import TRUE_UP, invoiced, metered_in
from ledger.models import INVOICE_SOURCE, Entry, Position, TrueUpBasis
from ledger.posting import posting_in
from veritally.core.money import NANOS_PER_CENT
from veritally.decisions.services import Recording
from veritally.tenants.models import Tenant

Line = tuple[str, str, str, int]
"""The date, the part of the invoice, the account, and the cents."""


@dataclass
class StandingTrueUp:
    accounts: set[str]
    approved_nanos: int
    arrived_nanos: int
    """The usage since it was approved."""

    def is_offset_by(self, nanos: int) -> bool:
        """Whether that much more usage would change it, as `offsets_due` has it."""
        before, after = (sorted((0, self.arrived_nanos + more, self.approved_nanos))[1] for more in (0, nanos))
        return before != after


def standing_true_up(tenant: Tenant, provider: str, month: str) -> StandingTrueUp | None:
    basis = TrueUpBasis.of(tenant).filter(provider=provider, month=month).order_by("seq").last()
    shares: dict[str, int] = json.loads(basis.shares) if basis else {}
    if basis is None or not (whole := sum(shares.values())):
        return None
    arrived = metered_in(tenant, month).get(provider, 0) - basis.metered_cents
    accounts = {account for account, cents in shares.items() if cents}
    return StandingTrueUp(accounts, whole * NANOS_PER_CENT, arrived * NANOS_PER_CENT)


def post_true_up(write: Recording, provider: str, month: str, lines: Sequence[Line]) -> None:
    with posting_in(write) as posting:
        posting.sweep({(provider, month)})
        for line in lines:
            posting.post_invoiced(provider, month, *line)
    _save_basis_as_posted(write, provider, month, lines[0][0], 0)


def expect_usage(write: Recording, provider: str, month: str, unexplained_cents: int) -> None:
    """The invoices have changed since a true-up. Usage that they now leave unexplained is not offset against it."""
    if basis := TrueUpBasis.of(write.tenant).filter(provider=provider, month=month).order_by("seq").last():
        _save_basis_as_posted(write, provider, month, basis.day, unexplained_cents)


def posted_since(tenant: Tenant, provider: str, month: str, decision: int) -> list[tuple[str, str, int]]:
    """What the true-up of this decision row comes to now, after any offsets, by part and account."""
    positions = Position.of(tenant).filter(month=month, provider=provider, source=INVOICE_SOURCE).values("seq")
    entries = Entry.of(tenant).filter(ts__gte=f"{month}-01", position__in=positions, decision__gte=decision)
    sums = entries.values_list("policy", "account").annotate(Sum("amount_cents"))
    return sorted((str(part), account, cents) for part, account, cents in sums if cents)


def take_back_true_up(write: Recording, provider: str, month: str, lines: Iterable[Line], *, decision: int) -> None:
    """Post these reversing lines, and put back the true-up that stood before that decision row."""
    bases = TrueUpBasis.of(write.tenant).filter(provider=provider, month=month, decision__lt=decision)
    earlier = bases.order_by("-seq").values_list("metered_cents", "shares", "day").first()
    _save_basis(write, provider, month, *(earlier or (0, "{}", f"{month}-01")))
    with posting_in(write) as posting:
        posting.provider_months.add((provider, month))
        for line in lines:
            posting.post_invoiced(provider, month, *line)


def _save_basis_as_posted(write: Recording, provider: str, month: str, day: date | str, expected_cents: int) -> None:
    shares = invoiced(write.tenant, provider, month)[TRUE_UP]
    metered_cents = metered_in(write.tenant, month).get(provider, 0)
    metered_cents += expected_cents if expected_cents * sum(shares.values()) > 0 else 0
    _save_basis(write, provider, month, metered_cents, json.dumps(shares, sort_keys=True), day)


def _save_basis(write: Recording, provider: str, month: str, metered_cents: int, shares: str, day: date | str) -> None:
    basis = {"provider": provider, "month": month, "metered_cents": metered_cents, "shares": shares, "day": day}
    write.add(TrueUpBasis, [basis])
