"""Queues that cap how many requests run at once. The rest wait in order, holding no thread and no database connection.

Under ASGI every running request has a thread and a connection of its own. Writers that wait for one tenant's import
would otherwise use up PostgreSQL's connections, and with them every page and every other tenant.
"""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, ClassVar
from urllib.parse import parse_qs
from weakref import WeakValueDictionary

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.cache import cache
from django.db import connection

from veritally.chains.outages import OUTAGES
from veritally.core.errors import Unavailable
from veritally.membership.keys import find_key

MAX_WRITERS = 14
MAX_WAITING = 1000
"""In one queue: five seconds of all that a key may send."""
MAX_WAITING_IN_ALL = 4000

# How many run at once. A kind that is given a tenant has a queue for each. One at a time keeps answers in order.
_WIDTHS = {
    "reads": 8, "long reads": 4, "downloads": 2, "probes": 1, "keys": 1,
    "writes": MAX_WRITERS, "gate": 1, "traces": 1, "calls": 2, "files": 2, "pages": 2, "admin": 2, "sign-in": 2,
    "single sign-on": 2,
}  # fmt: skip
_API_KINDS = {"/v1/gate": "gate", "/v1/traces": "traces", "/v1/imports": "files"}
_FILE_ROUTES = re.compile("/t/[^/]+/(workbook|compliance/pack)")


class Queue:
    _in_use: ClassVar[WeakValueDictionary[tuple[str, str], "Queue"]] = WeakValueDictionary()
    _waiting_in_all: ClassVar[int] = 0

    def __init__(self, kind: str) -> None:
        self.kind, self._free, self._waiting = kind, asyncio.Semaphore(_WIDTHS[kind]), 0

    @classmethod
    def of(cls, kind: str, slug: str = "") -> "Queue":
        return cls._in_use.setdefault((kind, slug), cls(kind))

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if self._free.locked() and (self._waiting >= MAX_WAITING or Queue._waiting_in_all >= MAX_WAITING_IN_ALL):
            raise Unavailable("Too many requests are waiting, so nothing was stored. Try again shortly.", code="busy")
        self._waiting += 1
        Queue._waiting_in_all += 1
        try:
            async with asyncio.timeout(settings.LOCK_WAIT_SECONDS):
                await self._free.acquire()
        except TimeoutError:
            message = f"Other requests held the books for over {settings.LOCK_WAIT_SECONDS} seconds. Try again."
            raise Unavailable(message, code="busy") from None
        finally:
            self._waiting -= 1
            Queue._waiting_in_all -= 1
        try:
            yield
        finally:
            self._free.release()


def reading() -> list[Queue]:
    return [Queue.of("reads")]


def writing(kind: str, slug: str = "") -> list[Queue]:
    return [Queue.of(kind, slug), Queue.of("writes")]


def outlasts_its_caller(queues: Sequence[Queue]) -> bool:
    """Usage is spend whether or not its sender waits. A read, or a question to the gate, is only for who asked."""
    kinds = {queue.kind for queue in queues}
    return "writes" in kinds and "gate" not in kinds


async def queues_for(path: str, scope: dict[str, Any]) -> list[Queue]:
    page = re.match("/t/([^/]+)/", path)
    if path == "/healthz":
        return [Queue.of("probes")]
    if path.startswith("/sso/"):  # These write, and wait for the provider, though they are GETs.
        return writing("single sign-on")
    if scope["method"] in ("GET", "HEAD"):
        if path.startswith(settings.STATIC_URL):
            return []
        query = parse_qs(scope["query_string"].decode("latin-1"))
        if path == "/v1/verify" or (page and ("download" in query or _FILE_ROUTES.fullmatch(path))):
            return [Queue.of("downloads", page[1] if page else ""), Queue.of("long reads"), *reading()]
        return reading()
    if page:
        return writing("pages", page[1])
    if path.startswith("/v1/"):
        slug = await _tenant_of_key(dict(scope["headers"]).get(b"authorization", b""))
        return writing(_API_KINDS.get(path, "calls"), slug)
    return writing("admin" if path.startswith(("/admin/", "/link/")) else "sign-in")


async def _tenant_of_key(authorization: bytes) -> str:
    """A key never changes tenant. Whether it still works is for the view to say."""
    name = f"tenant-of:{hashlib.sha256(authorization).hexdigest()}"
    if slug := cache.get(name):
        return str(slug)
    async with Queue.of("keys").turn():
        slug = cache.get(name) or await sync_to_async(_look_up, thread_sensitive=False)(authorization.decode("latin-1"))
        if slug:
            cache.set(name, slug, timeout=None)
    return str(slug)


def _look_up(authorization: str) -> str:
    try:
        key = find_key(authorization.partition(" ")[2].strip())
    except OUTAGES:  # The view meets it too, and explains it.
        return ""
    finally:
        connection.close()
    return key.tenant.slug if key else ""
