"""Asking the gate, reserving and settling, and people's rulings. The clock starts at noon on 15 June 2026."""

import io
import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from ledger.attribution import add_rule
from tests.books import Books, at_once, call, run, run_json, sql
from tests.outside import http, serving
from tests.pages import figure, form_data, parsed, table_rows
from veritally.core.errors import Forbidden, Refused
from veritally.gate import policy, services
from veritally.gate.answers import answer_states
from veritally.gate.budgets import month_against_budget
from veritally.gate.calls import parse_call
from veritally.gate.models import Answer, Ruling
from veritally.ingest.live import record_litellm_events
from veritally.policies.rules import Rule, current_version
from veritally.tenants.roles import COMMAND_LINE

TODAY = "2026-06-15"
ASKED = {"agent": "bot", "model": "gpt-4o", "estimate": "1"}


class Gate:
    def __init__(self, books):
        self.books, self.api, self.now = books, books.api("ingest"), datetime(2026, 6, 15, 12, tzinfo=UTC)

    def wait(self, **time):
        self.now += timedelta(**time)

    def budget(self, amount, **subject):
        scope, name = next(iter(subject.items()), ("tenant", None))
        policy.set_budget(self.books.tenant, COMMAND_LINE, scope=scope, name=name, amount=amount)

    def set(self, **limits):
        policy.change_limits(self.books.tenant, COMMAND_LINE, **limits)

    def post(self, estimate="1", key=None, **fields):
        body, headers = ASKED | {"estimate": estimate} | fields, {"Idempotency-Key": key} if key else {}
        return self.api.post("/v1/gate", body, "application/json", headers=headers)

    def ask(self, estimate="1", **fields):
        return self.post(estimate, **fields).json()["decision"]

    def poll(self, seq):
        answer = self.api.get(f"/v1/gate/{seq}").json()
        return answer["decision"], answer["status"]

    def rule(self, seq, kind, by=None):
        by = by or self.books.member("approver").actor
        return services.rule(self.books.tenant, by, answer=seq, kind=Ruling.Kind(kind), reason="Because")

    def use(self, month="2026-06"):
        """The first budget's exact spend and reservations."""
        found = month_against_budget(self.books.tenant, month)[0].as_json()
        return found["spent"], found["reserved"]


@pytest.fixture
def gate(books, monkeypatch):
    gate = Gate(books)
    monkeypatch.setattr(timezone, "now", lambda: gate.now)
    yield gate
    assert books.verify()["valid"]


@contextmanager
def unwritable_decisions():
    if connection.vendor == "sqlite":
        sql("CREATE TRIGGER full_disk BEFORE INSERT ON decisions_decision BEGIN SELECT RAISE(ABORT, 'no'); END")
        yield
        sql("DROP TRIGGER full_disk")
    else:
        sql("ALTER TABLE decisions_decision ADD CONSTRAINT full_disk CHECK (false) NOT VALID")
        yield
        sql("ALTER TABLE decisions_decision DROP CONSTRAINT full_disk")


def test_fifty_concurrent_calls_against_a_budget_that_fits_ten_allow_exactly_ten(books):
    run("budget", "set", "10")
    key = books.key("ingest")
    with serving() as server:
        answers = at_once(*[lambda: http(f"{server.url}/v1/gate", ASKED, key)] * 50)
    assert (
        sorted((status, body["decision"]) for status, body in answers) == [(200, "allow")] * 10 + [(200, "deny")] * 40
    )
    assert books.verify()["valid"]


def test_with_the_decision_table_unwritable_nothing_is_allowed_and_nothing_is_posted(gate, books):
    gate.set(threshold="5")
    gate.ask("6")
    browser, before = books.browser("approver"), books.decisions()
    with unwritable_decisions():
        responses = [
            gate.post(),
            gate.api.post("/v1/usage", call("3"), "application/json"),
            gate.api.post("/v1/decisions", {"agent": "a", "action": "b"}, "application/json"),
            browser.post(books.base + "gate/1", {"action": "approve", "reason": "Fine"}),
        ]
    assert [(response.status_code, b"allow" in response.content) for response in responses] == [(503, False)] * 4
    assert (books.decisions(), books.balances(), books.usage()) == (before, {}, [])
    assert (Answer.of(books.tenant).count(), gate.poll(1)) == (1, ("needs_approval", "waiting"))
    gate.set(mode="monitor")
    with unwritable_decisions():
        assert gate.post().status_code == 503


