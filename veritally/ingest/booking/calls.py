"""Which booked call a row is, where its id alone does not say: a job has several ids, and some servers reuse one."""

import re
from collections import defaultdict
from functools import cached_property

from ledger.posting import Posting
from veritally.formats.charges import Charge, ChargeColumns
from veritally.formats.vendors.litellm_calls import BACKGROUND, CALL, FETCH, FETCHED, JOB, JOB_SUFFIXES, RESPONSE
from veritally.ingest.booking.matching import Known, as_another_call, conflict, known_rows
from veritally.ingest.booking.times import MINUTE_MS, is_start, may_be_same_minute, milliseconds, same_start
from veritally.ingest.held.queue import ANOTHER_CALL, Hold
from veritally.ingest.models import Usage, UsageRow

_MAY_BE_JOBS = (JOB, FETCH, RESPONSE)
_AT = " (at "
"""Joins a reused id to the start of a later call, in that call's identity."""
# After any prefix, too few characters to be unique, or just words.
_SHORT = re.compile(r"([A-Za-z]+[-_])?[^ ]{0,15}( .*)?|[a-z_-]+( .*)?")


class Calls:
    """For one day of one feed."""

    def __init__(self, posting: Posting, feed: str, day: str, usage: type[UsageRow] = Usage) -> None:
        self._usage = usage
        self._write, self._positions, self._feed, self._day = posting.write, posting.positions, feed, day
        self._known: dict[str, Known] = {}
        self._sought: set[str] = set()

    def turn_to(self, batch: ChargeColumns, known: dict[str, Known]) -> None:
        """`known` has the batch's own identities, and gains the others that its rows turn out to have."""
        self._known, self._sought = known, set(batch.identity)
        details = zip(batch.identity, batch.detail, strict=True)
        jobs = (id for id, detail in details if detail and id and detail.get(CALL) in _MAY_BE_JOBS)
        self._seek({name for id in jobs for name in _job_names(id)})

    def identified(self, charge: Charge) -> Charge | Hold:
        """The charge under the identity of the call that it is."""
        if not charge.identity or charge.bucket:
            return charge
        if may_be_job(charge) and (job := self._as_job(charge, *_job_names(charge.identity))):
            return job
        if (row := self._known.get(charge.identity)) and row.at == charge.at:  # Nearly every row of a replay.
            return charge
        return self._by_start(charge, charge.at) if charge.at and is_start(charge) else charge

    def _as_job(self, charge: Charge, bare: str, *suffixed: str) -> Charge | None:
        detail, made = charge.detail or {}, self._known.get(bare)
        booked = next((name for name in suffixed if name in self._known), None)
        if detail[CALL] == FETCH:
            if not booked and (made is None or made.nanos or made.input_tokens or same_start(made.at, charge.at)):
                return charge._replace(identity=None)
            return charge._replace(identity=booked or bare + BACKGROUND, nanos=detail[FETCHED], detail={CALL: JOB})
        if detail[CALL] == RESPONSE:
            settled = booked and charge.nanos != 0 and not (made and made.nanos)
            return charge._replace(identity=booked, detail=detail | {CALL: JOB}) if settled else None
        if not booked and made and made.nanos and (same_start(made.at, charge.at) or _same_size(charge, made)):
            booked = bare
        return charge._replace(identity=booked or charge.identity)

    def _by_start(self, charge: Charge, at: str) -> Charge | Hold:
        id = (charge.identity or "").partition(_AT)[0]
        charge, first, short = charge._replace(identity=id), self._known_as(id), _SHORT.fullmatch(id)
        if first and (first.at is None or same_start(first.at, at)):
            return charge
        # A long id is all but unique: with the same prompt, it is a cached reply or a log kept in another time zone.
        if not short and (first is None or first.input_tokens == (charge.input_tokens or 0)):
            return charge
        apart = as_another_call(charge).identity or ""
        ids = [id, apart] if first and self._known_as(apart) else [id]
        near = [(name, row) for name in self._near(ids, at) if (row := self._known_as(name))]
        if same := next((name for name, row in near if same_start(row.at, at)), None):
            return charge._replace(identity=same)
        if first is None or (first.day != charge.day and apart not in ids):
            return charge
        earlier = (row for _, row in near if row.decision != self._write.decision)
        if any(may_be_same_minute(row.at, at) and _same_size(charge, row) for row in earlier):
            return conflict(charge, ANOTHER_CALL, "Its id is booked within the same minute, and may be the same call.")
        name = f"{ids[-1]}{_AT}{at})"
        self._later[ids[-1], milliseconds(at) // MINUTE_MS].append(name)
        self._sought.add(name)
        return charge._replace(identity=name)

    def _near(self, ids: list[str], at: str) -> list[str]:
        """The ids themselves, and the identities of later calls under them that began at about that time."""
        minute = milliseconds(at) // MINUTE_MS
        return [*ids, *(name for id in ids for step in (-1, 0, 1) for name in self._later.get((id, minute + step), ()))]

    @cached_property
    def _later(self) -> defaultdict[tuple[str, int], list[str]]:
        """The day's calls that reused an id, by that id and their minute."""
        later = defaultdict[tuple[str, int], list[str]](list)
        rows = self._usage.of(self._write.tenant).filter(day=self._day, feed=self._feed, identity__contains=_AT)
        for name in rows.values_list("identity", flat=True).distinct():
            if found := re.fullmatch(r"(.*) \(at ([0-9-]{10}T[0-9:.]{12}Z)\)", name or ""):
                later[found[1], milliseconds(found[2]) // MINUTE_MS].append(found[0])
        return later

    def _known_as(self, identity: str) -> Known | None:
        self._seek({identity})
        return self._known.get(identity)

    def _seek(self, identities: set[str]) -> None:
        if wanted := identities - self._sought:
            found = known_rows(self._write.tenant, self._feed, wanted, self._usage)
            self._positions.load({row.position for row in found.values()})
            self._known.update(found)
            self._sought |= wanted


def may_be_job(charge: Charge) -> bool:
    return bool(charge.detail and charge.detail.get(CALL) in _MAY_BE_JOBS)


def _job_names(identity: str) -> list[str]:
    """Its bare id, and that with each suffix."""
    bare = next((identity.removesuffix(end) for end in JOB_SUFFIXES if identity.endswith(end)), identity)
    return [bare, *(bare + end for end in JOB_SUFFIXES)]


def _same_size(charge: Charge, row: Known) -> bool:
    """By tokens where there are any, as a booked amount may have been converted."""
    if row.input_tokens or row.output_tokens:
        return (charge.input_tokens or 0, charge.output_tokens or 0) == (row.input_tokens, row.output_tokens)
    return charge.nanos == row.nanos
