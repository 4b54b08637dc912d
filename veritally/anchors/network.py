"""Every outbound call of anchoring. No message here carries a password or a reply's text."""

import json
import re
import time
from typing import Any
from urllib.parse import urlsplit

import requests
from django.conf import settings
from opentimestamps.calendar import UrlWhitelist

from veritally.anchors.blocks import Header
from veritally.core.errors import Refused, Unavailable

TIMEOUT_SECONDS = 10.0
MAX_REPLY_BYTES = 10_000

_CALENDAR_HEADERS = {"Accept": "application/vnd.opentimestamps.v1"}


def checks_blocks() -> bool:
    return bool(settings.ESPLORA_URLS or settings.BITCOIN_NODE_URL)


def calendar_name(url: str) -> str:
    return f"The calendar {_host(url)}"


def _host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


class Network:
    """The calls of one run. A server that does not answer is not waited for a second time."""

    def __init__(self) -> None:
        if not settings.ANCHORING:
            raise Refused(
                "Anchoring is off, so nothing was sent. An operator switches it on with VERITALLY_ANCHORING=on.",
                code="anchoring_off",
            )
        self._allowed = UrlWhitelist(settings.UPGRADE_CALENDARS)
        self._silent: set[str] = set()
        self._headers: dict[int, Header] = {}

    def stamp(self, calendar: str, message: bytes) -> bytes:
        name = calendar_name(calendar)
        return _accepted(name, *self._call(name, calendar, "/digest", message, _CALENDAR_HEADERS))

    def upgrade(self, calendar: str, message: bytes) -> bytes | None:
        """None until the calendar has a block. The address comes from a receipt, so it is not trusted."""
        calendar, name = calendar.rstrip("/"), calendar_name(calendar)
        if calendar not in self._allowed:
            raise Unavailable(f"{name} was not asked: it is not in VERITALLY_UPGRADE_CALENDARS.")
        status, reply = self._call(name, calendar, f"/timestamp/{message.hex()}", None, _CALENDAR_HEADERS)
        return None if status == 404 else _accepted(name, status, reply)

    def header(self, height: int) -> Header:
        """The header at this height, on which every configured source must agree."""
        if height not in self._headers:
            found = {self._from_esplora(url, height) for url in settings.ESPLORA_URLS}
            found |= {self._from_node(height)} if settings.BITCOIN_NODE_URL else set()
            if len(found) != 1:
                raise Unavailable(f"The sources of block headers disagree about block {height}.")
            self._headers[height] = found.pop()
        return self._headers[height]

    def _from_esplora(self, url: str, height: int) -> Header:
        name = f"The Esplora server {_host(url)}"

        def get(path: str) -> str:
            return _accepted(name, *self._call(name, url, path, None, {})).decode("ascii", "replace").strip()

        block_hash = _block_hash(name, height, get(f"/block-height/{height}"))
        return _header(name, height, block_hash, get(f"/block/{block_hash}/header"))

    def _from_node(self, height: int) -> Header:
        name = "The Bitcoin node"

        def ask(method: str, *params: Any) -> str:
            body = json.dumps({"jsonrpc": "1.0", "id": "veritally", "method": method, "params": params}).encode()
            status, reply = self._call(name, settings.BITCOIN_NODE_URL, "", body, {"Content-Type": "application/json"})
            try:  # A node that lacks the block answers 500, with a null result.
                return str(json.loads(reply if status == 500 else _accepted(name, status, reply))["result"])
            except (ValueError, KeyError, TypeError, RecursionError):
                return ""

        block_hash = _block_hash(name, height, ask("getblockhash", height))
        return _header(name, height, block_hash, ask("getblockheader", block_hash, False))

    def _call(self, name: str, url: str, path: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
        silence = Unavailable(f"{name} could not be reached, or did not answer in time.")
        if url in self._silent:
            raise silence
        reply, deadline = bytearray(), time.monotonic() + TIMEOUT_SECONDS
        try:
            with requests.request(
                "GET" if body is None else "POST",
                url + path,
                data=body,
                headers=headers | {"User-Agent": "Veritally"},
                timeout=TIMEOUT_SECONDS,
                allow_redirects=False,  # A redirect would lead to an address that the operator did not choose.
                stream=True,
            ) as response:
                for byte in response.iter_content(1):  # A larger read would wait on a trickle past the deadline.
                    reply += byte
                    if len(reply) > MAX_REPLY_BYTES:
                        raise Unavailable(f"{name} answered with more than {MAX_REPLY_BYTES:,} bytes.")
                    if time.monotonic() > deadline:
                        raise requests.Timeout
        except (requests.RequestException, ValueError):
            self._silent.add(url)
            raise silence from None
        return response.status_code, bytes(reply)


def _accepted(name: str, status: int, reply: bytes) -> bytes:
    if status != 200:
        raise Unavailable(f"{name} answered HTTP {status}.")
    return reply


def _block_hash(name: str, height: int, text: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", text):
        raise Unavailable(f"{name} did not give the hash of block {height}.")
    return text


def _header(name: str, height: int, block_hash: str, text: str) -> Header:
    header = Header.from_hex(text)
    if header is None or header.hash != block_hash:
        raise Unavailable(f"{name} gave a header for block {height} that does not fit its hash or its target.")
    return header
