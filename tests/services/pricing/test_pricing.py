import json
import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from genai_prices import Usage, calc_price

from tests.books import Books, call, counts, run, run_json
from tests.outside import SAMPLES
from veritally.core.errors import InvalidInput
from veritally.core.money import to_nanos
from veritally.formats import tokens
from veritally.formats.charges import Charge
from veritally.ingest.held.services import retry_held
from veritally.ingest.overlap.finding import Choice
from veritally.ingest.undo import undo_import
from veritally.pricing.valuing import Valuer
from veritally.tenants.roles import COMMAND_LINE

M = 10**6


def used(tokens_in=M, tokens_out=0, day="2026-06-01", **fields):
    return call(None, day, input_tokens=tokens_in, output_tokens=tokens_out, **fields)


@pytest.mark.parametrize(
    ("row", "total"),
    [
        (used(M, M), "12.50"),
        (used(M, cached_tokens=M // 2), "1.875"),
        (used(M, M, batch=True), "6.25"),
        (used(M, M, "2026-11-01", service_tier="batch"), "6.25"),
        (used(M, model="gpt-5-mini", service_tier="flex"), "0.125"),
        (used(M, service_tier="priority"), "4.25"),
        (used(M, day="2025-06-09", model="o3"), "10.00"),
        (used(M, day="2025-06-10", model="o3"), "2.00"),
        (used(200_000, model="claude-sonnet-4-5", provider="anthropic"), "0.60"),
        (used(200_001, model="claude-sonnet-4-5", provider=None), "1.200006"),
        (used(0, 0), "0.00"),
    ],
)
def test_tokens_are_priced_at_their_date_tier_and_length(books, row, total):
    assert books.send(row)["exact_total"] == total


def test_our_arithmetic_agrees_with_the_librarys(books):
    rng, valuer = random.Random(1), Valuer(books.tenant)
    models = [
        ("openai", "gpt-5"),
        ("anthropic", "claude-sonnet-4-5"),
        ("google", "gemini-2.5-pro"),
        ("deepseek", "deepseek-chat"),
        ("perplexity", "sonar"),
        ("azure", "gpt-4o"),
        ("xai", "grok-4"),
    ]
    for _ in range(400):
        (provider, model), at = rng.choice(models), datetime.fromtimestamp(rng.randint(174 * 10**7, 18 * 10**8), UTC)
        plain, cached, written, hour, answer, thought = (rng.choice([0, rng.randrange(150_000)]) for _ in range(6))
        total_in, total_out = plain + cached + written + hour, answer + thought
        detail = tokens.detail(cache_read=cached, cache_write=written, cache_write_1h=hour, reasoning=thought)
        charge = Charge(
            1, str(at.date()), at.isoformat(), None, False, provider, model, None, None, None, "USD", None,
            total_in, total_out, detail=detail,
        )  # fmt: skip
        usage = Usage(
            input_tokens=total_in, output_tokens=total_out, cache_read_tokens=cached,
            cache_write_tokens=written + hour, cache_write_1h_tokens=hour, output_reasoning_tokens=thought,
        )  # fmt: skip
        theirs = calc_price(usage, model, provider_id=provider, genai_request_timestamp=at).total_price
        assert valuer.value(charge).nanos == to_nanos(theirs), (charge, usage)


@pytest.mark.parametrize(
    ("row", "why"),
    [
        (used(model="ours"), 'No price is known for "ours"'),
        (used(model=None), "names no model"),
        (used(provider="a reseller"), 'No price is known for "gpt-4o"'),
        (used(service_tier="gold"), "in the gold tier"),
        (used(10, cached_tokens=11), "more than the total"),
        (used(10**15 - 1), "too large"),
    ],
)
def test_what_has_no_believable_price_is_held(books, row, why):
    assert (counts(books.send(row)), books.chain("ledger")) == ({"held": 1}, [])
    assert why in books.held()[0].message


def test_a_row_keeps_its_price_and_is_marked_as_an_estimate(books):
    books.send(used(M, 10, cached_tokens=5, id="a"), call("1", input_tokens=5))
    estimate, stated = books.api().get("/v1/usage").json()["results"]
    assert (estimate["estimate"], stated["estimate"]) == (True, False)
    assert estimate["detail"]["price"]["prices"] == {"input": "2.5", "output": "10", "cache_read": "1.25"}
    page = books.browser().get(books.base + "journal/L1").text
    assert "Estimate" in page and "cached input 1.25" in page


def test_a_later_price_changes_nothing_that_is_booked_even_when_it_comes_again(books):
    books.send(used(id="a"))
    books.term("price", "2026-01-01", model="gpt-4o", input="1", output="1")
    assert counts(books.send(used(id="a"))) == {"duplicates": 1}
    assert books.send(used(2 * M, id="a"))["exact_total"] == "2.50"
    assert books.send(used(id="b"))["exact_total"] == "1.00"


def test_a_stated_cost_outranks_an_estimate(books):
    books.send(used(id="a"))
    assert books.send(call("3", id="a"))["exact_total"] == "0.50"
    assert counts(books.send(used(9 * M, id="a"))) == {"duplicates": 1}


def test_the_closest_and_latest_term_in_force_applies(books):
    books.term("discount", "2026-01-01", provider="OpenAI", percent="10%")
    books.term("price", "2026-07-01", model="gpt-*", input="5", output="0")
    books.term("price", "2026-08-01", model="GPT-4o", input="2", output="0")
    books.term("price", "2026-09-01", model="gpt-4o", input="1", output="0")
    books.term("price", "2026-10-01", model="gpt-*", input="7", output="0")
    totals = [
        books.send(used(day=day, model="gpt-4o-2024-08-06"))["exact_total"]
        for day in ("2025-12-31", "2026-06-30", "2026-07-01", "2026-08-31", "2026-10-01")
    ]
    assert totals == ["2.50", "2.25", "5.00", "2.00", "1.00"]
    assert books.send(used(day="2026-09-01", batch=True))["exact_total"] == "0.50"
    assert books.send(call("10"))["exact_total"] == "10.00"
    run("price", "remove", "4")
    assert books.send(used(day="2026-10-01"))["exact_total"] == "2.00"
    assert (len(run_json("price", "list")["terms"]), books.verify()["valid"]) == (4, True)


def test_entering_the_price_posts_the_rows_that_waited_for_it(books):
    books.load(SAMPLES / "langfuse_observations.jsonl")
    books.send(used(model="other"))
    result = run_json("price", "set", "example-finetune-v2", "--input", "$3", "--output", "12", "--from", "2026-01-01")
    assert (result["accepted"], result["held"], result["exact_total"]) == (1, 1, "0.241452")
    assert counts(books.load(SAMPLES / "langfuse_events.csv")) == {"duplicates": 8, "skipped": 8}


def test_two_held_versions_of_a_bucket_are_not_added_together(books):
    header = "start_time,model,num_model_requests,input_tokens,output_tokens\n"
    books.load(header + f"2026-06-01,ours,1,{M},0\n")
    books.load(header + f"2026-06-01,ours,2,{3 * M},0\n")
    assert books.term("price", "2026-06-01", model="ours", input="1", output="1")["exact_total"] == "3.00"


def test_held_rows_that_would_overlap_wait_for_a_choice(books):
    books.send(used(model="ours"))
    books.load("start_time,amount_value\n2026-06-01,10\n")
    result = books.term("price", "2026-06-01", model="ours", input="1", output="1")
    assert (result["held"], "wait for a choice" in result["notes"][0]) == (1, True)
    retry_held(books.tenant, COMMAND_LINE, overlap=Choice.POST)
    assert books.balances()["6900"] == "11.00"


def test_another_currency_converts_at_its_dated_rate_and_keeps_the_original(books):
    rows = "".join(f"{n},2026-06-{day},100.10,eur\n" for n, day in enumerate(("01", "15", "30")))
    assert books.load("id,date,cost,Currency Code\n" + rows)["held_reasons"] == {"no exchange rate": 3}
    assert counts(run_json("rate", "set", "eur", "1,2", "--from", "2026-06-15")) == {"accepted": 2, "held": 1}
    books.term("rate", "2026-06-01", currency="EUR", rate="1.0843")
    assert [row.nanos for row in books.usage()] == [120_120_000_000, 120_120_000_000, 108_538_430_000]
    assert books.usage()[2].facts == {"original": {"currency": "EUR", "amount": "100.10", "rate": "1.0843"}}
    books.term("rate", "2026-06-01", currency="EUR", rate="2")
    assert counts(books.load("id,date,cost,currency\n" + rows)) == {"duplicates": 3}
    assert books.send({"id": "0", "date": "2026-06-01", "cost": "€200.10"})["exact_total"] == "108.43"


def test_a_row_that_gets_its_price_may_then_wait_for_a_rate(database):
    books = Books(currency="EUR")
    assert books.send(used(), used(model="ours"))["held_reasons"] == {"no exchange rate": 1, "no price": 1}
    books.term("price", "2026-01-01", model="ours", currency="usd", input="1", output="1")
    assert [(row.reason, row.lacks) for row in books.held()] == [("no exchange rate", "USD")] * 2
    assert books.term("rate", "2026-01-01", currency="USD", rate="0.9")["exact_total"] == "3.15"
    assert (books.held(), books.verify()["valid"]) == ([], True)


def test_undoing_a_file_leaves_none_of_its_rows_held(database):
    books = Books(currency="EUR")
    books.load(json.dumps([used(model="ours")]))
    books.term("price", "2026-01-01", model="ours", currency="usd", input="1", output="1")
    for seq in (2, 1):
        undo_import(books.tenant, COMMAND_LINE, seq=seq, reason="Wrong file")
    assert books.held() == []


@pytest.mark.parametrize(
    ("kind", "given", "cause"),
    [
        ("price", {"model": "m", "input": "1"}, "million output tokens"),
        ("price", {"model": "m", "input": "-1", "output": "1"}, "from 0"),
        ("price", {"model": "m", "input": "1,250", "output": "1"}, "two ways"),
        ("price", {"input": "1", "output": "1"}, "Name the model"),
        ("discount", {"percent": "101"}, "0 to 100"),
        ("rate", {"currency": "EUR", "rate": "0"}, "above zero"),
        ("rate", {"currency": "USD", "rate": "1"}, "The books are in USD"),
        ("rate", {"currency": "euro", "rate": "1"}, "not a currency code"),
        ("rate", {"currency": "EUR", "rate": "1e99999"}, "from 0"),
    ],
)
def test_a_bad_term_is_refused_with_its_cause(books, kind, given, cause):
    with pytest.raises(InvalidInput, match=cause):
        books.term(kind, "2026-01-01", **given)
    assert books.decisions() == 1


def test_ten_thousand_tiny_estimates_lose_nothing(books):
    assert Decimal(books.send(*[used(160)] * 10_000)["posted_total"]) == 4
