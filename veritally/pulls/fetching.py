"""Fetching every page of a provider's costs. No message here carries the key, the address or a reply's text."""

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
            body = _get(session, api, url, query, deadline)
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


def _get(session: requests.Session, api: Api, url: str, query: dict[str, Any], deadline: float) -> bytes:
    body = bytearray()
    try:
        # A redirect would carry the key to an address that the operator did not choose.
        with session.get(url, params=query, timeout=TIMEOUT_SECONDS, allow_redirects=False, stream=True) as response:
            if response.status_code in (401, 403):
                raise Unavailable(
                    f"{api.title} refused the key (HTTP {response.status_code}). It must be an admin key."
                )
            if response.status_code != 200:
                raise Unavailable(f"{api.title} answered HTTP {response.status_code}.")
            for piece in response.iter_content(1 << 16):
                body += piece
                if len(body) > MAX_PAGE_BYTES or time.monotonic() > deadline:
                    raise Unavailable(f"{api.title}'s answer was too large or too slow.")
    except requests.RequestException:
        raise Unavailable(f"{api.title} could not be reached, or did not answer in time.") from None
    return bytes(body)
