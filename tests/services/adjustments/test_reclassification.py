import random
from collections import Counter
from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest

from adjustments.position_balances import Selection, position_balances
from tests.books import call
from veritally.core.errors import InvalidInput, Refused
from veritally.policies.rules import current_rules
from veritally.tenants.models import Tenant


@pytest.mark.parametrize(
    ("targets", "amount", "after"),
    [
        (["6000"], None, {"6000": "100.00"}),
        (["6000=60%", "5100=40%"], None, {"6000": "60.00", "5100": "40.00"}),
        (["6000=12.5%", "5100"], "80", {"6000": "10.00", "5100": "70.00", "6900": "20.00"}),
        (["6000=12.50", "5100=7.50"], None, {"6000": "12.50", "5100": "7.50", "6900": "80.00"}),
        (["6000=12.50", "5100"], None, {"6000": "12.50", "5100": "87.50"}),
        (
            ["6000=33%", "5100=33%", "6990=34%"],
            "0.10",
            {"6000": "0.03", "5100": "0.03", "6990": "0.04", "6900": "99.90"},
        ),
    ],
)
def test_a_split_moves_exactly_what_was_asked(books, targets, amount, after):
    books.send(call("33.33", agent="a"), call("33.33", agent="b"), call("33.34", "2026-07-01", agent="b"))
    books.reclassify(*targets, amount=amount)
    assert books.balances() == after | {"2000": "-100.00"}
    assert books.verify()["valid"]


@pytest.mark.parametrize(
    ("targets", "terms", "cause"),
    [
        (["6000=60%", "5100=30%"], {}, "add up to 90%"),
        (["6000=60%", "5100=5"], {}, "not by both"),
        (["6000", "5100"], {}, "percentage or an amount"),
        (["6000=5", "5100=4"], {"amount": "10"}, "add up to 9.00"),
        (["6000=5", "5100=-4"], {}, "sign"),
        (["6000=50%", "6000=50%"], {}, "once"),
        (["6000"], {"amount": "0.005"}, "whole number of cents"),
        (["6000"], {"amount": "0"}, "zero"),
        (["6900"], {}, "already"),
        (["2000"], {}, "not an expense account"),
        (["7777"], {}, "no account"),
        (["6000"], {"amount": "10.01"}, "10.00 remains"),
        (["6000"], {"amount": "-1"}, "10.00 remains"),
        (["6000"], {"agent": "nobody"}, "Nothing remains"),
        (["6000"], {"day": "2026-05-31"}, "before 2026-06-01"),
        (["6000=50%", "5100"], {"rule_name": "Both"}, "cannot become a rule"),
    ],
)
def test_a_request_that_does_not_add_up_is_refused_and_changes_nothing(books, targets, terms, cause):
    books.send(call("10"))
    with pytest.raises((InvalidInput, Refused), match=cause):
        books.reclassify(*targets, **terms)
    assert books.decisions() == 2


def test_there_is_one_adjustment_per_agent_month_and_target(books, monkeypatch):
    monkeypatch.setattr(Tenant, "today", lambda self: date(2026, 7, 10))
    books.send(
        call("6", agent="a"),
        call("4", agent="a", model="o3"),
        call("20", "2026-07-02", agent="a"),
        call("30", "2026-07-11", agent=None),
    )
    assert books.reclassify("6000=60%", "5100=40%").approval == "self-approved"
    assert [(row["ts"], row["agent"], row["amount"]) for row in books.chain("adjustments")] == [
        ("2026-06-30", "a", 6), ("2026-06-30", "a", 4), ("2026-07-11", None, 18), ("2026-07-11", None, 12),
        ("2026-07-10", "a", 12), ("2026-07-10", "a", 8),
    ]  # fmt: skip
    assert books.balances(model="o3") == {"2000": "-4.00", "6000": "2.40", "5100": "1.60"}


def test_selections_that_overlap_cannot_move_the_same_spend_twice(books):
    books.send(call("10", agent="a", model="x"), call("5", agent="a", model="y"), call("1", agent="b", model="x"))
    books.reclassify("6000", agent="a")
    with pytest.raises(Refused, match=r"1\.00 remains"):
        books.reclassify("5100", model="x", amount="2")


