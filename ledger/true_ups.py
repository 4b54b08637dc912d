"""Posting the ledger entries that bring a provider's month to its invoice, and taking them back."""

import json
from collections.abc import Iterable

from django.db.models import Sum

from ledger.metering import TRUE_UP, invoiced, metered_in
from ledger.models import INVOICE_SOURCE, Cover, Entry, Position
from ledger.posting import posting_in
from veritally.decisions.services import Recording
from veritally.tenants.models import Tenant

Line = tuple[str, str, str, int]
"""The date, the part of the invoice, the account, and the cents."""


def post_true_up(write: Recording, provider: str, month: str, lines: Iterable[Line]) -> None:
    with posting_in(write) as posting:
        posting.sweep({(provider, month)})
        for line in lines:
            posting.post_invoiced(provider, month, *line)
    shares = json.dumps(invoiced(write.tenant, provider, month)[TRUE_UP], sort_keys=True)
    _cover(write, provider, month, metered_in(write.tenant, month).get(provider, 0), shares)


def posted_since(tenant: Tenant, provider: str, month: str, decision: int) -> list[tuple[str, str, int]]:
    """What the true-up of this decision row comes to now, after any offsets, by part and account."""
    positions = Position.of(tenant).filter(month=month, provider=provider, source=INVOICE_SOURCE).values("seq")
    entries = Entry.of(tenant).filter(ts__gte=f"{month}-01", position__in=positions, decision__gte=decision)
    sums = entries.values_list("policy", "account").annotate(Sum("amount_cents"))
    return sorted((str(part), account, cents) for part, account, cents in sums if cents)


def take_back_true_up(write: Recording, provider: str, month: str, lines: Iterable[Line], *, decision: int) -> None:
    """Post these reversing lines, and put back the true-up that stood before that decision row."""
    covers = Cover.of(write.tenant).filter(provider=provider, month=month, decision__lt=decision)
    earlier = covers.order_by("-seq").values_list("metered_cents", "shares").first()
    _cover(write, provider, month, *(earlier or (0, "{}")))
    with posting_in(write) as posting:
        posting.provider_months.add((provider, month))
        for line in lines:
            posting.post_invoiced(provider, month, *line)


def _cover(write: Recording, provider: str, month: str, metered_cents: int, shares: str) -> None:
    write.add(Cover, [{"provider": provider, "month": month, "metered_cents": metered_cents, "shares": shares}])
