"""Reading anyone's sheet through a mapping, and refusing with the cause what no mapping can read."""

import json
from datetime import date

import pytest

from tests.books import counts, run, run_json
from tests.outside import SAMPLES
from tests.tables import workbook

SEATS = "Day,Vendor,Team,Seats,Rate\n2026-06-01,Cursor,R&D,3,19.99\n2026-06-02,Cursor,Sales EU,2.5,40\n"
PER_SEAT = {"map": ["date=Day", "provider=Vendor", "price=Rate", "quantity=Seats"]}


@pytest.mark.parametrize(
    ("content", "options", "booked"),
    [
        (SEATS, PER_SEAT, {("cursor", "2026-06"): "159.97"}),
        (SEATS, PER_SEAT | {"only": ["team=r&d"]}, {("cursor", "2026-06"): "59.97"}),
        (SEATS + "Total,,,5.5,\n", PER_SEAT | {"without": ["Team=Sales*"]}, {("cursor", "2026-06"): "59.97"}),
        (SEATS + "soon,Cursor,,1,1\n", PER_SEAT | {"skip_line": ["2,4"]}, {("cursor", "2026-06"): "100.00"}),
        (
            "Item,Amount\nChat,1250\nTotal,1250\n",
            {"map": ["cost=Amount"], "set": ["provider=Mistral", "currency=€"], "month": "2026-05",
             "unit": ["cost=cents"]},
            {("mistral", "2026-05"): "25.00"},
        ),
        ("date,Cost (cents)\n2026-06-01,1250\n", {"map": ["cost=Cost (cents)"]}, {("unknown", "2026-06"): "12.50"}),
        (
            "date,provider,model,kIn\n2026-06-01,openai,gpt-4o,1500.5\n",
            {"map": ["input_tokens=kIn"], "unit": ["tokens=thousands"]},
            {("openai", "2026-06"): "3.75"},
        ),
        (
            "Period,provider,cost\nJun 2026,a,1\n07/2026,a,2\n",
            {"map": ["month=Period"]},
            {("a", "2026-06"): "1.00", ("a", "2026-07"): "2.00"},
        ),
        (
            "AI spend, June 2026\nprovider,May-26,Jun-26,Jan-99,Total\na,1,2,9,12\nb,-,4,,4\nTotal,1,6,9,16\n",
            {"month_columns": True},
            {("a", "2026-05"): "1.00", ("a", "2026-06"): "2.00", ("b", "2026-06"): "4.00"},
        ),
        (
            "provider,Dec,Jan\na,1,2\n",
            {"month_columns": True, "month": "2025-12"},
            {("a", "2025-12"): "1.00", ("a", "2026-01"): "2.00"},
        ),
        (
            workbook(S=[["Vendor", date(2026, 5, 1), date(2026, 6, 1)], ["a", 1, (2, "0 [$EUR]")]]),
            {"month_columns": True, "map": ["provider=Vendor"]},
            {("a", "2026-05"): "1.00", ("a", "2026-06"): "4.00"},
        ),
        (
            "date,provider,service,cost\n2026-06-01,aws,Bedrock,10\n2026-06-01,aws,EC2,90\n",
            {"exclude_service": ["EC2"]},
            {("aws", "2026-06"): "10.00"},
        ),
        (
            "date,Debit,Credit\n2026-06-01,100,\n2026-06-02,,20\n",
            {"map": ["cost=Debit", "credit=Credit"]},
            {("unknown", "2026-06"): "80.00"},
        ),
        (
            "provider;Mär 2026;Apr-26*;mai 2026 (MTD)\na;1;2;4\n",
            {"month_columns": True},
            {("a", "2026-03"): "1.00", ("a", "2026-04"): "2.00", ("a", "2026-05"): "4.00"},
        ),
        (
            workbook(A=[["Day", "Amount"], ["2026-01-01", 1]], B=[["Day", "Amount"], ["2026-02-01", 2]]),
            {"sheet": "*", "map": ["date=Day", "cost=Amount"]},
            {("unknown", "2026-01"): "1.00", ("unknown", "2026-02"): "2.00"},
        ),
    ],
    ids=range(15),
)  # fmt: skip
def test_the_command_and_the_api_take_the_same_mapping(books, content, options, booked):
    books.term("rate", "2025-01-01", currency="EUR", rate="2")
    flags = [
        f"--{name.replace('_', '-')}" + f"={value}" * (value is not True)
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
    ]
    previewed = run_json("import", books.file(content), *flags, "--dry-run")
    query = {name: "|".join(values) if isinstance(values, list) else values for name, values in options.items()}
    sent = books.api().post("/v1/imports", content, "text/csv", query_params=query | {"expect": previewed["preview"]})
    assert (sent.status_code, books.provider_months()) == (200, booked)


def test_a_month_and_the_lines_left_out_are_not_remembered(books):
    books.load("Vendor,Amount\na,1\nb,2\n", mapping={"cost": "Amount"}, month="2026-05", skip_lines=[2])
    later = books.file("Vendor,Amount\na,10\nb,20\n")
    assert "give the month (--month YYYY-MM)" in run("import", later).stderr
    assert run_json("import", later, "--month", "2026-06")["exact_total"] == "30.00"


def test_a_remembered_filter_is_named_and_can_be_dropped(books):
    books.load("date,Team,cost\n2026-06-01,a,1\n2026-06-01,b,2\n", only=[["Team", "a"]])
    later = "date,Team,cost\n2026-07-01,a,10\n2026-07-01,b,20\n"
    assert "only rows where Team is a" in books.load(later, dry_run=True)["notes"][0]
    assert books.load(later, afresh=True)["exact_total"] == "30.00"
    assert books.load(later.replace("-07-", "-08-"))["exact_total"] == "30.00"


