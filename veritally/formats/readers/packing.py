"""Unpacking gzip and zlib data a piece at a time, up to a limit."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from veritally.core.errors import InvalidInput, TooLarge

_PIECE_BYTES = 1 << 20


def _gzip_pieces(packed: IO[bytes]) -> Iterator[bytes]:
    with gzip.open(packed) as file:
        while piece := file.read(_PIECE_BYTES):
            yield piece


def _zlib_pieces(packed: IO[bytes]) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    while not stream.eof:
        more = stream.unconsumed_tail or packed.read(_PIECE_BYTES)
        if piece := stream.decompress(more, _PIECE_BYTES):
            yield piece
        elif not (more or stream.eof):
            raise EOFError
    if stream.unused_data or packed.read(1):
        raise zlib.error("data follows the end")


PACKINGS = {"gzip": _gzip_pieces, "deflate": _zlib_pieces}
"""By their names in HTTP, where `deflate` is the zlib format."""


def unpack(packed: IO[bytes], max_bytes: int, keep: Callable[[bytes], object] = len, packing: str = "gzip") -> None:
    """Read the data to its end, giving each piece to `keep`."""
    size = 0
    try:
        for piece in PACKINGS[packing](packed):
            if (size := size + len(piece)) > max_bytes:
                raise TooLarge(f"It is more than {max_bytes >> 20:,} MB once unpacked.")
            keep(piece)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InvalidInput(f"The {packing} data is damaged or cut short.") from None