def test_a_refund_after_reclassifying_leaves_a_negative_that_can_follow_it(books):
    books.send(call("10"))
    books.reclassify("6000")
    books.send(call("-4", "2026-06-02"))
    assert [holding.cents for holding in position_balances(books.tenant, Selection("6900"))] == [-400]
    books.reclassify("6000")
    assert books.balances() == {"2000": "-6.00", "6000": "6.00"}


def test_a_reversal_works_once_and_not_while_the_spend_has_moved_on(books):
    books.send(call("10"))
    books.reclassify("6000")
    books.reclassify("5100", source="6000", amount="1")
    with pytest.raises(Refused, match="Request 2 has since moved"):
        books.reverse(1)
    books.reverse(2)
    books.reverse(1)
    assert books.balances() == {"2000": "-10.00", "6900": "10.00"}
    for request, cause in ((1, "is reversed"), (4, "itself a reversal")):
        with pytest.raises(Refused, match=cause):
            books.reverse(request)


def test_repeating_a_key_posts_once_and_other_content_is_a_named_error(books):
    books.send(call("10"))
    assert [books.reclassify("6000", amount="1", key="k").request.seq for _ in range(2)] == [1, 1]
    with pytest.raises(Refused, match="used for request 1"):
        books.reclassify("6000", amount="2", key="k")
    assert books.balances()["6000"] == "1.00"


def test_a_request_can_also_make_a_rule_for_exactly_that_spend(books):
    books.send(call("10", agent="a*"))
    books.reclassify("6000", agent="a*", rule_name="Stars")
    books.send(call("1", agent="a*"), call("2", agent="ab"))
    assert books.balances() == {"2000": "-13.00", "6000": "11.00", "6900": "2.00"}
    books.reclassify("5100", source="6000", agent="a*", rule_name="Corrected")
    assert [rule.name for rule in current_rules(books.tenant)] == ["Corrected", "Stars"]


@pytest.mark.parametrize("seed", range(4))
def test_any_run_of_requests_keeps_every_position_whole_and_on_its_own_side_of_zero(books, seed):
    rng, accounts = random.Random(seed), ["6900", "6000", "5100"]
    spend = {(agent, model): Decimal(rng.randint(-300, 2000)) / 100 for agent in "abc" for model in "xy"}
    books.send(*(call(str(cost), agent=agent, model=model) for (agent, model), cost in spend.items()))
    for _ in range(50):
        source, one, other = rng.sample(accounts, 3)
        scope = rng.choice([{}, {"agent": rng.choice("abc")}, {"model": rng.choice("xy")}])
        with suppress(Refused, InvalidInput):
            if rng.random() < 0.25 and (made := books.decisions() - 2):
                books.reverse(rng.randint(1, made))
            else:
                books.reclassify(
                    f"{one}={rng.randint(1, 99)}%",
                    other,
                    source=source,
                    amount=rng.choice([None, "0.07", "3"]),
                    **scope,
                )
        found = Counter()
        for holding in (
            holding for account in accounts for holding in position_balances(books.tenant, Selection(account))
        ):
            assert holding.cents * spend[holding.agent, holding.model] > 0
            found[holding.agent, holding.model] += Decimal(holding.cents) / 100
        assert found == Counter(spend)
    assert books.decisions() > 12
    assert books.verify()["valid"]


def test_a_date_after_today_is_refused_unless_the_spend_itself_is_that_late(books, monkeypatch):
    monkeypatch.setattr(Tenant, "today", lambda tenant: date(2026, 7, 10))
    books.send(call("10", agent="past"), call("10", "2026-09-05", agent="ahead"))
    with pytest.raises(Refused, match="cannot be after today, 2026-07-10"):
        books.reclassify("6000", agent="past", day="2026-07-11")
    with pytest.raises(Refused, match="cannot be after 2026-09-05"):
        books.reclassify("6000", agent="ahead", day="2026-09-06")
    books.reclassify("6000", agent="past", day="2026-07-10")
    books.reclassify("6000", agent="ahead", day="2026-09-05")
    assert [row["ts"] for row in books.chain("adjustments")] == ["2026-07-10", "2026-09-05"]
