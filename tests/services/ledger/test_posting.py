import random
from collections import Counter
from datetime import date
from decimal import ROUND_HALF_UP, Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.accounts import create_account, rename_account
from ledger.attribution import add_rule, move_rule
from ledger.posting import sweep_rounding
from ledger.tenancy import change_settings
from tests.books import Books, call
from veritally import tasks
from veritally.core.errors import InvalidInput, Refused
from veritally.ingest import staging
from veritally.ingest.booking import batches
from veritally.ingest.models import Usage
from veritally.policies.rules import Rule
from veritally.tenants.models import Tenant
from veritally.tenants.roles import COMMAND_LINE


def test_one_call_gives_one_entry_like_the_specifications(books):
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("R&D", "6000", {"agent": "research-*"}))
    books.send(call("12.50", agent="research-agent", principal="team@example.com"))
    [entry] = books.chain("ledger")
    assert list(entry.items())[:-1] == [
        ("seq", 1), ("ts", "2026-06-01"), ("source", "llm"), ("model", "gpt-4o"), ("agent", "research-agent"),
        ("principal", "team@example.com"), ("policy", "R&D"), ("amount", "12.5"),
        ("lines", [
            {"gl": "6000 · AI Services", "debit": "12.5", "credit": 0},
            {"gl": "2000 · AI Spend Clearing", "debit": 0, "credit": "12.5"},
        ]),
        ("attributed", True), ("prev_hash", "GENESIS"),
    ]  # fmt: skip


def test_ten_thousand_calls_of_a_twenty_fifth_of_a_cent_book_four_dollars(books):
    for _ in range(8):
        books.send(*[call("0.0004")] * 1250)
    assert books.balances() == {"2000": "-4.00", "6900": "4.00"}


def test_fractions_carry_over_and_no_entry_is_zero(books):
    books.send(*(call("0.004", f"2026-06-0{day}") for day in range(1, 5)))
    assert [(e["ts"], e["amount"]) for e in books.chain("ledger")] == [("2026-06-02", "0.01"), ("2026-06-04", "0.01")]


def test_a_refund_is_a_negative_amount_on_the_same_lines(books):
    books.send(call("-0.07"))
    assert books.chain("ledger")[0]["lines"][0] == {"gl": "6900 · Unallocated AI", "debit": "-0.07", "credit": 0}


@pytest.mark.parametrize(
    ("today", "swept_on"), [("2026-08-10", "2026-06-30"), ("2026-06-10", "2026-06-10"), ("2026-05-31", "2026-06-01")]
)
def test_the_schedule_sweeps_live_usage_to_the_providers_total(books, monkeypatch, today, swept_on):
    monkeypatch.setattr(Tenant, "today", lambda self: date.fromisoformat(today))
    books.send(*(call("0.004", agent=f"agent {number}") for number in range(10)))
    assert books.balances() == {}
    tasks.sweep_rounding()
    tasks.sweep_rounding()
    [entry] = books.chain("ledger")
    assert (entry["ts"], entry["source"], books.balances()["6990"]) == (swept_on, "rounding", "0.04")
    assert books.decisions() == 3


calls = st.builds(
    call,
    st.decimals("-0.02", "0.05", places=4).map(str),
    st.sampled_from(["2026-05-31", "2026-06-01", "2026-06-30"]),
    provider=st.sampled_from(["openai", "anthropic"]),
    agent=st.sampled_from(["a", "b", None]),
    gl=st.sampled_from(["6000", None]),
)


@settings(max_examples=20)
@given(st.lists(calls, min_size=5, max_size=40), st.integers())
def test_month_end_balances_do_not_depend_on_order_or_batching(database, usage, seed):
    whole, pieces, rng = Books(), Books(), random.Random(seed)
    whole.load("\n".join([",".join(usage[0]), *(",".join(row[name] or "" for name in usage[0]) for row in usage)]))
    rest = rng.sample(usage, len(usage))
    while rest:
        size = rng.randint(1, 8)
        pieces.send(*rest[:size])
        rest = rest[size:]
        if rng.random() < 0.3 or not rest:
            sweep_rounding(pieces.tenant, COMMAND_LINE)
    for day in ("2026-05-31", "2026-06-30"):
        assert pieces.balances(to=day) == whole.balances(to=day)
    exact = Counter()
    for row in usage:
        exact[row["provider"], row["date"][:7]] += Decimal(row["cost"])
    rounded = {key: total.quantize(Decimal("0.01"), ROUND_HALF_UP) for key, total in exact.items()}
    assert pieces.provider_months() == {key: str(total) for key, total in rounded.items() if total}
    assert pieces.verify()["valid"]


def test_a_file_larger_than_the_staging_memory_gives_one_entry_per_position_and_day(books, monkeypatch):
    monkeypatch.setattr(staging, "_CHARGES_IN_MEMORY", 7)
    monkeypatch.setattr(staging, "_CHARGES_PER_BATCH", 3)
    rows = "".join(f"{number % 90},2026-0{5 + number % 3}-01,1\n" for number in range(120))
    result = books.load("id,date,cost\n" + rows)
    assert (result["accepted"], result["duplicates"], result["entries"], result["posted_total"]) == (90, 30, 3, "90.00")
    assert books.verify()["valid"]


