"""Live feeds into a real server."""

import json

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from tests.books import everything_stored
from tests.feeds import EVENTS, PROMPT
from tests.outside import http, serving


@pytest.mark.parametrize(
    ("processor", "compression"), [(BatchSpanProcessor, Compression.Gzip), (SimpleSpanProcessor, None)]
)
def test_the_real_opentelemetry_exporter_gives_the_expected_spend(books, processor, compression):
    provider = TracerProvider(resource=Resource({"service.name": "support"}))
    usage = {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 10**6, "gen_ai.usage.output_tokens": 10**5}
    with serving() as server:
        headers = {"Authorization": f"Bearer {books.key('ingest')}"}
        exporter = OTLPSpanExporter(f"{server.url}/v1/traces", headers=headers, compression=compression, timeout=60)
        provider.add_span_processor(processor(exporter))
        trace = provider.get_tracer("test").start_as_current_span
        with trace("invoke_agent"):
            for _ in range(2):
                with trace("call_llm", attributes=usage), trace("wrapper"), trace("generate", attributes=usage):
                    facts = {"gen_ai.system": "openai", "gen_ai.usage.cache_read.input_tokens": 400_000}
                    with trace("openai.chat", attributes=usage | facts | {"gen_ai.input.messages": PROMPT}):
                        pass
        provider.shutdown()
    assert {(entry["agent"], entry["model"]) for entry in books.chain("ledger")} == {("support", "gpt-4o")}
    assert books.provider_months().popitem()[1] == books.balances()["6900"] == "6.00"
    assert PROMPT.encode() not in everything_stored()


def test_a_body_sent_in_chunks_is_read(books):
    with serving() as server:
        status, result = http(server.url + "/v1/webhooks/litellm", iter([json.dumps(EVENTS).encode()]), books.key())
    assert (status, result["accepted"]) == (200, 12)
