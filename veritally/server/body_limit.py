"""Refusing a body that is too large, or that the disk has no room for. Django first copies all of it there."""

import json
import logging
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from veritally.api.feeds import MAX_CALLBACK_BYTES, MAX_TRACES_BYTES
from veritally.api.wire import MAX_BODY_BYTES
from veritally.chains.outages import explain_outage
from veritally.core.errors import TooLarge, VeritallyError
from veritally.ingest.files.uploads import MAX_UPLOAD_BYTES

logger = logging.getLogger(__name__)

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Any], Awaitable[None]]

_LIMITS = {
    "/t/[^/]+/import|/v1/imports": MAX_UPLOAD_BYTES,
    "/v1/webhooks/litellm": MAX_CALLBACK_BYTES,
    "/v1/traces": MAX_TRACES_BYTES,
}


@dataclass
class BodyLimit:
    application: Callable[[Message, Receive, Send], Awaitable[None]]

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        limit = next((limit for route, limit in _LIMITS.items() if re.fullmatch(route, path)), MAX_BODY_BYTES)
        size = int(dict(scope.get("headers", ())).get(b"content-length", 0))

        answering = False

        async def answer(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        async def counting() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            return message if size <= limit else {"type": "http.disconnect"}

        if size <= limit:
            size = 0
            try:
                await self.application(scope, counting, answer)
            except OSError as error:
                if answering:
                    raise
                logger.exception("A request's body could not be kept")
                await _refuse(send, explain_outage(error, in_detail=False))
        if size > limit:
            await _refuse(send, TooLarge(f"A request's body is at most {limit >> 20:,} MB."))


async def _refuse(send: Send, error: VeritallyError) -> None:
    headers = [(b"content-type", b"application/json")]
    await send({"type": "http.response.start", "status": error.http_status, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps(error.as_json()).encode()})
