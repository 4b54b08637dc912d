import csv
import gzip
import io

import pytest

from tests.books import run
from tests.outside import SAMPLES
from veritally.core.errors import InvalidInput
from veritally.formats.readers import csv_grid
from veritally.ingest.files.services import import_files
from veritally.tenants.roles import COMMAND_LINE

CLEAN = "id,date,agent,cost\na,2026-06-02,Café,1234.50\nb,2026-06-30,bot,-0.25\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN + ",,,1234.25\n",
        CLEAN + ",2026-06-30,Total,1234.25\n",
        "[Draft] June\n" + CLEAN,
        gzip.compress(CLEAN.encode(), mtime=0),
        '[{"id": "a", "date": "2026-06-02", "agent": "Café", "cost": 1234.5},\n'
        '{"ID": "b", "Cost": "(0.25)", "Date": "30/06/2026", "agent": "bot", "tags": []}]',
        '\ufeff{"id": "a", "date": "6/2/2026", "agent": "Café", "cost": 1234.5}\r\n\r\n'
        '{"id": "b", "date": "6/30/2026", "agent": "bot", "cost": -0.25}',
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n") + ",,,,\n  \n\n",
        "AI spend, June\nExported by finance\n\n" + CLEAN,
        "sep=;\nID;Date ;AGENT;Cost (USD)\na;02.06.2026;Café;1.234,50\n;;;\nb;30.06.2026;bot;-0,25\nTotal;;;1.234,25\n",
        'cost,note,agent,date,id\n"$1,234.50",x,Café,6/2/2026,a\n(0.25),,bot,6/30/2026,b\n',
        'id,date,agent,cost\na,2 Jun 2026,Café,1234.5\nid,date,agent,cost\nb,"June 30, 2026",bot,-2.5E-1\n'
        ',Grand total,,"$1,234.25"',
    ],
)
def test_a_file_as_people_save_it_books_the_same(books, content):
    assert books.load(content)["accepted"] == 2
    booked = [(entry["ts"], entry["agent"], entry["amount"]) for entry in books.chain("ledger")]
    assert booked == [("2026-06-02", "Café", "1234.5"), ("2026-06-30", "bot", "-0.25")]


@pytest.mark.parametrize("name", ["openai_cost.csv", "anthropic_cost.csv", "openrouter_activity.csv"])
def test_a_resaved_provider_file_is_all_duplicates_of_the_original(books, name):
    first = books.load(SAMPLES / name)
    header, *rows = csv.reader(io.StringIO((SAMPLES / name).read_text("utf-8"), newline=""))
    resaved = io.StringIO()
    csv.writer(resaved, delimiter=";").writerows(
        [
            ["My export"],
            [],
            [title.upper().replace("_", " ") for title in reversed(header)],
            *(row[::-1] for row in rows),
        ]
    )
    again = books.load(resaved.getvalue())
    assert (again["duplicates"], again["exact_total"]) == (first["accepted"], "0.00")


