"""How far a tenant's anchors reach along its decision chain."""

from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db.models import Count, Exists, Max, OuterRef, QuerySet

from veritally.anchors.models import Anchor, StampFailure
from veritally.chains import engine
from veritally.core.days import instant_text
from veritally.core.text import counted
from veritally.decisions.models import Decision
from veritally.tenants.models import Tenant

MEANINGS = {
    Anchor.State.PENDING: "A calendar has promised to put it into Bitcoin. That proves nothing yet.",
    Anchor.State.ATTESTED: "A calendar has named a block, which has not passed a check against that block's header.",
    Anchor.State.CONFIRMED: "The receipt leads to a block whose header came from the operator's node or explorer.",
}


@dataclass(frozen=True)
class Coverage:
    """Each row counts once, under the best anchor at or after it. Only a confirmed anchor witnesses a row."""

    switched_on: bool
    rows: int
    confirmed: int
    attested: int
    pending: int
    receipts: dict[str, int]
    """How many there are in each state."""
    failure: StampFailure | None

    @property
    def unstamped(self) -> int:
        return self.unwitnessed - self.attested - self.pending

    @property
    def unwitnessed(self) -> int:
        return self.rows - self.confirmed

    @property
    def summary(self) -> str:
        if not self.unwitnessed:
            return f"Bitcoin witnesses all {counted(self.rows, 'decision row')}."
        parts = {"attested": self.attested, "pending": self.pending, "not stamped": self.unstamped}
        rest = ", ".join(f"{number:,} {name}" for name, number in parts.items() if number)
        return (
            f"Bitcoin witnesses {self.confirmed:,} of {counted(self.rows, 'decision row')}. Not yet witnessed: {rest}."
        )

    def as_json(self) -> dict[str, Any]:
        names = ("confirmed", "attested", "pending", "unstamped", "unwitnessed")
        rows = {"all": self.rows} | {name: getattr(self, name) for name in names}
        failure = self.failure and {"failed_at": instant_text(self.failure.failed_at), "cause": self.failure.cause}
        return {"anchoring": self.switched_on, "rows": rows, "receipts": self.receipts, "failure": failure}


def anchors_of(tenant: Tenant) -> QuerySet[Anchor]:
    """Each with `in_chain`: whether the chain still has the row that was stamped."""
    return Anchor.of(tenant).annotate(in_chain=_in_chain(tenant))


def active_anchors(tenant: Tenant, broken_at: int | None = None) -> QuerySet[Anchor]:
    """An anchor reaches earlier rows only through the chain, so none stands from the row at which that is broken."""
    anchors = anchors_of(tenant).filter(_in_chain(tenant))
    return anchors if broken_at is None else anchors.filter(decision__lt=broken_at)


def latest_witness(tenant: Tenant, broken_at: int | None = None) -> Anchor | None:
    return active_anchors(tenant, broken_at).filter(state=Anchor.State.CONFIRMED).order_by("-decision").first()


def best_anchor(tenant: Tenant, row: int, broken_at: int | None = None) -> Anchor | None:
    """Of those that cover the row, the earliest in the furthest state."""
    covering = active_anchors(tenant, broken_at).filter(decision__gte=row).order_by("decision")
    return next(filter(None, (covering.filter(state=state).first() for state in Anchor.State.values[::-1])), None)


def _in_chain(tenant: Tenant) -> Exists:
    return Exists(Decision.of(tenant).filter(seq=OuterRef("decision"), row_hash=OuterRef("row_hash")))


def coverage(tenant: Tenant, broken_at: int | None = None) -> Coverage:
    with engine.snapshot():
        rows = Decision.of(tenant).aggregate(last=Max("seq"))["last"] or 0
        found = list(active_anchors(tenant, broken_at).values_list("state").annotate(Max("decision"), Count("id")))
    reach, numbers = {state: last for state, last, _ in found}, {state: number for state, _, number in found}
    confirmed = reach.get(Anchor.State.CONFIRMED, 0)
    attested = max(confirmed, reach.get(Anchor.State.ATTESTED, 0))
    pending = max(attested, reach.get(Anchor.State.PENDING, 0))
    receipts = {state: numbers.get(state, 0) for state in Anchor.State.values}
    failure = StampFailure.of(tenant).first()
    return Coverage(settings.ANCHORING, rows, confirmed, attested - confirmed, pending - attested, receipts, failure)
