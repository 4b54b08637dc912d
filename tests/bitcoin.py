"""Stand-ins on loopback for an OpenTimestamps calendar, and for Bitcoin as an Esplora server and a node show it.

They write their bytes by hand, so that they share no mistake with the library.
"""

import hashlib
import json
import os
import struct
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace

from django.test import override_settings

EASY_BITS = 0x207FFFFF


def sha256(data):
    return hashlib.sha256(data).digest()


def block_hash(header):
    return sha256(sha256(header))[::-1].hex()


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def sized(data):
    return varint(len(data)) + data


def mined(root, seconds=None):
    start = struct.pack("<I32s32sII", 1, os.urandom(32), root, int(seconds or time.time()), EASY_BITS)
    return next(header for nonce in count() if block_hash(header := start + struct.pack("<I", nonce)) < "7f")


class Server(ThreadingHTTPServer):
    """Keeps what it was asked. `override` answers in its place, and None from that hangs up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.asked, self.override = f"http://127.0.0.1:{self.server_port}", [], None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.asked.append(SimpleNamespace(path=self.path, body=body, headers=self.headers))
        if answer := (self.server.override or self.server.answer)(self.path, body):
            status, content, *headers = answer
            self.send_response(status)
            for header in [("Content-Length", len(content)), *headers]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


class Bitcoin(Server):
    def __init__(self):
        super().__init__()
        self.headers = {}

    def hash(self, height):
        return block_hash(self.headers[height])

    def answer(self, path, body):
        hashes = {height: self.hash(height) for height in self.headers}
        headers = {block_hash(header): header.hex() for header in self.headers.values()}
        if not body:
            parts = path.split("/")
            found = hashes.get(int(parts[2])) if parts[1] == "block-height" else headers.get(parts[2])
            return (200, found.encode()) if found else (404, b"Block not found")
        call = json.loads(body)
        lookup = {"getblockhash": hashes, "getblockheader": headers}.get(call["method"])
        result = max(hashes, default=0) if lookup is None else lookup.get(call["params"][0])
        error = {"code": -8, "message": "Block height out of range"} if result is None else None
        return 500 if error else 200, json.dumps({"result": result, "error": error, "id": call["id"]}).encode()


class Calendar(Server):
    def __init__(self, bitcoin):
        super().__init__()
        self.bitcoin, self.names, self.paths = bitcoin, self.url, {}

    def answer(self, path, body):
        if path == "/digest":
            nonce = os.urandom(12)
            self.paths[(nonce + body).hex()] = None
            return 200, b"\xf1" + sized(nonce) + bytes.fromhex("0083dfe30d2ef90c8e") + sized(sized(self.names.encode()))
        found = self.paths.get(path.removeprefix("/timestamp/"))
        return (200, found) if found else (404, b"Pending confirmation in Bitcoin blockchain")

    def mine(self, seconds=None):
        """A block for each commitment that waits. Gives the last one's height."""
        for commitment in [commitment for commitment, path in self.paths.items() if path is None]:
            height, sibling = 900_001 + len(self.bitcoin.headers), os.urandom(32)
            self.bitcoin.headers[height] = mined(sha256(sha256(bytes.fromhex(commitment) + sibling)), seconds)
            steps = b"\xf0" + sized(sibling) + b"\x08\x08"
            self.paths[commitment] = steps + bytes.fromhex("000588960d73d71901") + sized(varint(height))
        return height


def hang_up(path, body):
    return None


@contextmanager
def anchoring():
    """Anchoring switched on, with two calendars and an Esplora server, all on loopback."""
    with ExitStack() as stack:
        bitcoin = stack.enter_context(Bitcoin())
        first, second = (stack.enter_context(Calendar(bitcoin)) for _ in range(2))
        urls = [first.url, second.url]
        stack.enter_context(
            override_settings(ANCHORING=True, CALENDARS=urls, UPGRADE_CALENDARS=urls, ESPLORA_URLS=[bitcoin.url])
        )
        yield SimpleNamespace(bitcoin=bitcoin, first=first, second=second)
