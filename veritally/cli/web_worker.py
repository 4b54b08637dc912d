"""The application as each process of `veritally serve` loads it."""

import multiprocessing
import os
import signal
import threading
from typing import Any


def application() -> Any:
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    from veritally.asgi import application

    return application


def _stop_with_parent() -> None:
    """A worker that outlived a killed server would keep its port from the next."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
