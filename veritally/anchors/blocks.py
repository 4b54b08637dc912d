"""The 80 bytes of a Bitcoin block header."""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime


@dataclass(frozen=True)
class Header:
    raw: bytes

    @classmethod
    def from_hex(cls, text: str) -> "Header | None":
        """None unless it is a header whose hash meets the target that it declares."""
        if not re.fullmatch("[0-9a-fA-F]{160}", text):
            return None
        header = cls(bytes.fromhex(text))
        bits = int.from_bytes(header.raw[72:76], "little")
        target = (bits & 0x7FFFFF) << 8 * (bits >> 24) >> 24
        return header if int(header.hash, 16) <= target else None

    @property
    def hash(self) -> str:
        """In the reversed order in which explorers show it."""
        return hashlib.sha256(hashlib.sha256(self.raw).digest()).digest()[::-1].hex()

    @property
    def merkle_root(self) -> bytes:
        return self.raw[36:68]

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(int.from_bytes(self.raw[68:72], "little"), UTC)
