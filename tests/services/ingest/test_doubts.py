"""A table of unknown origin gives the right figure or a question, and a harmless one no question at all."""

import os
import pty
import shlex
from datetime import date

import pytest

from tests.books import Books, run, run_json
from tests.outside import SAMPLES, start
from tests.tables import ROWS, with_column, workbook
from veritally.core.errors import InvalidInput

MISREAD = SAMPLES / "misread"
PLAIN = "date,provider,cost\n" + ROWS
OWN_COLUMNS = {
    "date": "Booked on", "cost": "Spent", "provider": "Vendor", "model": "Engine", "input_tokens": "Tokens in",
    "output_tokens": "Tokens out",
}  # fmt: skip


def asked(books, content, **options):
    with pytest.raises(InvalidInput) as refusal:
        books.load(content, **options)
    assert refusal.value.code == "question", refusal.value.message
    return refusal.value.details


JUNE = [["date", "cost"], [date(2026, 6, 1), 10]]
IN_CENTS = (
    "date,model,input_tokens,output_tokens,cost\n2026-06-01,gpt-4o,1000000,0,250\n2026-06-02,gpt-4o,0,200000,200\n"
)
THREE = PLAIN + "2026-06-03,openai,50\n"
ROLLED_UP = "date,provider,model,cost\n" + "".join(
    f"2026-06-01,{row}\n" for row in ("a,ALL,30", "a,x,10", "a,y,20", "b,ALL,11", "b,x,5", "b,z,6")
)
DOUBTFUL = [
    (with_column("Net amount", 90, 180), "cost_column", ["300.00 USD", "270.00 USD"]),
    (with_column("cost_in_major", 1, 2), "cost_column", ["300.00 USD", "3.00 USD"]),
    (with_column("Amount after discount", 100, 150), "cost_column", ["300.00 USD", "250.00 USD"]),
    (with_column("Cost (EUR)", 90, 180), "cost_column", ["300.00 USD", "540.00 USD"]),
    (with_column("Paid in", "EUR", "$"), "currency", ["300.00 USD", "400.00 USD"]),
    (with_column("Billing currency", "usd", "€"), "currency", ["300.00 USD", "500.00 USD"]),
    ("date,Cost (USD),currency\n2026-06-01,100,EUR\n", "currency", ["200.00 USD", "100.00 USD"]),
    ("All amounts in euros\n" + PLAIN, "currency", ["300.00 USD", "600.00 USD"]),
    (PLAIN + "\nFigures are in EUR\n", "currency", ["300.00 USD", "600.00 USD"]),
    (
        workbook(S=[["date", "cost", "currency"], [date(2026, 6, 1), (100, "#,##0.00 [$€-407]"), "USD"]]),
        "currency",
        ["100.00 USD", "200.00 USD"],
    ),
    ("Spend in cents\n" + PLAIN, "unit", ["300.00 USD", "3.00 USD"]),
    ("AI spend ($000)\n" + PLAIN, "unit", ["300.00 USD", "300,000.00 USD"]),
    (with_column("unit", "cents", "cents"), "unit", ["300.00 USD", "3.00 USD"]),
    (PLAIN + "Total,,3.00\n", "unit", ["300.00 USD", "3.00 USD"]),
    (IN_CENTS, "unit", ["450.00 USD", "4.50 USD"]),
    (PLAIN + "2026-06-30,Total June,310\n", "total_rows", ["610.00 USD", "300.00 USD"]),
    (PLAIN + "2026-06-30,Subtotal,35\n", "total_rows", ["335.00 USD", "300.00 USD"]),
    (PLAIN + "2026-06-30,,300\n", "total_rows", ["600.00 USD", "300.00 USD"]),
    (PLAIN + "2026-06-30,All vendors,300\n", "total_rows", ["600.00 USD", "300.00 USD"]),
    ("date,provider,cost\n2026-06-01,Total,300\n" + ROWS, "total_rows", ["600.00 USD", "300.00 USD"]),
    (THREE + "2026-06-30,Overall,350\n", "total_rows", ["700.00 USD", "350.00 USD"]),
    (THREE + "2026-06-30,Closing balance,900\n", "total_rows", ["1,250.00 USD", "350.00 USD"]),
    (THREE + "Total,,350\n2026-06-30,Average,116\n", "total_rows", ["466.00 USD", "350.00 USD"]),
    (PLAIN + "Summary by vendor\n" + ROWS, "total_rows", ["600.00 USD", "300.00 USD"]),
    (ROLLED_UP, "total_rows", ["82.00 USD", "41.00 USD"]),
    (PLAIN + "2026-06-03,Total Rewards,300\n", "total_rows", ["600.00 USD", "300.00 USD"]),
    (with_column("Scenario", "Actual", "Budget"), "kinds_of_row", ["300.00 USD", "100.00 USD"]),
    (with_column("Type", "Credit note", "Invoice"), "kinds_of_row", ["300.00 USD", "100.00 USD"]),
    (PLAIN + ",mistral,7\n,cohere,4\n", "empty_dates", ["311.00 USD", "300.00 USD"]),
    (with_column("currency", "EUR", ""), "currency", ["400.00 USD", "600.00 USD"]),
    ('{"currency": "EUR", "data": [{"date": "2026-06-01", "cost": 5}]}', "currency", ["5.00 USD", "10.00 USD"]),
    (with_column("ProductCode", "AmazonBedrock", "AmazonEC2"), "services", ["300.00 USD", "100.00 USD"]),
    (with_column("Service", "Bedrock", "EC2"), "services", ["300.00 USD", "100.00 USD"]),
    ("date,provider,cost\n2026-06-01,OpenAI,100\n2026-06-01,Slack,50\n", "services", ["150.00 USD", "100.00 USD"]),
    ("id,date,cost\n7,2026-06-01,100\n7,2026-06-01,250\nTotal,,350\n", "ids", ["250.00 USD", "350.00 USD"]),
    (PLAIN + "Total,,350\n", "stated_total", ["300.00 USD"]),
    ("Total: 350.00\n" + PLAIN, "stated_total", ["300.00 USD"]),
    (workbook(June=JUNE, July=[["When", "Charge"], [date(2026, 7, 1), 20]]), "sheet", ["10.00 USD", "20.00 USD"]),
    (workbook(June=JUNE, July=[JUNE[0], [date(2026, 7, 1), 20]]), "sheet", ["30.00 USD", "10.00 USD", "20.00 USD"]),
]