def test_an_answer_is_a_decision_row_under_the_policy_in_force(gate, books):
    gate.budget("10")
    answer, row = gate.post(0.1).json(), books.chain("decisions")[-1]
    assert (answer["decision"], answer["estimate"], answer["reservation"], answer["row"]) == (
        "allow",
        "0.10",
        1,
        row["seq"],
    )
    assert [row[name] for name in ("action", "decision", "model", "policyVersion")] == [
        "veritally.gate",
        "allow",
        "gpt-4o",
        "1",
    ]
    assert (row["inputs"]["mode"], row["inputs"]["agent"], row["inputs"]["estimate"]) == ("enforcing", "bot", "0.10")


@pytest.mark.parametrize("subject", [{}, {"agent": "bot"}, {"principal": "ann"}, {"account": "6000"}], ids=str)
def test_a_budget_counts_this_months_exact_spend_and_reservations_of_its_own_subject(gate, books, subject):
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Bots", "6000", {"agent": "bot"}))
    gate.budget("1", **subject)
    books.send(call("0.004", TODAY, principal="ann"), call("50", "2026-05-31", principal="ann"))
    Books("other").send(call("50", TODAY, principal="ann"))
    assert [gate.ask(x, principal="ann") for x in ("0.997", "0.5", "0.496", "0")] == ["deny", "allow", "allow", "deny"]
    assert gate.ask("9", agent="another") == ("allow" if subject else "deny")


def test_a_call_without_a_provider_meets_the_budget_of_each_account_it_could_land_on(gate, books):
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Own", "5100", {"agent": "own"}))
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("OpenAI", "6000", {"provider": "openai"}))
    for amount, subject in (("10", {"account": "6000"}), ("20", {"account": "6900"}), ("900", {})):
        gate.budget(amount, **subject)

    def reserved():
        return [use.reserved_cents for use in month_against_budget(books.tenant, "2026-06")]

    assert [gate.ask("11", model=model) for model in ("gpt-4o", "openai/gpt-4o")] == ["deny", "deny"]
    assert "names no provider" in gate.post("11").json()["reason"]
    allowed = gate.post("6").json()
    assert (reserved(), gate.ask("5", provider="openai")) == ([600, 600, 600], "deny")
    books.send(call("6", TODAY, reservation=allowed["reservation"]))
    assert (reserved(), gate.ask("5")) == ([0, 0, 0], "deny")
    assert [gate.ask("11", **said) for said in ({"provider": "aws"}, {"agent": "own"}, {"gl": "5100"})] == ["allow"] * 3

    gate.set(threshold="1")
    gate.rule(gate.post("3").json()["id"], "approve")
    assert reserved() == [3600, 300, 1400]


@pytest.mark.parametrize("scope", ["agent", "principal"])
def test_a_budgets_pattern_works_as_in_rules(gate, books, scope):
    gate.budget("9", **{scope: "Sales-*"})
    gate.budget("10", **{scope: "sales-*"})
    gate.budget("99", **{scope: "sales-bot"})
    asked = (("50", "sales-bot"), ("4", "SALES-eu"), ("50", "presales-bot"))
    assert [gate.ask(estimate, **{scope: name}) for estimate, name in asked] == ["deny", "allow", "allow"]
    books.send(call("50", TODAY, model="other", **{scope: "sales-bot"}))
    figures = [(use["amount"], use["actual"], use["reserved"]) for use in run_json("budget", "list")["budgets"]]
    assert figures == [("10.00", "50.00", "4.00"), ("99.00", "50.00", "0.00")]


def test_a_reclassification_moves_spend_between_account_budgets(gate, books):
    gate.budget("10", account="6000 AI Services")
    books.send(call("8", TODAY), call("99", "2026-05-01"))
    assert gate.ask("3", gl="6000") == "allow"
    books.reclassify("6000")
    assert (gate.use(), gate.ask("0.01", gl="6000"), gate.ask("5")) == (("8.00", "3.00"), "deny", "allow")


def test_the_month_turns_in_the_tenants_time_zone(gate):
    gate.books = Books("tokyo", time_zone="Asia/Tokyo")
    gate.api = gate.books.api("ingest")
    gate.budget("5")
    gate.books.send(call("5", TODAY))
    gate.now = datetime(2026, 6, 30, 14, 59, tzinfo=UTC)
    assert gate.ask() == "deny"
    gate.wait(minutes=1)
    assert gate.ask() == "allow"
    gate.budget("8")
    assert [month_against_budget(gate.books.tenant, m)[0].budget.cents for m in ("2026-06", "2026-07")] == [500, 800]


