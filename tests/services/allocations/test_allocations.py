"""Standing allocations, as month-end runs post them."""

import random
import shlex
from collections import Counter
from contextlib import suppress

from adjustments import services
from ledger.accounts import create_account
from ledger.attribution import add_rule
from tests.books import call, run, run_json
from tests.segments import open_departments
from veritally.allocations.steps import plan_steps
from veritally.closing.run import post_run
from veritally.core.errors import Refused
from veritally.core.money import cents_from_text
from veritally.policies.rules import Rule
from veritally.tenants.roles import COMMAND_LINE, Actor

JUNE = "2026-06"


def company(books, *allocations, required=False):
    open_departments(books, required=required)
    create_account(books.tenant, COMMAND_LINE, code="1710", name="Capitalised Software", type="asset")
    run("driver", "import", "heads", books.file("month,department,weight\n2026-06,ENG,3\n2026-06,SALES,1\n"))
    for words in allocations:
        added = run("allocation", "add", *shlex.split(words))
        assert added.exit_code == 0, added.output


def due(books, month=JUNE):
    return [move for step in plan_steps(books.tenant, month, []) for move in step.moves]


def notes(books, month=JUNE):
    return [step.note for step in plan_steps(books.tenant, month, [])]


def month_end(books, month=JUNE):
    """Gives the request's number, if there was anything to post."""
    posted = post_run(books.tenant, COMMAND_LINE, month=month)
    assert due(books, month) == []
    return posted.request.seq if hasattr(posted, "request") else None


def measure(books, *rows):
    for agent, coding in (("support", "5100/SUPPORT"), ("coder", "6000/ENG")):
        add_rule(books.tenant, COMMAND_LINE, rule=Rule(agent, coding, {"agent": agent}))
    lines = [f"2026-06-02,{provider},{agent},{cost}" for provider, agent, cost in rows]
    books.load("\n".join(["date,provider,agent,cost", *lines]), feed="gateway", measure=True)


def test_the_bill_is_split_as_the_gateway_measured_and_then_capitalised(books):
    company(
        books,
        "Gateway --from 6900 --by-feed Gateway",
        "Build --from 6000 --segment department=eng --provider OpenAI --to 1710=80%",
    )
    measure(books, ("openai", "support", 6000), ("openai", "coder", 4000))
    books.send(call("9700", agent="gateway"), call("5", provider="cursor", gl="6000/ENG"))
    first = month_end(books)
    assert books.codings() == {"5100/SUPPORT": "5820.00", "6000/ENG": "781.00", "1710/ENG": "3104.00"}

    books.send(call("100", agent="gateway"))
    month_end(books)
    assert books.codings() == {"5100/SUPPORT": "5880.00", "6000/ENG": "789.00", "1710/ENG": "3136.00"}
    books.reverse(first + 1)
    books.reverse(first)
    assert books.codings() == {"6900": "9800.00", "6000/ENG": "5.00"}
    month_end(books)
    assert books.codings() == {"5100/SUPPORT": "5880.00", "6000/ENG": "789.00", "1710/ENG": "3136.00"}
    assert books.verify()["valid"]


def test_what_cannot_be_split_stays_and_the_note_says_why(books):
    company(
        books,
        "Gateway --from 6900 --agent bot --by-feed gateway",
        "Heads --from 6900 --agent seat --driver heads --to 6000",
        "Half --from 6900 --agent half --to 5100=50% --to 6000/ENG",
        required=True,
    )
    measure(books, ("openai", "coder", 3), ("openai", "nobody", 1))
    books.send(
        call("100"), call("7", provider="anthropic"), call("8", agent="half"), call("9", "2026-05-01", agent="seat")
    )
    assert notes(books) == [
        "7.00 stays: the feed gateway measured nothing for anthropic in 2026-06, only for openai. "
        "25.00 stays: no rule gives an account to that share of what gateway measured for openai in 2026-06.",
        None,
        "4.00 stays: 5100 needs a value for Department.",
    ]
    assert notes(books, "2026-05")[1] == "9.00 stays: the driver heads has no figures for 2026-05 or before."
    month_end(books)
    assert books.codings() == {"6900": "45.00", "6000/ENG": "79.00"}

    run(
        "allocation",
        "add",
        "Routed",
        "--from",
        "6900",
        "--provider",
        "anthropic",
        "--by-feed",
        "gateway",
        "--whole-feed",
    )
    month_end(books)
    assert books.codings() == {"6900": "39.75", "6000/ENG": "84.25"}


def test_eighty_percent_stays_eighty_whatever_happens_between_runs(books):
    company(books, "Most --from 6000 --to /ENG=80%")
    books.send(call("100", gl="6000"))
    month_end(books)
    books.reclassify("5100", source="6000/ENG", amount="30")
    books.reclassify("6000/SALES", source="6000/-")
    books.reclassify("6000/-", source="5100/ENG", amount="10")
    run("allocation", "remove", "most")
    run("allocation", "add", "Most", "--from", "6000", "--to", "/ENG=80%")
    assert due(books) == []

    books.send(call("-20", gl="6000"), call("50", agent="other"))
    books.reclassify("6000", agent="other")
    month_end(books)
    assert books.codings() == {"6000": "16.00", "6000/ENG": "74.00", "6000/SALES": "20.00", "5100/ENG": "20.00"}


