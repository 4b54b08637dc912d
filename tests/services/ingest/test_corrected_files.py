"""A corrected file takes the place of the import that it corrects, and a file that is not one leaves the rest alone."""

import pytest

from tests.books import run_json
from tests.outside import SAMPLES
from veritally.core.errors import NotFound, Refused
from veritally.ingest.held.services import dismiss_held
from veritally.ingest.overlap.choices import Choice
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE

MAPPING = {"date": "Day", "provider": "Vendor", "agent": "Bot", "cost": "Spent"}
A, B, C = ("06-03", "mistral", 100), ("06-10", "mistral", 200), ("06-20", "cohere", 300)
EUROS = "id,date,provider,cost,currency\na1,2026-06-01,mistral,100,EUR\n"


def sheet(*rows):
    return "date,provider,cost\n" + "".join(f"2026-{day},{vendor},{cost}\n" for day, vendor, cost in rows)


def daily(first, last, cost=None, month="06"):
    return [(f"{month}-{day:02}", "openai", cost or day) for day in range(first, last + 1)]


def spend(books):
    return books.balances().get("6900")


def notes(result):
    return {
        detail["code"]: (text, detail["option"])
        for text, detail in zip(result["notes"], result["note_details"], strict=True)
    }


def undo(books, seq):
    undo_import(books.tenant, COMMAND_LINE, seq=seq, reason="Wrong file")


def test_the_corrected_june_sheet_is_offered_and_then_replaces_its_import(books):
    first, second = (SAMPLES / "misread" / f"own_june{name}.csv" for name in ("", "_corrected"))
    books.load(first, mapping=MAPPING)
    with pytest.raises(Refused) as refusal:
        books.load(second)
    assert refusal.value.details["corrects"] == {"import": 1, "name": "own_june.csv", "total": "600.00"}
    result = books.load(second, overlap=Choice.REPLACE)
    assert (spend(books), result["import"], result["replaced"]["import"]) == ("600.00", 2, 1)
    assert "Import 1" in notes(result)["replaced_import"][0]
    assert [row["replaced_by"] for row in run_json("imports", "list")["imports"]] == [2, None]
    assert "Replaced by 2" in books.browser().get(books.base + "import").text
    with pytest.raises(Refused, match="count spend twice"):
        books.load(first)
    assert books.verify()["valid"]


@pytest.mark.parametrize(
    "rows",
    [
        [("06-01", *A[1:]), B, C],
        [("06-05", *A[1:]), B, C],
        [B, C, ("06-25", *A[1:])],
        [A, ("06-11", *B[1:]), C],
        [A, B, ("06-10", *C[1:])],
        [A, B, ("07-01", *C[1:])],
        [("06-01", *C[1:]), A, B],
        [A, B, ("06-21", "cohere", 330)],
        [A, B, ("06-19", "Cohere Inc", 300)],
        [A, B, ("06-20", "Cohere Inc", 300)],
        [("06-03", "mistral", 110), ("06-10", "mistral", 220), ("06-21", "cohere", 330)],
        [B, C],
        [A, C],
        [A, B],
    ],
)
def test_a_corrected_sheet_leaves_only_its_own_rows(books, rows):
    books.load(sheet(A, B, C))
    books.load(sheet(*rows), overlap=Choice.REPLACE)
    assert spend(books) == f"{sum(row[2] for row in rows)}.00"


@pytest.mark.parametrize(
    ("first", "second", "stays"),
    [
        ([A, B, C], [("06-10", "mistral", 250)], 400),
        ([A, B, C], [A], 500),
        ([A, B, C], [A, ("06-20", "cohere", 330)], 200),
        (daily(1, 30), [("06-01", "openai", 5), ("06-30", "openai", 5)], 434),
        (daily(1, 20), daily(5, 25), 10),
        (daily(5, 25), daily(1, 20), 115),
        (daily(1, 20, cost=10), daily(2, 21, cost=10), 10),
        (daily(1, 30), daily(1, 20), 255),
        (daily(31, 31, month="05") + daily(1, 30), daily(1, 30), 31),
        ([row for month in range(1, 7) for row in daily(1, 2, month=f"0{month}")], daily(1, 2, cost=7), 15),
    ],
)
def test_a_fix_or_another_window_leaves_the_other_days_and_says_so(books, first, second, stays):
    books.load(sheet(*first))
    text, option = notes(books.load(sheet(*second), overlap=Choice.REPLACE))["left_standing"]
    assert spend(books) == f"{stays + sum(row[2] for row in second)}.00"
    assert (f"keeps {stays}.00 USD" in text, option) == (True, "replaces")


