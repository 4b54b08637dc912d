"""Fetching every page of a provider's costs. No message here carries the key or the address."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

import requests
from django.conf import settings
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from veritally.core.errors import InvalidInput, Unavailable
from veritally.core.text import printable, storable
from veritally.formats.json_text import load_json

MAX_PAGES = 1000
MAX_PAGE_BYTES = 30 << 20
TIMEOUT_SECONDS = 60.0
ALL_PAGES_SECONDS = 20 * 60
RETRY = Retry(
    total=5, backoff_factor=2, status_forcelist=(429, *range(500, 600)), retry_after_max=120, raise_on_status=False
)


@dataclass(frozen=True)
class Api:
    title: str
    path: str
    format: str
    headers: Callable[[str], dict[str, str]]
    query: Callable[[datetime], dict[str, Any]]
    whole_days_only: bool = False
    """Whether it refuses to start on a day that is not over in UTC."""
    leaves_out: str = ""


APIS = {
    "openai": Api(
        "OpenAI",
        "/v1/organization/costs",
        "openai-cost",
        lambda key: {"Authorization": f"Bearer {key}"},
        lambda start: {"start_time": int(start.timestamp()), "limit": 31, "group_by": ["line_item", "project_id"]},
    ),
    "anthropic": Api(
        "Anthropic",
        "/v1/organizations/cost_report",
        "anthropic-cost-report",
        lambda key: {"x-api-key": key, "anthropic-version": "2023-06-01"},
        lambda start: {
            "starting_at": f"{start:%Y-%m-%dT%H:%M:%SZ}",
            "limit": 31,
            "group_by[]": ["workspace_id", "description"],
        },
        whole_days_only=True,
        leaves_out="Anthropic's cost report leaves out Priority Tier. Book that spend from its invoice.",
    ),
}


def pages(provider: str, key: str, since: date) -> Iterator[bytes]:
    """Each page as one line of JSON."""
    api, deadline = APIS[provider], time.monotonic() + ALL_PAGES_SECONDS
    url = settings.PULL_ADDRESSES[provider].rstrip("/") + api.path
    query, cursors = api.query(datetime(since.year, since.month, since.day, tzinfo=UTC)), set[str]()
    with requests.Session() as session:
        session.mount(url, HTTPAdapter(max_retries=RETRY))
        session.headers.update(api.headers(key) | {"User-Agent": "Veritally"})
        while True:
            body = _get(session, api, url, query, deadline, key)
            try:
                page = load_json(body)
            except InvalidInput:
                page = None
            if not (isinstance(page, dict) and isinstance(page.get("data"), list)):
                raise Unavailable(f"{api.title} answered with something other than a page of costs.")
            yield body.replace(b"\n", b" ") + b"\n"
            if not page.get("has_more"):
                return
            cursor = page.get("next_page")
            if not isinstance(cursor, str) or cursor in cursors or len(cursors) >= MAX_PAGES:
                raise Unavailable(f"{api.title}'s pages do not come to an end.")
            cursors.add(cursor)
            query["page"] = cursor


def _get(session: requests.Session, api: Api, url: str, query: dict[str, Any], deadline: float, key: str) -> bytes:
    body = bytearray()
    try:
        # A redirect would carry the key to an address that the operator did not choose.
        with session.get(url, params=query, timeout=TIMEOUT_SECONDS, allow_redirects=False, stream=True) as response:
            if response.status_code in (401, 403):
                raise Unavailable(
                    f"{api.title} refused the key (HTTP {response.status_code}). It must be an admin key."
                )
            if response.status_code in (400, 422):
                cause = _cause(next(response.iter_content(1 << 16), b""), key)
                raise Unavailable(f"{api.title} did not accept the request (HTTP {response.status_code}). {cause}")
            if response.status_code != 200:
                raise Unavailable(f"{api.title} answered HTTP {response.status_code}.")
            for piece in response.iter_content(1 << 16):
                body += piece
                if len(body) > MAX_PAGE_BYTES or time.monotonic() > deadline:
                    raise Unavailable(f"{api.title}'s answer was too large or too slow.")
    except requests.RequestException:
        raise Unavailable(f"{api.title} could not be reached, or did not answer in time.") from None
    return bytes(body)


def _cause(body: bytes, key: str) -> str:
    """The message of a provider's error. Providers quote keys, whole or masked, so any word like one is left out."""
    try:
        reply = load_json(body)
    except InvalidInput:
        reply = None
    error = reply.get("error") if isinstance(reply, dict) else None
    message = error.get("message") if isinstance(error, dict) else error
    if not (isinstance(message, str) and message.strip()):
        return "It gave no cause. Check the pull's first day, and that the key is an admin key."
    pieces = [key[start : start + 6] for start in range(len(key) - 5)]
    secret = re.compile("|".join([r"\bsk-", r"\*\*", "://", *map(re.escape, [key[-4:], *pieces])]))
    words = ["…" if secret.search(word) else word for word in storable(message).split()[:60]]
    return f'It said: "{printable(" ".join(words)[:300])}"'
