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
    with FileLock(folder / "secret_key.lock", mode=0o600):
        if not private_file(path).stat().st_size:
            path.write_text(secrets.token_urlsafe(50), encoding="ascii")
        return path.read_text(encoding="ascii").strip()