@pytest.mark.parametrize(("content", "question", "totals"), DOUBTFUL, ids=range(len(DOUBTFUL)))
def test_a_sign_brings_a_question_and_each_answer_books_the_total_that_it_showed(books, content, question, totals):
    books.term("rate", "2026-01-01", currency="EUR", rate="2")
    found, path = asked(books, content), books.file(content)
    assert (found["question"], [answer["total"] for answer in found["answers"]]) == (question, totals)
    assert books.balances() == {}
    printed = run("import", path).stderr.splitlines()
    flags = [shlex.split(line) for line in printed if line.startswith("     --")]
    for typed, answer in zip(flags, found["answers"], strict=True):
        assert run_json("import", path, *typed, "--dry-run")["exact_total"] == answer["totals"]["USD"]


@pytest.mark.parametrize(
    "content",
    [
        *(
            with_column(title, 40, 70)
            for title in (
                "Budget", "list_price", "Gross amount", "unit_cost", "tax", "input_cost", "total_tokens", "Cost center",
                "quantity", "Total time", "latency_ms", "Amount (EUR)", "saved_cost", "Previous month spend",
            )
        ),
        with_column("Amount", "100.00", "200.00"),
        with_column("Team", "CAD", "ALL"),
        with_column("paid", 1, 0),
        with_column("Invoice total", 300, 300),
        with_column("customer_currency", "EUR", "GBP"),
        with_column("MeterCategory", "LLM", "LLM"),
        "Euro Logistics Ltd\nTotal last month,310\n" + PLAIN,
        "date,model,cost\n2026-06-01,total,75\n2026-06-02,total,75\n2026-06-03,total,150\n",
        with_column("Region", "EU", "US"),
        with_column("Paid in", "USD", "usd"),
        with_column("service", "checkout", "search-api"),
        with_column("Service", "Amazon Bedrock", "Azure OpenAI"),
        with_column("Comment", "total refund asked for", "sum of two keys"),
        "date,provider,cost,original_amount,original_currency\n2026-06-01,mistral,300,270,EUR\n",
        "date,agent,cost\n2026-06-01,bot,250\n2026-06-01,bot,40\n2026-06-02,Total Energies,10\n",
        "date,cost\n2026-06-01,100\n2026-06-02,50\n2026-06-03,150\n",
        "date,model,input_tokens,cost\n2026-06-01,gpt-4o,120000000,300\n",
        "date,model,input_tokens,cost\n2026-06-01,gpt-4o,1000,300\n",
        "AI spend, June 2026\nPrepared by Finance\nTotal: 300.00\n\n" + PLAIN + "Total,,300\n\nSource: the invoices\n",
        "date,provider,cost\nTotal,,300\n" + ROWS,
        "date,provider,cost\nEurope,,\n2026-06-01,a,100\nEurope total,,100\nAmericas,,\n2026-06-02,b,200\n,,300\n",
        "date,cost,input_tokens\n2026-06-01,300,5\nTotal,,999\n",
        workbook(Spend=[JUNE[0], [date(2026, 6, 1), (300, '"$"#,##0.00')]], Notes=[["Name", "Role"], ["a", "b"]]),
        workbook(Spend=[JUNE[0], [date(2026, 6, 1), 300]], Pivot=[["Month", "Sum of cost"], ["2026-06", 300]]),
    ],
    ids=lambda content: None if isinstance(content, str) else "workbook",
)  # fmt: skip
def test_a_harmless_table_books_with_no_question(books, content):
    assert books.load(content)["exact_total"] == "300.00"


