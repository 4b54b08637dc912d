import random
from decimal import Decimal

import pytest

from ledger.accounts import create_account
from tests.books import call, run_json
from tests.outside import SAMPLES
from veritally.core.errors import Refused
from veritally.ingest.held.services import retry_held
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import ReferenceTotal
from veritally.ingest.overlap.finding import Choice
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE

BILL = "start_time,amount_value,project_id\n2026-06-01,10,p1\n2026-06-02,20,p1\n"
GATEWAY = "id,date,provider,cost\na,2026-06-02,openai,19\nb,2026-06-03,openai,30\n"
REGROUPED = "start_time,amount_value\n2026-06-02,21\n"


def undo(books, seq):
    return undo_import(books.tenant, COMMAND_LINE, seq=seq, reason="Wrong file")


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (BILL, GATEWAY, 'On 2026-06-02, the feed "openai" already has spend from the same provider'),
        (BILL, REGROUPED, "lines that this file lacks"),
        (GATEWAY, "date,cost\n2026-06-02,19\n", "without an id"),
        ("date,provider,cost\n2026-06-02,openai,19\n", GATEWAY, "without an id"),
        ("date,cost,gl\n2026-06-02,19,7777\n", "date,cost,gl\r\n2026-06-02,19,7777\r\n", "without an id"),
    ],
)
def test_an_overlap_is_refused_with_the_choices(books, first, second, cause):
    books.load(first)
    with pytest.raises(Refused, match=f"{cause}.*post.*reconciling.*replace"):
        books.load(second)
    assert books.decisions() == 2


def test_other_days_and_other_providers_are_no_overlap(books):
    books.load(BILL)
    books.load("date,provider,cost\n2026-06-02,anthropic,1\n2026-06-03,openai,2\n")
    books.send(call("4"))
    assert books.balances()["6900"] == "37.00"


@pytest.mark.parametrize(
    ("choice", "total", "later"),
    [("post", "79.00", "80.00"), ("check", "30.00", "30.00"), ("replace", "59.00", "50.00")],
)
def test_a_choice_between_two_feeds_is_obeyed_and_remembered(books, choice, total, later):
    books.load(BILL)
    books.load(GATEWAY, overlap=Choice(choice))
    assert books.balances()["6900"] == total
    books.load("id,date,provider,cost\nc,2026-06-01,openai,1\n")
    assert (books.balances()["6900"], books.verify()["valid"]) == (later, True)


def test_a_choice_within_a_feed_is_asked_again(books):
    books.load(BILL)
    assert books.load(REGROUPED, overlap=Choice.REPLACE)["exact_total"] == "1.00"
    with pytest.raises(Refused, match="twice"):
        books.load(BILL + "\n")


def test_a_file_kept_for_reconciling_is_stored_apart_and_can_be_posted_later(books):
    books.load(BILL)
    assert books.load(GATEWAY, overlap=Choice.CHECK)["skipped_reasons"] == {"kept only for reconciling": 2}
    assert sorted(ReferenceTotal.of(books.tenant).values_list("nanos", flat=True)) == [19 * 10**9, 30 * 10**9]
    assert books.load(GATEWAY, overlap=Choice.POST)["accepted"] == 2


def test_undo_reverses_with_new_entries_and_the_file_can_come_again(books):
    first = books.load(SAMPLES / "openrouter_activity.csv")
    entries = books.chain("ledger")
    undo(books, 1)
    assert (books.balances(), books.chain("ledger")[: len(entries)]) == ({}, entries)
    assert books.load(SAMPLES / "openrouter_activity.csv") == first | {"import": 3}
    with pytest.raises(Refused, match="already undone"):
        undo(books, 1)


def test_undo_restores_what_the_feed_knew_and_drops_held_rows(books):
    books.load("id,date,cost\na,2026-06-01,5\nb,2026-06-01,5\n")
    books.load("id,date,cost\na,2026-06-01,8\nb,2026-06-01,1\n")
    with pytest.raises(Refused, match=r"Import 2, .* came later"):
        undo(books, 1)
    undo(books, 2)
    assert open_held_rows(books.tenant).count() == 0
    assert books.load("id,date,cost\na,2026-06-01,6\n")["exact_total"] == "1.00"


def test_undoing_a_replacement_brings_back_what_it_replaced(books):
    books.load(BILL)
    books.load(GATEWAY, overlap=Choice.REPLACE)
    with pytest.raises(Refused, match="Import 2"):
        undo(books, 1)
    undo(books, 2)
    assert (books.balances()["6900"], books.load(BILL + "\n")["duplicates"]) == ("30.00", 2)
    undo(books, 4)
    undo(books, 1)
    assert (books.balances(), books.verify()["valid"]) == ({}, True)


def test_undo_and_replace_wait_for_a_reclassification_to_be_reversed(books):
    books.load(BILL)
    books.reclassify("6000", amount="1")
    for action in (lambda: undo(books, 1), lambda: books.load(REGROUPED, overlap=Choice.REPLACE)):
        with pytest.raises(Refused, match="Request 1 reclassified"):
            action()
    books.reverse(1)
    undo(books, 1)
    assert books.balances() == {}


