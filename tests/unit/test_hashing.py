"""The hash rules, and the columns that they cover."""

import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.specification import ADJUSTMENT_HASH, ENTRY_HASH
from veritally.chains.models import record_models
from veritally.core.hashing import (
    DECISION_FIELDS,
    GENESIS,
    RecordDigest,
    adjustment_body,
    decision_body,
    entry_body,
    link_hash,
)


def test_the_specifications_examples_hash_as_published():
    entry = entry_body(
        11,
        "2026-06-01",
        "llm",
        "gpt-4o",
        "research-agent",
        "burak@veritally.ai",
        "R&D",
        1250,
        "6000 · AI Services",
        True,
    )
    adjustment = adjustment_body("2026-06-20", "research-agent", 500, "6000 · AI Services", "6900 · Unallocated AI")
    assert (link_hash(GENESIS, entry), link_hash(GENESIS, adjustment)) == (ENTRY_HASH, ADJUSTMENT_HASH)


@pytest.mark.parametrize(("text", "data"), [("ÿ·", b"p|\xff\xb7"), ("Ā·", b"p|\xc4\x80\xc2\xb7")])
def test_one_wide_character_switches_the_whole_text_to_utf8(text, data):
    assert link_hash("p", text) == hashlib.sha256(data).hexdigest()


def test_a_decision_refuses_an_integer_that_javascript_would_round():
    with pytest.raises(ValueError, match="9007199254740992"):
        decision_body(dict.fromkeys(DECISION_FIELDS) | {"inputs": 2**53})


@given(
    st.lists(st.lists(st.none() | st.integers(-(2**53), 2**53) | st.text(), max_size=4), max_size=8), st.integers(0, 8)
)
def test_a_digest_is_of_compact_json_however_it_is_batched(rows, cut):
    digest = RecordDigest()
    digest.update(rows[:cut])
    digest.update(rows[cut:])
    text = json.dumps(rows, ensure_ascii=False, separators=(",", ":"))
    assert digest.hexdigest() == hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("model", record_models())
def test_every_stored_column_is_committed_or_worked_out_again(model):
    assert {field.name for field in model._meta.fields} == {"id", "tenant", *model.committed, *model.running}
