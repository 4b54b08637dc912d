"""Other processes with the same settings and database, for work that would keep one core busy for long."""

import gc
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

import django

from veritally.core.errors import Unavailable


class InThisProcess(Executor):
    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        done = Future[Any]()
        done.set_result(function(*arguments, **named))
        return done


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def other_processes(count: int, set_up: Callable[[], None] | None = None) -> Iterator[Executor]:
    """They have connections of their own, and so see only what is committed. With none, this process does the work."""
    if count < 1 or multiprocessing.current_process().daemon:  # As a Celery worker's is, which may have no children.
        yield InThisProcess()
        return
    # Never forked: the server has threads, and a connection must not be shared.
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start, (pickle.dumps(set_up),))
    try:
        yield pool
    except BrokenExecutor:
        message = "A process that shared the work was stopped, perhaps for want of memory. Nothing changed: try again."
        raise Unavailable(message) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(set_up: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C too, and ends the work.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    django.setup()
    if function := pickle.loads(set_up):  # Only now can its module be imported.
        function()
    gc.freeze()  # Its parent waits for it to end, which a last collection would hold up.


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
