"""Local stand-ins for whatever receives alerts: a web server and a mail server."""

import email
import email.policy
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from django.conf import settings


@pytest.fixture
def receiver(monkeypatch):
    """Answers with each of `failures` first. It keeps every request, and calls `meanwhile` before it answers."""
    state = SimpleNamespace(failures=[], requests=[], meanwhile=lambda: None)

    class StandIn(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            state.requests.append(SimpleNamespace(path=self.path, headers=dict(self.headers), body=body))
            state.meanwhile()
            status = state.failures.pop(0) if state.failures else 202
            if status == "slowly":
                for _ in range(100):
                    self.wfile.write(b"H")
                    time.sleep(0.05)
                return
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(settings, "ALERT_HOSTS", ["127.0.0.1"])
        monkeypatch.setattr(settings, "PUBLIC_URL", "https://books.example")
        yield state
        server.shutdown()


@pytest.fixture
def mailbox(monkeypatch):
    """Answers with each of `failures` first. It keeps the messages that it accepts, with their recipients."""
    state = SimpleNamespace(failures=[], messages=[])

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            if state.failures:
                return state.failures.pop(0)
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            state.messages.append((envelope.rcpt_tos, message))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    controller = Controller(Handler(), hostname="127.0.0.1", port=port, server_hostname="localhost")
    controller.start()
    monkeypatch.setattr(settings, "EMAIL_URL", f"smtp://127.0.0.1:{port}")
    monkeypatch.setattr(settings, "DEFAULT_FROM_EMAIL", "veritally@books.example")
    yield state
    controller.stop()
