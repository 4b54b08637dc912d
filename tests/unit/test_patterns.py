"""The patterns that rules match with."""

from hypothesis import given
from hypothesis import strategies as st

from veritally.core.patterns import literal
from veritally.policies.rules import Rule


@given(st.text("a*?[]\\!-^\n", max_size=6), st.text("a*?[]\\!-^\n", max_size=6))
def test_a_literal_pattern_matches_just_its_own_text(text, other):
    assert Rule("r", "6000", {"agent": literal(text)}).matches({"agent": other}) == (text == other)
    assert Rule("r", "6000", {"agent": literal(text)}).matches({"agent": text})
