"""A pull has no person, so under strict it holds what would need two."""

from adjustments.requests import find_request
from tests.books import call, run, run_json
from tests.outside import SAMPLES
from tests.strictness import PREP, approve, be_strict, expenses
from veritally.ingest.overlap.choices import Choice
from veritally.pulls.models import Pull


def test_a_pull_holds_a_credit_and_goes_on(books, provider):
    be_strict(books)
    provider.pages[1] = provider.pages[1].replace(b"3.004455375", b"-3")
    assert run_json("pull", "run", "openai")["held_reasons"] == {"needs approval": 1}
    decisions = books.decisions()
    run("pull", "run", "openai")
    assert (books.decisions(), Pull.all_tenants.get().state, len(books.held())) == (decisions, Pull.State.FINE, 1)


def gateway_day(books):
    day = books.load(SAMPLES / "openai_cost.csv", dry_run=True)["first_day"]
    return call("100", day, provider="openai", gl="5100")


def test_a_pull_told_to_replace_waits_as_that_persons_request(books, provider):
    books.send(gateway_day(books), feed="log")
    be_strict(books)
    assert "--as EMAIL" in run("pull", "run", "openai", "--overlap", "replace").output
    request = run_json("pull", "run", "openai", "--overlap", "replace", *PREP)["request"]
    assert (find_request(books.tenant, request).request.person, expenses(books)) == (PREP[1], {"5100": "100.00"})
    approve(books, request)
    assert "5100" not in expenses(books)


def test_a_pull_holds_what_a_remembered_choice_would_replace(books, provider):
    sent = gateway_day(books)
    books.send(sent, feed="log")
    books.load(f"date,provider,cost\n{sent['date']},openai,0.01\n", feed="openai", overlap=Choice.POST)
    run("feeds", "choose", "openai", "log", "replace")
    run("imports", "undo", 1, "--reason", "Only the choice is wanted")
    be_strict(books)
    result, held = run_json("pull", "run", "openai"), books.held()
    assert result["held"] == len(held) > 0
    assert expenses(books)["5100"] == "100.00"
    approve(books, run_json("held", "accept", *(row.seq for row in held), "--reason", "The bill", *PREP)["request"])
    assert ("5100" in expenses(books), books.balances()["2000"]) == (False, "-65.18")