@pytest.mark.parametrize(
    ("content", "line", "column", "cause"),
    [
        (CLEAN + "c,2026-06-31,bot,1\n", 4, "date", "not a date"),
        (CLEAN + 'c,2026-06-03,"two\nlines",1\n\nd,2026-06-03,bot,abc\n', 7, "cost", "not an amount"),
        (CLEAN + "c,2026-06-03,bot,\n", 4, "cost", "empty"),
        (CLEAN + "c,,bot,1\n", 4, "date", "empty"),
        (CLEAN + "c,2026-06-03,bot,1,234.50\n", 4, "cost", "5 cells"),
        (CLEAN + "c,2026-06-03,12\n", 4, "cost", "3 cells"),
        (CLEAN + "1.23457E+15,2026-06-03,bot,1\n", 4, "id", "spreadsheet has rounded"),
        (CLEAN + f"c,2026-06-03,{'x' * 501},1\n", 4, "agent", "longer than 500"),
        (CLEAN.encode("cp1252"), 2, "agent", "encoding"),
        ("date,cost\n26-06-01,1\n", 2, "date", "choose the date order"),
        ('date,agent,cost\n2026-06-01,"a,1\n2026-06-02,b,2\n2026-06-03,c",3\n', 2, "agent", "stray quotation mark"),
        (CLEAN + ",,,99\n", 4, "date", "empty"),
        ("date,cost\n01/02/2026,1\n", 2, "date", "choose the date order"),
        ("date,cost\n01/02/2026,1\n13/02/2026,1\n02/13/2026,1\n", 2, "date", "choose the date order"),
        ("date;cost\n2026-06-01;1,234\n", 2, "cost", "Choose the decimal mark"),
        ("date;cost\n2026-06-01;1.234\n", 2, "cost", "Choose the decimal mark"),
        ("date,cost,currency\n2026-06-01,€5,USD\n", 2, "currency", "written in EUR"),
        ("date,cost,Cost\n2026-06-01,1,2\n", 1, "Cost", "cost column too"),
        ("usage_date_utc,model,token_type\n2026-06-01,x,output\n", 1, "cost_usd", "missing"),
    ],
)
def test_a_bad_row_refuses_the_file_by_line_column_and_cause(books, content, line, column, cause):
    with pytest.raises(InvalidInput, match=f'usage.csv: Line {line}, column "{column}": .*{cause}') as refusal:
        books.load(content)
    assert (refusal.value.details["line"], refusal.value.details["column"]) == (line, column)
    assert books.decisions() == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("when,how much\n2026-06-01,1\n", 'Line 1: no header .*"when", "how much"'),
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00\xff", "ZIP is damaged"),
        (CLEAN.encode("utf-16"), "encoding"),
        (CLEAN + 'c,2026-06-03,"open,1\nd,2026-06-03,bot,1\n', "Line 4: a quotation mark"),
        (b"%PDF-1.7", "This is a PDF"),
        (b"\x1f\x8b\x08\x00 cut short", "gzip data is damaged"),
        ('[{"date": "2026-06-01",\n "cost": 1,}]', "Line 2, column 12: this is not valid JSON"),
    ],
)
def test_a_file_that_is_not_a_known_table_is_refused_with_its_cause(books, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        books.load(content)


@pytest.mark.parametrize(
    ("content", "options", "day", "total"),
    [
        ("date,cost\n01/02/2026,1\n", {"date_order": "dmy"}, "2026-02-01", "1.00"),
        ("date,cost\n01/02/2026,1\n", {"date_order": "mdy"}, "2026-01-02", "1.00"),
        ("date,cost\n26-06-01,1\n", {"date_order": "ymd"}, "2026-06-01", "1.00"),
        ("date;cost\n2026-06-01;1,234\n", {"decimal_mark": "."}, "2026-06-01", "1234.00"),
        ("date;cost\n2026-06-01;1,234\n", {"decimal_mark": ","}, "2026-06-01", "1.234"),
        ("date;cost\n2026-06-01;1.234\n2026-06-01;0,5\n", {}, "2026-06-01", "1234.50"),
        ('date,cost\n2026-06-01,1.234\n2026-06-01,"0,5"\n', {}, "2026-06-01", "1234.50"),
        ("date,cost\n2026-06-01,1.234\n", {}, "2026-06-01", "1.234"),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}, "2026-06-02", "1234.25"),
    ],
)
def test_an_option_or_the_rest_of_the_column_settles_what_is_ambiguous(books, content, options, day, total):
    result = books.load(content, **options)
    assert (result["first_day"], result["exact_total"]) == (day, total)


def test_each_interface_words_the_option_that_settles_a_refusal(books):
    unsettled = "date,cost\n01/02/2026,1\n"
    assert "the date order (--date-order dmy, mdy or ymd)." in run("import", books.file(unsettled)).stderr
    error = books.api().post("/v1/imports", unsettled, "text/csv").json()["error"]
    assert error["message"].endswith("the date order (parameter date_order).")
    assert error["details"]["option"] == "date_order"


def test_what_was_passed_over_is_said(books):
    result = books.load("Title\ndate,cost,prompt\n2026-06-01,1,a secret\nTotal,1,\n")
    assert result["skipped_reasons"] == {"a totals row": 1}
    assert result["notes"] == ["1 line above the header passed over.", 'Columns not used: "prompt".']


def test_a_line_past_the_limit_is_refused(books, monkeypatch):
    monkeypatch.setattr(csv_grid, "MAX_ROW_CHARS", 100)
    with pytest.raises(InvalidInput, match="Line 4 is longer than 100"):
        books.load(CLEAN + "x" * 200)


def test_one_bad_file_keeps_the_others_out_too(books):
    files = [("good.csv", books.file(CLEAN)), ("bad.csv", books.file("date,cost\nsoon,1\n"))]
    with pytest.raises(InvalidInput, match=r"bad\.csv: Line 2"):
        import_files(books.tenant, COMMAND_LINE, files=files)
    assert books.balances() == {}
