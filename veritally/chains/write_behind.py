"""Letting the database store one lot of rows while Python works out the next, in the same transaction."""

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections

Store = Callable[[Sequence[Any]], None]
"""Writes rows to a table that no other store writes to or reads. Rows for equal stores are written together."""

_ROWS_TOGETHER = 8192
"""A power of two, which SQLite is sent in the fewest statements."""
_ROWS_WAITING = 60_000
_USUAL_TURN = sys.getswitchinterval()
# The driver gives up the interpreter several times in each statement, and waits a whole turn to get it back.
_SHORT_TURN = 0.0001


class _Queue:
    def __init__(self, thread: ThreadPoolExecutor) -> None:
        self._thread = thread
        self._unsent = defaultdict[Store, list[Any]](list)
        self._sent = deque[tuple[Future[None], int]]()
        self._error: Exception | None = None

    def add(self, store: Store, rows: Sequence[Any]) -> None:
        unsent = self._unsent[store]
        unsent += rows
        while len(unsent) >= _ROWS_TOGETHER:
            self._send(store, unsent[:_ROWS_TOGETHER])
            del unsent[:_ROWS_TOGETHER]
            self._wait_until(_ROWS_WAITING)

    def finish(self) -> None:
        while self._unsent:
            self._send(*self._unsent.popitem())
        self._wait_until(0)

    def _send(self, store: Store, rows: list[Any]) -> None:
        if rows:
            self._sent.append((self._thread.submit(copy_context().run, self._run, store, rows), len(rows)))

    def _wait_until(self, rows_left: int) -> None:
        while sum(rows for _, rows in self._sent) > rows_left:
            self._sent[0][0].result()
            self._sent.popleft()
        if self._error:
            raise self._error

    def _run(self, store: Store, rows: list[Any]) -> None:
        """After a failure SQLite may have ended the transaction, and a later write would be committed alone."""
        _QUEUE.set(None)
        try:
            if self._error is None:
                store(rows)
        except Exception as error:
            self._error = error


_QUEUE = ContextVar[_Queue | None]("write_behind", default=None)


def write_soon(store: Store, rows: Sequence[Any]) -> None:
    """Store the rows now or, while `writing_behind`, before any other statement."""
    if rows and (queue := _QUEUE.get()):
        queue.add(store, rows)
    elif rows:
        store(rows)


def finish_writes() -> None:
    """For what uses the driver directly, or acts ahead of a statement. Django's own statements need no call."""
    if queue := _QUEUE.get():
        queue.finish()


@contextmanager
def writing_behind() -> Iterator[None]:
    """A thread stores what `write_soon` is given. Its errors are raised later, by the block's end at the latest.

    The two threads share one connection, so no cursor may be read a part at a time across such a write.
    """
    shared = connections[DEFAULT_DB_ALIAS]
    thread = ThreadPoolExecutor(1, initializer=connections.__setitem__, initargs=(DEFAULT_DB_ALIAS, shared))
    token = _QUEUE.set(_Queue(thread))
    shared.inc_thread_sharing()
    sys.setswitchinterval(_SHORT_TURN)
    try:
        with shared.execute_wrapper(_after_earlier_writes):
            yield
            finish_writes()
    finally:
        thread.shutdown(cancel_futures=True)
        sys.setswitchinterval(_USUAL_TURN)
        shared.dec_thread_sharing()
        _QUEUE.reset(token)


def _after_earlier_writes(execute: Callable[..., Any], *arguments: Any) -> Any:
    finish_writes()
    return execute(*arguments)
