"""Drivers: uploaded weights by month and segment value."""

import pytest

from tests.books import everything_stored, run, run_json
from tests.segments import open_departments, open_segment
from veritally.allocations.drivers import import_driver, weights
from veritally.core.errors import InvalidInput
from veritally.tenants.roles import COMMAND_LINE


def upload(books, text, name="headcount"):
    return import_driver(books.tenant, COMMAND_LINE, name=name, data=text.encode())


def used(books, month):
    return {pattern: nanos / 10**9 for pattern, nanos in weights(books.tenant, "headcount", month).items()}


def test_a_file_replaces_its_months_and_a_month_without_figures_uses_the_latest_before(books):
    open_departments(books)
    open_segment(books, "location", US="United States")
    upload(
        books,
        "Heads\nDepartment;Jun-26;Aug 2026;Sep 2026;Total\nEngineering;60;2,5;;62,5\nsales;25;0;;25\nTotal;85;2,5;;",
    )
    assert [used(books, f"2026-0{month}") for month in "5679"] == [
        {}, {"/ENG": 60, "/SALES": 25}, {"/ENG": 60, "/SALES": 25}, {"/ENG": 2.5},
    ]  # fmt: skip

    file = books.file("month,department,location,Seats\n2026-06,SUPPORT,US,40%\n2026-06,,US,60%\n")
    assert "replaces the figures for 2026-06" in run("driver", "import", "HeadCount", file).output
    assert (used(books, "2026-07"), used(books, "2026-08")) == ({"//US": 60, "/SUPPORT/US": 40}, {"/ENG": 2.5})
    decisions = books.decisions()
    assert run_json("driver", "import", "headcount", file)["replaced"] == []
    assert books.decisions() == decisions
    assert run_json("driver", "list") == {"drivers": [{"driver": "headcount", "months": ["2026-06", "2026-08"]}]}
    assert run_json("driver", "show", "headcount", "--month", "2026-12")["weights"] == [
        {"month": "2026-08", "segments": {"department": "ENG", "location": None}, "weight": "2.5"}
    ]
    assert books.verify()["valid"]


def test_a_bad_driver_is_refused_with_its_line_and_nothing_is_stored(books):
    open_departments(books)
    before, good = everything_stored(), "month,department,weight\n2026-06,ENG,1\n"
    for text, message in [
        (good + "2026-06,HR,1", 'Line 3, column "department": Department has no value "HR"'),
        (good + "2026-06,SALES,-1", 'Line 3, column "weight": "-1" is below zero'),
        (good + "2026-06,SALES,many", 'Line 3, column "weight": "many" is not an amount'),
        (good + "2026-06,SALES,", 'Line 3, column "weight": it is empty'),
        (good + "2026-06,,2", 'Line 3, column "department": it is empty'),
        (good + "Jun 2026,Engineering,2", "Line 3: ENG already has a weight for 2026-06, on line 2"),
        (good + "2026-07,ENG,0", "Line 3: every weight for 2026-07 is zero"),
        ("month,team,weight\n2026-06,ENG,1", 'Line 1: the header has no column "department"'),
        ("month,department,fte,seats\n2026-06,ENG,1,2", 'Line 1: "fte" and "seats" could each be the weight'),
        ("department,Jun,Jul\nENG,1,2", 'Line 1, column "Jun": its title has no year'),
    ]:
        with pytest.raises(InvalidInput, match=message):
            upload(books, text)
    assert everything_stored() == before
