"""Refusing an oversized request before Django, which would first copy all of it to disk."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from veritally.api.feeds import MAX_CALLBACK_BYTES, MAX_TRACES_BYTES
from veritally.api.wire import MAX_BODY_BYTES
from veritally.core.errors import TooLarge
from veritally.ingest.uploads import MAX_UPLOAD_BYTES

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

        async def counting() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            return message if size <= limit else {"type": "http.disconnect"}

        if size <= limit:
            size = 0
            await self.application(scope, counting, send)
        if size > limit:
            body = json.dumps(TooLarge(f"A request's body is at most {limit >> 20:,} MB.").as_json()).encode()
            headers = [(b"content-type", b"application/json")]
            await send({"type": "http.response.start", "status": TooLarge.http_status, "headers": headers})
            await send({"type": "http.response.body", "body": body})