def test_models_then_budgets_then_the_threshold_decide_and_monitor_mode_only_records(gate, books):
    gate.budget("100")
    gate.set(models=["GPT-4*"], threshold="5")
    asks = [("6", {"model": "o1"}), ("101", {}), ("5.000000001", {}), ("5", {})]
    verdicts = ["deny", "deny", "needs_approval", "allow"]
    assert [gate.ask(estimate, **more) for estimate, more in asks] == verdicts
    assert gate.use() == ("0.00", "5.00")
    gate.set(mode="monitor")
    answers = [gate.post(estimate, **more).json() for estimate, more in reversed(asks)][::-1]
    assert [(answer["decision"], answer["verdict"]) for answer in answers] == [("allow", v) for v in verdicts]
    rows = books.chain("decisions")[-4:][::-1]
    assert [(row["inputs"]["mode"], row["decision"]) for row in rows] == [("monitor", v) for v in verdicts]
    assert gate.use() == ("0.00", "122.000000001")
    pills = parsed(books.browser("viewer").get(books.base + "gate")).xpath("//td/span[@class='pill pending']/text()")
    assert pills[1:4] == ["Would be denied", "Would be denied", "Would need approval"]


def test_usage_that_names_its_reservation_replaces_it_and_takes_its_names(gate, books):
    gate.budget("10", principal="ann")
    first, second = (gate.post("4", principal="ann", gl="6000", provider="OpenAI").json() for _ in range(2))
    usage = {"id": "a", "date": TODAY, "cost": "1.25", "reservation": second["reservation"]}
    for _ in range(2):
        assert gate.api.post("/v1/usage", usage, "application/json").json()["notes"] == []
        assert (gate.use(), books.balances()["6000"]) == (("1.25", "4.00"), "1.25")
    assert [gate.poll(answer["id"]) for answer in (first, second)] == [("allow", "reserved"), ("deny", "settled")]
    assert books.provider_months() == {("openai", "2026-06"): "1.25"}


def test_usage_with_a_wrong_reservation_is_booked_and_settles_nothing(gate, books):
    gate.budget("10")
    gate.ask("4")
    result = books.send(call("1", TODAY, reservation="x"), call("1", TODAY, reservation=1, agent="another"))
    assert (len(result["notes"]), gate.use()) == (2, ("2.00", "4.00"))
    assert books.send(call("1", TODAY, reservation=1, currency="EUR"))["held"] == 1
    assert Books("other").send(call("1", TODAY, reservation=1))["accepted"] == 1
    assert gate.poll(1) == ("allow", "reserved")


@pytest.mark.parametrize("subject", [{}, {"agent": "bot"}, {"account": "6900"}], ids=str)
def test_usage_dated_in_another_month_does_not_hand_the_budget_back(gate, books, subject):
    gate.budget("5", **subject)
    assert [gate.ask("2"), gate.ask("2")] == ["allow"] * 2
    notes = books.send(call("3.001", "2026-05-15", reservation=1), call("1.999", "2026-07-01"))["notes"]
    assert ["stays reserved against the budgets of 2026-06" in note for note in notes] == [True, True]
    gate.wait(days=2)
    assert (gate.poll(1), gate.use(), gate.ask("0.01")) == (("deny", "settled"), ("0.00", "5.00"), "deny")
    gate.wait(days=14)
    assert gate.use("2026-07") == ("1.999", "0.00")


def test_a_call_that_runs_over_the_months_end_counts_once(gate, books):
    gate.budget("5")
    gate.now = datetime(2026, 6, 30, 23, 59, tzinfo=UTC)
    gate.ask(), gate.ask()
    gate.wait(minutes=2)
    assert books.send(call("1", "2026-06-30", reservation=1), call("1", "2026-07-01", reservation=2))["notes"] == []
    assert gate.use("2026-07") == ("1.00", "0.00")


