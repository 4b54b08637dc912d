"""Refusing an oversized request before Django, which would first copy all of it to disk."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from veritally.api.wire import MAX_BODY_BYTES
from veritally.core.errors import TooLarge
from veritally.ingest.uploads import MAX_UPLOAD_BYTES

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Any], Awaitable[None]]

_UPLOAD_PATH = re.compile(r"/t/[^/]+/import")


@dataclass
class BodyLimit:
    application: Callable[[Message, Receive, Send], Awaitable[None]]

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        limit = MAX_UPLOAD_BYTES if _UPLOAD_PATH.fullmatch(scope.get("path", "")) else MAX_BODY_BYTES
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
