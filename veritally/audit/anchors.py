"""Cross-checking every stamped head against the chain, and every receipt against what is stored beside it."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain

from django.db.models import Exists, OuterRef, QuerySet, Subquery

from veritally.anchors.blocks import Header
from veritally.anchors.coverage import anchors_of
from veritally.anchors.models import CLOCK_SLACK, Anchor, Stamp
from veritally.audit.records import MALFORMED
from veritally.audit.report import AnchorCheck, Problem
from veritally.chains.models import DECISIONS
from veritally.core.errors import InvalidInput
from veritally.decisions.models import Decision
from veritally.tenants.models import Tenant

ANCHOR_PROBLEMS = ("broken_anchor", "diverges_from_anchor", "lost_anchor")

_COLUMNS = ("decision", "in_chain", "written", "stamped_at", "row_hash", "receipt", "state", "height", "header")


def check_anchors(tenant: Tenant, first: int, last: int | None = None) -> AnchorCheck:
    """Those of the decision rows from `first`, through `last` if it is given. The earliest that fails is named."""
    anchors, stamps = anchors_of(tenant).filter(decision__gte=first), Stamp.of(tenant).filter(seq__gte=first)
    if last is not None:
        anchors, stamps = anchors.filter(decision__lte=last), stamps.filter(seq__lte=last)
    problems = chain(_changed(tenant, anchors), _lost(tenant, stamps))
    return AnchorCheck(Anchor.of(tenant).count(), next(problems, None))


def _changed(tenant: Tenant, anchors: QuerySet[Anchor]) -> Iterator[Problem]:
    row_time = Subquery(Decision.of(tenant).filter(seq=OuterRef("decision")).values("created_at"))
    rows = anchors.annotate(written=row_time).order_by("decision").values_list(*_COLUMNS)
    for seq, in_chain, written, stamped_at, *stored in rows.iterator(200):
        named = seq if isinstance(seq, int) else None
        if not _is_faithful(*stored):
            message = f"The anchor of decision row {seq} was changed: its receipt does not show what is stored with it."
            yield Problem("broken_anchor", message, DECISIONS, named)
        elif not in_chain:
            message = (
                f"Decision row {seq} is missing, or is not the row that was stamped: "
                "history was cut or rewritten after it was anchored."
            )
            yield Problem("diverges_from_anchor", message, DECISIONS, named)
        elif early := _too_early(written, stamped_at, Header.from_hex(stored[-1] or "")):
            yield Problem("broken_anchor", f"The anchor of decision row {seq} was changed: {early}.", DECISIONS, named)


def _too_early(written: str, stamped_at: datetime, block: Header | None) -> str | None:
    try:
        row_time = datetime.fromisoformat(written)
        for name, moment in {"stamp": stamped_at, "block": block.time if block else row_time}.items():
            if moment < row_time - CLOCK_SLACK:
                return f"its {name} is dated {moment:%Y-%m-%d}, and the row was not written until {row_time:%Y-%m-%d}"
    except MALFORMED:
        return "its date, or the row's, cannot be read"
    return None


def _lost(tenant: Tenant, stamps: QuerySet[Stamp]) -> Iterator[Problem]:
    """A newer anchor of the same row does not make up for it. The chain's other anchors still stand."""
    same = {"decision": OuterRef("seq"), "row_hash": OuterRef("row_hash"), "stamped_at": OuterRef("stamped_at")}
    lost = stamps.exclude(Exists(Anchor.of(tenant).filter(**same))).order_by("seq")
    for seq in lost.values_list("seq", flat=True)[:1]:
        message = f"The anchor of decision row {seq} is lost: it was removed or replaced outside Veritally."
        yield Problem("lost_anchor", message)


def _is_faithful(row_hash: str, receipt: bytes, state: str, height: int | None, header: str | None) -> bool:
    from veritally.anchors import receipts  # Its library is slow to load, and most books have no anchor.

    try:
        reading, block = receipts.read(bytes(memoryview(receipt))), Header.from_hex(header or "")
    except (InvalidInput, *MALFORMED):
        return False
    shown: dict[str, bool] = {
        Anchor.State.PENDING: height is None and header is None,
        Anchor.State.ATTESTED: header is None and any(claim.height == height for claim in reading.claims),
        Anchor.State.CONFIRMED: block is not None and (height, block.merkle_root) in reading.claims,
    }
    return reading.digest == row_hash and shown.get(state, False)
