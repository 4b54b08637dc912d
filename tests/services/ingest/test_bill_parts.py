"""One bill in several parts, in a ZIP or as Parquet."""

import csv
import io
import zipfile

import pyarrow
import pytest
from pyarrow import parquet

from tests.books import everything_stored, run, run_json
from tests.outside import SAMPLES
from veritally.formats.readers import parquet_grid

ONE, TWO = ((SAMPLES / "misread" / f"focus_part_{number}.csv").read_bytes() for number in (1, 2))
HEADER = "BilledCost,BillingCurrency,ChargePeriodStart,InvoiceIssuerName,ServiceName,ResourceId\n"


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def as_parquet(content):
    rows = [row | {"BilledCost": float(row["BilledCost"])} for row in csv.DictReader(content.decode().splitlines())]
    parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def bill(**costs):
    return HEADER + "".join(f"{cost},USD,2026-06-01,AWS,Amazon Bedrock,{name}\n" for name, cost in costs.items())


@pytest.mark.parametrize(
    "files",
    [
        [ONE, TWO],
        [TWO, ONE, ONE],
        [as_parquet(ONE), as_parquet(TWO)],
        [zipped({"a/x.csv": ONE, "a/y.parquet": as_parquet(TWO), "a/manifest.json": "{}"})],
    ],
    ids=range(4),
)
def test_parts_imported_together_are_one_bill_and_count_once(books, files):
    paths = list(map(books.file, files))
    assert (run_json("import", *paths)["exact_total"], len(run_json("imports", "list")["imports"])) == ("35.00", 1)
    assert run_json("import", *paths[::-1])["exact_total"] == "0.00"
    assert (books.balances()["6900"], books.held(), books.verify()["valid"]) == ("35.00", [], True)


def test_a_part_imported_alone_is_completed_by_the_whole(books):
    assert "one part of a bill" in run("import", books.file(ONE, "focus_part_1.csv")).stdout
    assert run_json("import", books.file(ONE), books.file(TWO))["exact_total"] == "25.00"


def test_two_exports_of_one_bill_are_not_its_parts(books):
    earlier, later = books.file(bill(a=1, b=2)), books.file(bill(a=1, b=3, c=4))
    assert run_json("import", earlier, later)["exact_total"] == "8.00"


def test_files_that_share_a_few_lines_are_asked_about(books):
    files = [books.file(bill(a=1, b=2, c=3)), books.file(bill(c=3, d=4, e=5))]
    answers = run_json("import", *files)["error"]["details"]["answers"]
    assert [answer["total"] for answer in answers] == ["18.00 USD", "15.00 USD"]
    assert run_json("import", *files, "--parts", "together")["exact_total"] == "18.00"


def test_a_zip_of_different_exports_books_each(books):
    packed = zipped({name: (SAMPLES / name).read_bytes() for name in ("openai_cost.csv", "anthropic_cost.csv")})
    result = books.api().post("/v1/imports?name=june.zip", packed, "application/zip").json()
    assert [(file["file"], file["posted_total"]) for file in result["files"]] == [
        ("june.zip/anthropic_cost.csv", "199.06"),
        ("june.zip/openai_cost.csv", "65.18"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: zipped({f"{number}.csv": "" for number in range(1001)}), "at most 1,000 files"),
        (lambda: zipped({"a.csv": bytes(80 << 20)}), "200 times its size"),
        (lambda: zipped({"a.csv": ONE, "b.csv": "date,cost\nsoon,1\n"}), "usage.csv/b.csv: Line 2"),
        (lambda: as_parquet(bill(a=1, b=2, c=3).encode()), "at most 2 rows"),
    ],
)
def test_past_a_limit_or_with_one_bad_member_nothing_is_stored(books, monkeypatch, content, cause):
    monkeypatch.setattr(parquet_grid, "MAX_ROWS", 2)
    before = everything_stored()
    assert cause in run("import", books.file(content())).stderr
    assert everything_stored() == before
