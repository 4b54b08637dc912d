"""The private data folder and the secret generated into it."""

import os
import secrets
from pathlib import Path

import platformdirs
from filelock import FileLock


def data_folder() -> Path:
    folder = Path(os.environ.get("VERITALLY_HOME") or platformdirs.user_data_dir("veritally", False))
    folder = folder.expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def private_file(path: Path) -> Path:
    """Create the file for its owner alone, even in a folder that others can read."""
    # Closing a file drops this process's POSIX locks on it, so an existing database is never opened here.
    if not path.exists():
        path.touch(mode=0o600)
    return path


def secret_key(folder: Path) -> str:
    path = folder / "secret_key"
    if _is_empty(path):  # Otherwise nothing is written, as the folder may be read-only.
        with FileLock(folder / "secret_key.lock", mode=0o600):
            if _is_empty(path):
                keep_secret_key(folder, secrets.token_urlsafe(50))
    return path.read_text(encoding="utf-8").strip()


def _is_empty(path: Path) -> bool:
    return not (path.exists() and path.stat().st_size)


def keep_secret_key(folder: Path, secret: str) -> None:
    written = private_file(folder / "secret_key.new")
    written.write_text(secret, encoding="utf-8")
    put_in_place(written, folder / "secret_key")


def put_in_place(written: Path, path: Path) -> None:
    """Rename a file so that, after any crash, the name has all of it or none."""
    sync(written)
    written.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on disk."""
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder.
        return
    handle = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
