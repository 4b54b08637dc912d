"""Files that a person has worked on: subtotals added, columns deleted or renamed."""

import csv
import io

import pytest

from tests.books import call, run
from tests.outside import SAMPLES
from veritally.core.errors import InvalidInput

HEADER = "date,provider,model,cost\n"


def without(name, column):
    rows = list(csv.DictReader((SAMPLES / name).read_text(encoding="utf-8-sig").splitlines()))
    writer = csv.DictWriter(
        text := io.StringIO(), [title for title in rows[0] if title != column], extrasaction="ignore"
    )
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("label", ["Total", "Subtotal", "openai Total", "Total for openai"])
@pytest.mark.parametrize("dated", [True, False])
def test_subtotals_are_not_booked(books, label, dated):
    rows = ["2026-07-01,openai,a,10", "2026-07-01,openai,b,5", f"{'2026-07-01' * dated},{label},,15"]
    rows += ["2026-07-02,openai,a,7", "2026-07-02,openai,b,1", f"{'2026-07-02' * dated},{label},,8", "Grand Total,,,23"]
    result = books.load(HEADER + "\n".join(rows))
    assert (result["posted_total"], result["skipped"], result["notes"]) == ("23.00", 3, [])


def test_a_date_that_lost_its_format_is_read_as_excels_day_number(books):
    books.load("date,cost\n46174,1\n46203.75,2\n")
    assert [row.at for row in books.usage()] == ["2026-06-01T00:00:00.000Z", "2026-06-30T18:00:00.000Z"]


@pytest.mark.parametrize("column", ["ChargePeriodStart", "BillingPeriodStart"])
def test_a_cloud_bill_that_cannot_be_matched_without_a_column_is_refused(books, column):
    books.load(SAMPLES / "focus_1.0.csv")
    with pytest.raises(InvalidInput, match=column):
        books.load(without("focus_1.0.csv", column))


def test_a_vendors_file_is_still_known_with_a_column_renamed_or_most_deleted(books):
    books.load(SAMPLES / "anthropic_cost.csv")
    renamed = (SAMPLES / "anthropic_cost.csv").read_text(encoding="utf-8").replace("usage_date_utc", "date")
    assert books.load(renamed)["posted_total"] == "0.00"
    events = "Date,Kind,Cost\n2026-06-01T10:00:00Z,Included,5\n2026-06-01T11:00:00Z,On-Demand,2\n"
    assert books.load(events)["posted_total"] == "2.00"
    assert "format generic (--format)" in run("import", books.file("date,kind,cost\n2026-06-01,chat,5\n")).stderr


def test_tokens_are_not_priced_beside_what_may_be_the_cost(books):
    rows = "date,provider,model,input_tokens,Billed USD\n2026-06-01,openai,gpt-4o,1000000,9.99\n"
    assert "--map cost=" in run("import", books.file(rows)).stderr
    assert books.load(rows, mapping={"cost": "Billed USD"})["posted_total"] == "9.99"
    assert books.load("date,cost,ccy\n2026-07-01,1000,JPY\n")["held_reasons"] == {"no exchange rate": 1}


def test_a_days_tokens_are_no_long_prompt_and_anthropics_cache_columns_come_on_top(books):
    sonnet = call(None, provider="anthropic", model="claude-sonnet-4-5")
    assert books.send(sonnet | {"input_tokens": 10**7, "output_tokens": 10**6})["exact_total"] == "45.00"
    assert books.send(sonnet | {"input_tokens": 100_000, "cache_read_input_tokens": 50_000})["exact_total"] == "0.315"
