"""The application as each process of `veritally serve` loads it."""

import multiprocessing
import os
import signal
import threading
from typing import Any

GRACE_SECONDS = 8
"""For requests to finish once the server is told to stop. Container runtimes kill after ten."""


def application() -> Any:
    for number in (signal.SIGTERM, signal.SIGINT):
        _add_deadline(number)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    from veritally.asgi import application

    return application


def _add_deadline(number: int) -> None:
    """uvicorn cannot end a thread that waits for the database. Its write is stored whole or not at all."""
    stop_gently = signal.getsignal(number)

    def stop(*arguments: Any) -> None:
        deadline = threading.Timer(GRACE_SECONDS + 1, os._exit, [128 + number])
        deadline.daemon = True
        deadline.start()
        if callable(stop_gently):
            stop_gently(*arguments)

    signal.signal(number, stop)


def _stop_with_parent() -> None:
    """A worker that outlived a killed server would keep its port from the next."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
