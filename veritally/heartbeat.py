"""Whether Celery's worker and beat are running. Each keeps touching a file, which needs no database and no lock."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from django.conf import settings

WORKER, BEAT = "worker", "beat"
LATE_AFTER_SECONDS = 60
_EVERY_SECONDS = 5
_started = time.monotonic()


def touch(process: str) -> None:
    with suppress(OSError):  # A full disk shows as late work, and must not stop that work.
        _file(process).touch(mode=0o600)


def keep_touching(process: str) -> None:
    """In a thread, since a task would wait behind an import for a free worker."""

    def repeat() -> None:
        while True:
            touch(process)
            time.sleep(_EVERY_SECONDS)

    threading.Thread(target=repeat, daemon=True).start()


def silent() -> list[str]:
    """Without a broker there are none, as the server does the work itself."""
    return [process for process in (WORKER, BEAT) if settings.CELERY_BROKER_URL and _is_silent(process)]


def lateness() -> str:
    """What to tell an operator, if anything."""
    if not (processes := silent()):
        return ""
    names = " and ".join({WORKER: "the worker", BEAT: "beat"}[process] for process in processes)
    return (
        f"Background work is late: nothing has been heard from {names} for over a minute. "
        f"Check that Redis is running, and start {names} again."
    )


def _is_silent(process: str) -> bool:
    try:
        return abs(time.time() - _file(process).stat().st_mtime) > LATE_AFTER_SECONDS
    except OSError:  # It has never run, and may be starting together with this process.
        return time.monotonic() - _started > LATE_AFTER_SECONDS


def _file(process: str) -> Path:
    return Path(settings.DATA_FOLDER, f"{process}-heartbeat")
