"""A rule does what its maker saw."""

import itertools

import pytest

from adjustments import services
from tests.books import call, everything_stored, run, run_json
from tests.interfaces.test_pages import start_from_queue, submit
from tests.pages import form_data, parsed, table_rows
from veritally.core.errors import Refused
from veritally.core.patterns import matches
from veritally.policies.coverage import covers, overlap
from veritally.policies.rules import current_rules

JULY = "2026-07-01"
MOVE = ("reclassify", "--reason", "moved", "--rule", "moved")
ADDING = ".//*[@name='where']"


@pytest.fixture(autouse=True)
def two_rules(books):
    run("account", "create", "6200", "Sales")
    run("rule", "add", "sales", "--account", "6200", "--agent", "sales-*")
    run("rule", "add", "support", "--account", "5100", "--agent", "support")


def names(books):
    return [rule.name for rule in current_rules(books.tenant)]


def previewed(response):
    return " ".join(parsed(response).xpath("//*[@data-rule-preview]")[0].text_content().split())


def test_moving_a_whole_account_makes_a_rule_for_that_account_alone_until_it_is_reversed(books):
    books.send(call("10", agent="sales-bot"))
    assert (
        'Rule 1 of 3. moved: spend with agent "sales-*" goes to 6000'
        in run(*MOVE, "--from", "6200", "--to", "6000").output
    )
    books.send(
        call("100", JULY, agent="support"), call("300", JULY, agent="stranger"), call("1", JULY, agent="sales-eu")
    )
    assert books.balances() == {"2000": "-411.00", "5100": "100.00", "6000": "11.00", "6900": "300.00"}
    assert 'removes the rule "moved"' in run("request", "reverse", "1", "--reason", "No").output
    assert (names(books), run_json("verify")["valid"]) == (["sales", "support"], True)
    assert [rule["name"] for rule in run_json("policy", "3")["rules"]] == ["moved", "sales", "support"]


def test_a_rule_by_model_leaves_other_accounts_spend_and_is_previewed_first(books):
    books.send(call("20", agent="sales-bot"), call("500", agent="support"))
    browser, before = books.browser("preparer"), everything_stored()
    [rule] = run_json(*MOVE, "--from", "6200", "--to", "6000", "--model", "gpt-4o", "--dry-run")["rule_preview"][
        "rules"
    ]
    assert (rule["place"], rule["takes"], rule["match"]) == (1, "20.00", {"agent": "sales-*", "model": "gpt-4o"})
    assert rule["taken_from"] == [{"place": 2, "name": "sales", "account": "6200", "amount": "20.00"}]
    assert everything_stored() == before
    form = start_from_queue(books, browser, None, "account=6200&model=gpt-4o")
    preview = submit(books, browser, form, step="preview", to=["6000"], reason="moved", make_rule="on")
    assert "rule 1 of 3" in previewed(preview)
    assert 'taken 20.00 USD. 20.00 from rule 2, "sales" (6200)' in previewed(preview)
    submit(books, browser, preview, step="submit")
    books.send(call("100", JULY, agent="support"), call("1", JULY, agent="sales-bot"))
    assert books.balances() == {"2000": "-621.00", "5100": "600.00", "6000": "21.00"}


def test_each_rule_that_gives_the_account_is_narrowed_in_its_own_place(books):
    run("rule", "add", "ann", "--account", "6200", "--principal", "ann")
    books.send(call("1", agent="sales-bot"))
    books.reclassify("6000", source="6200", model="gpt-4o", rule_name="moved")
    assert names(books) == ["moved", "sales", "support", "moved", "ann"]
    books.send(
        call("2", principal="ann"), call("4", agent="support", principal="ann"), call("8", principal="ann", model="x")
    )
    assert books.balances() == {"2000": "-15.00", "5100": "4.00", "6000": "3.00", "6200": "8.00"}


def test_the_command_names_the_rule_that_shadows_a_new_one(books):
    books.send(call("5", agent="support"))
    adding = ("rule", "add", "dup", "--account", "6000", "--agent", "support")
    said = run(*adding, "--dry-run").output
    assert 'shadowed by rule 2, "support" (5100)' in said
    assert '5.00 is matched first by rule 2, "support"' in said
    assert 'It shadows rule 3, "support"' in run(*adding, "--place", "1", "--dry-run").output
    assert names(books) == ["sales", "support"]
    assert run_json(*adding)["rule_preview"]["rules"][0]["shadowed_by"]["name"] == "support"