@pytest.mark.parametrize("spelled", ["ws ", "\u00a0ws\t", "w\u200bs", "ws\ufe0f\u3164", "\uff57s"], ids=ascii)
def test_a_name_that_only_looks_the_same_has_the_same_budget(gate, books, spelled):
    gate.budget("9", agent=spelled)
    gate.budget("5", agent="ws")
    assert [gate.ask(x, agent=name) for x, name in (("6", spelled), ("2", spelled), ("2", "ws"))] == [
        "deny",
        "allow",
        "allow",
    ]
    assert gate.use() == ("0.00", "4.00")
    assert books.send(call("2", TODAY, agent="ws", reservation=2), call("3", TODAY, agent=spelled))["notes"] == []
    assert (gate.use(), gate.ask("0.01", agent="ws"), gate.ask("9", agent="WS")) == (("5.00", "0.00"), "deny", "allow")
    assert {row["agent"] for row in books.chain("ledger")} == {"ws", spelled}


def test_a_refund_offsets_spend_but_never_adds_to_the_budget(gate, books):
    gate.budget("5")
    books.send(call("2", TODAY), call("-100", TODAY))
    assert [gate.ask(estimate) for estimate in ("5.01", "5", "0.01")] == ["deny", "allow", "deny"]
    assert month_against_budget(books.tenant, "2026-06")[0].left_cents == 0


def test_a_caller_is_told_who_ruled_and_that_its_call_was_not_allowed(gate, books):
    gate.set(threshold="5")
    gate.ask("6"), gate.ask("6")
    assert gate.rule(1, "deny").as_json()["reason"] == "Denied by approver@default.example: Because"
    notes = books.send(call("6", TODAY, reservation=1), call("6", TODAY, reservation=2))["notes"]
    assert [note.partition(",")[0] for note in notes] == ["Call 1 was denied", "Call 2 is still waiting for approval"]


def test_unnamed_usage_settles_the_oldest_reservation_of_its_agent_and_model(gate, books):
    gate.budget("100")
    for estimate in ("1", "2", "4"):
        gate.ask(estimate, principal="ann")
    others = [{"agent": "another"}, {"model": "gpt-4o-mini"}, {"principal": "bob"}, {"timestamp": f"{TODAY}T11:50:00Z"}]
    books.send(*(call("1", TODAY, **other) for other in others), call("1", "2026-06-14"), call("-5", TODAY))
    assert gate.use() == ("0.00", "7.00")
    event = {"id": "r", "startTime": f"{TODAY}T11:59:58Z", "response_cost": "0.5", "model": "openai/gpt-4o-2024-08-06"}
    for _ in range(2):
        body = json.dumps(event | {"request_tags": ["agent:bot"]}).encode()
        record_litellm_events(books.tenant, COMMAND_LINE, body=io.BytesIO(body))
        assert gate.use() == ("0.50", "6.00")
    books.send(*[call("1", TODAY)] * 3)
    assert gate.use() == ("3.50", "0.00")


def test_calls_in_a_file_and_held_calls_settle_when_they_are_booked(gate, books):
    gate.budget("100")
    for estimate in ("1", "2", "4"):
        gate.ask(estimate)
    books.load(f"date,agent,model,cost,reservation\n{TODAY},bot,gpt-4o,1,\n{TODAY},bot,gpt-4o,1,2\n", feed="file")
    books.send(call("1", TODAY, reservation=3, currency="EUR"))
    assert gate.use() == ("2.00", "4.00")
    books.term("rate", "2026-01-01", currency="EUR", rate="2")
    assert gate.use() == ("4.00", "0.00")


def test_a_reservation_expires_or_is_given_back_and_a_retry_reserves_once(gate, books):
    gate.budget("2")
    assert [gate.post(key="k").json()["id"] for _ in range(2)] == [1, 1]
    assert gate.post("2", key="k").json()["error"]["code"] == "key_reused"
    assert (gate.ask(), gate.ask()) == ("allow", "deny")
    assert [gate.api.post(f"/v1/gate/{seq}/release").status_code for seq in (2, 2, 3)] == [200, 200, 409]
    gate.wait(minutes=14, seconds=59)
    assert (gate.poll(2), gate.use()) == (("deny", "released"), ("0.00", "1.00"))
    gate.wait(seconds=1)
    assert (gate.poll(1), gate.ask(key="k"), gate.use()) == (("deny", "expired"), "deny", ("0.00", "0.00"))
    books.send(call("0.7", TODAY, reservation=1))
    assert (gate.poll(1), gate.use()) == (("deny", "settled"), ("0.70", "0.00"))


