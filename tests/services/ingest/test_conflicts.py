from ledger.posting import posting_in
from tests.books import call, counts
from tests.outside import SAMPLES
from veritally.decisions.services import recording
from veritally.formats.charges import Charge
from veritally.ingest.booking.batches import Booking
from veritally.ingest.held.services import accept_conflicts, dismiss_held
from veritally.ingest.result import ImportResult
from veritally.ingest.staging import Staged
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE

PAGES = [SAMPLES / f"openai_costs_api_page{number}.json" for number in (1, 2)]


def load(books, *costs):
    return books.load("id,date,cost\n" + "".join(f"a,2026-06-01,{cost}\n" for cost in costs))


def waiting(books):
    return [row.nanos // 10**9 for row in books.held()]


def test_one_line_under_two_names_is_one_conflict(books):
    for path in (SAMPLES / "openai_cost_later_export.csv", SAMPLES / "openai_cost.csv", *PAGES):
        books.load(path)
    assert len(books.held()) == 6


def test_a_dismissed_amount_is_not_raised_again_under_another_name(books):
    books.load(SAMPLES / "openai_cost_later_export.csv")
    books.load(SAMPLES / "openai_cost.csv")
    dismiss_held(books.tenant, COMMAND_LINE, seqs=None, reason="Older")
    assert [books.load(page)["held"] for page in PAGES] == [0, 0]


def test_the_latest_smaller_amount_is_the_one_that_waits(books):
    for cost in (100, 80, 70):
        load(books, cost)
    assert waiting(books) == [70]
    accept_conflicts(books.tenant, COMMAND_LINE, seqs=[books.held()[0].seq], reason="Credit note")
    assert (waiting(books), books.balances()["6900"]) == ([], "70.00")
    for seq in (4, 3):
        undo_import(books.tenant, COMMAND_LINE, seq=seq, reason="No")
    assert (waiting(books), books.balances()["6900"], books.verify()["valid"]) == ([80], "100.00", True)


def test_a_restatement_ends_the_conflict_but_a_repeat_does_not(books):
    load(books, 100)
    load(books, 80)
    load(books, "100.0")
    assert waiting(books) == [80]
    assert (counts(load(books, 90, 120)), waiting(books)) == ({"restated": 1, "skipped": 1}, [])
    load(books, 130, 110)
    assert "booked at 130.00" in books.held()[0].message


def test_a_row_that_its_provider_confirms_ends_the_conflict(books):
    books.send(call("5", id="a"), call("0", id="a"))
    again = Charge(1, "2026-06-01", None, "a", False, "openai", "gpt-4o", "bot", None, None, "USD", 5 * 10**9)
    with Staged() as staged, recording(books.tenant, COMMAND_LINE, "import") as write, posting_in(write) as posting:
        staged.take([again])
        Booking(posting, "generic", ImportResult(), current=True).book(staged)
    assert (waiting(books), books.balances()["6900"]) == ([], "5.00")