def test_the_page_adds_only_the_rule_that_it_previewed_and_names_what_shadows_it(books):
    books.send(call("10", agent="sales-bot"))
    browser, address = books.browser(), books.base + "rules"

    def send(page, action, **typed):
        return browser.post(address, form_data(page, ADDING, action=action, **typed))

    unseen = send(browser.get(address), "add", name="eu", account="6000", agent="sales-eu")
    assert 'shadowed by rule 1, "sales" (6200)' in previewed(unseen)
    changed = send(unseen, "add", agent="sales-bot")
    assert '10.00 is matched first by rule 1, "sales"' in previewed(changed)
    first = send(changed, "preview", where="first")
    assert '10.00 from rule 2, "sales"' in previewed(first)
    run("rule", "move", "2", "1")
    outdated = send(first, "add")
    assert (outdated.status_code, "Policy version: 2 became 3" in outdated.text) == (409, True)
    assert names(books) == ["support", "sales"]
    send(outdated, "add")
    assert names(books) == ["eu", "support", "sales"]


def test_a_rows_own_account_is_no_match_and_a_shadowed_rule_is_refused(books):
    books.send(call("70", agent="support", gl="6000"), call("1", agent="lab", gl="6000"))
    assert [row[3] for row in table_rows(books.browser().get(books.base + "rules"))] == ["0.00"] * 3
    before = everything_stored()
    for agent, cause in (("support", 'shadowed by the rule "support"'), ("lab", "would take nothing from 6000")):
        refused = run(*MOVE, "--from", "6000", "--to", "6200", "--agent", agent)
        assert (refused.exit_code, cause in refused.output) == (1, True)
    assert everything_stored() == before
    assert "No rule is needed" in run(*MOVE, "--from", "6000", "--to", "5100", "--agent", "support").output
    assert (names(books), books.balances()["5100"]) == (["sales", "support"], "70.00")


def test_a_waiting_request_is_stopped_only_by_a_change_to_what_its_rule_takes(books):
    books.send(call("1", agent="a"), call("2", agent="b", model="x"))
    books.require_approval(threshold_cents=1000)
    maker, checker = books.member("preparer").actor, books.member("approver").actor
    books.reclassify("6000", by=maker, agent="a", rule_name="by agent")
    books.reclassify("6000", by=maker, model="x", rule_name="by model")
    assert "would be rule 3 of 3" in previewed(books.browser().get(books.base + "requests/1"))
    run("rule", "remove", "2")
    services.approve(books.tenant, checker, request=1)
    with pytest.raises(Refused, match="would take other spend"):
        services.approve(books.tenant, checker, request=2)
    assert (books.reverse(1, by=maker).status, names(books)) == ("pending", ["sales", "by agent"])
    services.approve(books.tenant, checker, request=3)
    assert names(books) == ["sales"]


def test_a_reclassifications_rule_is_bound_to_the_rules_that_its_preview_showed(books):
    books.send(call("1"))
    browser = books.browser()
    form = start_from_queue(books, browser, None, "model=gpt-4o")
    preview = submit(books, browser, form, step="preview", to=["6000"], reason="moved", make_rule="on")
    run("rule", "remove", "2")
    outdated = submit(books, browser, preview, step="submit")
    assert (outdated.status_code, names(books), "6000" in books.balances()) == (409, ["sales"], False)
    submit(books, browser, outdated, step="submit")
    assert names(books) == ["sales", "moved"]


def test_a_move_and_a_rename_are_bound_to_what_the_page_showed(books):
    browser = books.browser()
    move = form_data(browser.get(books.base + "rules"), ".//*[@name='place'][@value='1']", action="remove")
    rename = form_data(browser.get(books.base + "accounts"), ".//*[@value='6200']", action="rename", name="Mine")
    run("rule", "move", "2", "1")
    run("account", "rename", "6200", "Theirs")
    before = books.decisions()
    assert "Policy version: 2 became 3" in browser.post(books.base + "rules", move).text
    assert "Sales became Theirs" in browser.post(books.base + "accounts", rename).text
    assert books.decisions() == before


def test_what_patterns_cover_and_share_agrees_with_what_they_match():
    def words(letters, longest):
        return ["".join(word) for size in range(longest + 1) for word in itertools.product(letters, repeat=size)]

    texts = words("abc", 5)
    matched = {pattern: {text for text in texts if matches(pattern, text)} for pattern in words("ab*", 3)}
    for one, other in itertools.product(matched, repeat=2):
        assert covers({"agent": one}, {"agent": other}) == (matched[one] >= matched[other]), (one, other)
        assert overlap({"agent": one}, {"agent": other}) == bool(matched[one] & matched[other]), (one, other)
