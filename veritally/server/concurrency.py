"""Caps how many requests run at once. The rest wait here, holding no database connection.

Under ASGI every request has a thread and a connection of its own. Writers that wait for one tenant's import would
otherwise use up PostgreSQL's connections, and with them every page and every other tenant.
"""

import hashlib
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

from django.conf import settings
from django.core.cache import cache
from django.core.handlers.asgi import ASGIRequest
from django.db import connection
from django.http import HttpRequest, HttpResponseBase

from veritally.core.errors import Unavailable
from veritally.membership.keys import find_key
from veritally.web.failures import failure

MAX_READERS = 8
MAX_WRITERS = 14
MAX_IN_QUEUE = 2
"""Of the writers, how many may come from one queue. A tenant has three: its pages, its API calls and its files."""

_readers, _writers = threading.Semaphore(MAX_READERS), threading.Semaphore(MAX_WRITERS)
_probes = threading.Semaphore(1)
_queues: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
_queues_lock = threading.Lock()


@contextmanager
def _slot(*semaphores: threading.Semaphore) -> Iterator[None]:
    with ExitStack() as held:
        for semaphore in semaphores:
            if not semaphore.acquire(timeout=settings.LOCK_WAIT_SECONDS):
                message = f"Other requests held the books for over {settings.LOCK_WAIT_SECONDS} seconds. Try again."
                raise Unavailable(message, code="busy")
            held.callback(semaphore.release)
        held.callback(connection.close)
        yield


def slot_for_call(slug: str, *, writing: bool) -> AbstractContextManager[None]:
    """For a tenant's call that does not pass through Django."""
    return _slot(_queue(f"calls {slug}"), _writers) if writing else _slot(_readers)


def _queue(name: str) -> threading.Semaphore:
    with _queues_lock:
        return _queues.setdefault(name, threading.Semaphore(MAX_IN_QUEUE))


def _tenant_of_key(authorization: str) -> str:
    """A key never changes tenant. Whether it still works is for the view to say."""
    name = f"tenant-of:{hashlib.sha256(authorization.encode()).hexdigest()}"
    if (slug := cache.get(name)) is None:
        with _slot(_readers):
            key = find_key(authorization.partition(" ")[2].strip())
            slug = key.tenant.slug if key else ""
        if slug:
            cache.set(name, slug, timeout=None)
    return str(slug)


def _needed_by(request: HttpRequest) -> list[threading.Semaphore]:
    path = request.path_info
    if path == "/healthz":
        return [_probes]
    if request.method in ("GET", "HEAD"):
        return [_readers]
    if page := re.match("/t/([^/]+)/", path):
        queue = f"pages {page[1]}"
    elif path.startswith("/v1/"):
        kind = "files" if path == "/v1/imports" else "calls"
        queue = f"{kind} {_tenant_of_key(request.headers.get('Authorization', ''))}"
    else:
        queue = "admin" if path.startswith(("/admin/", "/link/")) else "sign-in"
    return [_queue(queue), _writers]


@dataclass
class LimitConcurrency:
    get_response: Callable[[HttpRequest], HttpResponseBase]

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if not isinstance(request, ASGIRequest):  # Any other server bounds its own threads.
            return self.get_response(request)
        try:
            with _slot(*_needed_by(request)):
                return self.get_response(request)
        except Unavailable as busy:
            return failure(request, busy)
