import random
from collections import Counter
from functools import partial

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from ledger.attribution import add_rule
from tests.books import call, counts, run, run_json, sql
from tests.outside import SAMPLES
from tests.pages import act, csv_rows, press, settled, table_rows
from tests.rewriting import unguarded
from tests.segments import open_departments
from tests.strictness import be_strict, marks
from veritally.allocations.standing import Allocation, add_allocation
from veritally.core.errors import Refused
from veritally.core.money import nanos_text
from veritally.ingest.feeds import flagged_overlaps
from veritally.ingest.measuring.recoding import recode
from veritally.ingest.measuring.totals import measured_by_coding, measuring_feeds
from veritally.ingest.overlap.choices import Choice
from veritally.ingest.undo import undo_import
from veritally.policies.rules import Rule
from veritally.reports.filters import Filters
from veritally.reports.queries.measured import NOT_SPREAD, shares
from veritally.tenants.roles import COMMAND_LINE

HEADER = "id,date,provider,agent,principal,cost\n"
LOG = HEADER + "a,2026-06-01,openai,bot,acme,60\nb,2026-06-02,openai,coder,globex,40\n"
BILL = "date,provider,agent,cost\n2026-06-01,openai,gateway,50\n2026-06-02,openai,gateway,47\n"


def seen(books, feed="gateway"):
    found = measured_by_coding(books.tenant, feed, "2026-06").get("openai", {})
    return {coding: nanos_text(nanos) for coding, nanos in found.items()}


def undo(books, seq):
    return undo_import(books.tenant, COMMAND_LINE, seq=seq, reason="Wrong").as_json()


def test_each_call_is_measured_once_and_nothing_is_booked(books):
    books.load(BILL)
    be_strict(books)
    load = partial(books.load, feed="gateway")
    first = load(LOG, measure=True)
    assert (first["measured_total"], first["posted_total"], first["exact_total"]) == ("100.00", "0.00", "0.00")
    assert counts(load(LOG)) == {"duplicates": 2}
    later = load(LOG.replace(",40", ",45") + "c,2026-06-02,openai,bot,acme,-1\n")
    assert (counts(later), later["measured_total"]) == ({"accepted": 1, "duplicates": 1, "restated": 1}, "4.00")
    assert counts(books.send(call("60", id="a", model=None), call("2", id="d"), feed="gateway")) == {
        "accepted": 1,
        "duplicates": 1,
    }
    assert (seen(books), flagged_overlaps(books.tenant)) == ({"6900": "106.00"}, [])
    assert undo(books, 3)["measured_total"] == "-4.00"
    assert load(LOG.replace(",60", ",10"), replaces=2)["measured_total"] == "-50.00"
    undo(books, 5)
    assert (seen(books), books.balances()["6900"], marks(books)) == ({"6900": "102.00"}, "97.00", [])
    assert books.verify()["valid"]
    with unguarded():
        sql("UPDATE ingest_measuredusage SET nanos = nanos + 1 WHERE seq = 1")
    assert not books.verify()["valid"]


def test_rows_without_ids_and_buckets_are_not_measured_twice(books):
    books.load(BILL, feed="gateway", measure=True)
    again = BILL.replace("47", "48")
    for overlap in (None, Choice.CHECK):
        with pytest.raises(Refused) as refusal:
            books.load(again, feed="gateway", overlap=overlap)
        assert refusal.value.details["choices"] == ["post", "replace"]
    books.load("date,provider,cost\n2026-06-02,openai,7\n", feed="gateway", overlap=Choice.REPLACE)
    assert seen(books) == {"6900": "57.00"}
    books.load(SAMPLES / "openai_cost.csv", measure=True)
    later = books.load(SAMPLES / "openai_cost_later_export.csv")
    assert (counts(later), later["measured"]) == ({"accepted": 6, "duplicates": 6, "restated": 6}, True)
    assert books.balances() == {}


def test_a_feed_changes_its_use_only_once_it_is_empty(books):
    books.load(LOG, feed="gateway")
    for content in (LOG, LOG + "c,2026-06-03,openai,bot,acme,1\n"):
        with pytest.raises(Refused, match="undo"):
            books.load(content, feed="gateway", measure=True)
    undo(books, 1)
    books.load(LOG, feed="gateway", measure=True)
    refused = books.api().post("/v1/usage?feed=gateway&measure=false", call("1"), "application/json")
    assert refused.json()["error"]["code"] == "feed_measures"
    undo(books, 3)
    assert (measuring_feeds(books.tenant), books.load(LOG, feed="gateway")["posted_total"]) == ([], "100.00")


