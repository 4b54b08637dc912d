"""Giving a stored block its numbers, which makes its rows part of the books. It is all that the lock is needed for."""

import marshal
from array import array
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

from django.db import connection

from veritally.blocks.models import SPAN, Block, Caller
from veritally.chains import engine
from veritally.chains.write_behind import write_soon
from veritally.core.errors import Unavailable
from veritally.core.hashing import RecordDigest
from veritally.decisions.services import Recording
from veritally.ingest.loading.pieces import GIVEN, Piece, put
from veritally.ingest.loading.preparing import Claim, Prepared
from veritally.ingest.models import UsageRow

_PARTS_AT_ONCE = 20

_digests: dict[tuple[Claim, int], RecordDigest] = {}
"""In the helper's process: those under way, by import and decision row."""


class _Numbered(NamedTuple):
    template: Piece
    numbers: Piece | None
    """The first seq, the decision, each caller's position and each row's caller. Without them it is complete."""


class HelpersDigest(RecordDigest):
    """A write's digest of its usage, which the helper works out while the entries are being posted."""

    def __init__(self, helper: Executor, claim: Claim, decision: int) -> None:
        self._helper, self._given, self._key = helper, claim.folder / GIVEN, (claim, decision)
        self._unsent: list[_Numbered] = []
        self._sent: list[Future[str]] = []

    def update_written(self, rows: bytes) -> None:
        self._add(_Numbered(put(self._given, rows), None))

    def update_block(self, prepared: Prepared, first: int, positions: Sequence[int]) -> None:
        numbers = marshal.dumps((first, self._key[1], list(positions), prepared.places))
        self._add(_Numbered(prepared.template, put(self._given, numbers)))

    def hexdigest(self) -> str:
        self._send()
        return [sent.result() for sent in self._sent][-1]

    def _add(self, part: _Numbered) -> None:
        self._unsent.append(part)
        if len(self._unsent) >= _PARTS_AT_ONCE:
            self._send()

    def _send(self) -> None:
        self._sent.append(self._helper.submit(_digest, self._key, self._unsent))
        self._unsent = []


def _digest(key: tuple[Claim, int], parts: Sequence[_Numbered]) -> str:
    digest = _digests.setdefault(key, RecordDigest())
    for template, numbers in parts:
        digest.update_written(_filled(template.read(), *marshal.loads(numbers.read())) if numbers else template.read())
    return digest.hexdigest()


def forget_digests(claim: Claim) -> None:
    """For when this process was its own helper."""
    for key in [key for key in list(_digests) if key[0] == claim]:
        del _digests[key]


def _filled(template: bytes, first: int, decision: int, positions: Sequence[int], places: bytes) -> bytes:
    callers = array("H", places)
    numbers = [decision] * (3 * len(callers))
    numbers[::3], numbers[2::3] = range(first, first + len(callers)), map(positions.__getitem__, callers)
    return template % tuple(numbers)


def publish_block(write: Recording, usage: type[UsageRow], prepared: Prepared, positions: Sequence[int]) -> None:
    """`positions` has the seq of each caller's."""
    first, start = write.next_seq(usage), (prepared.block or 0) * SPAN
    write_soon(_number_blocks, [(write.decision, first, first + prepared.rows - 1, prepared.block)])
    engine.insert_rows(Caller, None, ("id", "position"), list(enumerate(positions, start)))
    digest = write.count_in(usage, prepared.rows)
    if not isinstance(digest, HelpersDigest):
        raise RuntimeError("the load has not joined this write")
    digest.update_block(prepared, first, positions)


def _number_blocks(rows: Sequence[engine.Row]) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(
            f"UPDATE {Block._meta.db_table} SET decision = %s, first_seq = %s, last_seq = %s "
            "WHERE id = %s AND NOT abandoned",
            rows,
        )
        if cursor.rowcount != len(rows):
            raise Unavailable("The rows that the import had stored were cleared away. Nothing was booked: try again.")
