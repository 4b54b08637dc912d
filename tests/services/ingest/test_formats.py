"""Every format's sample and public files, and the traps of each."""

import copy
import csv
import io
import json
import random
from datetime import date
from decimal import Decimal

import pytest

from tests.books import Books, counts
from tests.outside import SAMPLES, SHARED
from veritally.core.errors import InvalidInput, Refused
from veritally.ingest.overlap.finding import Choice

PUBLIC = SHARED / "public/usage"
EXPECTED = json.loads((SAMPLES / "expected.json").read_bytes())


def tokens(books):
    rows = books.usage() + books.held()
    return sum(row.input_tokens or 0 for row in rows), sum(row.output_tokens or 0 for row in rows)


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def booked_once(books, path, rows):
    result = books.load(path)
    assert result["rows"] == rows
    balances = books.balances()
    assert books.load(path.read_bytes() + b"\n", overlap=Choice.REPLACE)["exact_total"] == "0.00"
    assert (books.balances(), books.verify()["valid"]) == (balances, True)
    return result


@pytest.mark.parametrize("name", [name for name, facts in EXPECTED.items() if facts["total_usd"]])
def test_a_sample_with_costs_books_its_total(books, name):
    result = booked_once(books, SAMPLES / name, EXPECTED[name]["rows"])
    total = Decimal("89.3518208" if name.startswith("focus") else EXPECTED[name]["total_usd"])
    assert abs(Decimal(result["exact_total"]) - total) < Decimal("1e-8")
    assert (result["held"], result["estimated"]) == (name.startswith("langfuse"), 0)


@pytest.mark.parametrize(
    ("name", "tokens_in", "tokens_out"),
    [
        ("openai_completions_usage.csv", 317031020, 17053321),
        ("openai_usage_api.json", 317031020, 17053321),
        ("anthropic_tokens.csv", 7071188 + 9545192 + 47959 + 139893523, 2831332),
        ("anthropic_usage_report.json", 7071188 + 9545192 + 47959 + 139893523, 2831332),
        ("otel_genai_spans.json", 150374, 5418),
        ("raw_openai_responses.jsonl", 214927, 10953),
        ("raw_anthropic_responses.jsonl", 81439 + 27050 + 52992 + 2500, 10953 + 40),
        ("raw_gemini_responses.jsonl", 214927 + 812, 9458 + 7653),
    ],
)
def test_a_sample_with_tokens_books_each_token_once_as_an_estimate(books, name, tokens_in, tokens_out):
    result = booked_once(books, SAMPLES / name, EXPECTED[name]["rows"])
    assert (tokens(books), result["held"]) == ((tokens_in, tokens_out), 0)
    assert result["estimated_total"] == result["exact_total"] != "0.00"


@pytest.mark.needs("shared")
@pytest.mark.parametrize(
    ("name", "rows", "total", "counted"),
    [
        ("openai_completions_usage_2026-04.json", 1, "0.00115455", (1721, 1494)),
        ("otel_tempo_export_2026-04.json", 86, "0.0020656", (4648, 129)),
        ("focus_1.0_sample.csv", 1000, "0.00", (0, 0)),
        ("cursor_usage_events_2025-09-11.csv", 99, "0.00", (0, 0)),
        ("cursor_usage_events_2025-09-12.csv", 118, "0.00", (0, 0)),
    ],
)
def test_a_public_file_books_its_total_and_tokens(books, name, rows, total, counted):
    assert (booked_once(books, PUBLIC / name, rows)["exact_total"], tokens(books)) == (total, counted)


@pytest.mark.needs("shared")
def test_a_whole_public_cloud_bill_can_be_booked(books):
    result = books.load(PUBLIC / "focus_1.0_sample.csv", services={"*": True})
    assert (result["accepted"], round(Decimal(result["exact_total"]), 6)) == (1000, Decimal("20.520227"))


