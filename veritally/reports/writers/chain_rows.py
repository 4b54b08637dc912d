"""Chain rows as their specifications write them. The hashed text goes out exactly as it was hashed."""

from collections.abc import Generator
from typing import Any

import orjson

from adjustments.models import Adjustment
from ledger.models import Entry
from veritally.chains import engine
from veritally.core.hashing import adjustment_body, entry_body
from veritally.decisions.models import Decision
from veritally.tenants.reader import Reader

CHAINS = ("ledger", "adjustments", "decisions")


def with_fields(body: str, **fields: Any) -> bytes:
    """A hashed body with unhashed fields after it."""
    return body[:-1].encode() + b"," + orjson.dumps(fields)[1:]


def _as_json(body: str) -> str:
    """Raises ValueError for a row that was edited into something that no verifier could parse."""
    orjson.loads(body)
    return body


def chain_lines(reader: Reader, chain: str, after: int = 0) -> Generator[bytes, None, None]:
    """A chain as JSON Lines, from its start or after a row."""
    if chain == "decisions":
        for page in engine.pages(Decision, reader.tenant, ("body", "row_hash"), after, size=200):
            yield from (with_fields(_as_json(body), rowHash=row_hash) + b"\n" for body, row_hash in page)
    elif chain == "ledger":
        for page in engine.pages(Entry, reader.tenant, ("prev_hash", "hash", *Entry.BODY), after):
            for prev_hash, hash, *fields in page:
                yield with_fields(_as_json(entry_body(*fields)), prev_hash=prev_hash, hash=hash) + b"\n"
    else:
        for page in engine.pages(Adjustment, reader.tenant, ("seq", "prev_hash", "hash", *Adjustment.BODY), after):
            for seq, prev_hash, hash, *fields in page:
                yield with_fields(_as_json(adjustment_body(*fields)), seq=seq, prev_hash=prev_hash, hash=hash) + b"\n"