def test_an_allocation_takes_nothing_from_a_later_one_until_the_order_is_changed(books):
    company(books, "Build --from 6000/ENG --to 1710=50%", "Heads --from 6900 --driver heads --to 6000")
    books.send(call("100"), call("10", gl="6000/ENG"))
    month_end(books)
    assert books.codings() == {"6000/ENG": "80.00", "6000/SALES": "25.00", "1710/ENG": "5.00"}
    assert [each["name"] for each in run_json("allocation", "move", "heads", 1)["allocations"]] == ["Heads", "Build"]
    month_end(books)
    assert books.codings() == {"6000/ENG": "42.50", "6000/SALES": "25.00", "1710/ENG": "42.50"}


def test_spend_that_arrives_while_a_run_waits_is_left_for_the_next(books):
    company(books, "Most --from 6000 --to 1710=80%")
    books.send(call("100", gl="6000"))
    books.require_approval()
    ann, bob = (Actor.on_page(f"{name}@example.com", "approver") for name in ("ann", "bob"))
    waiting = post_run(books.tenant, ann, month=JUNE).request.seq
    books.send(call("10", gl="6000"))
    services.approve(books.tenant, bob, request=waiting)
    assert [move.amount_cents for move in due(books)] == [800]


def test_a_true_up_of_allocated_spend_is_not_allocated_again_and_late_usage_is(books):
    company(books, "Heads --from 6900 --driver heads --to 6000", "Build --from 6000/ENG --to 1710=80%")
    books.send(call("100"))
    month_end(books)
    books.invoice("110")
    books.true_up()
    assert due(books) == []
    assert books.codings() == {"6000/ENG": "16.50", "6000/SALES": "27.50", "1710/ENG": "66.00"}

    books.close()
    run("allocation", "add", "New", "--from", "6000/SALES", "--to", "5100")
    books.send(call("40", provider="anthropic"))
    assert {(move.month, move.ts) for move in due(books, "2026-07")} == {(JUNE, "2026-07-31")}
    month_end(books, "2026-07")
    assert books.codings() == {"6000/ENG": "22.50", "6000/SALES": "27.50", "5100/SALES": "10.00", "1710/ENG": "90.00"}


def test_any_mix_of_charges_refunds_runs_and_reversals_ends_as_one_run_would(books):
    company(
        books,
        "Half --from 6900 --to 6000=50%",
        "Heads --from 6000 --driver heads",
        "Build --from 6000/ENG --to 1710=80%",
        "Back --from 1710 --to 6900=50%",
    )
    chance, total, standing = random.Random(13), 0, []
    for _ in range(40):
        total += (amount := 8 * chance.choice([chance.randint(1, 50), -chance.randint(1, 40)]))
        books.send(call(str(amount), agent=chance.choice("ab")))
        if chance.random() < 0.5 and (request := month_end(books)):
            standing.append(request)
        if standing and chance.random() < 0.2:
            with suppress(Refused):
                books.reverse(standing.pop(chance.choice([-1, 0])))
    month_end(books)
    found = Counter({coding: cents_from_text(text) for coding, text in books.codings().items()})
    thousandths = {"6900": 500, "6000/SALES": 125, "6000/ENG": 75, "1710/ENG": 150, "6900/ENG": 150}
    assert total
    assert found == {coding: total * share // 10 for coding, share in thousandths.items()}


def test_a_bad_allocation_is_refused(books):
    company(books, "Kept --from 6900 --to 6000")
    for words, message in [
        ("kept --from 6900 --to 5100", "already an allocation"),
        ("A --from 6900", "Say where the spend goes"),
        ("A --from /ENG --to 6000", "Name the account"),
        ("A --from 6900 --to 6000=70% --to 5100=40%", "add up to 110%"),
        ("A --from 6900 --to 6000=100% --to 5100", "leaves nothing"),
        ("A --from 6900 --to 1400", "not an expense account"),
        ("A --from 6900 --to 6000/HR", 'no value "HR"'),
        ("A --from 6900 --driver seats", 'no driver "seats"'),
        ("A --from 6900 --driver heads --to 6000=50%", "no percentage"),
        ("A --from 6900 --driver heads --by-feed gateway", "no target and no driver"),
        ("A --from 6900 --to 6000 --first-month 2026-07 --last-month 2026-06", "before its first"),
    ]:
        refused = run("allocation", "add", *shlex.split(words))
        assert (refused.exit_code, message in refused.output) == (1, True), refused.output
    assert len(run_json("allocation", "list")["allocations"]) == 1
