"""A backup under a passphrase, with libsodium: an Argon2id key, and its XChaCha20-Poly1305 secret stream.

This is a stored format: the mark, a 16-byte salt, the stream's 24-byte header, and then the zip in sealed chunks of
1 MiB. The last chunk is shorter, and tagged as final, so a file that was cut short is noticed.
"""

import io
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from nacl import bindings as sodium
from nacl.exceptions import CryptoError
from nacl.pwhash import argon2id
from nacl.utils import random

from veritally.core.errors import InvalidInput

MIN_PASSPHRASE_CHARS = 12

_MARK = b"veritally-encrypted-backup/1\n"
_PASSES, _MEMORY_BYTES, _CHUNK_BYTES = 3, 64 << 20, 1 << 20
_FINAL = sodium.crypto_secretstream_xchacha20poly1305_TAG_FINAL


def is_encrypted(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MARK)) == _MARK


@contextmanager
def encrypting(file: IO[bytes], passphrase: str) -> Iterator[IO[bytes]]:
    if len(passphrase) < MIN_PASSPHRASE_CHARS:
        raise InvalidInput(f"A passphrase has at least {MIN_PASSPHRASE_CHARS} characters. A few random words will do.")
    sealing = _Sealing(file, passphrase)
    yield cast(IO[bytes], sealing)
    sealing.finish()


class _Sealing(io.RawIOBase):
    def __init__(self, file: IO[bytes], passphrase: str) -> None:
        self._file, self._waiting, salt = file, bytearray(), random(argon2id.SALTBYTES)
        self._state = sodium.crypto_secretstream_xchacha20poly1305_state()
        header = sodium.crypto_secretstream_xchacha20poly1305_init_push(self._state, _key(passphrase, salt))
        file.write(_MARK + salt + header)

    def write(self, content: Any) -> int:
        self._waiting += content
        while len(self._waiting) >= _CHUNK_BYTES:
            self._seal(0)
        return len(content)

    def finish(self) -> None:
        self._seal(_FINAL)

    def _seal(self, tag: int) -> None:
        chunk = bytes(self._waiting[:_CHUNK_BYTES])
        del self._waiting[:_CHUNK_BYTES]
        self._file.write(sodium.crypto_secretstream_xchacha20poly1305_push(self._state, chunk, tag=tag))


def decrypt(path: Path, passphrase: str, into: IO[bytes]) -> None:
    state, tag = sodium.crypto_secretstream_xchacha20poly1305_state(), None
    with path.open("rb") as file:
        file.seek(len(_MARK))
        try:
            key = _key(passphrase, file.read(argon2id.SALTBYTES))
            header = file.read(sodium.crypto_secretstream_xchacha20poly1305_HEADERBYTES)
            sodium.crypto_secretstream_xchacha20poly1305_init_pull(state, header, key)
            while tag != _FINAL:
                sealed = file.read(_CHUNK_BYTES + sodium.crypto_secretstream_xchacha20poly1305_ABYTES)
                chunk, tag = sodium.crypto_secretstream_xchacha20poly1305_pull(state, sealed)
                into.write(chunk)
        except CryptoError:
            if tag is None:
                message = f"That passphrase does not open {path}, or the file is damaged. Nothing was restored."
                raise InvalidInput(message, code="wrong_passphrase") from None
            raise InvalidInput(f"{path} is damaged or cut short. Nothing was restored.") from None


def _key(passphrase: str, salt: bytes) -> bytes:
    """Keyboards differ in how they write an accent."""
    typed = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return argon2id.kdf(sodium.crypto_secretstream_xchacha20poly1305_KEYBYTES, typed, salt, _PASSES, _MEMORY_BYTES)
