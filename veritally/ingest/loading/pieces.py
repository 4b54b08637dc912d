"""An import and its helper pass charges through files. A pipe would make each wait for the other's turn."""

from pathlib import Path
from typing import NamedTuple

GIVEN, PREPARED = "given", "prepared"
"""The files that the import and the helper append to."""


class Piece(NamedTuple):
    path: str
    start: int
    size: int

    def read(self) -> bytes:
        with Path(self.path).open("rb", buffering=0) as file:
            file.seek(self.start)
            return file.read(self.size)


def put(path: Path, content: bytes) -> Piece:
    with path.open("ab") as file:
        return Piece(str(path), file.tell(), file.write(content))
