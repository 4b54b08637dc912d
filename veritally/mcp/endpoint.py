"""/mcp. It lies outside Django's request cycle, so it makes the API's checks of host, key and rate itself."""

import importlib
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import orjson
from asgiref.sync import sync_to_async
from django.conf import settings
from django.db import DatabaseError, connection
from django.http.request import split_domain_port, validate_host
from rest_framework.exceptions import APIException, NotAuthenticated, Throttled

from veritally.api.access import NO_KEY, count_request, key_in
from veritally.chains.outages import explain_outage
from veritally.core.errors import Forbidden, InvalidInput, VeritallyError
from veritally.formats.size_limits import check_json
from veritally.mcp.tools import CALLER, WRITING, ask_gate
from veritally.server import queues
from veritally.server.concurrency import Caller
from veritally.tenants.models import ApiKey

logger = logging.getLogger(__name__)

PATH = "/mcp"

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Any], Awaitable[None]]


@dataclass
class WithMcp:
    application: Callable[[Message, Receive, Send], Awaitable[None]]

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].removeprefix(scope.get("root_path", "")) != PATH:
            return await self.application(scope, receive, send)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        try:
            key = await sync_to_async(_admit, thread_sensitive=False)(headers)
            body = await _whole_body(receive)
            if body is None or not await Caller.of(scope).wait_in(_queues_for(body, key.tenant.slug)):
                return None
        except VeritallyError as error:
            return await _refuse(send, error.http_status, error, {})
        except APIException as error:
            more = {"retry-after": str(error.wait)} if isinstance(error, Throttled) else {"www-authenticate": "Bearer"}  # type: ignore[attr-defined]
            refusal = VeritallyError(str(error.detail), code=error.default_code)
            return await _refuse(send, error.status_code, refusal, more)

        from veritally.mcp.server import answer_request

        unread = [{"type": "http.request", "body": body}]

        async def whole() -> Message:
            return unread.pop() if unread else await receive()

        token = CALLER.set(lambda: (key.tenant, key.actor))
        try:
            return await answer_request(scope, whole, send)
        finally:
            CALLER.reset(token)


def _admit(headers: Mapping[str, str]) -> ApiKey:
    if not _is_ours(headers.get("host", "")):
        raise InvalidInput("This host name is not in the server's VERITALLY_ALLOWED_HOSTS.")
    if "origin" in headers and not _is_ours(headers["origin"].partition("://")[2]):
        raise Forbidden("A page on another site cannot use this server.")
    if not headers.get("authorization"):
        raise NotAuthenticated(NO_KEY)
    try:
        key = key_in(headers["authorization"])
    except DatabaseError as error:
        logger.exception("The database failed")
        raise explain_outage(error, in_detail=False) from None
    finally:
        connection.close()
    count_request(key)
    importlib.import_module("veritally.mcp.server")  # In this thread, the first import holds up no other request.
    return key


def _is_ours(host: str) -> bool:
    domain, _ = split_domain_port(host)
    return bool(domain) and validate_host(domain, settings.ALLOWED_HOSTS)


async def _whole_body(receive: Receive) -> bytes | None:
    """None if the caller left or passed the body limit, which is then answered further out."""
    chunks, more = [], True
    while more:
        message = await receive()
        if message["type"] != "http.request":
            return None
        chunks.append(message.get("body", b""))
        more = message.get("more_body", False)
    body = b"".join(chunks)
    check_json(body.decode("latin-1"))
    return body


def _queues_for(body: bytes, slug: str) -> list[queues.Queue]:
    try:
        name = json.loads(body)["params"]["name"]
    except (ValueError, LookupError, TypeError, RecursionError):  # It calls no tool, or the SDK will refuse it.
        name = None
    if any(tool.__name__ == name for tool in WRITING):
        return queues.writing("gate" if name == ask_gate.__name__ else "calls", slug)
    return queues.reading()


async def _refuse(send: Send, status: int, error: VeritallyError, headers: Mapping[str, str]) -> None:
    pairs = [(name.encode(), value.encode()) for name, value in {"content-type": "application/json", **headers}.items()]
    await send({"type": "http.response.start", "status": status, "headers": pairs})
    await send({"type": "http.response.body", "body": orjson.dumps(error.as_json())})
