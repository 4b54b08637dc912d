"""Workbooks, large JSON, gzip, unknown tables, and the limits on them."""

import gzip
import io
import json
from datetime import datetime

import openpyxl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.books import Books, counts, run, run_json
from tests.outside import SAMPLES
from veritally.core.errors import InvalidInput, TooLarge
from veritally.formats.readers import json_records, opening, sheet_grid

JUNE = datetime.fromisoformat("2026-06-02T00:00")
UNKNOWN = "Vendor report\nDay;What;Amount (EUR);Amount (USD)\n02.06.2026;bot;9,00;10,50\n30.06.2026;bot;1,00;1,25\n"


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        if title == "euros":
            sheet["B2"].number_format = "#,##0.00 [$€-407]"
    book.save(content)
    return content.getvalue()


def test_a_sheet_reads_as_its_cells_show(books):
    rows = [
        ["June"], [], [None, "Date", "Cost", "GL", "Agent"], [None, JUNE, 1.234, 6000, "bot"],
        [None, "30/06/2026", "$1,000.50"], [None, JUNE, 1e-7, None, None, "a note"], [None, "Total", 1001.7340001],
    ]  # fmt: skip
    result = books.load(workbook(usage=rows))
    assert (result["exact_total"], counts(result)) == ("1001.7340001", {"accepted": 3, "skipped": 1})
    assert books.balances() == {"2000": "-1001.73", "6000": "1.23", "6900": "1000.50"}


def test_a_currency_in_a_cells_format_is_not_lost(books):
    assert books.load(workbook(euros=[["date", "cost"], [JUNE, 5]]))["held_reasons"] == {"no exchange rate": 1}


def test_a_workbook_with_two_tables_asks_which(books):
    content = workbook(May=[["date", "cost"], ["2026-05-01", 1]], June=[["date", "cost"], [JUNE, 2]])
    with pytest.raises(InvalidInput, match='"May", "June" each hold a table'):
        books.load(content)
    assert [books.load(content, sheet=name)["exact_total"] for name in ("june", "May", "June")] == [
        "2.00",
        "1.00",
        "0.00",
    ]


def test_a_bad_cell_is_named_by_its_row(books):
    with pytest.raises(InvalidInput, match=r'Line 3, column "id": .* has rounded'):
        books.load(workbook(a=[["id", "date", "cost"], [1, JUNE, 1], [1.2345678901234567e17, JUNE, 1]]))


@pytest.mark.parametrize("name", ["litellm_spend_logs_v2.json", "litellm_callback_batch.json", "otel_genai_spans.json"])
def test_json_that_is_streamed_or_gzipped_reads_the_same(books, monkeypatch, name):
    whole = books.load(SAMPLES / name, dry_run=True) | {"file": "usage.csv"}
    monkeypatch.setattr(json_records, "MAX_RECORD_BYTES", 80_000)
    assert books.load((SAMPLES / name).read_bytes(), dry_run=True) == whole
    assert books.load(gzip.compress((SAMPLES / name).read_bytes()), dry_run=True) == whole


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param("[" * 100_000, "nested too deeply", id="nesting"),
        pytest.param('[{"a": "' + "x" * 500_000 + '"}]', "One record of the JSON is larger", id="record"),
        pytest.param('{"a": 1}\n{"a": 1}\n{"a": "' + "x" * 500_000 + '"}', "Line 3 is longer", id="line"),
        pytest.param(gzip.compress(b"0" * (3 << 20)), "once unpacked", id="gzip"),
        pytest.param(workbook(a=[[str(n)] * 50 for n in range(500)]), "once unpacked", id="xlsx"),
    ],
)
def test_input_past_a_limit_is_refused(books, monkeypatch, content, cause):
    monkeypatch.setattr(json_records, "MAX_RECORD_BYTES", 80_000)
    monkeypatch.setattr(opening, "MAX_UNPACKED_BYTES", 1 << 20)
    monkeypatch.setattr(sheet_grid, "MAX_SHEET_BYTES", 100_000)
    with pytest.raises(TooLarge, match=cause):
        books.load(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"date": "2026-06-01", "cost": 1}\n\n{"date": "2026-06-01", "cost": "x"}', 'Line 3, field "cost"'),
        ('{"date": "2026-06-01", "cost": 1}\n{"date": "2026-06-01", "co', "Line 2, column .* not valid JSON"),
        ('{"date": "2026-06-01", "co\n{"date": "2026-06-01", "cost": 1}', "Line 1, column .* not valid JSON"),
        ('[{"date": "2026-06-01", "cost": 1}, {"cost": 1}]', 'Item 2, field "timestamp": it is missing'),
    ],
)
def test_bad_json_is_refused_by_place_and_cause(books, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        books.load(content)


def test_an_unknown_table_is_mapped_once_and_the_mapping_is_remembered(books):
    path = books.file(UNKNOWN)
    assert run_json("import", path)["error"]["details"]["columns"] == ["Day", "What", "Amount (EUR)", "Amount (USD)"]
    mapped = ["--map", "date=day", "--map", "cost=Amount (USD)", "--map", "agent=What", "--feed", "vendor"]
    assert run_json("import", path, *mapped)["exact_total"] == "11.75"
    later = books.load(UNKNOWN.replace(".06.", ".07."))
    assert (later["exact_total"], later["feed"], books.chain("ledger")[-1]["agent"]) == ("11.75", "vendor", "bot")
    with pytest.raises(InvalidInput, match="no header was recognised"):
        Books().load(UNKNOWN)
    assert "maps to is one of" in run("import", path, "--map", "colour=What").stderr


def test_a_mapped_columns_title_gives_its_currency_and_json_can_be_mapped_too(books):
    assert books.load(UNKNOWN, mapping={"date": "Day", "cost": "Amount (EUR)"})["held"] == 2
    rows = [{"when": "2026-07-01", "paid": 2}]
    assert books.load(json.dumps(rows), mapping={"date": "when", "cost": "paid"})["exact_total"] == "2.00"
    assert books.load(json.dumps(rows).replace("07", "08"))["exact_total"] == "2.00"


def test_a_file_can_be_imported_over_the_api(books):
    api, content = books.api("preparer"), (SAMPLES / "openai_cost.csv").read_bytes()
    assert api.post("/v1/imports?dry_run=true", content, "text/csv").json()["import"] is None
    assert api.post("/v1/imports", {"file": SimpleUploadedFile("a.csv", content)}).json()["posted_total"] == "65.18"
    refused = api.post("/v1/imports", (SAMPLES / "openai_usage_api.json").read_bytes(), "application/json")
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "overlap")
    assert api.post("/v1/imports?map=date=Day|cost=Amount (USD)", UNKNOWN, "text/csv").json()["accepted"] == 2
    assert [row["name"] for row in api.get("/v1/imports").json()["results"]] == ["a.csv", "upload"]
