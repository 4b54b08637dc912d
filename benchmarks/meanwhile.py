"""What the gate, live usage and an OpenTelemetry client meet while a large file is imported or previewed."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import requests
from measuring import Books, Run, milliseconds
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from serving import client_of, one_call

PAUSE_SECONDS = 0.25
SPANS_A_SECOND = 200


class Meanwhile(NamedTuple):
    work: Run
    longest_wait_seconds: float
    spans_sent: int
    spans_booked: int


def meanwhile(books: Books, work: Callable[[], Run]) -> Meanwhile:
    gate, usage, done = client_of(books), client_of(books), threading.Event()
    asked = {"agent": "asker", "model": "gpt-5", "estimate": "0.01"}
    books.run("budget", "set", "1000000")

    def keep_sending(request: Callable[[], object]) -> float:
        waits = [0.0]
        while not done.wait(PAUSE_SECONDS):
            waits += milliseconds(request, 1)
        return max(waits) / 1000

    with books.serving() as url, ThreadPoolExecutor() as threads:
        requests_ = (
            lambda: gate.post(f"{url}/v1/gate", json=asked),
            lambda: usage.post(f"{url}/v1/usage", json=one_call()),
        )
        for request in requests_:
            request()
        waits = [threads.submit(keep_sending, request) for request in requests_]
        sent = threads.submit(_send_spans, url, gate.headers["Authorization"], done)
        try:
            ran = work()
        finally:
            done.set()
        return Meanwhile(ran, max(wait.result() for wait in waits), sent.result(), _spans_booked(usage, url))


def _send_spans(url: str, authorization: str, done: threading.Event) -> int:
    """The SDK is at its defaults: a queue of 2,048 spans, and ten seconds for an export."""
    provider, sent, started = TracerProvider(), 0, time.monotonic()
    exporter = OTLPSpanExporter(f"{url}/v1/traces", headers={"Authorization": authorization})
    provider.add_span_processor(BatchSpanProcessor(exporter))
    call = {"operation.name": "chat", "provider.name": "openai", "request.model": "gpt-4o", "agent.name": "traced"}
    attributes = {f"gen_ai.{name}": value for name, value in (call | {"usage.input_tokens": 1000}).items()}
    while not done.wait(0.1):
        while sent < SPANS_A_SECOND * (time.monotonic() - started):
            provider.get_tracer("benchmark").start_span("chat", attributes=attributes).end()
            sent += 1
    provider.shutdown()
    return sent


def _spans_booked(client: requests.Session, url: str) -> int:
    booked, path = 0, f"/v1/usage?limit=1000&from={time.strftime('%Y-%m-%d', time.gmtime(time.time() - 3600))}"
    while path:
        page = client.get(url + path).json()
        booked, path = booked + sum(row["agent"] == "traced" for row in page["results"]), page["next"]
    return booked
