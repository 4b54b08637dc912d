"""What a feed already knows about the rows that arrive."""

from collections.abc import Iterable
from dataclasses import dataclass

from veritally.chains import engine
from veritally.ingest.history import standing_imports
from veritally.ingest.models import Usage
from veritally.tenants.models import Tenant

_COLUMNS = (
    "seq", "feed", "effect", "original", "decision", "identity", "day", "position", "nanos", "input_tokens",
    "output_tokens", "detail",
)  # fmt: skip


@dataclass(slots=True)
class Known:
    """A row as it stands, restatements included."""

    decision: int
    day: str
    position: int
    nanos: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    detail: str | None = None


def known_rows(tenant: Tenant, feed: str, identities: Iterable[str]) -> dict[str, Known]:
    """Those of the identities that the feed holds. One whose rows were all reversed is unknown again."""
    live: dict[int, engine.Row] = {}
    for row in sorted(engine.rows_by_key(Usage, tenant, _COLUMNS, "identity", sorted(identities))):
        seq, its_feed, effect, original = row[:4]
        if its_feed == feed and effect == Usage.Effect.REVERSAL:
            live.pop(original, None)
        elif its_feed == feed:
            live[original or seq] = row
    known: dict[str, Known] = {}
    for _, row in sorted(live.items()):
        decision, identity, day, position, nanos, input_tokens, output_tokens, detail = row[4:]
        standing = known.setdefault(identity, Known(decision, day, position))
        standing.nanos += int(nanos)
        standing.input_tokens += input_tokens or 0
        standing.output_tokens += output_tokens or 0
        standing.detail = detail
    return known


def replaced_identities(tenant: Tenant, feed: str, identities: Iterable[str]) -> set[str]:
    """Those whose rows another record of the same days has replaced."""
    rows = engine.rows_by_key(Usage, tenant, ("feed", "effect", "identity", "decision"), "identity", sorted(identities))
    reversed_by = {(identity, decision) for *kind, identity, decision in rows if kind == [feed, Usage.Effect.REVERSAL]}
    if not reversed_by:
        return set()
    replacing = set(standing_imports(tenant).filter(overlap="replace").values_list("decision", flat=True))
    return {identity for identity, decision in reversed_by if decision in replacing}
