"""Putting rows into the held queue, and taking them out."""

from collections.abc import Iterable, Sequence
from itertools import islice

from veritally.core.hashing import fingerprint
from veritally.decisions.services import Recording
from veritally.formats.charges import Charge
from veritally.ingest.booking import Hold
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import HeldRow, Settlement


def hold_rows(write: Recording, feed: str, holds: Sequence[Hold]) -> None:
    """Queue the rows. One with an identity that is already waiting, unchanged, is not queued twice."""
    for start in range(0, len(holds), 500):
        some = holds[start : start + 500]
        marks = [_fingerprint(feed, hold.charge) for hold in some]
        same = open_held_rows(write.tenant).filter(fingerprint__in=[mark for mark in marks if mark])
        waiting = set(same.values_list("fingerprint", flat=True))
        records = []
        for (charge, reason, message), mark in zip(some, marks, strict=True):
            if mark is None or mark not in waiting:
                waiting.add(mark)
                why = {"reason": reason.value, "message": message}
                records.append(charge._asdict() | why | {"feed": feed, "fingerprint": mark, "detail": None})
        write.add(HeldRow, records)


def _fingerprint(feed: str, charge: Charge) -> str | None:
    facts = charge._replace(line=0, rows=0, nanos=None)
    return fingerprint(feed, str(charge.nanos), *facts) if charge.identity else None


def as_charge(row: HeldRow) -> Charge:
    """The charge again, with the held row's number as its line."""
    return Charge._make(getattr(row, name) for name in Charge._fields)._replace(line=row.seq, day=str(row.day))


def settle_rows(write: Recording, seqs: Iterable[int], kind: Settlement.Kind) -> None:
    remaining = iter(seqs)
    while some := list(islice(remaining, 5000)):
        write.add(Settlement, [{"held": seq, "kind": kind.value} for seq in some])
