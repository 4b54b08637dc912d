import gzip
import json
import logging
import random
from itertools import permutations

import pytest
from django.conf import settings
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTracePartialSuccess

from tests.books import Books, call, counts, everything_stored
from tests.feeds import EVENTS, PROMPT
from tests.outside import SAMPLES, SHARED
from tests.pages import act, drop
from veritally.api import feeds
from veritally.ingest import live

HOOK, JSON = "/v1/webhooks/litellm", "application/json"


def tokens(books):
    return sum(row.input_tokens for row in books.usage()), sum(row.output_tokens for row in books.usage())


@pytest.mark.parametrize(
    "bodies",
    [[json.dumps(EVENTS)], ["\n".join(map(json.dumps, EVENTS))], [json.dumps(event, indent=1) for event in EVENTS]],
    ids=["array", "ndjson", "single"],
)
def test_each_form_of_litellms_callback_books_once_with_the_spend_logs(books, bodies):
    api = books.api("ingest")
    assert {api.post(HOOK, body, JSON).status_code for body in bodies * 2} == {200}
    assert sum(row.nanos for row in books.usage()) == 551_770_950
    assert counts(books.load(SAMPLES / "litellm_spend_logs_v2.json")) == {"duplicates": 12, "skipped": 2}


@pytest.mark.parametrize("bad", [{"response_cost": "NaN"}, {"startTime": None}, {"model": {}}, {"request_tags": 5}, 7])
def test_one_bad_event_is_held_and_costs_the_rest_nothing(books, bad):
    event = EVENTS[0] | bad | {"id": "bad"} if isinstance(bad, dict) else bad
    result = books.api().post(HOOK, json.dumps([event, *EVENTS]), JSON).json()
    assert (result["exact_total"], result["held_reasons"]) == ("0.55177095", {"unreadable": 1})
    assert (books.held()[0].message[:6], books.verify()["valid"]) == ("Item 1", True)


@pytest.mark.parametrize("place", [0, 1, 14])
def test_a_broken_line_costs_the_other_lines_nothing(books, place):
    lines = list(map(json.dumps, EVENTS))
    lines.insert(place, '{"id": "cut sho')
    result = books.api().post(HOOK, "\n".join(lines), JSON).json()
    assert (result["exact_total"], result["held"]) == ("0.55177095", 1)


def one_span_exports(document):
    for resource in document.get("resourceSpans") or document["batches"]:
        for scope in resource.get("scopeSpans") or resource["instrumentationLibrarySpans"]:
            for span in scope["spans"]:
                yield {"resource": resource["resource"], "scopeSpans": [{"spans": [span]}]}


def send_in_random_batches(path, seed):
    books, rng = Books(), random.Random(seed)
    api, spans = books.api(), list(one_span_exports(json.loads(path.read_bytes())))
    rng.shuffle(spans)
    while spans:
        size = rng.choice([1, 1, 2, 9])
        assert api.post("/v1/traces", {"resourceSpans": spans[:size]}, JSON).json() == {}
        spans = spans[size:]
    assert books.load(path)["exact_total"] == "0.00"
    assert books.held() == []
    return tokens(books)


@pytest.mark.parametrize("seed", range(4))
def test_nested_spans_count_once_however_they_are_batched(database, seed):
    assert send_in_random_batches(SAMPLES / "otel_genai_spans.json", seed) == (150374, 5418)


@pytest.mark.needs("shared")
@pytest.mark.parametrize("seed", range(4))
def test_a_real_trace_counts_once_however_it_is_batched(database, seed):
    assert send_in_random_batches(SHARED / "public/usage/otel_tempo_export_2026-04.json", seed) == (4648, 129)


def span(id, parent, start, end, used=None, **facts):
    facts |= {"gen_ai.usage.input_tokens": used, "gen_ai.request.model": "gpt-4o"} if used else {}
    fields = {"traceId": "ab", "spanId": id, "parentSpanId": parent}
    fields |= {"startTimeUnixNano": (1780272000 + start) * 10**9, "endTimeUnixNano": (1780272000 + end) * 10**9}
    fields["attributes"] = [{"key": key, "value": {"stringValue": value}} for key, value in facts.items()]
    return {"resourceSpans": [{"scopeSpans": [{"spans": [fields]}]}]}


