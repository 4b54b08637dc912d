"""A pull goes on past what its provider changes, against the local stand-in."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from tests.books import run, run_json
from tests.cost_apis import KEY
from veritally.ingest.held.services import accept_conflicts, dismiss_held
from veritally.pulls import services
from veritally.pulls.models import Pull
from veritally.tenants.roles import COMMAND_LINE

FIRST = {"gpt-4o, input": 10, "gpt-4o, output": 5}
NEXT_DAY = {"gpt-4o, input": 3}
DROPPED, RENAMED = {"gpt-4o, output": 5}, {"gpt-4o-2024-08-06, input": 10, "gpt-4o, output": 5}


def bucket(vendor, day, lines):
    start = datetime(2026, 6, day, tzinfo=UTC)
    if vendor == "openai":
        results = [{"amount": {"value": cost, "currency": "usd"}, "line_item": name} for name, cost in lines.items()]
        return {"start_time": int(start.timestamp()), "results": results}
    results = [
        {"amount": str(cost * 100), "currency": "USD", "model": name.split(", ")[0], "token_type": name.split(", ")[1]}
        for name, cost in lines.items()
    ]
    return {"starting_at": start.isoformat(), "results": results}


@pytest.fixture(params=["openai", "anthropic"])
def pull(request, provider):
    run("pull", "add", request.param, "--from", "2026-06-01", stdin=KEY)

    def reporting(*days):
        page = {"data": [bucket(request.param, day, lines) for day, lines in enumerate(days, 1)]}
        provider.pages = [json.dumps(page).encode()]
        result = run_json("pull", "run", request.param)
        assert Pull.all_tenants.get(feed=request.param).state == Pull.State.FINE, result
        return result

    reporting(FIRST)
    return reporting


def spend(books):
    return books.balances()["6900"]


def accept(books, rows):
    accept_conflicts(books.tenant, COMMAND_LINE, seqs=[row.seq for row in rows], reason="So the provider says")


@pytest.mark.parametrize(
    ("lines", "held"),
    [
        (DROPPED, 1),
        (RENAMED, 1),
        ({}, 2),
        (FIRST | {"gpt-4o, input": 8}, 1),
        (DROPPED | {"gpt-4o-2024-08-06, input": 12}, 1),
        (DROPPED | {"a, input": 4, "b, input": 6}, 2),
        ({"gpt-4o, output": 15}, 1),
        ({"all, tokens": 15}, 1),
    ],
    ids=["dropped", "renamed", "empty", "lowered", "renamed and raised", "split", "absorbed", "merged"],
)
def test_only_the_changed_line_is_held_and_accepting_gives_the_providers_figure(books, pull, lines, held):
    result = pull(lines, NEXT_DAY)
    assert (result["posted_total"], result["held"]) == ("3.00", held)
    rows = books.held()
    pull(lines, NEXT_DAY)
    assert (books.held(), len(rows), spend(books)) == (rows, held, "18.00")
    for row in rows:
        accept(books, [row])
    assert spend(books) == f"{sum(lines.values()) + 3}.00"
    result = pull(lines, NEXT_DAY)
    assert (result["posted_total"], books.held(), books.verify()["valid"]) == ("0.00", [], True)


@pytest.mark.parametrize("lines", [DROPPED, RENAMED])
def test_a_dismissal_sticks(books, pull, lines):
    pull(lines)
    dismiss_held(books.tenant, COMMAND_LINE, seqs=None, reason="Ours is right")
    assert (pull(lines, NEXT_DAY)["held"], books.held(), spend(books)) == (0, [], "18.00")


@pytest.mark.parametrize("lines", [DROPPED, RENAMED, FIRST | {"gpt-4o, input": 8}])
def test_a_line_that_comes_back_clears_its_hold(books, pull, lines):
    pull(lines)
    pull(FIRST)
    assert (books.held(), spend(books)) == ([], "15.00")


def test_a_line_has_one_hold_however_often_it_changes_and_may_take_its_old_name_again(books, pull):
    for lines in (FIRST | {"gpt-4o, input": 8}, DROPPED, RENAMED):
        pull(lines)
        assert len(books.held()) == 1
    accept(books, books.held())
    assert (pull(FIRST)["held"], spend(books)) == (1, "15.00")


def test_a_file_of_another_grouping_waits_and_one_of_the_same_does_not(books, provider):
    books.load("start_time,amount_value\n2026-06-01,15\n")
    provider.pages = [json.dumps({"data": [bucket("openai", 1, RENAMED)]}).encode()]
    assert "count spend twice" in run("pull", "run", "openai").stderr
    lines = "".join(f'2026-06-01,{cost},"{name}"\n' for name, cost in FIRST.items())
    books.load("start_time,amount_value,line_item\n" + lines, replaces=1)
    assert services.due_pulls() == []
    Pull.all_tenants.update(ran_at=timezone.now() - timedelta(hours=7))
    [due] = services.due_pulls()
    assert (services.run_if_due(due).held, spend(books)) == (1, "15.00")


def test_anthropic_is_not_asked_before_its_first_day_is_over(books, provider):
    today = timezone.now().date()
    assert "Priority Tier" in run("pull", "add", "anthropic", "--from", today, stdin=KEY).stdout
    assert "first whole day" in run("pull", "run", "anthropic").stdout
    waiting = Pull.all_tenants.get(feed="anthropic")
    assert (waiting.state, waiting.due_at.date() - today, provider.requests) == (Pull.State.NEW, timedelta(1), [])
    assert "Priority Tier" in books.browser().get(books.base + "feeds").text


def test_a_rejected_request_gives_the_providers_cause_without_the_key(books, provider):
    said = f"Unknown group_by for {KEY}, {KEY[9:]} or sk-adm***cdef"
    provider.failures, provider.error = [400], json.dumps({"error": {"message": said}})
    assert '(HTTP 400). It said: "Unknown group_by for … … or …"' in run("pull", "run", "openai").stderr
    provider.failures, provider.error = [400], KEY
    assert "It gave no cause" in run("pull", "run", "openai").stderr
