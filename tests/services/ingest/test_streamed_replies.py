import pytest

from tests.books import call, counts
from tests.outside import SAMPLES
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE

LINES = (SAMPLES / "misread" / "streamed_over_midnight.jsonl").read_text().splitlines(keepends=True)
AT_MONTH_END = [line.replace("06-10", "06-30").replace("06-11", "07-01") for line in LINES]
ON_ONE_DAY = [line.replace("06-11T00:00:20", "06-10T23:59:59") for line in LINES]


@pytest.mark.parametrize("lines", [LINES, AT_MONTH_END, ON_ONE_DAY])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("apart", [True, False])
def test_a_reply_logged_twice_as_it_streams_is_one_call_at_its_larger_amount(books, lines, order, apart):
    for content in lines[::order] if apart else ["".join(lines[::order])]:
        assert books.load(content)["notes"] == []
    assert counts(books.load("".join(lines) + "\n")) == {"duplicates": 2}
    assert (list(books.provider_months().values()), books.held()) == (["0.09"], [])
    assert (len({row.day for row in books.usage()}), books.verify()["valid"]) == (1, True)


def test_the_rest_of_a_reply_begun_in_a_closed_month_is_late_usage(books):
    books.load(AT_MONTH_END[0])
    books.close()
    assert "belongs to a closed month" in books.load(AT_MONTH_END[1])["notes"][0]
    assert books.provider_months() == {("anthropic", "2026-06"): "0.03", ("anthropic", "2026-07"): "0.06"}
    assert books.verify()["valid"]


@pytest.mark.parametrize(
    "later", [LINES[1].replace("T00:00:20", "T09:00:00"), LINES[1].replace("sonnet-4-5-20250929", "haiku-4-5")]
)
def test_the_same_id_hours_later_or_for_another_model_is_still_a_conflict(books, later):
    assert books.load(LINES[0] + later)["held_reasons"] == {"conflict": 1}


def test_any_other_id_on_both_sides_of_midnight_is_still_a_conflict(books):
    books.send(call("1", id="a", timestamp="2026-06-10T23:59:50Z", input_tokens=5))
    assert counts(books.send(call("2", id="a", timestamp="2026-06-11T00:00:20Z", input_tokens=9))) == {"held": 1}


def test_undoing_the_later_file_takes_back_what_it_added_to_the_earlier_day(books):
    for line in AT_MONTH_END:
        books.load(line)
    undo_import(books.tenant, COMMAND_LINE, seq=2, reason="A mistake")
    assert (books.provider_months(), books.verify()["valid"]) == ({("anthropic", "2026-06"): "0.03"}, True)