def test_an_agents_total_adds_nothing_and_twin_calls_both_count(database):
    agent = span("a", "", 0, 9, 200, **{"gen_ai.operation.name": "invoke_agent"})
    for order in permutations([span("c", "b", 1, 5, 100), span("d", "b", 1, 5, 100), span("b", "a", 1, 8), agent]):
        if order[0] is agent or order[-1] is agent:
            books = Books()
            api = books.api()
            for body in order:
                api.post("/v1/traces", body, JSON)
            assert tokens(books) == (200, 0)


def test_a_bad_span_is_reported_as_otlp_does_and_the_rest_are_booked(books):
    body = {"resourceSpans": span("a", "", 0, 1, "many")["resourceSpans"] + span("b", "", 0, 1, 4000)["resourceSpans"]}
    packed = gzip.compress(json.dumps(body).encode())
    answer = books.api().post("/v1/traces", packed, JSON, headers={"Content-Encoding": "gzip"}).json()["partialSuccess"]
    assert (answer["rejectedSpans"], "not a whole number" in answer["errorMessage"]) == ("1", True)
    assert books.balances()["6900"] == "0.01"


def test_a_protobuf_request_gets_its_error_in_protobuf(books):
    response = books.api().post("/v1/traces", b"\xff\xff", "application/x-protobuf")
    assert (response.status_code, response["Content-Type"]) == (400, "application/x-protobuf")
    assert "not an OTLP" in ExportTracePartialSuccess.FromString(response.content).error_message


def test_no_prompt_is_stored_or_logged_whether_an_import_succeeds_or_fails(books, caplog):
    caplog.set_level(logging.DEBUG)
    event = EVENTS[0] | {"messages": [{"content": PROMPT}], "response": PROMPT, "error_str": PROMPT}
    reply = {"id": "m", "model": "ours", "content": PROMPT, "usage": {"input_tokens": 5}}
    observed = f'id,traceId,startTime,totalCost,usageDetails,input\na,t,2026-06-01,1,"{{}}",{PROMPT}\n'
    api, browser = books.api(), books.browser()
    api.post(HOOK, json.dumps([event, event | {"id": "b", "metadata": PROMPT}]), JSON)
    api.post(HOOK, json.dumps(event) + "\n" + json.dumps(event)[:-9], JSON)
    api.post("/v1/usage", call("1", prompt=PROMPT), JSON)
    api.post("/v1/imports", json.dumps(reply), JSON)
    assert "was added" in act(browser, drop(books, browser, observed.encode()), action="confirm")
    act(browser, drop(books, browser, f"{PROMPT},unknown\n".encode()), action="discard")
    failed = drop(books, browser, (observed + f"b,t,soon,1,,{PROMPT}\n").encode())
    assert "is not a date" in browser.get(failed).text
    assert (len(books.usage()), len(books.held())) == (3, 3)
    assert PROMPT.encode() not in everything_stored() + caplog.text.encode()


def test_each_limit_on_a_live_request_refuses_clearly(books, monkeypatch):
    monkeypatch.setattr(feeds, "MAX_CALLBACK_BYTES", 1 << 20)
    monkeypatch.setattr(live, "MAX_ITEMS", 13)
    api, zipped = books.api(), {"Content-Encoding": "gzip"}
    answers = [
        api.post(HOOK, gzip.compress(b" " * (3 << 20)), JSON, headers=zipped),
        api.post(HOOK, json.dumps(EVENTS), JSON),
        api.post(HOOK, b"plain", JSON, headers=zipped),
        api.post(HOOK, b"[]", JSON, headers={"Content-Encoding": "br"}),
        api.post("/v1/traces", call("1"), JSON),
    ]
    assert ([answer.status_code for answer in answers], books.decisions()) == ([413, 413, 400, 415, 400], 2)


def test_each_key_has_its_own_rate_limit(books, monkeypatch):
    monkeypatch.setattr(settings, "REQUESTS_PER_MINUTE", 2)
    api = books.api()
    refused = next(answer for _ in range(6) if (answer := api.get("/v1/entries")).status_code != 200)
    assert (refused.status_code, 0 < int(refused["Retry-After"]) <= 60) == (429, True)
    assert books.api().get("/v1/entries").status_code == 200
