"""Opening a file as a source of charges. What holds the rows is told from the first bytes, never from the name."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

from veritally.core.errors import InvalidInput, TooLarge
from veritally.core.text import quoted
from veritally.formats.columns import Conventions
from veritally.formats.format import Format, TableFormat
from veritally.formats.readers.csv_grid import SEPARATORS, CsvGrid
from veritally.formats.readers.json_source import JsonSource
from veritally.formats.readers.sheet_grid import SheetGrid, sheets
from veritally.formats.readers.source import Source
from veritally.formats.readers.table_source import Header, TableSource, find_header

MAX_UNPACKED_BYTES = 8 << 30

_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_UNREADABLE = {
    b"%PDF": "This is a PDF. Export the usage as CSV instead.",
    b"\xd0\xcf\x11\xe0": "This is an old or password-protected Excel file. Save it as xlsx or CSV, without a password.",
    b"PAR1": "This is a Parquet file. Export it as CSV instead.",
}


class _Watched(io.FileIO):
    """A file that reports how far it has been read."""

    on_progress: Callable[[int], None]

    def readinto(self, buffer: Any) -> int | None:
        count = super().readinto(buffer)
        self.on_progress(self.tell())
        return count


def unpack(packed: IO[bytes], max_bytes: int, keep: Callable[[bytes], object] = len) -> None:
    """Read gzip data to its end, giving each piece to `keep`."""
    try:
        with gzip.open(packed) as file:
            while piece := file.read(1 << 20):
                if file.tell() > max_bytes:
                    raise TooLarge(f"It is more than {max_bytes >> 20:,} MB once unpacked.")
                keep(piece)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InvalidInput("The gzip data is damaged or cut short.") from None


@contextmanager
def open_source(
    path: Path, conventions: Conventions, chosen: Format | None, on_progress: Callable[[int], None] = lambda read: None
) -> Iterator[Source]:
    with ExitStack() as stack:

        def raw() -> io.BufferedReader:
            watched = _Watched(path)
            watched.on_progress = on_progress
            return stack.enter_context(io.BufferedReader(watched, 1 << 18))

        if packed := raw().peek()[:2] == _GZIP:
            unpack(stack.enter_context(path.open("rb")), MAX_UNPACKED_BYTES)

        def open() -> IO[bytes]:
            return cast(IO[bytes], gzip.open(raw())) if packed else raw()

        start = open().read(4096)
        if message := _UNREADABLE.get(start[:4]):
            raise InvalidInput(message)
        if _is_json(start):
            yield JsonSource(open, open(), conventions, chosen)
            return
        if not isinstance(chosen, TableFormat | None):
            raise InvalidInput(
                f"{chosen.title} come as JSON, and this file is not JSON. Choose another format.", option="format"
            )
        if start[:4] == _ZIP:
            header = _sheet_header(stack.enter_context(sheets(open())), conventions, chosen)
        else:
            header = find_header(
                [CsvGrid(open, conventions.encoding, mark) for mark in SEPARATORS], conventions, chosen
            )
        yield TableSource(header, conventions, chosen)


def _is_json(start: bytes) -> bool:
    """A CSV's title may begin with a bracket too."""
    text = b"".join(start.removeprefix(b"\xef\xbb\xbf").split())
    return text[:2] in (b'{"', b"{}", b"[{", b"[]", b"[[", b"{'") or text in (b"{", b"[")


def _sheet_header(grids: dict[str, SheetGrid], conventions: Conventions, chosen: TableFormat | None) -> Header:
    wanted = (conventions.sheet or "").strip().casefold()
    named = {name: grid for name, grid in grids.items() if wanted in ("", name.strip().casefold())}
    if not named:
        listed = ", ".join(map(quoted, grids))
        raise InvalidInput(f"It has no such sheet. Choose one of {listed}.", option="sheet", sheets=list(grids))
    headers = {name: find_header([grid], conventions, chosen) for name, grid in named.items()}
    tables = [name for name, header in headers.items() if header.format]
    tables = tables or [name for name, header in headers.items() if len(header.titles) > 1]
    if len(tables) > 1:
        listed = " and ".join(map(quoted, tables))
        raise InvalidInput(
            f"The sheets {listed} each hold a table. Import one at a time.", option="sheet", sheets=tables
        )
    return headers[next(iter(tables or headers))]
