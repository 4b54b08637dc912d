"""What a feed already knows about the rows that arrive."""

from collections.abc import Iterable
from dataclasses import dataclass

from veritally.chains import engine
from veritally.ingest.models import Usage
from veritally.tenants.models import Tenant

_COLUMNS = (
    "seq",
    "feed",
    "identity",
    "effect",
    "original",
    "day",
    "position",
    "nanos",
    "input_tokens",
    "output_tokens",
)


@dataclass(slots=True)
class Known:
    """A row as it stands, restatements included."""

    day: str
    position: int
    nanos: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


def known_rows(tenant: Tenant, feed: str, identities: Iterable[str]) -> dict[str, Known]:
    """Those of the identities that the feed holds. One whose rows were all reversed is unknown again."""
    live: dict[int, engine.Row] = {}
    for row in sorted(engine.rows_by_key(Usage, tenant, _COLUMNS, "identity", sorted(identities))):
        seq, its_feed, _, effect, original = row[:5]
        if its_feed == feed and effect == Usage.Effect.REVERSAL:
            live.pop(original, None)
        elif its_feed == feed:
            live[original or seq] = row
    known: dict[str, Known] = {}
    for _, _, identity, _, _, day, position, nanos, input_tokens, output_tokens in live.values():
        standing = known.setdefault(identity, Known(day, position))
        standing.nanos += int(nanos)
        standing.input_tokens += input_tokens or 0
        standing.output_tokens += output_tokens or 0
    return known
