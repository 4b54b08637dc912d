"""Holding a request back until its turn, and noticing when its caller has gone."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, nullcontext
from dataclasses import dataclass
from typing import Any

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIHandler
from django.db import connection
from django.http import HttpRequest, HttpResponseBase

from veritally.core.callers import CALLER_HAS_GONE
from veritally.core.errors import Unavailable
from veritally.server.body_limit import Message, Receive, Send
from veritally.server.connections import kept_connection
from veritally.server.queues import Queue, outlasts_its_caller, queues_for
from veritally.web.failures import failure

RETRY_AFTER_SECONDS = 2
_IN_SCOPE = "veritally.caller"
_LIVE_ROUTES = re.compile("/v1/(usage|gate|traces|decisions|webhooks)(/.*)?")


class Caller:
    """One request. It joins its queues once its body is whole, so that a slow upload holds up nobody."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._gone: asyncio.Future[Message] | None = None
        self._answering, self._turns = asyncio.Event(), AsyncExitStack()
        self.refusal: Unavailable | None = None

    @staticmethod
    def of(scope: Message) -> "Caller":
        caller: Caller = scope[_IN_SCOPE]
        return caller

    def has_gone(self) -> bool:
        return self._gone is not None and self._gone.done()

    async def receive(self) -> Message:
        if self._gone:
            # Told sooner, Django would abandon a view whose thread runs on, outside any count.
            await self._answering.wait()
            return await asyncio.shield(self._gone)
        message = await self._receive()
        if _ends_body(message):
            self._gone = asyncio.ensure_future(self._receive())
        return message

    async def wait_in(self, queues: Sequence[Queue]) -> bool:
        """Whether the request should now run. Raises if a queue is full, or the wait runs out."""

        async def take_turns() -> None:
            for queue in queues:
                await self._turns.enter_async_context(queue.turn())

        if outlasts_its_caller(queues) or self._gone is None:
            await take_turns()
            return True
        waiting: asyncio.Future[Any] = asyncio.ensure_future(take_turns())
        try:
            await asyncio.wait([waiting, self._gone], return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiting.cancel()
            [outcome] = await asyncio.gather(waiting, return_exceptions=True)
        if isinstance(outcome, Exception):
            raise outcome
        return not self.has_gone()

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            await self._turns.aclose()  # The work is done, however slowly the answer is read.
            self._answering.set()
            if message["status"] == 503:
                message["headers"] = [*message["headers"], (b"Retry-After", b"%d" % RETRY_AFTER_SECONDS)]
        await self._send(message)

    async def close(self) -> None:
        await self._turns.aclose()
        if self._gone:
            self._gone.cancel()


def _ends_body(message: Message) -> bool:
    return message["type"] == "http.request" and not message.get("more_body")


@dataclass
class WithCaller:
    application: Callable[[Message, Receive, Send], Awaitable[None]]

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        caller = Caller(receive, send)
        token = CALLER_HAS_GONE.set(caller.has_gone)
        try:
            await self.application(scope | {_IN_SCOPE: caller}, caller.receive, caller.send)
        finally:
            CALLER_HAS_GONE.reset(token)
            await caller.close()


@dataclass
class InTurn:
    """Django starts a request's thread once it has the whole body, so the last of that is kept back."""

    django: Any

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        caller = Caller.of(scope)

        async def in_turn() -> Message:
            message = await receive()
            if _ends_body(message):
                path = scope["path"].removeprefix(scope.get("root_path", ""))
                try:
                    if not await caller.wait_in(await queues_for(path, scope)):
                        return {"type": "http.disconnect"}
                except Unavailable as busy:
                    caller.refusal = busy
            return message

        await self.django(scope, in_turn, send)


class InOneThread(ASGIHandler):
    """No view is asynchronous. Django would still cross to the event loop and back around each middleware."""

    def __init__(self) -> None:
        self.load_middleware(is_async=False)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        return await sync_to_async(self.get_response)(request)


@dataclass
class LimitConcurrency:
    """Django's side of the queues: it words a refusal, and gives the connection back before the turn ends."""

    get_response: Callable[[HttpRequest], HttpResponseBase]

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        caller = getattr(request, "scope", {}).get(_IN_SCOPE)
        if caller is None:  # Any other server bounds its own threads.
            return self.get_response(request)
        try:
            if caller.refusal:
                return failure(request, caller.refusal)
            with (
                kept_connection()
                if _LIVE_ROUTES.fullmatch(request.path_info) and request.method == "POST"
                else nullcontext()
            ):
                return self.get_response(request)
        finally:
            connection.close()
