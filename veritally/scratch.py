"""Temporary files that need a name. Each is noted in the data folder, so that what a killed process left is found.

A note's lock is held for as long as its file is in use. The lock dies with its process, which no process id can show.
"""

import atexit
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

from django.conf import settings
from filelock import FileLock

from veritally import home


@contextmanager
def path_in(parent: Path) -> Iterator[Path]:
    """An unused name. Whatever has it when the block ends is removed."""
    note = _notes() / secrets.token_hex(8)
    with ExitStack() as stack:
        with suppress(OSError):  # A data folder that is full or read-only must not stop a backup.
            note.parent.mkdir(mode=0o700, exist_ok=True)
            stack.enter_context(_lock(note))
            stack.callback(_forget, note)
            home.private_file(note).write_bytes(os.fsencode(parent.absolute()))
        stack.callback(_remove, path := _named(parent, note))
        yield path


@contextmanager
def folder(parent: Path | None = None) -> Iterator[Path]:
    with path_in(parent or Path(settings.DATA_FOLDER)) as path:
        path.mkdir(mode=0o700)
        yield path


@contextmanager
def file() -> Iterator[IO[bytes]]:
    with path_in(Path(settings.DATA_FOLDER)) as path, home.private_file(path).open("wb") as opened:
        yield opened


@cache
def start() -> None:
    """Clear what was left, and gather this process's other temporary files, such as Django's and openpyxl's."""
    clear_abandoned()
    stack, owner = ExitStack(), os.getpid()
    with suppress(OSError):
        tempfile.tempdir = str(stack.enter_context(folder(Path(tempfile.gettempdir()))))
    atexit.register(lambda: stack.close() if os.getpid() == owner else None)


def clear_abandoned() -> None:
    for note in _notes().glob("?" * 16):
        with suppress(OSError), _lock(note):  # A lock that is held raises a kind of OSError.
            with suppress(FileNotFoundError):  # Its process has just finished with it.
                _remove(_named(Path(os.fsdecode(note.read_bytes())), note))
            _forget(note)


def _notes() -> Path:
    return Path(settings.DATA_FOLDER, "temporary")


def _named(parent: Path, note: Path) -> Path:
    return parent / f".veritally-{note.name}.partial"


def _lock(note: Path) -> FileLock:
    return FileLock(note.with_suffix(".lock"), mode=0o600, blocking=False, thread_local=False)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink()


def _forget(note: Path) -> None:
    with suppress(OSError):
        note.unlink(missing_ok=True)
        note.with_suffix(".lock").unlink(missing_ok=True)
