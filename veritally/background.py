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


def run_soon(task: Any, *arguments: str) -> None:
    """If this is lost, a scheduled task finds the work in the database."""
    if settings.CELERY_BROKER_URL:
        _in_thread(_run, task.delay, *arguments)  # A broker that is down must not hold up a page.
    else:
        _in_thread(_run, task, *arguments)


def start_in_process() -> None:
    """Run each scheduled task now, and then at its interval."""
    for entry in settings.CELERY_BEAT_SCHEDULE.values():
        _in_thread(_repeat, import_string(str(entry["task"])), entry["schedule"])


def _in_thread(function: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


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
