import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.accounts import rename_account
from ledger.attribution import add_rule
from tests.books import Books, call
from tests.outside import check_chain
from tests.specification import ADJUSTMENT_HASH
from veritally.policies.rules import Rule
from veritally.tenants.roles import COMMAND_LINE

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


def test_a_real_reclassification_gives_the_specifications_adjustment(books):
    books.send(call("12.50", agent="research-agent"))
    books.reclassify("6000", amount="5", day="2026-06-20")
    assert books.chain("adjustments")[0]["hash"] == ADJUSTMENT_HASH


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
