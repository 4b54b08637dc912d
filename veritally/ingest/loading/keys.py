"""Going through all the keys of an import in order, a range at a time, so that memory stays flat."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from django.db import transaction

from veritally.blocks.models import IdentityKey
from veritally.chains import engine
from veritally.ingest.loading.pieces import Piece

if TYPE_CHECKING:
    from numpy import ndarray

_IN_MEMORY, _PER_TRANSACTION = 500_000, 50_000


def repeated_keys(pieces: Sequence[Piece]) -> set[int]:
    return {key for keys, _ in _in_order(pieces) for key in keys[1:][keys[1:] == keys[:-1]].tolist()}


def store_keys(pieces: Sequence[Piece]) -> None:
    for keys, rows in _in_order(pieces):
        keys, rows = keys[rows != 0], rows[rows != 0]
        for start in range(0, len(keys), _PER_TRANSACTION):
            some = slice(start, start + _PER_TRANSACTION)
            with transaction.atomic(savepoint=False):
                engine.insert_columns(IdentityKey, {"key": keys[some].tolist(), "row": rows[some].tolist()})
            engine.give_way(0.02)


def _in_order(pieces: Sequence[Piece]) -> Iterator[tuple["ndarray", "ndarray"]]:
    """A piece has the key of each charge with an identity, and then each one's row in its block, or 0."""
    import numpy  # Only a large import needs it.

    bits = (sum(piece.size for piece in pieces) // 16 // (_IN_MEMORY + 1)).bit_length()
    for part in range(1 << bits) if pieces else ():
        each = (numpy.frombuffer(piece.read(), numpy.int64).reshape(2, -1) for piece in pieces)
        wanted = [pairs[:, pairs[0] >> (64 - bits) == part - (1 << bits - 1)] if bits else pairs for pairs in each]
        keys, rows = numpy.concatenate(wanted, axis=1)
        del wanted
        order = numpy.argsort(keys)
        yield keys[order], rows[order]
