"""Pulls, against a local stand-in for the providers' cost APIs."""

import json
import logging
import time
from datetime import timedelta

import pytest
from django.conf import settings
from django.utils import timezone

from tests.books import at_once, call, everything_stored, run, run_json
from tests.cost_apis import KEY, PAGES
from tests.outside import SAMPLES
from veritally.pulls import fetching, services
from veritally.pulls.models import Pull


def test_a_pull_pages_through_and_is_one_feed_with_the_csv(books, provider):
    assert run_json("pull", "run", "openai")["exact_total"] == "65.184283075"
    (path, first, headers), (_, second, _) = provider.requests
    assert (path, headers["Authorization"]) == ("/v1/organization/costs", f"Bearer {KEY}")
    assert first == {"start_time": ["1767225600"], "limit": ["31"], "group_by": ["line_item", "project_id"]}
    assert second == first | {"page": ["AAAAAExampleCursor0002="]}
    assert books.load(SAMPLES / "openai_cost.csv")["duplicates"] == 25


def test_anthropics_cents_are_pulled_as_dollars(books, provider):
    provider.pages = [(SAMPLES / "anthropic_cost_report.json").read_bytes()]
    run("pull", "add", "anthropic", "--from", "2026-09-01", stdin=KEY)
    assert run_json("pull", "run", "anthropic")["exact_total"] == "199.1054815"
    [(path, query, headers)] = provider.requests
    assert (path, query["starting_at"]) == ("/v1/organizations/cost_report", ["2026-09-01T00:00:00Z"])
    assert (headers["x-api-key"], headers["anthropic-version"]) == (KEY, "2023-06-01")


def test_the_look_back_posts_restatements_and_an_idle_pull_records_nothing(books, provider):
    run("pull", "run", "openai")
    decisions = books.decisions()
    provider.pages[1] += b" "
    assert (run_json("pull", "run", "openai")["duplicates"], books.decisions()) == (25, decisions)
    since = int(provider.requests[-1][1]["start_time"][0])
    assert 35 <= (time.time() - since) / 86400 < 36.1
    provider.pages[1] = provider.pages[1].replace(b"3.004455375", b"4.004455375")
    result = run_json("pull", "run", "openai")
    assert (result["restated"], result["posted_total"], books.verify()["valid"]) == (1, "1.00", True)


def test_rate_limits_server_errors_and_silence_are_retried(books, provider, monkeypatch):
    monkeypatch.setattr(fetching, "TIMEOUT_SECONDS", 0.5)
    provider.failures = [429, 503, "silence", 200, 500, 529]
    assert run_json("pull", "run", "openai")["posted_total"] == "65.18"


@pytest.mark.parametrize(
    ("failures", "second_page", "cause"),
    [
        ([401], PAGES[1], "refused the key"),
        ([302], PAGES[1], "HTTP 302"),
        ([200, *[500] * 6], PAGES[1], "HTTP 500"),
        ([], b"<html>", "other than a page"),
        ([], PAGES[0], "do not come to an end"),
        ([], PAGES[1].replace(b"3.004455375", b'"much"'), "is not an amount"),
    ],
    ids=["key", "redirect", "outage", "html", "loop", "amount"],
)
def test_a_failed_pull_books_nothing_backs_off_and_shows_no_key(books, provider, caplog, failures, second_page, cause):
    caplog.set_level(logging.DEBUG)
    provider.failures, provider.pages[1] = list(failures), second_page
    result, pull = run("pull", "run", "openai"), Pull.all_tenants.get()
    assert (result.exit_code, cause in pull.message, pull.through, books.usage()) == (1, True, None, [])
    assert (pull.due_at - pull.ran_at, services.due_pulls()) == (timedelta(minutes=5), [])
    page = books.browser().get(books.base + "feeds").text
    assert "Failed" in page and all(path != "/elsewhere" for path, _, _ in provider.requests)
    assert KEY[-12:].encode() not in everything_stored() + (page + result.output + caplog.text).encode()


def test_a_pull_that_overlaps_waits_for_a_person(books, provider):
    books.send(call("5", "2026-09-29"))
    assert "may count spend twice" in run("pull", "run", "openai").stderr
    assert (Pull.all_tenants.get().due_at, books.balances()["6900"]) == (None, "5.00")
    assert "not being pulled" in books.browser().get(books.base).text
    assert run_json("pull", "run", "openai", "--overlap", "replace")["posted_total"] == "60.18"


def test_one_worker_takes_a_pull_and_a_dead_workers_claim_lapses(books, provider):
    pull = Pull.all_tenants.get()
    Pull.all_tenants.update(running_until=timezone.now() - timedelta(seconds=1))
    outcomes = at_once(*[lambda: services.run_if_due(pull.pk)] * 3)
    assert (outcomes.count(None), len(provider.requests)) == (2, 2)


def test_a_changed_secret_asks_for_the_key_again(books, provider, monkeypatch):
    monkeypatch.setattr(settings, "SECRET_KEY", "another")
    assert ("Enter it again" in run("pull", "run", "openai").stderr, provider.requests) == (True, [])


def test_only_an_admin_sets_or_stops_a_pull_and_nobody_its_address(books, provider):
    form = {"action": "add", "provider": "openai", "key": KEY, "since": "soon", "feed": "second", "url": "/elsewhere"}
    for action in ("add", "stop"):
        assert books.browser("approver").post(books.base + "feeds", form | {"action": action}).status_code == 403
    refused = books.browser().post(books.base + "feeds", form)
    assert (refused.status_code, KEY in refused.text) == (400, False)
    books.browser().post(books.base + "feeds", {"action": "stop", "feed": "openai"})
    assert not Pull.all_tenants.exists()
    assert [json.loads(row)["action"] for row in books.export("decisions").splitlines()][-1] == "veritally.pull.stop"