@pytest.mark.needs("shared")
def test_recorded_replies_are_each_booked_or_held(books):
    result = books.load(PUBLIC / "raw_usage_bodies.jsonl")
    assert result["accepted"] + result["held"] == result["rows"] == 1577
    assert sum(row.model is None for row in books.held()) == 256
    assert result["accepted"] - result["estimated"] == 41


def test_priced_tokens_come_to_what_the_vendors_billed(books):
    assert books.load(SAMPLES / "anthropic_tokens.csv")["exact_total"] == "199.1054815"
    books.load(SAMPLES / "openai_completions_usage.csv")
    with (SAMPLES / "openai_cost.csv").open() as file:
        billed = sum(Decimal(row["amount_value"]) for row in csv.DictReader(file) if "gpt" in row["line_item"])
    priced = sum(row.nanos for row in books.usage() if row.feed == "openai-usage" and row.day < date(2026, 10, 4))
    assert priced == billed * 10**9


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "names",
    [
        ("openai_cost.csv", "openai_costs_api_page1.json", "openai_costs_api_page2.json"),
        ("litellm_spend_logs_v2.json", "litellm_callback_batch.json"),
        ("litellm_daily_export.csv", "litellm_ui_daily.csv"),
        ("langfuse_observations.jsonl", "langfuse_events.csv"),
    ],
)
def test_the_same_spend_in_another_form_is_booked_once(books, names, order):
    total = sum(Decimal(books.load(SAMPLES / name)["exact_total"]) for name in names[::order])
    assert abs(total - Decimal(EXPECTED[names[0]]["total_usd"])) < Decimal("1e-8")
    assert len(books.held()) == names[0].startswith("langfuse")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "names",
    [
        ("openai_cost.csv", "openai_completions_usage.csv"),
        ("openai_completions_usage.csv", "openai_usage_api.json"),
        ("anthropic_cost.csv", "anthropic_tokens.csv"),
        ("anthropic_cost.csv", "anthropic_cost_report.json"),
        ("anthropic_tokens.csv", "anthropic_usage_report.json"),
        ("litellm_spend_logs_v2.json", "litellm_ui_daily.csv"),
        ("openai_cost.csv", "litellm_spend_logs_v2.json"),
    ],
)
def test_the_same_spend_under_other_keys_is_refused_until_someone_chooses(books, names, order):
    first, second = (SAMPLES / name for name in names[::order])
    books.load(first)
    balances = books.balances()
    with pytest.raises(Refused, match="may count spend twice"):
        books.load(second)
    books.load(second, overlap=Choice.CHECK)
    assert books.balances() == balances


def test_a_vendors_file_saved_with_two_decimals_restates_nothing(books):
    books.load(SAMPLES / "openai_cost.csv")
    header, *rows = csv.reader(io.StringIO((SAMPLES / "openai_cost.csv").read_text()))
    rounded = io.StringIO()
    csv.writer(rounded).writerows([header, *([*r[:4], r[4] and f"{Decimal(r[4]):.2f}", *r[5:]] for r in rows)])
    assert counts(books.load(rounded.getvalue())) == {"duplicates": 25, "skipped": 1}


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".csv") and "no_usage" not in name])
def test_deleting_any_one_column_never_gives_another_cost_silently(books, name):
    table = list(csv.reader(io.StringIO((SAMPLES / name).read_text("utf-8"), newline="")))
    whole = books.load(SAMPLES / name, dry_run=True)
    for index, title in enumerate(table[0]):
        narrowed = io.StringIO()
        csv.writer(narrowed).writerows(row[:index] + row[index + 1 :] for row in table)
        try:
            result = books.load(narrowed.getvalue(), dry_run=True)
        except InvalidInput:
            continue
        assert result["format"] == whole["format"], title
        if abs(Decimal(result["exact_total"]) - Decimal(whole["exact_total"])) >= Decimal("1e-8"):
            named = any(title in note for note in result["notes"] if note not in whole["notes"])
            assert named or (result["held"], result["accepted"]) == (whole["held"] + whole["accepted"], 0), title