def test_what_has_no_price_waits_and_later_rules_can_be_applied(books):
    open_departments(books)
    unpriced = call(None, id="u", model="own", input_tokens=1_000_000, output_tokens=0)
    books.api().post("/v1/usage?feed=gateway&measure=true", [unpriced, call("5", gl="/ENG")], "application/json")
    assert (seen(books), len(books.held())) == ({"6900/ENG": "5.00"}, 1)
    books.term("price", "2026-01-01", provider="openai", model="own", input="2", output="2")
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Bots", "5100/SUPPORT", {"agent": "bot"}))
    assert seen(books) == {"6900": "2.00", "6900/ENG": "5.00"}
    assert [recode(books.tenant, COMMAND_LINE, feed="gateway", month="2026-06") for _ in "12"] == [True, False]
    assert (seen(books), books.balances()) == ({"5100/ENG": "5.00", "5100/SUPPORT": "2.00"}, {})


def test_every_live_route_can_measure(books):
    api = books.api()
    for route, name in (
        ("webhooks/litellm", "litellm_callback_batch.json"),
        ("traces", "otel_genai_spans.json"),
        ("imports", "openai_cost.csv"),
    ):
        sent = api.post(f"/v1/{route}?measure=true&feed={name}", (SAMPLES / name).read_bytes(), "application/json")
        assert sent.status_code == 200
        assert any(row.measured_cents or row.input_tokens for row in shares(books.reader, Filters(), name, "model"))
    assert books.balances() == {}
    assert books.verify()["valid"]


def test_shares_add_up_to_each_bill(books):
    chance, providers = random.Random(13), [f"vendor{number}" for number in range(8)]
    bills = {provider: chance.randint(-500, 99_999) for provider in providers}
    books.send(*(call(nanos_text(cents * 10**7), provider=name) for name, cents in bills.items()))
    rows = [
        f"{n},2026-06-01,{chance.choice(providers[1:])},bot,p{n % 23},{nanos_text(chance.randint(-(10**8), 10**9))}\n"
        for n in range(300)
    ]
    books.load(HEADER + "".join(rows) + "x,2026-06-01,vendor0,bot,p,-1\n", feed="gateway", measure=True)
    found, spread = list(shares(books.reader, Filters(), "gateway", "principal")), Counter()
    for row in found:
        spread[row.provider] += row.cents
    assert spread == bills
    assert [(row.provider, row.cents) for row in found if row.note == NOT_SPREAD] == [("vendor0", bills["vendor0"])]


def test_an_allocations_selection_is_the_bill_before_and_after_the_run(books):
    books.load(BILL + "2026-06-02,openai,another key,500\n")
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Coders", "6000", {"agent": "coder"}))
    books.load(LOG, feed="gateway", measure=True)
    add_allocation(
        books.tenant, COMMAND_LINE, allocation=Allocation("Log", "6900", {"agent": "gateway"}, feed="gateway")
    )
    before = list(shares(books.reader, Filters(), "gateway", "principal"))
    run("month-end", "2026-06", "--tenant", books.tenant.slug)
    assert books.balances()["6000"] == "38.80"
    assert list(shares(books.reader, Filters(), "gateway", "principal")) == before
    assert [row.cents for row in before] == [5820, 3880]


def test_the_command_measures_next_months_log_unasked_and_books_other_tables(books):
    tenant = ("--tenant", books.tenant.slug)
    assert "Measured 100.00 USD" in run("import", books.file(LOG, "Gateway June.csv"), "--measure", *tenant).stdout
    files = books.file(HEADER + "c,2026-06-03,openai,bot,acme,100\n", "gateway-2026-07 (1).csv"), books.file(BILL)
    result = run_json("import", *files, *tenant)
    assert (result["measured_total"], result["posted_total"]) == ("100.00", "97.00")
    rows = run_json("measured", "--month", "2026-06", *tenant)["rows"]
    assert [(row["principal"], row["cost"]) for row in rows] == [("acme", "77.60"), ("globex", "19.40")]


def test_a_log_dropped_with_its_bill_is_measured_by_one_answer(books):
    browser = books.browser("preparer")
    files = [SimpleUploadedFile(name, text.encode()) for name, text in (("gateway.csv", LOG), ("bill.csv", BILL))]
    address = browser.post(books.base + "import", {"files": files}).url
    settled()
    asked = browser.get(address)
    assert "only measure gateway.csv" in asked.text
    press(browser, address, asked, "preview", overlap="measure 0")
    settled()
    assert "97.00 USD was added" in act(browser, address, action="confirm")
    page = browser.get(books.base + "measured")
    assert [(row[0], *row[-2:]) for row in table_rows(page)] == [
        ("acme", "60.00", "58.20"),
        ("globex", "40.00", "38.80"),
    ]
    assert press(browser, books.base + "measured", page, "recode").status_code == 302
    download = browser.get(books.base + "measured?by=agent&download=csv")
    assert [row["Share of the bill"] for row in csv_rows(download.getvalue())] == ["58.20", "38.80"]
    assert browser.get(books.base + "measured?download=xlsx").status_code == 200
    assert "Only measures" in browser.get(books.base + "feeds").text
