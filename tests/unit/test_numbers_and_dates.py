from datetime import datetime
from decimal import Decimal
from itertools import product
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from veritally.core.money import nanos_text
from veritally.formats.charges import Findings
from veritally.formats.columns import CellError, Columns, Conventions
from veritally.formats.dates import parse_moment
from veritally.formats.numbers import parse_amount, parse_count


def ambiguous():
    raise ValueError("ambiguous")


@pytest.mark.parametrize(
    ("text", "amount", "currency"),
    [
        ("12.5", "12.50", None), ("12,5", "12.50", None), (".5", "0.50", None), ("0,125", "0.125", None),
        ("1,234.50", "1234.50", None), ("1.234,50", "1234.50", None), ("1\xa0234,50", "1234.50", None),
        ("1'234.50", "1234.50", None), ("1,234,567", "1234567.00", None), ("1234,567", "1234.567", None),
        ("(12.50)", "-12.50", None), ("12.50-", "-12.50", None), ("−12.50", "-12.50", None), ("+3", "3.00", None),
        ("5.9e-05", "0.000059", None), ("1,5E+2", "150.00", None), ("0E-6176", "0.00", None),
        ("１２.５", "12.50", None),
        ("$1,234.50", "1234.50", "$"), ("-$5", "-5.00", "$"), ("($5.00)", "-5.00", "$"), ("$ (5.00)", "-5.00", "$"),
        ("12,50 €", "12.50", "EUR"), ("usd 3", "3.00", "USD"), ("US$3", "3.00", "USD"),
    ],
)  # fmt: skip
def test_an_amount_is_read_as_its_writer_meant(text, amount, currency):
    nanos, found = parse_amount(text, None, ambiguous)
    assert (nanos_text(nanos), found) == (amount, currency)


@pytest.mark.parametrize(
    "text",
    [
        "NaN",
        "Infinity",
        "n/a",
        "#REF!",
        "about 5",
        "1,23,4",
        "1.2.3",
        "--5",
        "(-5)",
        "5%",
        "1$2",
        "1_000",
        "2²",
        "-",
        "1e9",
        "1e99999",
        "12 50",
    ],
)
def test_what_is_not_an_amount_is_refused(text):
    with pytest.raises(ValueError, match=r"not an amount|too large"):
        parse_amount(text, None, ambiguous)


@pytest.mark.parametrize("text", ["1,234", "1.234", "$12,500"])
def test_an_amount_with_two_readings_is_never_guessed(text):
    with pytest.raises(ValueError, match="ambiguous"):
        parse_amount(text, None, ambiguous)


@given(st.decimals(-(10**8), 10**8, places=4), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_grouped_amount_reads_back(amount, marks):
    text = f"{amount:,}".translate(str.maketrans(",.", marks))
    assert Decimal(parse_amount(text, None, ambiguous)[0]).scaleb(-9) == amount


@pytest.mark.parametrize("text", ["27062", "27,062", "27.062", "27 062", "27062.0", "2.7062E+4"])
def test_a_count_is_whole_however_it_is_grouped(text):
    assert parse_count(text) == 27062


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2026-06-30", "2026-06-30T00:00"), ("2026-6-3", "2026-06-03T00:00"), ("2026/06/03", "2026-06-03T00:00"),
        ("30/06/2026", "2026-06-30T00:00"), ("6/30/26 2:05 PM", "2026-06-30T14:05"), ("30.06.2026", "2026-06-30T00:00"),
        ("5/5/2026", "2026-05-05T00:00"), ("3 Jun 2026", "2026-06-03T00:00"), ("June 3, 2026", "2026-06-03T00:00"),
        ("03-Jun-26", "2026-06-03T00:00"), ("2026-06-30 23:30:00 UTC", "2026-06-30T23:30Z"),
        ("2026-06-30 23:30 UTC+2", "2026-06-30T23:30+02:00"), ("2026-06-30t23:30:00z", "2026-06-30T23:30Z"),
        ("1782862200", "2026-06-30T23:30Z"), ("1782862200500", "2026-06-30T23:30:00.5Z"),
    ],
)  # fmt: skip
def test_a_date_is_read_as_its_writer_meant(text, moment):
    assert parse_moment(text, None, ambiguous) == datetime.fromisoformat(moment)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2026", "ambiguous"), ("2026-02-30", "not a date"), ("2026-13-01", "not a date"),
        ("June 2026", "not a date"),
        ("2026-06", "not a date"), ("4617", "not a date"), ("Monday", "not a date"), ("1999-12-31", "between 2000"),
        ("2026-06-30 10:00 EST", "time zone EST"), ("31/31/2026", "no month 31"),
    ],
)  # fmt: skip
def test_a_date_that_is_unclear_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_moment(text, None, ambiguous)


@given(st.text("0123456789-/.,:+ ()$eETZJunPM", max_size=24) | st.text(max_size=12))
def test_no_text_crashes_a_parser(text):
    for parse in (parse_amount, parse_moment):
        try:
            assert parse(text, None, ambiguous) is not None
        except ValueError as error:
            assert str(error).startswith(("is ", "has ", "ambiguous"))


def test_the_quick_way_to_read_an_instant_agrees_with_the_slow_on_every_day_and_impossible_one():
    quick, slow = (
        Columns(["t"], Conventions(zone=ZoneInfo(zone)), Findings()).instant("t") for zone in ("UTC", "Etc/UTC")
    )

    def outcome(read, text):
        try:
            return read([text])
        except CellError:
            return None

    for year, month, day in product((1999, 2024, 2026), range(14), range(33)):
        for time in ("23:59:59Z", "00:00:00.9999999Z", "24:00:00Z"):
            text = f"{year}-{month:02}-{day:02}T{time}"
            assert outcome(quick, text) == outcome(slow, text), text
