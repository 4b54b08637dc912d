"""The files through which an import and its helper pass charges. A pipe would make each wait for the other's turn."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from veritally.blocks.clearing import clear_abandoned_blocks
from veritally.chains import engine


class Piece(NamedTuple):
    path: str
    start: int
    size: int

    def read(self) -> bytes:
        with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123
            file.seek(self.start)
            return file.read(self.size)


def put(load: int, writer: str, content: bytes) -> Piece:
    """Each process appends to a file of its own."""
    with (_folder(load) / writer).open("ab") as file:
        return Piece(file.name, file.tell(), file.write(content))


@contextmanager
def scratch_folder(load: int) -> Iterator[None]:
    """Hold the load's claim around it."""
    _folder(load).parent.mkdir(mode=0o700, exist_ok=True)
    _folder(load).mkdir(mode=0o700)
    try:
        yield
    finally:
        shutil.rmtree(_folder(load), ignore_errors=True)


def clear_abandoned_loads() -> None:
    """All that killed imports have left: their files and their blocks."""
    for folder in _folder(0).parent.glob("[0-9]*"):
        with engine.claim(int(folder.name)) as claimed:
            if claimed:
                shutil.rmtree(folder, ignore_errors=True)
    clear_abandoned_blocks()


def _folder(load: int) -> Path:
    return Path(settings.DATA_FOLDER, "loads", str(load))
