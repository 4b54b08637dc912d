"""Opening a file as a source of charges. What holds the rows is told from the first bytes, never from the name."""

import gzip
import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

from veritally.core.errors import InvalidInput
from veritally.core.text import quoted
from veritally.formats.columns import Conventions
from veritally.formats.format import Format, TableFormat
from veritally.formats.readers.csv_grid import SEPARATORS, CsvGrid
from veritally.formats.readers.json_source import JsonSource
from veritally.formats.readers.packing import unpack
from veritally.formats.readers.parquet_grid import parquet_grid
from veritally.formats.readers.sheet_grid import SheetGrid, sheets
from veritally.formats.readers.source import Source
from veritally.formats.readers.table_source import Grid, TableSource, find_header

MAX_UNPACKED_BYTES = 8 << 30

_GZIP, _ZIP, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1"
_UNREADABLE = {
    b"%PDF": "This is a PDF. Export the usage as CSV instead.",
    b"\xd0\xcf\x11\xe0": "This is an old or password-protected Excel file. Save it as xlsx or CSV, without a password.",
}


class _Watched(io.FileIO):
    """A file that reports how far it has been read."""

    on_progress: Callable[[int], None]

    def readinto(self, buffer: Any) -> int | None:
        count = super().readinto(buffer)
        self.on_progress(self.tell())
        return count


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
            yield _sheet_source(stack.enter_context(sheets(open())), conventions, chosen)
            return
        grids: list[Grid] = [CsvGrid(open, conventions.encoding, mark) for mark in SEPARATORS]
        if start[:4] == _PARQUET:
            grids = [stack.enter_context(parquet_grid(open()))]
        yield TableSource(find_header(grids, conventions, chosen), conventions, chosen)


def _is_json(start: bytes) -> bool:
    """A CSV's title may begin with a bracket too."""
    text = b"".join(start.removeprefix(b"\xef\xbb\xbf").split())
    return text[:2] in (b'{"', b"{}", b"[{", b"[]", b"[[", b"{'") or text in (b"{", b"[")


def _sheet_source(grids: dict[str, SheetGrid], conventions: Conventions, chosen: TableFormat | None) -> Source:
    """The sheet that was asked for, or else the first that is known, or else the first that holds any table."""
    found = {
        name: TableSource(find_header([grid], conventions, chosen), conventions, chosen) for name, grid in grids.items()
    }
    wanted = (conventions.sheet or "").strip().casefold()
    named = [name for name in found if wanted in ("", name.strip().casefold())]
    if not named:
        listed = ", ".join(map(quoted, grids))
        raise InvalidInput(f"It has no such sheet. Choose one of {listed}.", option="sheet", sheets=list(grids))
    tables: dict[str, Source] = {name: source for name, source in found.items() if len(source.header) > 1}
    for name, source in found.items():
        source.sheet, source.sheets = name, tables
    return found[min(named, key=lambda name: (not found[name].known, name not in tables))]
