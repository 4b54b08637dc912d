"""Amounts follow the books' currency, and rounding stays trivial."""

import io
import random
from decimal import Decimal

import openpyxl
import pytest
from iso4217 import Currency

from adjustments.splits import parse_cents
from ledger.metering import unswept
from ledger.models import Entry
from ledger.posting import sweep_rounding
from tests.books import Books, call, everything_stored, run
from tests.pages import table_rows
from veritally.core.errors import InvalidInput
from veritally.core.money import decimals_of
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE


@pytest.mark.parametrize(
    ("text", "currency", "cents"),
    [
        ("$1,200", "USD", 120_000),
        ("1,200", "USD", 120_000),
        ("1,200.50 USD", "USD", 120_050),
        ("12,50", "USD", 1250),
        ("$5", "CAD", 500),
        ("1.200,50 €", "EUR", 120_050),
        ("¥1,200", "JPY", 120_000),
        ("1200.00", "JPY", 120_000),
        ("¥12.50", "CNY", 1250),
        ("€500", "USD", "is not in USD"),
        ("¥500", "USD", "is not in USD"),
        ("500 GBP", "USD", "is not in USD"),
        ("US$5", "CAD", "is not in CAD"),
        ("$5", "EUR", "is not in EUR"),
        ("1,200", "EUR", "two ways"),
        ("1.200", "EUR", "two ways"),
        ("12.50", "JPY", "JPY has none"),
    ],
)
def test_a_typed_amount_is_read_in_the_books_currency(text, currency, cents):
    if isinstance(cents, int):
        assert parse_cents(text, currency) == cents
    else:
        with pytest.raises(InvalidInput, match=cents):
            parse_cents(text, currency)


def test_the_currencies_without_decimals_are_those_of_iso_4217():
    assert {c.code for c in Currency if not decimals_of(c.code)} == {c.code for c in Currency if c.exponent == 0}


def test_no_command_takes_another_currencys_amount(books):
    books.send(call("1000", provider="openai"))
    stored, june = everything_stored(), ("--provider", "openai", "--month", "2026-06")
    for command in [
        ("invoice", "add", *june, "--number", "A", "--total", "€500"),
        ("accrue", *june, "--amount", "€250", "--to", "6000", "--reason", "x"),
        ("reclassify", "--from", "6900", "--to", "6000", "--amount", "£5", "--reason", "x"),
        ("reclassify", "--from", "6900", "--to", "6000=5 EUR", "--reason", "x"),
        ("budget", "set", "€10"),
        ("tenant", "set", "--approval-threshold", "€10"),
        ("price", "set", "m", "--input", "€1", "--output", "2", "--from", "2026-01-01"),
    ]:
        result = run(*command)
        assert (result.exit_code, "is not in USD" in result.output) == (1, True), result.output
    assert everything_stored() == stored
    assert run("tenant", "set", "--approval-threshold", "$1,000").exit_code == 0
    assert Books.existing("default").tenant.approval_threshold_cents == 100_000


def test_a_share_with_a_currency_is_never_a_percentage(books):
    books.send(call("1000"))
    typed = {
        "account": "6900",
        "scope": "{}",
        "step": "preview",
        "unit": "percent",
        "to": ["6000", "5100"],
        "share": ["$30", ""],
    }
    response = books.browser().post(f"{books.base}reclassify", typed)
    assert response.status_code == 400
    assert "is an amount, not a percentage" in response.text


def test_yen_is_posted_split_and_shown_whole(books):
    assert run("tenant", "set", "--currency", "JPY").exit_code == 0
    books = Books.existing("default")
    books.load("date,provider,gl,cost\n2026-06-01,openai,6000,1234.56\n")
    assert books.balances() == {"6000": "1235.00", "2000": "-1235.00"}
    books.reclassify("5100=50%", "6900=50%", source="6000")
    books.invoice("1,300")
    books.true_up()
    assert books.balances() == {"5100": "651.00", "6900": "649.00", "2000": "-1300.00"}
    assert "-1,300\n" in run("balances").output
    shown = [cell for row in table_rows(books.browser().get(f"{books.base}trial-balance")) for cell in row]
    assert "(1,300)" in shown
    sheet = openpyxl.load_workbook(io.BytesIO(books.export("xlsx")))["Trial balance"]
    assert {cell.number_format for cell in sheet[3] if cell.data_type in "nf" and cell.value} == {"#,##0_);(#,##0)"}
    assert books.verify()["valid"]


def test_hundredths_of_a_yen_that_are_on_the_books_stay_and_show(books):
    books.load("date,provider,gl,cost\n2026-06-01,openai,6000,1234.56\n")
    type(books.tenant).objects.update(currency="JPY")  # As the first release posted it.
    books = Books.existing("default")
    assert unswept(books.tenant) == []
    assert "1,234.56" in run("balances").output
    books.reclassify("5100=50%", "6900=50%", source="6000")
    assert books.balances() == {"5100": "617.28", "6900": "617.28", "2000": "-1234.56"}


def end_users(cost, count=1000, gl="6000"):
    return "".join(f"2026-06-01,openai,{gl},{gl}-{number},{cost}\n" for number in range(count))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (end_users("0.004") + "2026-06-01,openai,6000,,9.56\n", {"6000": "13.56", "2000": "-13.56"}),
        (end_users("0.006"), {"6000": "6.00", "2000": "-6.00"}),
        (end_users("0.004") + end_users("0.004", 200, "5100"), {"6000": "4.00", "6990": "0.80", "2000": "-4.80"}),
    ],
    ids=["short", "over", "one account under 1.00"],
)
def test_an_account_bears_its_own_rounding_from_one_unit(books, rows, expected):
    books.load("date,provider,gl,principal,cost\n" + rows)
    assert books.balances() == expected
    assert books.verify()["valid"]
    undo_import(books.tenant, COMMAND_LINE, seq=1, reason="Wrong")
    assert books.balances() == {}


@pytest.mark.parametrize("currency", ["USD", "JPY"])
def test_the_accounts_shares_do_not_depend_on_order_or_batching(database, currency):
    draw, scale = random.Random(7), 100 if currency == "JPY" else 1
    calls = [
        call(
            str(Decimal(draw.randint(1, 4) * scale) / 1000), principal=f"u{n}", gl=draw.choice(["6000"] * 3 + ["5100"])
        )
        for n in range(1200)
    ]
    whole, pieces = Books(currency=currency), Books(currency=currency)
    whole.send(*calls[:600])
    whole.send(*calls[600:])
    sweep_rounding(whole.tenant, COMMAND_LINE)
    draw.shuffle(calls)
    for start in range(0, len(calls), 300):
        pieces.send(*calls[start : start + 300])
        sweep_rounding(pieces.tenant, COMMAND_LINE)
    assert whole.balances() == pieces.balances()
    assert Entry.of(pieces.tenant).filter(source="rounding", account="6000").exists()
    assert unswept(pieces.tenant) == []