WIDE = "Team,Owner,Project,Region,Vendor,Product,Plan,Seats,Day,Amount\na,b,c,d,e,f,g,1,2026-06-01,10\n"
NESTED = json.dumps({"report": {"lines": [{"Day": "2026-06-01", "Amount": 10}]}})
HEADLESS = "2026-06-01,openai,10\n2026-06-02,openai,20\n"


@pytest.mark.parametrize(
    ("content", "flags", "cause", "suggests_map"),
    [
        (WIDE, [], '"Seats", "Day", "Amount"', True),
        (NESTED, [], 'nested, under "report.lines"', False),
        (NESTED, ["--map", "date=Day", "--map", "cost=Amount"], 'nested, under "report.lines"', False),
        ("Vendor,Amount\nopenai,10\n", [], "It has no date", False),
        ("Vendor,Jan 2026,Feb 2026\nopenai,10,20\n", [], "--month-columns", False),
        ("Vendor,Jan 2026,Fbe 2026,Mar 2026\na,1,2,3\n", ["--month-columns"], '"Fbe 2026": it stands among', False),
        (HEADLESS, [], "no header", False),
        (HEADLESS, ["--map", "date=2026-06-01", "--map", "cost=10"], "no header", False),
        (WIDE, ["--map", "date=Day", "--map", "cost=Amont"], 'no column "Amont"', True),
    ],
)
def test_an_unknown_table_is_refused_with_its_own_cause(books, content, flags, cause, suggests_map):
    refusal = run("import", books.file(content), *flags).stderr
    assert (cause in refusal, "--map" in refusal, books.balances()) == (True, suggests_map, {}), refusal


@pytest.mark.parametrize(
    "flags",
    [
        ["--exclude-service", "*"], ["--include-service", "nothing"], ["--sheet", "Nope"], ["--map", "agent=nosuch"],
        ["--set", "currency=EUR"], ["--unit", "cost=cents"], ["--month", "2026-01"], ["--only", "Team=a"],
        ["--skip-line", "999"], ["--month-columns"],
    ],
)  # fmt: skip
def test_an_option_that_cannot_apply_refuses_the_file(books, flags):
    assert (run("import", SAMPLES / "openai_cost.csv", *flags).exit_code, books.balances()) == (1, {})


def test_an_option_needs_to_bear_on_only_one_of_several_files(books):
    files = (SAMPLES / "focus_1.0.csv", books.file("date,cost\n2026-06-01,1\n"))
    result = run_json("import", *files, "--exclude-service", "*", "--date", "2026-06-01")
    assert (result["exact_total"], "day that was given is not used" in result["notes"][0]) == ("1.00", True)


def test_symbols_are_currencies_and_not_applicable_is_an_empty_cell(books):
    books.load(
        "date,provider,cost,currency\n2026-06-01,a,10,USD\n2026-06-02,a,20,$\n2026-06-02,a,1,€\n2026-06-02,a,1,£\n"
    )
    assert (books.balances()["6900"], [row.currency for row in books.held()]) == ("30.00", ["EUR", "GBP"])
    for nothing in ("n/a", "-"):
        rows = f"2026-07-01,openai,gpt-4o,10,{nothing},\n2026-07-02,openai,gpt-4o,{nothing},1000000,0\n"
        result = books.load("date,provider,model,cost,input_tokens,output_tokens\n" + rows, dry_run=True)
        assert (result["exact_total"], result["estimated_total"]) == ("12.50", "2.50")


def test_a_generic_tables_tokens_come_from_the_shared_table_of_kinds(books):
    header, start = "date,provider,model,input_tokens,cacheReadTokens,quantum_tokens\n", "2026-06-01,openai,gpt-4o"
    result = books.load(f"{header}{start},1000000,400000,\n{start},10,0,5000\n")
    assert (result["exact_total"], result["held"], '"quantum_tokens"' in " ".join(result["notes"])) == ("2.00", 1, True)


def test_each_sheet_of_a_workbook_is_a_file_of_its_own(books):
    book = workbook(June=[["Day", "Amount"], [date(2026, 6, 1), 10]], July=[["When", "Charge"], [date(2026, 7, 1), 20]])
    june, july = {"date": "Day", "cost": "Amount"}, {"date": "When", "cost": "Charge"}
    assert 'Only the sheet "June" is read, not "July".' in books.load(book, mapping=june)["notes"]
    books.load(book, mapping=july)
    assert counts(books.load(book, mapping=june)) == counts(books.load(book, sheet="july")) == {"duplicates": 1}
    assert books.balances()["6900"] == "30.00"


def test_every_bad_row_is_named_at_once_and_can_be_left_out(books):
    path = books.file("date,cost\n2026-06-01,1\nsoon,2\n2026-06-02,two\n2026-06-03,4\n")
    assert (
        "1 more row cannot be read, on line 4. Correct them, or leave them out (--skip-line N)"
        in run("import", path).stderr
    )
    result = run_json("import", path, "--skip-line", "3-4")
    assert (result["exact_total"], result["skipped_reasons"]) == ("5.00", {"a row that was left out": 2})


@pytest.mark.parametrize("stump", ["c", "c,2026-06-0", "c;2026-06-03;12", "c,2026-06-03,n/a", "a charge,,12"])
def test_a_damaged_row_is_not_taken_for_a_note(books, stump):
    assert "Line 3" in run("import", books.file(f"id,date,cost\na,2026-06-01,1\n{stump}")).stderr