def test_undo_waits_only_for_live_usage_that_builds_on_it(books):
    books.load("id,date,cost\na,2026-06-01,5\n")
    books.load("id,date,cost\nb,2026-06-02,5\n")
    books.send({"id": "a", "date": "2026-06-01", "cost": "6"}, {"id": "c", "date": "2026-06-02", "cost": "1"})
    with pytest.raises(Refused, match='restates the row "a"'):
        undo(books, 1)
    undo(books, 2)
    assert books.balances()["6900"] == "7.00"


def test_undoing_a_retry_puts_its_rows_back_in_the_queue(books):
    books.load("date,cost,gl\n2026-06-01,5,7777\n")
    create_account(books.tenant, COMMAND_LINE, code="7777", name="New")
    retry_held(books.tenant, COMMAND_LINE)
    undo(books, 2)
    assert (books.balances(), open_held_rows(books.tenant).count()) == ({}, 1)


@pytest.mark.parametrize("seed", range(4))
def test_imports_replacements_and_undos_agree_with_a_simple_model(books, seed):
    rng, history = random.Random(seed), [(None, {})]
    for step in range(25):
        if len(history) > 1 and rng.random() < 0.35:
            undo(books, history.pop()[0])
        else:
            feed, choice, rows = rng.choice("xy"), rng.choice([Choice.POST, Choice.REPLACE]), dict(history[-1][1])
            new = {(feed, number % 3 + 1, number): rng.randint(1, 9999) for number in rng.sample(range(9), 3)}
            if choice == Choice.REPLACE:
                rows = {
                    key: mills
                    for key, mills in rows.items()
                    if key[0] == feed or key[1] not in {day for _, day, _ in new}
                }
            rows |= {key: max(mills, rows.get(key, 0)) for key, mills in new.items()}
            lines = "".join(
                f"{id},2026-06-0{day},agent {id % 2},{mills}E-3,{step}\n" for (_, day, id), mills in new.items()
            )
            history.append((books.load("id,date,agent,cost,step\n" + lines, feed=feed, overlap=choice)["import"], rows))
        assert Decimal(books.balances().get("2000", 0)) == -Decimal((sum(history[-1][1].values()) + 5) // 10) / 100
    assert books.verify()["valid"]


def test_the_refusal_gives_both_figures(books):
    books.load(BILL)
    with pytest.raises(Refused, match=r"same provider: 20\.00 USD \(openai\)\. The rows to import come to 49\.00 USD"):
        books.load(GATEWAY)


def test_a_remembered_choice_and_what_it_leaves_out_are_said(books):
    books.load(BILL)
    books.load(GATEWAY, overlap=Choice.CHECK)
    first, second = books.load(GATEWAY + "c,2026-06-09,openai,1\n")["notes"]
    assert "kept only for reconciling, as was chosen before" in first
    assert second.startswith("On 2 days from 2026-06-03 to 2026-06-09 it has spend that overlaps nothing")


def test_spend_without_a_provider_is_booked_with_a_warning(books):
    books.load(BILL)
    assert 'spend in "openai". One side names no provider' in books.load("date,cost\n2026-06-02,20\n")["notes"][0]


def test_live_usage_is_flagged_not_refused_and_one_feed_can_be_kept(books):
    books.load(BILL)
    assert "may overlap the feed openai" in books.send(call("9", id="a"), call("1", "2026-06-05"))["notes"][0]
    assert run_json("feeds", "list")["overlaps"] == [
        {"feeds": ["generic", "openai"], "days": ["2026-06-01"], "booked": {"generic": "9.00", "openai": "10.00"}}
    ]
    assert run_json("feeds", "settle", "openai", "generic", "--keep", "openai")["posted_total"] == "-9.00"
    assert books.send(call("9", id="a"))["duplicates"] == 1, "a retry must not bring replaced spend back"
    assert (books.balances()["6900"], run_json("feeds", "list")["overlaps"]) == ("31.00", [])
    undo(books, 2)
    assert (books.balances()["6900"], len(run_json("feeds", "list")["overlaps"])) == ("40.00", 1)
    run_json("feeds", "settle", "openai", "generic", "--keep-both")
    assert books.send(call("1", "2026-06-02"))["notes"] == run_json("feeds", "list")["overlaps"] == []
    assert books.verify()["valid"]


def test_a_booked_file_can_replace_the_live_usage_that_came_after_it(books):
    books.load(BILL)
    books.send(call("9"))
    assert books.load(BILL, overlap=Choice.REPLACE)["exact_total"] == "-9.00"
    assert books.load(BILL, overlap=Choice.REPLACE)["import"] is None


def test_a_feed_shows_its_last_day_and_the_days_that_nothing_covers(books):
    books.load(SAMPLES / "openai_cost_no_usage.csv")
    books.load(SAMPLES / "openai_cost.csv")
    books.send(call("1", "2026-06-01"), call("1", "2026-06-03"))
    found = {feed["feed"]: (feed["last_day"], feed["missing"]) for feed in run_json("feeds", "list")["feeds"]}
    assert found == {
        "generic": ("2026-06-03", [["2026-06-02", "2026-06-02"]]),
        "openai": ("2026-10-03", [["2026-09-27", "2026-09-28"]]),
    }