def test_a_second_correction_does_not_bring_back_the_first_draft_and_each_can_be_undone(books):
    books.load(sheet(A, B, C))
    books.load(sheet(("07-01", "mistral", 50)), replaces=1)
    books.load(sheet(("08-01", "mistral", 70)), replaces=2, feed="other")
    assert spend(books) == "70.00"
    with pytest.raises(Refused, match="already replaced by import 2"):
        undo(books, 1)
    for seq, total in [(3, "50.00"), (2, "600.00")]:
        undo(books, seq)
        assert spend(books) == total
    assert books.load(sheet(A, B, C))["duplicates"] == 3
    undo(books, 1)
    assert (books.balances(), books.verify()["valid"]) == ({}, True)


def test_rows_with_ids_and_held_rows_go_too_and_come_back_with_an_undo(books):
    books.load(EUROS + "b,2026-06-02,openai,9,USD\nc,2026-06-03,openai,5,USD\n")
    corrected = "id,date,provider,cost,currency\nb,2026-06-02,openai,7,USD\n"
    assert books.load(corrected, dry_run=True)["corrects"]["total"] == "14.00"
    result = books.load(corrected, replaces=1)
    assert (result["accepted"], result["posted_total"], spend(books), books.held()) == (1, "-7.00", "7.00", [])
    assert books.load(corrected, replaces=1)["import"] is None
    undo(books, 2)
    assert (spend(books), len(books.held())) == ("14.00", 1)


def test_the_same_bytes_read_another_way_replace_their_first_reading(books):
    content = "date,cost\n01/02/2026,5\n"
    books.load(content, date_order="mdy")
    books.load(content, date_order="dmy", replaces=1)
    assert books.provider_months() == {("unknown", "2026-02"): "5.00"}


def test_rows_that_were_held_and_booked_since_go_with_their_file(books):
    content = "date,cost,currency\n2026-06-03,100,USD\n2026-06-10,200,USD\n2026-06-20,150,EUR\n"
    books.load(content)
    books.term("rate", "2026-06-01", currency="EUR", rate="2")
    result = books.load(content.replace("06-20", "06-21"), overlap=Choice.REPLACE)
    assert (result["replaced"]["total"], spend(books)) == ("600.00", "600.00")
    with pytest.raises(Refused, match=r"Import 3, .* came later"):
        undo(books, 2)
    for seq in (3, 2):
        undo(books, seq)
    assert (spend(books), len(books.held()), books.verify()["valid"]) == ("300.00", 1, True)


def test_replacing_is_refused_where_an_undo_would_be(books):
    books.load("id,date,cost\na,2026-06-01,5\n")
    books.load("id,date,cost\nb,2026-06-01,6\n")
    books.reclassify("6000", amount="1")
    for seq, obstacle in [(1, "Import 2, .* came later"), (2, "Request 1 reclassified"), (9, "no import 9")]:
        with pytest.raises((Refused, NotFound), match=obstacle):
            books.load(sheet(A), replaces=seq)
    assert books.balances()["2000"] == "-11.00"


def test_a_correction_that_overlaps_something_else_changes_nothing_until_that_is_chosen(books):
    books.load(sheet(A))
    books.load(sheet(B))
    with pytest.raises(Refused, match="count spend twice"):
        books.load(sheet(A, B, C), replaces=1)
    assert spend(books) == "300.00"
    books.load(sheet(A, B, C), replaces=1, overlap=Choice.REPLACE)
    assert spend(books) == "600.00"
    assert "200.00 on 2026-06-10" in notes(books.load(sheet(A, C), replaces=3))["stays_out"][0]


def test_a_file_sent_again_says_that_its_row_is_held_or_dismissed_and_how_to_book_it(books):
    books.load(EUROS)
    again = books.load(EUROS)
    assert (again["duplicates"], again["held_reasons"]) == (0, {"no exchange rate": 1})
    assert "still_held" in notes(again)
    dismiss_held(books.tenant, COMMAND_LINE, seqs=None, reason="Not ours")
    books.term("rate", "2026-06-01", currency="EUR", rate="1.1")
    again = books.load(EUROS)
    assert (again["duplicates"], again["skipped_reasons"]) == (0, {"held and then dismissed": 1})
    assert notes(again)["dismissed"][1] == "replaces"
    assert books.load(EUROS, replaces=again["corrects"]["import"])["posted_total"] == "110.00"
    assert books.load(EUROS)["duplicates"] == 1


def test_a_held_row_that_was_booked_since_is_a_duplicate_and_a_replaced_one_is_not(books):
    content = "date,cost,currency\n2026-06-01,100,EUR\n2026-06-02,5,USD\n"
    books.load(content)
    books.term("rate", "2026-06-01", currency="EUR", rate="1.1")
    assert books.load(content)["duplicates"] == 2
    books.load("date,cost\n2026-06-02,6\n", overlap=Choice.REPLACE)
    again = books.load(content)
    assert (again["duplicates"], again["skipped_reasons"]) == (1, {"replaced by a later import": 1})
