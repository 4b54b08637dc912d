import hashlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.accounts import rename_account
from ledger.attribution import add_rule
from tests.books import Books, call
from tests.outside import check_chain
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
from veritally.policies.rules import Rule
from veritally.tenants.roles import COMMAND_LINE

ENTRY_HASH = "73f302527736debdc01b836ca9f65e85c0bb2f717d8b6b854374fee262f77530"
ADJUSTMENT_HASH = "841b7928d56fcdc18fb376339343cbf51feaa99cef829b11340e461ea3ade19e"
AWKWARD = [
    "é",
    "ÿ",
    "Ā",
    "研究",
    "🤖",
    '"',
    "\\",
    "\n",
    "\x00",
    "\x1f",
    "\x7f",
    "\x85",
    "\u2028",
    "\ud800",
    "Â·",
    "e\u0301",
]

texts = st.lists(st.sampled_from(AWKWARD) | st.characters(), min_size=1, max_size=5).map("".join)
costs = st.sampled_from(["5", "12.50", "-0.07", "100", "0.004", "-0.005", "999999999.99"]) | st.decimals(
    -10_000, 10_000, places=6
).map(str)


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


def test_a_real_reclassification_gives_the_specifications_adjustment(books):
    books.send(call("12.50", agent="research-agent"))
    books.reclassify("6000", amount="5", day="2026-06-20")
    assert books.chain("adjustments")[0]["hash"] == ADJUSTMENT_HASH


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


@pytest.mark.needs("node", "shared")
@settings(max_examples=12)
@given(st.lists(st.tuples(texts, texts, texts, costs), min_size=8, max_size=25), texts)
def test_the_outside_verifier_accepts_any_text_and_amount(database, calls, name):
    books = Books()
    rename_account(books.tenant, COMMAND_LINE, code="6000", name=f"a{name}z")
    add_rule(books.tenant, COMMAND_LINE, rule=Rule(f"a{name}z", "6000", {"agent": "*é*"}))
    books.send(call("7", agent=None), *(call(cost, agent=a, model=m, principal=p) for a, m, p, cost in calls[:4]))
    books.send(*(call(cost, agent=a, model=m, principal=p) for a, m, p, cost in calls[4:]))
    books.reclassify("6000")
    report = books.verify()
    assert report["valid"], report["problems"]
    for chain, found in (
        ("ledger", report),
        ("adjustments", report["adjustments"]),
        ("decisions", report["decisions"]),
    ):
        verdict = check_chain(chain, books.file(books.export(chain)))
        assert verdict == {"valid": True, "first_broken_seq": None, "entries_checked": found["entries_checked"]}
        assert verdict["entries_checked"] > 0


def test_text_is_stored_as_it_came_except_what_cannot_be(books):
    books.send(call("1", agent=" e\u0301\x00\ud800\n"))
    assert books.chain("ledger")[0]["agent"] == " e\u0301\ufffd\ufffd\n"