def test_an_answer_is_remembered_for_the_header_and_the_result_says_so(books):
    books.load(IN_CENTS, units={"cost": "cents"})
    later = books.load("date,model,input_tokens,output_tokens,cost\n2026-07-01,ours,1,1,500\n")
    assert (later["exact_total"], "with cost in cents" in later["notes"][0]) == ("5.00", True)
    assert books.load(IN_CENTS.replace("-06-", "-08-"), units={"cost": "ones"})["exact_total"] == "450.00"
    assert books.load("date,cost\n2026-09-01,500\n")["exact_total"] == "500.00"


def test_an_answer_outlasts_a_script_that_gives_its_mapping_each_time(books):
    sheet, mapping = "Day,Amount,Paid in\n2026-06-01,100,EUR\n", {"date": "Day", "cost": "Amount"}
    asked(books, sheet, mapping=mapping)
    books.load(sheet, mapping=mapping | {"currency": "Paid in"})
    assert books.load(sheet.replace("-06-", "-07-"), mapping=mapping)["held_reasons"] == {"no exchange rate": 1}


def test_a_currency_from_a_title_is_not_carried_to_a_file_without_that_title(books):
    books.load("In EUR\n" + PLAIN, constants={"currency": "EUR"})
    assert books.load("In EUR\n" + PLAIN.replace("-06-", "-07-"))["held"] == 2
    assert asked(books, PLAIN.replace("-06-", "-08-"))["question"] == "currency"


def test_a_dollar_format_in_other_books_is_asked_about(database):
    sheet = workbook(S=[JUNE[0], [date(2026, 6, 1), (100, '"$"#,##0.00')]])
    assert [answer["total"] for answer in asked(Books(currency="EUR"), sheet)["answers"]] == [
        "100.00 EUR",
        "100.00 USD",
    ]


@pytest.mark.parametrize(
    ("shown", "currency"),
    [
        ("#,##0.00\\ [$EUR]", "EUR"), ('0.00" CHF"', "CHF"), ("[$£-809]#,##0.00", "GBP"), ("[$$-1009]#,##0.00", "CAD"),
        ("[$KRW]\\ #,##0", "KRW"), ("#,##0.00\\ [$kr-41D]", "SEK"),
        ('_-* #,##0.00\\ "€"_-;\\-* #,##0.00\\ "€"_-', "EUR"),
    ],
)  # fmt: skip
def test_a_cells_format_gives_its_currency(books, shown, currency):
    books.load(workbook(S=[JUNE[0], [date(2026, 6, 1), (100, shown)], [date(2026, 6, 1), (5, "[$-409]0.00_€")]]))
    assert ([row.currency for row in books.held()], books.balances()["6900"]) == ([currency], "5.00")


@pytest.mark.parametrize(
    "name", ["own_currency_in_format", "own_dated_total", "own_total_with_currency", "own_footnote"]
)
def test_peoples_own_workbooks_come_to_their_total(books, name):
    books.term("rate", "2026-01-01", currency="EUR", rate="1.085")
    books.term("price", "2026-01-01", model="acme-9", input="2", output="8")
    options = {"mapping": OWN_COLUMNS}
    if name == "own_dated_total":
        found = asked(books, MISREAD / f"{name}.xlsx", **options)
        assert [answer["total"] for answer in found["answers"]] == ["2,763.82 USD", "1,386.66 USD"]
        options["total_rows"] = "skip"
    assert books.load(MISREAD / f"{name}.xlsx", **options)["posted_total"] == "1386.66"


def test_a_currency_column_with_a_short_title_is_read(books):
    books.term("rate", "2026-01-01", currency="EUR", rate="1.085")
    assert books.load(MISREAD / "own_unread_currency.csv")["exact_total"] == "158.50"


def test_a_sign_far_down_a_long_file_is_found(books):
    rows = "".join(f"2026-06-01,bot,{number % 7 + 1},USD\n" for number in range(2500))
    assert asked(books, f"date,agent,cost,Paid in\n{rows}2026-06-02,bot,1,EUR\n")["question"] == "currency"
    assert asked(books, f"date,agent,cost,Paid in\n{rows}2026-06-30,Total June,10500,\n")["question"] == "total_rows"


def test_the_api_gives_a_question_with_the_parameters_of_each_answer(books):
    api, sheet = books.api(), with_column("Net amount", 90, 180)
    refusal = api.post("/v1/imports", sheet, "text/csv")
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (400, "question")
    answer = dict(refusal.json()["error"]["details"]["answers"][1]["options"])
    assert api.post("/v1/imports", sheet, "text/csv", query_params=answer).json()["posted_total"] == "270.00"


def test_at_a_terminal_a_question_is_answered_on_the_spot(books):
    keyboard, terminal = pty.openpty()
    process = start("import", books.file(with_column("Net amount", 90, 180)), stdin=terminal, stderr=terminal)
    os.write(keyboard, b"2\n")
    printed, _ = process.communicate()
    shown = os.read(keyboard, 10_000).decode()
    os.close(keyboard)
    os.close(terminal)
    assert ('2. "Net amount": 270.00 USD' in shown, "Posted 270.00 USD" in printed) == (True, True)
