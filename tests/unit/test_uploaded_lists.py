"""Small lists read alike however they were saved, or are refused with the line, the column and the cause."""

import io
import random
from datetime import date

import openpyxl
import pytest

from veritally.core.errors import InvalidInput, TooLarge
from veritally.formats.readers import lists

MONTH = ["month", "period"]
CLEAN = [("2026-09", "ENG", 1234_500_000_000), ("2026-09", "Total Rewards", 25 * 10**9)]


def read(data):
    listed = lists.read_list(data if isinstance(data, bytes) else data.encode(), MONTH, ["team"], ["cost"])
    return [(row.required(row.month, *MONTH), row.text("team"), row.amount("cost")[0]) for row in listed.rows]


def workbook(*rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    sheet = book.create_sheet("List")
    for row in rows:
        sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        "month,team,cost\n2026-09,ENG,1234.50\n202609,Total Rewards,25\n",
        "\ufeffCosts; by team\r\n\r\n MONTH ;Team;COST;\r\nSep 2026;ENG;1.234,50 €\r\n;;\r\nSep-26;Total Rewards;25\r\n"
        "Total;;1.259,50\r\nExported from the payroll system\r\n",
        "Period\tTeam\tCost\n1/9/2026\tENG\t1,234.50\n30/9/2026\tTotal Rewards\t25\n\t\t1259.5".encode("utf-16"),
        "cost|team|month\n1234.5|ENG|09/2026\ncost|team|month\n25|Total Rewards|46266\n",
        workbook(
            ["Costs"],
            [],
            ["Month", "Team", "Cost"],
            [date(2026, 9, 1), "ENG", 1234.5],
            ["Sept 2026", "Total Rewards", 25],
        ),
    ],
    ids=["clean", "german", "utf-16", "repeated header", "xlsx"],
)
def test_a_list_reads_the_same_however_it_was_saved(data):
    assert read(data) == CLEAN


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "The file is empty"),
        ("Title\nmonth,team\n2026-09,A", 'Line 2: the header has no column "cost". It has "month", "team"'),
        ("month,team,cost\n", "Line 1: there are no rows"),
        ("month,team,cost\n1/9/2026,A,1", 'Line 2, column "month": "1/9/2026" can be read in more than one order'),
        ("month,team,cost\nSep,A,1", "has no year"),
        ("month,team,cost\n,A,1", 'Line 2, column "month": it is empty'),
        ("month,team,cost\n2026-13,A,1", "is not a month"),
        ("month;team;cost\n2026-09;A;1,234", 'column "cost": "1,234" can be read in two ways'),
        ("month,team,cost\n2026-09,A,1,5", "Line 2: the row has 4 cells"),
        ("month,team,cost,Cost\n2026-09,A,1,5", "it is given twice"),
        (b"month,team,cost\n2026-09,B\xfcro,1", 'column "team": it is not text in UTF-8'),
        (b"%PDF-1.7", "not CSV or xlsx"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(data, message):
    with pytest.raises(InvalidInput, match=message):
        read(data)


def test_months_may_be_columns():
    listed = lists.read_list(b"Team,Sep-26,Oct 2026,Total\nENG,1,2,3\n", MONTH, ["team"], months_instead=[MONTH])
    assert listed.month_columns == {"2026-09": "Sep-26", "2026-10": "Oct 2026"}


def test_a_list_has_a_limit_of_rows(monkeypatch):
    monkeypatch.setattr(lists, "MAX_LIST_ROWS", 2)
    with pytest.raises(TooLarge, match="at most 2 rows"):
        read("month,team,cost\n" + "2026-09,A,1\n" * 3)


def test_a_damaged_list_is_read_or_refused_and_never_crashes():
    chance = random.Random(13)
    for _ in range(300):
        data = bytearray(b"Title\nmonth,team,cost\nSep 2026,ENG,1.50\n30/9/2026,OPS,2\nTotal,,3.50\n")
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.choice(b'",;\n\r\x00\xff-/ 09')
        try:
            rows = lists.read_list(bytes(data), MONTH).rows
            assert all(row.month(*MONTH) is None or len(row.month(*MONTH)) == 7 for row in rows)
        except InvalidInput as error:
            assert error.message.startswith(("Line ", "Th"))
