"""Putting rows into the held queue, and taking them out."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson
from django.db.models import Q, QuerySet

from veritally.core.batches import batched
from veritally.core.hashing import fingerprint
from veritally.core.spelling import vendor_key
from veritally.decisions.services import Recording
from veritally.formats.charges import UNDATED, Charge
from veritally.formats.vendors.litellm_calls import unmarked
from veritally.ingest.booking.times import is_start, same_start
from veritally.ingest.history import open_held_rows, undone_decisions
from veritally.ingest.models import HeldRow, HeldRowResolution
from veritally.tenants.models import Tenant

# The kinds of conflict.
SMALLER, ANOTHER_CALL = "smaller", "another call"


class Hold(NamedTuple):
    charge: Charge
    reason: HeldRow.Reason
    message: str
    lacks: str | None = None


def detail_text(detail: dict[str, Any] | None) -> str | None:
    return orjson.dumps(detail).decode() if detail else None


def details_as_stored(details: Sequence[dict[str, Any] | None]) -> list[str | None]:
    """With the usage, which keeps none of the marks that only help to match a call."""
    return list(map(detail_text, map(unmarked, details))) if any(details) else [None] * len(details)


def hold_rows(write: Recording, feed: str, holds: Sequence[Hold]) -> None:
    """Queue the rows. One with an identity that is already waiting, unchanged, is not queued twice."""
    for some in batched(_one_per_booked_row(write, feed, holds), 500):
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


def _one_per_booked_row(write: Recording, feed: str, holds: Sequence[Hold]) -> list[Hold]:
    """A booked row has one smaller amount waiting, the latest to arrive, under whatever names it came."""
    latest = {hold.charge.identity: hold for hold in holds if _is_smaller(hold)}
    outdated = []
    for some in batched(list(latest), 500):
        for row in _smaller(open_held_rows(write.tenant), feed, some).order_by("seq"):
            if row.identity in latest and _claim(row) == _claim(latest[row.identity].charge):
                del latest[row.identity]
            else:
                outdated.append(row.seq)
    settle_rows(write, outdated, HeldRowResolution.Kind.REPLACED)
    return [hold for hold in holds if not _is_smaller(hold) or latest.get(hold.charge.identity) is hold]


def settle_smaller(write: Recording, feed: str, identities: Sequence[str | None]) -> None:
    """These booked rows have a newer amount, or were confirmed, so no smaller one waits for them any more."""
    for some in batched(identities, 500) if HeldRow.book in write.books else ():
        waiting = _smaller(open_held_rows(write.tenant), feed, some).order_by("seq")
        settle_rows(write, list(waiting.values_list("seq", flat=True)), HeldRowResolution.Kind.REPLACED)


def _is_smaller(hold: Hold) -> bool:
    return hold.reason == HeldRow.Reason.CONFLICT and hold.lacks == SMALLER


def _smaller(rows: QuerySet[HeldRow], feed: str, identities: Sequence[str | None]) -> QuerySet[HeldRow]:
    return rows.filter(feed=feed, identity__in=identities, reason=HeldRow.Reason.CONFLICT, lacks=SMALLER)


def _claim(row: Charge | HeldRow) -> tuple[object, ...]:
    """What a conflict says that its booked row should come to."""
    return row.identity, row.currency, (row.input_tokens, row.output_tokens) if row.nanos is None else row.nanos


def were_dismissed(tenant: Tenant, feed: str, holds: Sequence[Hold]) -> list[bool]:
    """For each, whether a person has already dismissed that very row."""
    dismissed: set[object] = set()
    marks = [_fingerprint(feed, hold) for hold in holds]
    settled = HeldRowResolution.of(tenant).filter(kind=HeldRowResolution.Kind.DISMISSED).values("held")
    rows = HeldRow.of(tenant).filter(seq__in=settled).exclude(decision__in=undone_decisions(tenant))
    for some in batched([mark for mark in marks if mark], 500):
        dismissed.update(rows.filter(fingerprint__in=some).values_list("fingerprint", flat=True))
    for identities in batched([hold.charge.identity for hold in holds if _is_smaller(hold)], 500):
        dismissed.update(map(_claim, _smaller(rows, feed, identities)))
    return [
        mark in dismissed or (_is_smaller(hold) and _claim(hold.charge) in dismissed)
        for hold, mark in zip(holds, marks, strict=True)
    ]


def settle_superseded(write: Recording, feed: str, day: str, booked: Sequence[Charge]) -> None:
    """A row that was held, and is not in the books, leaves the queue when it arrives again and is booked."""
    unbooked = Q(reason__in=(*HeldRow.FIXABLE, HeldRow.Reason.APPROVAL)) | Q(lacks=ANOTHER_CALL)
    waiting = open_held_rows(write.tenant).filter(unbooked, feed=feed, day=day)
    for some in batched(booked, 500):
        by_identity = defaultdict[str | None, list[Charge]](list)
        for charge in some:
            by_identity[charge.identity].append(charge)
        seqs = [
            row.seq
            for row in waiting.filter(identity__in=by_identity).order_by("seq")
            if any(_covers(charge, row) for charge in by_identity[row.identity])
        ]
        settle_rows(write, seqs, HeldRowResolution.Kind.REPLACED)


def _covers(charge: Charge, row: HeldRow) -> bool:
    callers = {(vendor_key(each.provider), each.model, each.agent) for each in (charge, row)}
    if len(callers) > 1 and not row.bucket:
        return False
    if (is_start(charge) or row.lacks == ANOTHER_CALL) and not same_start(charge.at, row.at):
        return False
    if row.reason == HeldRow.Reason.APPROVAL:  # A larger amount under its id would otherwise dismiss a refund.
        return _claim(charge) == _claim(row)
    if row.nanos is None:
        return charge.nanos is not None or (charge.input_tokens or 0) >= (row.input_tokens or 0)
    return charge.currency == row.currency and charge.nanos is not None and charge.nanos >= row.nanos


def _fingerprint(feed: str, hold: Hold) -> str | None:
    charge = hold.charge._replace(detail=unmarked(hold.charge.detail))
    facts = charge._replace(line=0, rows=0, nanos=None, day="" if UNDATED in (charge.detail or ()) else charge.day)
    return fingerprint(feed, hold.reason.value, str(charge.nanos), *facts) if charge.identity else None


def as_charge(row: HeldRow) -> Charge:
    charge = Charge._make(getattr(row, name) for name in Charge._fields)
    return charge._replace(day=str(row.day), detail=json.loads(row.detail or "null"))


def settle_rows(write: Recording, seqs: Iterable[int], kind: HeldRowResolution.Kind) -> None:
    for some in batched(seqs, 5000):
        write.add(HeldRowResolution, [{"held": seq, "kind": kind.value} for seq in some])