def test_a_person_approves_denies_or_overrides_on_the_page_and_the_caller_sees_it(gate, books):
    gate.budget("20")
    gate.set(threshold="5")
    assert [gate.ask(estimate, agent="<i>bot") for estimate in ("6", "7", "30")] == ["needs_approval"] * 2 + ["deny"]
    browser = books.browser("approver")
    assert "&lt;i&gt;bot" in browser.get(books.base + "gate").text
    assert browser.post(books.base + "gate/1", {"action": "approve", "reason": " "}).status_code == 400
    assert (
        books.browser("preparer").post(books.base + "gate/1", {"action": "approve", "reason": "x"}).status_code == 403
    )
    gate.wait(hours=1)
    for seq, action, decision in ((1, "approve", "allow"), (2, "deny", "deny"), (3, "override", "allow")):
        address = f"{books.base}gate/{seq}"
        assert action in parsed(browser.get(address)).xpath("//main//button/@value")
        assert "&lt;Why&gt;" in browser.post(address, {"action": action, "reason": "<Why>"}, follow=True).text
        row = books.chain("decisions")[-1]
        assert (row["action"], row["agent"]) == (f"veritally.gate.{action}", "approver@default.example")
        assert (row["decision"], row["decisionReason"], gate.poll(seq)[0]) == (decision, "<Why>", decision)
        assert browser.post(address, {"action": "override", "reason": "Again"}).status_code == 409
    assert gate.use() == ("0.00", "36.00")


def test_an_approval_must_still_fit_the_budget_and_come_within_a_day(gate):
    gate.budget("10")
    gate.set(threshold="5")
    for estimate in ("6", "6", "6", "11", "1"):
        gate.ask(estimate)
    gate.rule(1, "approve")
    for seq, kind, cause in ((2, "approve", "now denies"), (4, "approve", "Only an override"), (5, "deny", "allowed")):
        with pytest.raises(Refused, match=cause):
            gate.rule(seq, kind)
    assert gate.rule(2, "override").decision == "allow"
    gate.wait(days=1)
    with pytest.raises(Refused, match="over a day"):
        gate.rule(3, "approve")
    assert gate.poll(3) == ("deny", "lapsed")


def test_no_key_rules_and_nobody_allows_what_their_own_key_asked(gate, books):
    gate.set(threshold="0")
    books.require_approval()
    owner = books.member("admin").actor
    gate.api = books.api("ingest", owner)
    gate.ask()
    for actor in (owner, COMMAND_LINE, type(owner)("key admin (vt_1)", "admin", "another@example.com")):
        with pytest.raises(Forbidden):
            gate.rule(1, "approve", actor)
    assert [books.api(role).get("/v1/gate/1").status_code for role in ("ingest", "viewer")] == [404, 200]
    assert Books("other").api().get("/v1/gate/1").status_code == 404
    assert gate.rule(1, "approve").decision == "allow"


def test_a_bad_question_is_refused_and_records_nothing(gate, books):
    before = books.decisions()
    for fields, cause in (
        *(({"estimate": bad}, "estimate") for bad in ("-1", "NaN", "1,5", "€5", "", None, True, "1e9", "1e999")),
        ({"agent": " "}, "agent"),
        ({"agent": "\u200b"}, "agent"),
        ({"model": "x" * 501}, "model"),
        ({"gl": "2000"}, "not an expense account"),
        ({"cost": "1"}, "not known here"),
    ):
        response = gate.post(**fields)
        assert (response.status_code, cause in response.json()["error"]["message"]) == (400, True), fields
    assert books.decisions() == before


def test_the_largest_estimates_add_up_without_overflow(gate):
    gate.budget("1")
    gate.set(mode="monitor")
    assert {gate.ask("999999999.999999999") for _ in range(11)} == {"allow"}
    assert gate.use() == ("0.00", "10999999999.999999989")


def test_the_overview_shows_budget_against_actual_and_it_ties_to_the_journal(gate, books):
    gate.budget("1000")
    gate.budget("5", account="6000")
    books.send(call("12.504", TODAY), call("0.004", TODAY, agent="another"), call("70", "2026-05-20"))
    books.reclassify("6000", months=["2026-06"], amount="6")
    gate.ask("2")
    browser = books.browser("viewer")
    overview = browser.get(books.base)
    assert [row[1:] for row in table_rows(overview, "div[@aria-label='Spending limits']//tbody")] == [
        ["1,000.00", "12.50", "2.00", "985.50"],
        ["5.00", "6.00", "0.00", "(1.00)"],
    ]
    for link in parsed(overview).xpath("//div[@aria-label='Spending limits']//a"):
        total = parsed(browser.get(link.get("href"))).xpath("//dl[@class='counts']//dd")[-1]
        assert figure(total.text) == figure(link.text)
    assert "Spending limits" not in browser.get(books.base + "?month=2026-05").text


