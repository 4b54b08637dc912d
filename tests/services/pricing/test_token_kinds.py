"""Every kind of token is priced as what it is, held for a price, or named."""

import json
import re

import pytest

from tests.books import Books, counts, run, run_json
from tests.outside import SAMPLES, SHARED
from veritally.formats.charges import Charge
from veritally.pricing.valuing import Valuer, price_notes

MISREAD = SAMPLES / "misread"
M = 10**6


def reply(model="gpt-4o", **members):
    return json.dumps({"id": "r1", "timestamp": "2026-06-10T10:00:00Z", "model": model} | members)


def chat(model="gpt-4o", **usage):
    return reply(model, usage={"prompt_tokens": M, "completion_tokens": 0} | usage)


def span(system="openai", **usage):
    facts = {"gen_ai.system": system, "gen_ai.request.model": "gpt-4o"}
    facts |= {f"gen_ai.usage.{name}": value for name, value in usage.items()}
    attributes = [{"key": key, "value": {"stringValue": str(value)}} for key, value in facts.items()]
    one = {"traceId": "ab", "spanId": "cd", "startTimeUnixNano": "1781085600000000000", "attributes": attributes}
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [one]}]}]})


def observation(**usage):
    row = {"id": "o", "traceId": "t", "startTime": "2026-06-10T10:00:00Z", "model": "gpt-4o", "totalCost": 0}
    return json.dumps(row | {"usageDetails": usage})


def gateway_event(**usage):
    row = {"id": "e", "startTime": "2026-06-10T10:00:00Z", "model": "gpt-4o", "response_cost": 0, "prompt_tokens": M}
    return json.dumps([row | {"metadata": {"usage_object": usage}}])


def providers(books):
    return {provider for provider, _ in books.provider_months()}


@pytest.mark.parametrize(
    ("name", "total", "billed_by"),
    [
        ("otel_cache_read_tokens.json", "0.0705", {"anthropic"}),
        ("otel_az_ai_openai.json", "0.70", {"azure", "google"}),
        ("langfuse_langchain_keys.json", "1.12204", {"google", "anthropic"}),
        ("reply_openai_realtime.json", "0.96", {"openai"}),
        ("reply_openai_web_search.json", "0.0545", {"openai"}),
        ("reply_bedrock_1h.json", "0.60", {"aws"}),
        ("reply_gemini_batch.json", "0.10", {"google"}),
        ("reply_vertex_gemini_2.5_pro.json", "0.225", {"google"}),
        ("xai_ticks_with_search.json", "0.115", {"xai"}),
        ("vercel_chat_reply.json", "0.30", {"vercel"}),
        ("vercel_ai_sdk_result.json", "0.16", {"vercel"}),
        ("perplexity_stated_cost.json", "0.039", {"perplexity"}),
        ("cloudflare_logs.json", "0.42", {"openai"}),
    ],
)
def test_a_call_is_booked_at_its_cost_to_who_bills_it(books, name, total, billed_by):
    result = books.load(MISREAD / name)
    assert (result["exact_total"], result["held"], result["notes"], providers(books)) == (total, 0, [], billed_by)


@pytest.mark.parametrize(
    "content",
    [
        chat(prompt_tokens_details={"odd_tokens": 5}),
        span(input_tokens=M, odd_tokens=5),
        observation(input=M, odd_tokens=5, total=M),
        gateway_event(odd_tokens=5),
        f"start_time,model,batch,input_tokens,output_tokens,input_cached_tokens,odd_tokens\n2026-06-10,gpt-4o,no,{M},0,0,5",
    ],
)
def test_an_unknown_count_that_may_be_inside_the_totals_is_named(books, content):
    result = books.load(content)
    assert (result["exact_total"], ["odd_tokens" in note for note in result["notes"]]) == ("2.50", [True])


@pytest.mark.parametrize(
    "content",
    [
        chat(odd_tokens=M, total_tokens=2 * M),
        span(input_tokens=M, odd_tokens=M, total_tokens=2 * M),
        observation(input=M, odd_tokens=M, total=2 * M),
        gateway_event(odd_tokens=M, total_tokens=2 * M),
    ],
)
def test_unknown_tokens_on_top_of_the_totals_wait_for_their_price(books, content):
    assert counts(books.load(content)) == {"held": 1}
    assert "odd_tokens" in books.held()[0].message
    assert run_json("price", "set", "gpt-4o", "--other-input", "7", "--from", "2026-01-01")["exact_total"] == "9.50"


def test_live_traffic_is_held_alike(books):
    sent = {"/v1/traces": span(input_tokens=5, odd_tokens=M), "/v1/webhooks/litellm": gateway_event(odd_tokens=2 * M)}
    for route, body in sent.items():
        assert books.api().post(route, body, content_type="application/json").status_code < 300
    assert (["odd_tokens" in row.message for row in books.held()], books.usage()) == ([True, True], [])


def test_a_stated_cost_wins_over_any_count_but_another_cost_is_named(books):
    result = books.load(chat(cost=1, odd_tokens=9 * M, search_cost=2))
    assert (result["exact_total"], ["search_cost" in note for note in result["notes"]]) == ("1.00", [True])
    assert books.load(span("groq", input_tokens=M, cost="0.3"))["exact_total"] == "0.30"


