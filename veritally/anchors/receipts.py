"""Reading and extending OpenTimestamps receipts. They go in and out as bytes, and nothing here uses the network."""

import functools
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from opentimestamps.core.notary import BitcoinBlockHeaderAttestation, PendingAttestation
from opentimestamps.core.op import OpAppend, OpSHA256
from opentimestamps.core.serialize import BytesDeserializationContext, BytesSerializationContext, DeserializationError
from opentimestamps.core.timestamp import DetachedTimestampFile, Timestamp

from veritally.core.errors import InvalidInput

MAX_RECEIPT_BYTES = 100_000
_MAX_ATTESTATIONS_PER_REPLY = 4
_MAX_HEIGHT = 2**31


class Claim(NamedTuple):
    """A receipt's word that the block at this height has this merkle root."""

    height: int
    merkle_root: bytes


class Promise(NamedTuple):
    """A calendar's word that it will put this message into a block."""

    calendar: str
    message: bytes
    kept: bool


class Reading(NamedTuple):
    digest: str
    claims: tuple[Claim, ...]
    """The lowest block first."""
    promises: tuple[Promise, ...]


# Small books are verified at every page view, and following a receipt's path takes about a millisecond.
@functools.lru_cache(maxsize=1024)
def read(receipt: bytes) -> Reading:
    stamp = _parse(receipt).timestamp
    promises = {
        Promise(attestation.uri, node.msg, any(_claims(node)))
        for node in _nodes(stamp)
        for attestation in node.attestations
        if isinstance(attestation, PendingAttestation)
    }
    return Reading(stamp.msg.hex(), tuple(sorted(set(_claims(stamp)))), tuple(sorted(promises)))


def blinded(row_hash: str, nonce: bytes) -> bytes:
    """The 32 bytes that a calendar is sent. Without the nonce they say nothing, not even the row's hash."""
    return hashlib.sha256(bytes.fromhex(row_hash) + nonce).digest()


def with_stamp(receipt: bytes | None, row_hash: str, nonce: bytes, reply: bytes) -> bytes:
    """The receipt, or a new one, with a calendar's reply to the blinded hash."""
    file = _parse(receipt) if receipt else DetachedTimestampFile(OpSHA256(), Timestamp(bytes.fromhex(row_hash)))
    return _merged(file, file.timestamp.ops.add(OpAppend(nonce)).ops.add(OpSHA256()), reply)


def with_upgrade(receipt: bytes, promise: Promise, reply: bytes) -> bytes:
    file = _parse(receipt)
    return _merged(file, next(node for node in _nodes(file.timestamp) if node.msg == promise.message), reply)


def _merged(file: Any, node: Any, reply: bytes) -> bytes:
    with _readable():
        source = BytesDeserializationContext(reply)
        addition = Timestamp.deserialize(source, node.msg)
        source.assert_eof()
        node.merge(addition)
        target = BytesSerializationContext()
        file.serialize(target)
    receipt = bytes(target.getbytes())
    if len(receipt) > MAX_RECEIPT_BYTES or len(list(addition.all_attestations())) > _MAX_ATTESTATIONS_PER_REPLY:
        raise InvalidInput("The timestamp is too large.")
    read(receipt)  # Two paths that are each within the format's depth may together exceed it.
    return receipt


def _parse(receipt: bytes) -> Any:
    with _readable():
        return DetachedTimestampFile.deserialize(BytesDeserializationContext(receipt))


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (DeserializationError, ValueError, TypeError, RecursionError):
        raise InvalidInput("It is not a well-formed OpenTimestamps receipt.") from None


def _nodes(stamp: Any) -> Iterator[Any]:
    yield stamp
    for following in stamp.ops.values():
        yield from _nodes(following)


def _claims(stamp: Any) -> Iterator[Claim]:
    for message, attestation in stamp.all_attestations():
        is_bitcoin = isinstance(attestation, BitcoinBlockHeaderAttestation)
        if is_bitcoin and len(message) == 32 and attestation.height < _MAX_HEIGHT:
            yield Claim(attestation.height, message)
