"""Putting rows into the held queue, and taking them out."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import orjson

from veritally.core.hashing import fingerprint
from veritally.decisions.services import Recording
from veritally.formats.charges import UNDATED, Charge
from veritally.ingest.history import open_held_rows, undone_decisions
from veritally.ingest.models import HeldRow, Settlement
from veritally.tenants.models import Tenant

T = TypeVar("T")

# The kinds of conflict.
SMALLER, ANOTHER_CALL = "smaller", "another call"


class Hold(NamedTuple):
    charge: Charge
    reason: HeldRow.Reason
    message: str
    lacks: str | None = None


def detail_text(detail: dict[str, Any] | None) -> str | None:
    return orjson.dumps(detail).decode() if detail else None


def hold_rows(write: Recording, feed: str, holds: Sequence[Hold]) -> None:
    """Queue the rows. One with an identity that is already waiting, unchanged, is not queued twice."""
    for some in _in_batches(holds):
        marks = [_fingerprint(feed, hold) for hold in some]
        same = open_held_rows(write.tenant).filter(fingerprint__in=[mark for mark in marks if mark])
        waiting = set(same.values_list("fingerprint", flat=True))
        records = []
        for (charge, reason, message, lacks), mark in zip(some, marks, strict=True):
            if mark is None or mark not in waiting:
                waiting.add(mark)
                why = {"reason": reason.value, "message": message, "lacks": lacks}
                records.append(
                    charge._asdict() | why | {"feed": feed, "fingerprint": mark, "detail": detail_text(charge.detail)}
                )
        write.add(HeldRow, records)


def were_dismissed(tenant: Tenant, feed: str, holds: Sequence[Hold]) -> list[bool]:
    """For each, whether a person has already dismissed that very row."""
    dismissed: set[str | None] = set()
    marks = [_fingerprint(feed, hold) for hold in holds]
    settled = Settlement.of(tenant).filter(kind=Settlement.Kind.DISMISSED).values("held")
    for some in _in_batches([mark for mark in marks if mark]):
        rows = HeldRow.of(tenant).filter(fingerprint__in=some, seq__in=settled)
        dismissed.update(rows.exclude(decision__in=undone_decisions(tenant)).values_list("fingerprint", flat=True))
    return [mark in dismissed for mark in marks]


def settle_superseded(write: Recording, feed: str, day: str, booked: Sequence[Charge]) -> None:
    """A row that waited for a price, a rate or an account leaves the queue when it arrives again and is booked."""
    waiting = open_held_rows(write.tenant).filter(feed=feed, day=day, reason__in=HeldRow.FIXABLE)
    for some in _in_batches(booked):
        by_identity = {charge.identity: charge for charge in some}
        seqs = [
            row.seq
            for row in waiting.filter(identity__in=by_identity).order_by("seq")
            if _covers(by_identity[row.identity], row)
        ]
        settle_rows(write, seqs, Settlement.Kind.REPLACED)


def _covers(charge: Charge, row: HeldRow) -> bool:
    if (charge.provider, charge.model, charge.agent) != (row.provider, row.model, row.agent) and not row.bucket:
        return False
    if row.nanos is None:
        return charge.nanos is not None or (charge.input_tokens or 0) >= (row.input_tokens or 0)
    return charge.currency == row.currency and charge.nanos is not None and charge.nanos >= row.nanos


def _fingerprint(feed: str, hold: Hold) -> str | None:
    charge = hold.charge
    facts = charge._replace(line=0, rows=0, nanos=None, day="" if UNDATED in (charge.detail or ()) else charge.day)
    return fingerprint(feed, hold.reason.value, str(charge.nanos), *facts) if charge.identity else None


def as_charge(row: HeldRow) -> Charge:
    charge = Charge._make(getattr(row, name) for name in Charge._fields)
    return charge._replace(day=str(row.day), detail=json.loads(row.detail or "null"))


def settle_rows(write: Recording, seqs: Iterable[int], kind: Settlement.Kind) -> None:
    remaining = iter(seqs)
    while some := list(islice(remaining, 5000)):
        write.add(Settlement, [{"held": seq, "kind": kind.value} for seq in some])


def _in_batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + 500] for start in range(0, len(items), 500))