@pytest.mark.parametrize(
    ("zone", "timestamp", "day"),
    [
        ("UTC", "2026-06-30T23:30:00-02:00", "2026-07-01"),
        ("America/New_York", "2026-07-01T02:00:00Z", "2026-06-30"),
        ("Asia/Tokyo", "2026-06-30T16:00:00Z", "2026-07-01"),
        ("Asia/Tokyo", "2026-06-30 23:00", "2026-06-30"),
    ],
)
def test_a_call_is_dated_in_the_tenants_time_zone(database, zone, timestamp, day):
    books = Books(time_zone=zone)
    books.send({"timestamp": timestamp, "cost": "1"})
    assert books.chain("ledger")[0]["ts"] == day


def test_the_first_matching_rule_decides_and_a_gl_on_the_row_wins(books):
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Any bot", "6000", {"agent": "*BOT"}))
    add_rule(
        books.tenant, COMMAND_LINE, rule=Rule("Support", "5100", {"agent": "support*", "provider": "Open AI"}), place=1
    )
    books.send(call("1", agent="support-bot"), call("2"), call("4", gl="5100 · AI Cost of Sales"), call("8", agent="x"))
    assert [(e["lines"][0]["gl"][:4], e["policy"], e["attributed"]) for e in books.chain("ledger")] == [
        ("5100", "Support", True), ("6000", "Any bot", True), ("5100", None, True), ("6900", None, False),
    ]  # fmt: skip


def test_rules_are_versioned_and_apply_only_going_forward(books):
    books.send(call("1"))
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Bots", "6000", {}))
    books.send(call("2"))
    move_rule(books.tenant, COMMAND_LINE, place=1, to=None)
    books.send(call("4"))
    assert books.balances() == {"2000": "-7.00", "6000": "2.00", "6900": "5.00"}
    assert [row["policyVersion"] for row in books.chain("decisions")] == ["0", "0", "1", "1", "2", "2"]


def test_a_rule_needs_an_expense_account(books):
    with pytest.raises(InvalidInput, match="not an expense account"):
        add_rule(books.tenant, COMMAND_LINE, rule=Rule("Wrong", "2000", {}))


def test_renaming_an_account_leaves_posted_labels_and_the_chain_alone(books):
    create_account(books.tenant, COMMAND_LINE, code="6100", name="Research")
    books.send(call("1", gl="6100"))
    rename_account(books.tenant, COMMAND_LINE, code="6100", name="研究")
    books.send(call("2", gl="研究"))
    assert [entry["lines"][0]["gl"] for entry in books.chain("ledger")] == ["6100 · Research", "6100 · 研究"]
    assert (books.balances()["6100"], books.verify()["valid"]) == ("3.00", True)
    with pytest.raises(Refused, match="cannot be renamed"):
        rename_account(books.tenant, COMMAND_LINE, code="2000", name="Other")


def test_currency_is_fixed_once_there_is_usage(books):
    change_settings(books.tenant, COMMAND_LINE, currency="eur")
    assert books.send(call("1"), call("$1"))["held_reasons"] == {"no exchange rate": 1}
    with pytest.raises(Refused, match="fixed"):
        change_settings(books.tenant, COMMAND_LINE, currency="USD")


def test_a_total_too_large_to_store_is_refused_whole(books):
    with pytest.raises(Refused, match="would pass 4,000,000,000"):
        books.send(*[call("999999999")] * 10)
    assert books.decisions() == 1


def test_booking_by_columns_and_a_row_at_a_time_store_the_same(database, monkeypatch):
    rng = random.Random(7)
    calls = [
        call(f"{rng.uniform(-1, 9):.7f}", f"2026-06-{rng.randint(1, 3):02}", agent=rng.choice("abc"))
        | rng.choice([{"id": f"call-{number}"}, {"input_tokens": number}])
        for number in range(200)
    ]

    def stored():
        books = Books()
        result = books.send(*calls)
        return result, list(Usage.of(books.tenant).order_by("seq").values_list(*Usage.committed)), books.chain("ledger")

    with monkeypatch.context() as patch:
        patch.delattr(batches.Booking, "_book_each")
        by_columns = stored()
    monkeypatch.setattr(batches, "are_plain", lambda columns, currency: False)
    assert stored() == by_columns


@pytest.mark.parametrize(("task", "step"), [("sweep_rounding", "posting.unswept"), ("check_chains", "keep_checking")])
def test_one_tenants_failure_stops_no_others_background_work(database, monkeypatch, caplog, task, step):
    slugs, reached = {Books().tenant.slug for _ in range(2)}, set()

    def fail(tenant, **options):
        reached.add(tenant.slug)
        raise RuntimeError

    monkeypatch.setattr(f"veritally.tasks.{step}", fail)
    getattr(tasks, task)()
    assert (reached, caplog.text.count(" failed\n")) == (slugs, 2)
