"""Handing a database connection from one live request to the next. Opening one takes as long as booking a call."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections

MAX_IDLE = 2
KEPT_SECONDS = 5
"""From its opening, so that a server with no traffic holds none."""

_idle: dict[Any, float] = {}
"""When each is to be closed."""


@contextmanager
def kept_connection() -> Iterator[None]:
    """For a thread that has not used the database yet, and for work that leaves the session's settings alone."""
    kept, until = _taken()
    connections[DEFAULT_DB_ALIAS] = kept
    try:
        yield
    finally:
        del connections[DEFAULT_DB_ALIAS]
        is_sound = kept.connection is not None and not (kept.errors_occurred or kept.in_atomic_block)
        if is_sound and len(_idle) < MAX_IDLE:
            _idle[kept] = until
        else:
            kept.close()
        if time.monotonic() >= until:
            _close_if_idle(kept)


def _taken() -> tuple[Any, float]:
    for kept in list(_idle):
        if until := _idle.pop(kept, None):
            if kept.is_usable():
                return kept, until
            kept.close()
    kept, until = connections.create_connection(DEFAULT_DB_ALIAS), time.monotonic() + KEPT_SECONDS
    kept.inc_thread_sharing()
    timer = threading.Timer(KEPT_SECONDS, _close_if_idle, [kept])
    timer.daemon = True
    timer.start()
    return kept, until


def _close_if_idle(kept: Any) -> None:
    if _idle.pop(kept, None):
        kept.close()
