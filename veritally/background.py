"""Running the Celery tasks: through the broker if there is one, and otherwise in this process."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import connection
from django.utils.module_loading import import_string

logger = logging.getLogger(__name__)

MAX_RUNNING = 6
"""Each running task holds a database connection."""

_running = threading.Semaphore(MAX_RUNNING)
_waiting: dict[tuple[object, ...], object] = {}


def run_soon(task: Any, *arguments: str) -> None:
    """If this is lost, a scheduled task finds the work in the database."""
    # Even sending is left to a thread, as a broker that is down must not hold up a page.
    call, mine = (task.delay if settings.CELERY_BROKER_URL else task, *arguments), object()
    if _waiting.setdefault(call, mine) is mine:
        _in_thread(_run_when_free, *call)


def start_in_process() -> None:
    """Run each scheduled task now, and then at its interval."""
    for entry in settings.CELERY_BEAT_SCHEDULE.values():
        _in_thread(_repeat, import_string(str(entry["task"])), entry["schedule"])


def _in_thread(function: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _run_when_free(task: Callable[..., None], *arguments: object) -> None:
    with _running:
        del _waiting[task, *arguments]
        _run(task, *arguments)


def _repeat(task: Callable[[], None], interval_seconds: int) -> None:
    while True:
        _run(task)
        time.sleep(interval_seconds)


def _run(task: Callable[..., None], *arguments: object) -> None:
    try:
        task(*arguments)
    except Exception:
        logger.exception("A background task failed")
    finally:
        connection.close()
