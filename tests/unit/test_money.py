from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from veritally.core.money import apportion, cents_as_js, cents_text, nanos_text, round_to_cents, to_nanos

amounts = st.integers(-(10**17), 10**17)


@given(amounts | st.integers(-500, 500).map(lambda halves: halves * 5_000_000))
def test_rounding_is_half_away_from_zero(nanos):
    assert round_to_cents(nanos) == Decimal(nanos).scaleb(-7).quantize(1, ROUND_HALF_UP)


@given(amounts)
def test_text_keeps_every_digit(number):
    assert to_nanos(Decimal(nanos_text(number))) == number
    assert Decimal(cents_text(number)) == Decimal(cents_as_js(number)) == Decimal(number).scaleb(-2)


@pytest.mark.parametrize(("cents", "text"), [(500, "5"), (1250, "12.5"), (-7, "-0.07"), (0, "0"), (10000, "100")])
def test_amounts_are_written_as_javascript_writes_them(cents, text):
    assert cents_as_js(cents) == text


@pytest.mark.parametrize(
    ("text", "nanos"),
    [
        ("0E-6176", 0),
        ("0.0000000005", 1),
        ("-0.0000000005", -1),
        ("0.000000000499999999999999999999999999999999999", 0),
    ],
)
def test_digits_past_a_billionth_are_rounded_once(text, nanos):
    assert to_nanos(Decimal(text)) == nanos


@given(st.integers(-(10**9), 10**9), st.lists(st.integers(-(10**6), 10**6), min_size=1, max_size=12))
def test_a_split_adds_up_and_each_part_is_within_a_cent_of_its_share(total, weights):
    assume(sum(weights))
    parts = apportion(total, weights)
    assert sum(parts) == total
    assert all(abs(part - Fraction(total * w, sum(weights))) < 1 for part, w in zip(parts, weights, strict=True))
    assert apportion(-total, weights) == [-part for part in parts]
