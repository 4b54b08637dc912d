"""A local stand-in for the providers' cost APIs."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from django.conf import settings

from tests.books import run
from tests.outside import SAMPLES
from veritally.pulls import fetching

KEY = "sk-admin-0123456789abcdef"
PAGES = [(SAMPLES / f"openai_costs_api_page{number}.json").read_bytes() for number in (1, 2)]


@pytest.fixture
def provider(books, monkeypatch):
    """Answers with each of `failures` first, then with `pages`. It keeps the requests."""
    state = SimpleNamespace(failures=[], pages=list(PAGES), requests=[], error=f"Incorrect key {KEY}")

    class StandIn(BaseHTTPRequestHandler):
        def do_GET(self):
            query = parse_qs(urlsplit(self.path).query)
            state.requests.append((urlsplit(self.path).path, query, self.headers))
            status = state.failures.pop(0) if state.failures else 200
            if status == "silence":
                return time.sleep(1)
            body = state.pages["page" in query] if status == 200 else state.error.encode()
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(settings, "PULL_ADDRESSES", {"openai": url, "anthropic": url})
        for name in ("VERITALLY_OPENAI_URL", "VERITALLY_ANTHROPIC_URL"):
            monkeypatch.setenv(name, url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(fetching, "RETRY", fetching.RETRY.new(backoff_factor=0))
        run("pull", "add", "openai", "--from", "2026-01-01", stdin=KEY + "\n")
        yield state
        server.shutdown()