def hourly(hour, tokens_in):
    start = 1780272000 + hour * 3600
    result = {"model": "gpt-4o", "input_tokens": tokens_in, "output_tokens": 0, "num_model_requests": 1}
    return {"start_time": start, "end_time": start + 3600, "results": [result]}


def test_pages_of_hours_add_up_and_the_whole_day_is_then_an_overlap(books):
    books.load(json.dumps({"data": [hourly(0, 10**6), hourly(1, 10**6)]}))
    books.load(json.dumps({"data": [hourly(2, 10**6)]}))
    assert books.balances()["6900"] == "7.50"
    with pytest.raises(Refused, match="lines that this file lacks"):
        books.load(json.dumps({"data": [hourly(0, 3 * 10**6) | {"end_time": 1780272000 + 86400}]}))


CURSOR = "Date,Kind,Model,Max Mode,Cost ($)\n"


def test_cursor_events_are_matched_though_their_cost_and_kind_change(books):
    books.load(CURSOR + "2026-06-01T10:00:00.5Z,On-Demand,auto,No,0.00\n2026-06-01T11:00:00Z,Usage-based,auto,No,$2\n")
    later = books.load(
        CURSOR + "2026-06-01T10:00:00.5Z,on-demand,auto,No,0.5\n2026-06-01T11:00:00Z,Included,auto,No,2\n"
    )
    assert (later["restated"], later["held_reasons"]) == (1, {"conflict": 1})
    assert counts(books.load(CURSOR + "2026-06-01T15:00:00Z,On-Demand,auto,No,1\n")) == {"accepted": 1}
    for resaved in ("2026-06-01 10:00", "2026-06-01"):
        with pytest.raises(Refused, match="lacks"):
            books.load(CURSOR + f"{resaved},On-Demand,auto,No,0.5\n")
    assert books.balances()["6900"] == "3.50"


def test_litellms_by_model_csv_counts_a_repeated_day_once(books):
    header = "Date,Team,Team ID,Model,Spend ($),Requests,Successful,Failed,Total Tokens\n"
    result = books.load(header + "2026-06-01,a,t1,gpt-4o,9.0,1,1,0,5\n2026-06-01,a,t1,o3,9.0,1,1,0,5\n")
    assert (result["exact_total"], result["skipped"]) == ("9.00", 1)
    result = books.load(header + "2026-06-02,a,t1,gpt-4o,9.0,1,1,0,5\n2026-06-02,a,t1,o3,1.0,1,1,0,5\n")
    assert result["exact_total"] == "10.00"


def test_a_gateways_zero_for_real_tokens_is_priced_or_held(books):
    row = {"startTime": "2026-06-01 09:20:46.847371", "spend": 0, "prompt_tokens": 10**6, "completion_tokens": 0}
    usage = json.dumps({"usage_object": {"prompt_tokens_details": {"cached_tokens": 400_000}}})
    known = row | {"request_id": "a", "model": "openai/gpt-4o", "custom_llm_provider": "openai", "metadata": usage}
    result = books.load(json.dumps([known, row | {"request_id": "b", "model": "ours"}]))
    assert (result["exact_total"], result["held_reasons"]) == ("2.00", {"no price": 1})


@pytest.mark.parametrize(
    "usage",
    [
        {"input": 1000, "output": 500, "input_cached_tokens": 400, "output_reasoning_tokens": 100, "total": 1500},
        {"input": 600, "output": 400, "input_cached_tokens": 400, "output_reasoning_tokens": 100, "total": 1500},
        {"input": "600", "output": "500", "cache_read_input_tokens": "400"},
    ],
)
def test_langfuse_tokens_are_priced_once_whichever_way_the_sender_counts(books, usage):
    row = {"id": "a", "traceId": "t", "startTime": "2026-06-01T00:00:00Z", "type": "GENERATION", "model": "gpt-4o"}
    result = books.load(jsonl(row | {"totalCost": 0, "usageDetails": usage}))
    assert (result["exact_total"], tokens(books)) == ("0.007", (1000, 500))


BILL = "BilledCost,BillingCurrency,BillingPeriodStart,ChargePeriodStart,InvoiceIssuerName,ServiceName\n"


