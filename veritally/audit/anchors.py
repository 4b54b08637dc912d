"""Cross-checking every stamped head against the chain, and every receipt against what is stored beside it."""

from veritally.anchors import receipts
from veritally.anchors.blocks import Header
from veritally.anchors.coverage import anchors_of
from veritally.anchors.models import Anchor
from veritally.audit.records import MALFORMED
from veritally.audit.report import AnchorCheck, Problem
from veritally.chains.models import DECISIONS
from veritally.core.errors import InvalidInput
from veritally.tenants.models import Tenant

_COLUMNS = ("decision", "in_chain", "row_hash", "receipt", "state", "height", "header")


def check_anchors(tenant: Tenant, from_row: int) -> AnchorCheck:
    """Those of `from_row` and later. The earliest that fails is named."""
    anchors, problem = anchors_of(tenant).order_by("decision"), None
    for seq, in_chain, *stored in anchors.filter(decision__gte=from_row).values_list(*_COLUMNS).iterator(200):
        if problem:
            break
        if not _is_faithful(*stored):
            message = f"The anchor of decision row {seq} was changed: its receipt does not show what is stored with it."
            problem = Problem("broken_anchor", message, DECISIONS, seq if isinstance(seq, int) else None)
        elif not in_chain:
            message = (
                f"Decision row {seq} is missing, or is not the row that was stamped: "
                "history was cut or rewritten after it was anchored."
            )
            problem = Problem("diverges_from_anchor", message, DECISIONS, seq if isinstance(seq, int) else None)
    return AnchorCheck(anchors.count(), problem)


def _is_faithful(row_hash: str, receipt: bytes, state: str, height: int | None, header: str | None) -> bool:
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