def test_the_policy_is_changed_on_its_page_and_a_stale_form_is_refused(gate, books):
    browser, address = books.browser("admin"), books.base + "policy"
    form = form_data(browser.get(address), ".//textarea", action="settings", threshold="2.50", models="a*\r\n\r\nb")
    assert [browser.post(address, each).status_code for each in (form, form, form | {"minutes": 9})] == [302, 302, 409]
    browser.post(address, {"action": "budget", "scope": "agent", "name": "bot", "amount": "1,200.00"})
    assert run_json("policy")["gate"] == {
        "mode": "enforcing",
        "budgets": [{"scope": "agent", "name": "bot", "amount": "1200.00"}],
        "allowed_models": ["a*", "b"],
        "approval_threshold": "2.50",
        "reservation_minutes": 15,
    }
    browser.post(address, form_data(browser.get(address), "@class='tools'", action="remove"))
    row = books.chain("decisions")[-1]
    assert (row["action"], row["policyVersion"], run_json("policy")["gate"]["budgets"]) == (
        "veritally.gate.policy",
        "3",
        [],
    )


def test_the_commands_change_the_policy_and_refuse_what_is_wrong(gate, books):
    run("budget", "set", "10", "--agent", "bot")
    run("budget", "set", "10.00", "--agent", "bot")
    assert "Allowed models: a, b" in run("gate", "set", "--mode", "monitor", "--model", "a", "--model", "b").stdout
    assert run_json("gate", "set", "--any-model", "--threshold", "3")["gate"]["allowed_models"] == []
    books.send(call("4", TODAY))
    assert run("budget", "list").stdout.split()[-4:] == ["10.00", "4.00", "0.00", "6.00"]
    books.member("approver")
    for *arguments, cause in (
        ("budget", "set", "--", "-1", "negative"),
        ("budget", "set", "1.001", "whole number of cents"),
        ("budget", "set", "1", "--account", "2000", "not an expense"),
        ("budget", "set", "1", "--agent", "a", "--principal", "b", "just one"),
        ("budget", "set", "1", "--as", "approver@default.example", "cannot change"),
        ("budget", "remove", "no budget for all spend"),
        ("gate", "set", "--minutes", "0", "from 1 to"),
    ):
        result = run(*arguments)
        assert (result.exit_code, cause in result.stderr) == (1, True), arguments
    assert current_version(books.tenant) == 3


def test_the_gate_reads_no_history(gate, books):
    """The database's own count of the work done, before and after other months and old answers pile up."""
    for subject in ({}, {"agent": "bot"}, {"account": "6900"}):
        gate.budget("1000", **subject)
    books.send(call("1", TODAY))

    def work(key):
        gate.wait(hours=1)
        steps = []
        if connection.vendor == "sqlite":
            connection.connection.set_progress_handler(lambda: steps.append(1), 1)
            services.ask(books.tenant, COMMAND_LINE, call=parse_call(**ASKED), key=key)
            connection.connection.set_progress_handler(None, 1)
            return len(steps)
        read = "SELECT SUM(seq_tup_read + COALESCE(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables"
        sql("ANALYZE; SET enable_seqscan = off")  # Tables this small would be read whole.
        with transaction.atomic():
            before = sql(read)[0][0]
            services.ask(books.tenant, COMMAND_LINE, call=parse_call(**ASKED), key=key)
            return sql(read)[0][0] - before

    work("first")
    before = work("second")
    books.send(*(call("1", "2026-05-01", agent=f"agent {number}") for number in range(300)))
    books.reclassify("6000", months=["2026-05"])
    for _ in range(40):
        gate.ask()
    assert work("third") <= before + 30


def test_the_demo_shows_every_kind_of_answer(demo):
    found = answer_states(demo.tenant, Answer.of(demo.tenant))
    assert {case.status for case in found} == {"reserved", "released", "denied", "waiting"}
    assert {case.ruling.kind for case in found if case.ruling} == set(Ruling.Kind.values)
    assert run_json("verify", "--tenant", "demo")["valid"]