def test_a_cloud_bill_says_what_it_skipped_and_remembers_the_services_chosen(books):
    path = SAMPLES / "focus_1.0.csv"
    skipped = {s["name"]: s["total"] for s in books.load(path)["services"] if not s["booked_rows"]}
    assert skipped == {
        "Amazon Simple Queue Service": "0.80",
        "Azure Machine Learning": "0.312882279",
        "Amazon Elastic Compute Cloud": "0.00",
    }
    assert books.load(path, services={"azure machine*": True})["exact_total"] == "0.312882279"
    later = books.load(BILL + "3,USD,2026-11-01,2026-11-02,Microsoft,Azure Machine Learning\n")
    assert later["exact_total"] == "3.00"
    assert {provider for provider, _ in books.provider_months()} == {"aws", "azure", "google"}
    with pytest.raises(InvalidInput, match='no service "Bedrok"'):
        books.load(path, services={"Bedrok": True})


def test_two_clouds_and_a_correction_of_last_month_are_no_overlap(books):
    august = BILL + "10,USD,2026-08-01,2026-08-20,Microsoft,Azure OpenAI\n"
    books.load(august)
    books.load(BILL + "5,USD,2026-08-01,2026-08-20,Amazon Web Services EMEA SARL,Amazon Bedrock\n")
    books.load(BILL + "-1,USD,2026-09-01,2026-08-20,Microsoft,Azure OpenAI\n")
    assert counts(books.load(august + "\n")) == {"duplicates": 1}
    assert books.provider_months() == {("azure", "2026-08"): "9.00", ("aws", "2026-08"): "5.00"}


def test_replies_without_a_date_take_the_day_given_and_stay_known_on_other_days(books):
    path = SAMPLES / "raw_gemini_responses.jsonl"
    assert "carry no date" in books.load(path, dry_run=True)["notes"][0]
    result = books.load(path, date="2026-09-30")
    assert (result["first_day"], result["notes"]) == ("2026-09-30", [])
    assert counts(books.load(path.read_bytes() + b"\n")) == {"duplicates": 10}


def test_replies_are_found_in_batch_results_and_log_lines(books):
    usage = {"prompt_tokens": 10**6, "completion_tokens": 0}
    chat = {"id": "chatcmpl-1", "created": 1780272000, "model": "gpt-4o", "usage": usage}
    message = {"id": "msg_1", "type": "message", "model": "claude-haiku-4-5", "usage": {"input_tokens": 10**6}}
    routed = chat | {"id": "gen-1", "model": "openai/gpt-4o", "usage": usage | {"cost": 0.25}}
    logged = {"timestamp": "2026-06-02", "agent": "bot", "message": message}
    result = books.load(jsonl({"error": "x"}, {"custom_id": "1", "response": {"body": chat}}, logged, routed))
    assert result["skipped_reasons"] == {"no usage": 1}
    assert books.provider_months() == {
        ("openai", "2026-06"): "1.25",
        ("anthropic", "2026-06"): "1.00",
        ("openrouter", "2026-06"): "0.25",
    }


@pytest.mark.parametrize("name", [name for name in EXPECTED if "json" in name])
def test_damaged_json_is_booked_or_refused_but_never_crashes(database, name):
    text, rng, books = (SAMPLES / name).read_text("utf-8"), random.Random(name), Books()
    junk = [None, True, [], {}, [1], {"a": 1}, "x", -1, 10**30, "", 1.5]

    def damage(node):
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85:
            damage(node[key])
        else:
            node[key] = copy.deepcopy(rng.choice(junk))

    outcomes = set()
    for _ in range(25):
        documents = list(map(json.loads, text.splitlines() if name.endswith("l") else [text]))
        for _ in range(3):
            damage(rng.choice(documents))
        try:
            outcomes.add(books.load(jsonl(*documents), dry_run=True)["rows"] >= 0)
        except InvalidInput as refusal:
            outcomes.add("usage.csv" in refusal.message)
    assert outcomes == {True}
