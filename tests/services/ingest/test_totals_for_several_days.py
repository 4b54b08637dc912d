"""A month's total is dated on its first day, and overlaps spend on any of its days."""

import pytest

from tests.books import Books, call, run_json
from veritally.core.errors import Refused
from veritally.ingest.overlap.choices import Choice

HEADER = "Service,Bedrock($),Total costs($)\n"
MONTHS = HEADER + "2026-05-01,40,40\n2026-06-01,100,100\n"
DAYS = HEADER + "2026-06-10,7,7\n2026-06-11,8,8\n"
GATEWAY = "id,date,provider,cost\na,2026-06-10,aws,7\nb,2026-06-11,aws,8\n"


def spend(books):
    return books.balances()["6900"]


def test_the_period_and_the_feed_run_to_the_last_day_and_a_later_export_restates(books):
    assert books.load(MONTHS)["last_day"] == "2026-06-30"
    [feed] = run_json("feeds", "list")["feeds"]
    assert (feed["last_day"], feed["missing"]) == ("2026-06-30", [])
    assert books.load(MONTHS.replace("100", "120"))["posted_total"] == "20.00"
    assert books.load(DAYS.replace("-06-", "-07-"))["posted_total"] == "15.00"


@pytest.mark.parametrize("daily", [DAYS, GATEWAY], ids=["one feed", "two feeds"])
def test_a_total_overlaps_days_that_are_booked(books, daily):
    books.load(daily)
    with pytest.raises(Refused, match="count spend twice"):
        books.load(MONTHS)
    books.load(MONTHS, overlap=Choice.REPLACE)
    assert spend(books) == "140.00"
    run_json("imports", "undo", 2, "--reason", "Wrong file")
    assert spend(books) == "15.00"


@pytest.mark.parametrize("daily", [DAYS, GATEWAY], ids=["one feed", "two feeds"])
def test_days_overlap_a_total_and_replacing_it_for_some_of_them_says_so(books, daily):
    books.load(MONTHS)
    with pytest.raises(Refused, match=r"100\.00 USD.*only 2 of those 30 days"):
        books.load(daily)
    notes = " ".join(books.load(daily, overlap=Choice.REPLACE)["notes"])
    assert (spend(books), "only 2 of those 30 days. It was taken out whole" in notes) == ("55.00", True)
    run_json("imports", "undo", 2, "--reason", "Wrong file")
    assert (spend(books), books.verify()["valid"]) == ("140.00", True)


def test_a_remembered_choice_does_not_give_up_a_month_for_a_day(books):
    books.load(MONTHS)
    books.load(GATEWAY, overlap=Choice.REPLACE)
    with pytest.raises(Refused, match="only 1 of those 31 days"):
        books.load("id,date,provider,cost\nc,2026-05-01,aws,1\n")


def test_a_total_that_is_held_overlaps_too(books):
    books = Books(currency="EUR")
    books.load(MONTHS)
    with pytest.raises(Refused, match="held rows"):
        books.load(DAYS)


def test_live_usage_within_a_total_is_flagged_and_can_be_settled(books):
    feed = books.load(MONTHS)["feed"]
    books.send(call("9", "2026-06-15", provider="aws"))
    assert run_json("feeds", "list")["overlaps"][0]["booked"] == {feed: "100.00", "generic": "9.00"}
    assert "taken out whole" in run_json("feeds", "settle", feed, "generic", "--keep", "generic")["notes"][0]
    assert (spend(books), run_json("feeds", "list")["overlaps"]) == ("49.00", [])
