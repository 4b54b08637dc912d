"""A zip that is written as a stream, and knows the SHA-256 of each file in it."""

import hashlib
import io
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from veritally.reports.table import Table
from veritally.reports.writers.csv_writer import write_csv


class _Hashing(io.RawIOBase):
    def __init__(self, target: IO[bytes]) -> None:
        self._target, self.sha256 = target, hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.sha256.update(data)
        return self._target.write(data)


class Archive:
    def __init__(self, zip_file: ZipFile) -> None:
        self._zip = zip_file
        self.hashes: dict[str, str] = {}

    def add(self, name: str, pieces: Iterable[bytes]) -> None:
        with self._open(name) as file:
            file.writelines(pieces)

    def add_table(self, name: str, table: Table) -> None:
        with self._open(name) as file:
            write_csv(table, file)

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        entry = ZipInfo(name, time.gmtime()[:6])
        entry.compress_type, entry.external_attr = ZIP_DEFLATED, 0o100644 << 16
        # The size is not known beforehand, and may pass the 2 GB of a plain entry.
        with self._zip.open(entry, "w", force_zip64=True) as target:
            hashing = _Hashing(target)
            with io.BufferedWriter(hashing, 1 << 18) as file:
                yield file
        self.hashes[name] = hashing.sha256.hexdigest()
