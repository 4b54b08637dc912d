import csv
import json
from collections import Counter
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal

import pytest

from tests.books import Books
from tests.outside import SAMPLES, SHARED

# Each provider's amount column, and how to get a row's month, written without the parsers.
COLUMNS = {
    "openai": ("amount_value", lambda row: f"{datetime.fromtimestamp(int(row['start_time']), UTC):%Y-%m}"),
    "anthropic": ("cost_usd", lambda row: row["usage_date_utc"][:7]),
    "openrouter": ("cost_total", lambda row: row["created_at"][:7]),
}


def provider_months(path):
    provider, totals = path.name.split("_")[0], Counter()
    column, month = COLUMNS[provider]
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            totals[provider, month(row)] += Decimal(row.get(column) or 0)
    return {key: str(total.quantize(Decimal("0.01"), ROUND_HALF_UP)) for key, total in totals.items() if total}


def check_books_once(books, path, rows, total):
    result = books.load(path)
    assert (result["rows"], Decimal(result["exact_total"]), result["held"]) == (rows, Decimal(total), 0)
    assert books.provider_months() == provider_months(path)
    decisions = books.decisions()
    assert books.load(path)["duplicates"] == result["accepted"]
    assert books.decisions() == decisions
    assert books.load(path.read_bytes() + b"\n\n")["duplicates"] == result["accepted"]
    assert books.provider_months() == provider_months(path)
    assert books.verify()["valid"]


@pytest.mark.parametrize(
    ("name", "rows", "total"),
    [
        ("openai_cost.csv", 26, "65.184283075"),
        ("openai_cost_later_export.csv", 18, "60.761830875"),
        ("openai_cost_no_usage.csv", 10, "0"),
        ("anthropic_cost.csv", 32, "199.06"),
        ("openrouter_activity.csv", 16, "2.025711"),
    ],
)
def test_a_sample_books_its_total_once(books, name, rows, total):
    check_books_once(books, SAMPLES / name, rows, total)


@pytest.mark.needs("shared")
@pytest.mark.parametrize("name", ["anthropic_cost_2026-06.csv", "openrouter_activity_2026-08_head.csv"])
def test_a_real_export_books_its_total_once(books, name):
    expected = json.loads((SHARED / "public/usage/expected.json").read_bytes())[name]
    check_books_once(books, SHARED / "public/usage" / name, expected["rows"], expected["total_usd"])


@pytest.mark.parametrize(("order", "restated", "held"), [(1, 6, 0), (-1, 0, 6)])
def test_two_overlapping_exports_give_the_combined_total_in_either_order(books, order, restated, held):
    first, second = (
        books.load(SAMPLES / name) for name in ["openai_cost.csv", "openai_cost_later_export.csv"][::order]
    )
    assert Decimal(first["exact_total"]) + Decimal(second["exact_total"]) == Decimal("102.621956875")
    assert (second["duplicates"], second["restated"], second["held"]) == (6, restated, held)
    assert books.provider_months() == {("openai", "2026-09"): "41.86", ("openai", "2026-10"): "60.76"}


@pytest.mark.parametrize(
    ("name", "callers"),
    [
        (
            "openai_cost.csv",
            [("Support, EMEA", "Support, EMEA", "gpt-5-mini-2025-08-07"), ("Research", "Research", None)],
        ),
        ("anthropic_cost.csv", [("support-bot", "Default", "Claude Haiku 4.5"), ("research-agent", "Research", None)]),
        ("openrouter_activity.csv", [("OpenRouter: Chatroom", None, "anthropic/claude-4.5-sonnet-20250929")]),
    ],
)
def test_agent_and_principal_come_from_the_nearest_thing_in_the_source(books, name, callers):
    books.load(SAMPLES / name)
    assert set(callers) <= {(entry["agent"], entry["principal"], entry["model"]) for entry in books.chain("ledger")}


def test_a_vendors_day_keeps_its_date_but_a_timestamp_moves_to_the_tenants_zone(database):
    books = Books(time_zone="America/Los_Angeles")
    books.load(SAMPLES / "openai_cost.csv")
    books.load(SAMPLES / "openrouter_activity.csv")
    assert books.provider_months() == provider_months(SAMPLES / "openai_cost.csv") | {("openrouter", "2026-09"): "2.03"}


def test_columns_that_anthropic_added_later_do_not_make_a_row_new(books):
    books.load("usage_date_utc,model,api_key,token_type,cost_usd\n2026-06-01,Opus,k,output,3.00\n")
    later = books.load(
        "usage_date_utc,model,api_key,token_type,cost_usd,speed\n2026-06-01,Opus,k,output,1.00,fast\n2026-06-01,Opus,k,output,2.00,\n"
    )
    assert (later["duplicates"], books.balances()["6900"]) == (2, "3.00")


def test_a_blank_cost_is_held_unless_the_model_is_free(books):
    result = books.load("generation_id,created_at,cost_total,variant\na,2026-06-01,,free\nb,2026-06-01,,standard\n")
    assert (result["accepted"], result["held_reasons"]) == (1, {"no price": 1})
