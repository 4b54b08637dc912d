"""A long CSV file or a live batch is read in runs, which must give just what the rows give one by one."""

import csv
import io
import random
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from veritally.core.errors import InvalidInput
from veritally.formats import generic
from veritally.formats.charges import ChargeColumns, Findings
from veritally.formats.columns import Conventions, SegmentNames
from veritally.formats.readers import csv_grid, table_source
from veritally.formats.readers.json_source import read_as_run, read_records
from veritally.formats.readers.opening import open_source

ODD = {
    "id": ["", " a b ", "N/A", "x+y", "é\x01", "1.2E+15", "x" * 3000, "Sum1"],
    "timestamp": ["2026-06-01", "2026-06-01T23:30:00-02:00", "2028-02-29T10:00:00Z", "2026-06-02T10:00:00.123456Z", ""],
    "cost": ["", "0", "-1.5", "1.234", "€2.50", " 3.10", "1,5", "0.0000000015", "x"],
    "provider": ["", "Azure OpenAI", " OpenAI "],
    "agent": ["", "Total", "summarizer", "two\nlines", 'a "b", c', "Grand total", "合計", "Razem"],
    "currency": ["EUR", "n/a", "$", "?"],
    "input_tokens": ["", "1,200", "n/a"],
    "tokens": ["", "many"],
    "department": ["", "NA", "ENG"],
    "reservation": ["r1"],
    "credit": ["0.25"],
}
CONVENTIONS = [
    Conventions(),
    Conventions(zone=ZoneInfo("America/New_York"), currency="EUR"),
    Conventions(units={"cost": "cents"}, constants={"agent": "any", "currency": "GBP"}),
    Conventions(mapping={"credit": "credit"}),
    Conventions(segments=[SegmentNames(("department", "Department"), lambda text: text == "ENG")]),
]


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(table_source, "SAMPLE_ROWS", 3)
    monkeypatch.setattr(csv_grid, "_CHARS_PER_RUN", 300)


def sheet(rng, conventions):
    titles = ["timestamp", "cost", *conventions.mapping.values()]
    titles += [title for title in ODD if title not in titles and rng.random() < (0.1 if title[0] == "r" else 0.6)]
    text, running = io.StringIO(), 0
    writer = csv.writer(text, quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer.writerow(titles)
    for n in range(60):
        cents = running if rng.random() < 0.01 else rng.randrange(1, 500)
        running += cents
        usual = {
            "id": f"call-{n:04}", "timestamp": f"2026-06-{n // 9 + 1:02}T02:00:{n:02}Z", "provider": "openai",
            "cost": f"{cents // 100}.{cents % 100:02}", "agent": f"bot {n % 3}", "input_tokens": str(n), "tokens": "7",
        }  # fmt: skip
        cells = [rng.choice(ODD[title]) if rng.random() < 0.02 else usual.get(title, "") for title in titles]
        if cents * 2 == running and rng.random() < 0.7:
            cells[2:] = [""] * len(cells[2:])
        writer.writerow(rng.choice([cells] * 200 + [[], cells[:-1], [*cells, ""]]))
    return text.getvalue()


def outcome(path, conventions):
    rows, runs = [], 0
    with open_source(path, conventions, None) as source:
        try:
            for read in source.rows_and_runs():
                runs += isinstance(read, ChargeColumns)
                rows += read.charges() if isinstance(read, ChargeColumns) else [read]
        except InvalidInput as error:
            rows.append(error.message)
        totals = source.totals
        sums = {currency: nanos for currency, nanos in totals.sums.items() if nanos}
        return (rows, source.findings.notes, source.sample, sums, totals.rows, totals.doubtful, totals.stated), runs


@pytest.mark.parametrize("conventions", CONVENTIONS)
def test_runs_give_what_rows_give(tmp_path, monkeypatch, conventions):
    rng, path, runs = random.Random(1), tmp_path / "usage.csv", 0
    for _ in range(60):
        path.write_text(sheet(rng, conventions), newline="")
        found, in_it = outcome(path, conventions)
        with monkeypatch.context() as by_row:
            by_row.setattr(table_source.TableSource, "_plain_run", lambda *_: None)
            by_row.setattr(table_source, "may_be_total", lambda *_: True)
            assert repr(found) == repr(outcome(path, conventions)[0])
        runs += in_it
    assert runs > 200


@pytest.mark.parametrize("conventions", [CONVENTIONS[0], CONVENTIONS[1], CONVENTIONS[4]])
def test_a_live_batch_read_as_a_run_gives_what_its_items_give(conventions):
    def refuse(number, error):
        raise AssertionError(f"item {number} cannot be read")

    rng, runs = random.Random(2), 0
    for _ in range(100):
        items = list(csv.DictReader(io.StringIO(sheet(rng, conventions), newline="")))[:20]
        items[7]["cost"] = rng.choice(["1.5", "1.5", Decimal("1E-7"), 3, "1.0\n2.0", None, [], True])
        items[9]["cost"] = rng.choice(["1.5"] * 3 + ["x"])
        as_run, by_item = Findings(), Findings()
        if run := read_as_run([{**item, "note": "x"} for item in items if None not in item], conventions, as_run):
            records = enumerate(({**item, "note": "x"} for item in items), 1)
            assert list(run.charges()) == list(read_records(generic.FORMAT, records, conventions, by_item, refuse))
            assert as_run.notes == by_item.notes != []
            runs += 1
    assert runs > 10


WORDS = "Total Totaal Sum Summe Suma Somme Gesamt Ergebnis Razem Celkem Toplam Yhteensä Σ 合計 总计 합계 Итого"


@pytest.mark.parametrize("below", [0, 20])
def test_a_rounded_total_is_known_however_far_down_it_is(tmp_path, below):
    path, calls = tmp_path / "usage.csv", [f"c{n},2026-09-30,openai,0.01137\n" for n in range(100 + below)]
    for label in ["", "Subtotal", "Zwischensumme", "小計", "小计", *WORDS.split()]:
        path.write_text("".join(["id,date,provider,cost\n", *calls[:100], f",2026-09-30,{label},1.14\n", *calls[100:]]))
        *_, doubtful, stated = outcome(path, Conventions())[0]
        assert [total.line for total in (stated if label else doubtful)] == [102], label


def test_rows_keep_their_lines_whatever_the_length_of_a_run(monkeypatch):
    text = b'h\na,b\n"two\r\nlines",c\n\nd,e\r"f\n\ng",h\ni,j'
    for chars in range(len(text)):
        monkeypatch.setattr(csv_grid, "_CHARS_PER_RUN", chars)
        assert list(csv_grid.CsvGrid(lambda: io.BytesIO(text), "utf-8", ",").rows(1)) == [
            (2, ["a", "b"]), (3, ["two\r\nlines", "c"]), (5, []), (6, ["d", "e"]), (7, ["f\n\ng", "h"]),
            (10, ["i", "j"]),
        ]  # fmt: skip