def test_the_held_page_asks_for_just_the_missing_price_in_the_lists_currency(database):
    books = Books(currency="EUR")
    books.term("rate", "2026-01-01", currency="USD", rate="0.5")
    assert counts(books.load(MISREAD / "reply_openai_12h_cache.json")) == {"held": 1}
    browser = books.browser()
    page = browser.get(books.base + "held").text
    assert ('name="cache_write_12h"' in page, 'name="input"' in page, 'value="USD"' in page) == (True, False, True)
    form = {"action": "price", "model": "gpt-5.6-sol", "currency": "USD", "starts": "2026-12-10"}
    browser.post(books.base + "held", form | {"cache_write_12h": "10"})
    assert (books.held(), books.balances()["6900"]) == ([], "0.50")


def test_audio_without_a_list_price_is_held_until_a_price_of_ones_own_covers_it(books):
    assert counts(books.load(chat("gpt-4o-audio-preview", prompt_tokens_details={"audio_tokens": M}))) == {"held": 1}
    assert books.term("price", "2026-01-01", model="gpt-4o-audio*", input="40", output="80")["exact_total"] == "40.00"
    assert run("price", "set", "gpt-4o", "--input", "1", "--from", "2026-01-01").exit_code == 2


def test_a_price_that_stands_in_for_another_is_named(books):
    charge = Charge(
        1, "2026-06-10", None, None, False, "google", "gemini-2.5-pro", None, None, None, "USD", None, 1000, 10,
        detail={"audio_input": 1000, "reasoning": 10},
    )  # fmt: skip
    valued = Valuer(books.tenant).value(charge)
    assert (valued.nanos, ["audio input" in note.text for note in price_notes(valued)]) == (1_350_000, [True])


@pytest.mark.parametrize(
    ("model", "usage", "metadata", "total"),
    [
        ("gpt-4o", {"inputTokens": M, "cachedInputTokens": M}, {}, "1.25"),
        ("gpt-4o", {"inputTokens": M, "inputTokenDetails": {"noCacheTokens": 0, "cacheReadTokens": M}}, {}, "1.25"),
        ("claude-haiku-4-5", {"inputTokens": M, "cachedInputTokens": M}, {"cacheCreationInputTokens": M}, "2.35"),
        ("claude-haiku-4-5", {"inputTokens": M, "inputTokenDetails": {"cacheReadTokens": M}}, {}, "0.10"),
    ],
)
def test_vercels_sdk_counts_its_own_way_in_each_version(books, model, usage, metadata, total):
    result = books.load(reply(model, usage=usage, providerMetadata={"anthropic": metadata} if metadata else {}))
    assert (result["exact_total"], result["notes"], "aws" in providers(books)) == (total, [], False)


def test_each_step_of_an_sdk_result_is_booked(books):
    steps = [
        {"usage": {"inputTokens": 5}, "response": {"id": cost}, "providerMetadata": {"gateway": {"cost": cost}}}
        for cost in ("0.1", "0.2")
    ]
    result = books.load(reply(steps=steps, **steps[-1]))
    assert (result["rows"], result["exact_total"]) == (1, "0.30")


def test_hosted_tools_are_priced_or_named(books):
    search, page = ({"type": "web_search_call", "action": {"type": action}} for action in ("search", "open_page"))
    output = [search, search, page, {"type": "code_interpreter_call"}]
    tools, image = [{"type": "image_generation", "model": "gpt-image-1"}], {"image_gen": {"output_tokens": 1000}}
    result = books.load(reply(usage={"input_tokens": M}, output=output, tools=tools, tool_usage=image))
    assert (result["exact_total"], "code_interpreter_call" in result["notes"][0]) == ("2.56", True)


def test_an_ungrouped_export_says_that_batch_is_unknown(books):
    assert "which usage was batched" in books.load(MISREAD / "openai_usage_ungrouped_batch.json")["notes"][0]


def test_what_another_vendor_bills_for_ones_own_key_is_totalled_in_a_note(books):
    assert "bills 0.45 USD" in books.load(MISREAD / "byok_reply.jsonl")["notes"][0]
    rows = "generation_id,created_at,cost_total,byok_usage_inference\na,2026-06-01,0.01,0.2\nb,2026-06-01,,0.3\n"
    result = books.load(rows)
    assert (result["exact_total"], ["bills 0.50 USD" in note for note in result["notes"]]) == ("0.01", [True])


def test_cloudflares_cached_and_failed_calls_are_skipped_and_its_zero_is_priced(books):
    row = {"created_at": "2026-06-10T10:00:00Z", "provider": "azure-openai", "model": "gpt-4o", "success": True}
    row |= {"cached": False, "tokens_in": M, "tokens_out": 0, "cost": 0, "metadata": '{"agent": "bot"}'}
    result = books.load(json.dumps({"result": [row, row | {"cached": True}, row | {"success": False}]}))
    assert (counts(result), books.provider_months()) == ({"accepted": 1, "skipped": 2}, {("azure", "2026-06"): "2.50"})


def test_any_apis_rows_may_lie_under_result(books):
    assert books.load('{"ok": true, "result": [{"date": "2026-06-01", "cost": 3}]}')["exact_total"] == "3.00"


@pytest.mark.needs("shared")
def test_recorded_replies_have_one_figure_of_no_known_kind(books):
    notes = books.load(SHARED / "public/usage/raw_usage_bodies.jsonl", dry_run=True)["notes"]
    assert re.findall(r'(?:count|under) "(.*?)"', " ".join(notes)) == ["pydantic_ai_gateway.cost_estimate"]
