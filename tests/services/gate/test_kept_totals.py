"""The gate answers from totals that are kept up, and these are what the positions and reservations add up to."""

import random
from contextlib import contextmanager
from datetime import timedelta

from django.core.cache import cache
from django.db import connection

from ledger.budget_totals import wrong_totals
from ledger.posting import sweep_rounding
from tests.books import call, sql
from tests.services.gate.test_gate import TODAY, gate  # noqa: F401
from veritally.core.days import instant_text
from veritally.decisions.services import recording
from veritally.gate import services
from veritally.gate.answers import Status, answer_states
from veritally.gate.budgets import budget_use, kept_use
from veritally.gate.calls import parse_call
from veritally.gate.models import Answer, Release
from veritally.policies.limits import Scope, current_limits
from veritally.tenants.roles import COMMAND_LINE

AGENTS = ("bot", "bot\u200b", "team-a", "TEAM-b", "other")
SUBJECTS = ({}, {"account": "6900"}, {"account": "6000"}, {"agent": "bot"}, {"agent": "team-*"}, {"principal": "ann"})


def ask(books, agent="bot", estimate="0.013", **more):
    asked = parse_call(agent=agent, model="gpt-4o", estimate=estimate, **more)
    return services.ask(books.tenant, COMMAND_LINE, call=asked).answer.seq


def held_by_each_answer(tenant, budget):
    def holds(state):
        if state.status == Status.RESERVED:
            return state.reservation.nanos
        misdated = state.release and state.release.kind == Release.Kind.MISDATED
        return state.release.cost_nanos if misdated else 0

    covered = (a for a in Answer.of(tenant) if budget.scope == Scope.TENANT or budget.covers(getattr(a, budget.scope)))
    return sum(map(holds, answer_states(tenant, covered)))


def test_whatever_happens_in_between_the_kept_totals_are_those_worked_out_afresh(gate, books):  # noqa: F811
    rng, tenant, asked, others = random.Random(16), books.tenant, [], [None, None]
    waiting = list(SUBJECTS)
    gate.set(minutes=3)
    books.send(call("1.004", TODAY, agent="bot"))
    for step in range(70):
        agent, principal = rng.choice(AGENTS), rng.choice(["ann", None])
        if waiting and step % 5 == 0:
            gate.budget("1000", **waiting.pop(0))
        asked.append(ask(books, agent, f"0.0{step}7", principal=principal))
        match rng.randrange(6):
            case 0:
                services.release(tenant, COMMAND_LINE, answer=rng.choice(asked[-5:]))
            case 1:
                books.send(call("0.334", rng.choice([TODAY, "2026-05-01"]), agent=agent, reservation=asked[-1]))
            case 2:
                books.send(call(rng.choice(["0.004", "-0.01", "2.555"]), TODAY, agent=agent, principal=principal))
            case 3:
                sweep_rounding(tenant, COMMAND_LINE)
        if step in (20, 45):
            books.reclassify("6000", amount="0.40")
        gate.wait(seconds=rng.choice([0, 20, 60, 100]))
        # Two server processes take turns, each with its own memory.
        key, process = f"reserved:{tenant.chain_id}", rng.randrange(2)
        cache.set(key, others[process])
        with recording(tenant, COMMAND_LINE, "look", only_if_written=True) as write:
            limits = current_limits(tenant)
            kept = kept_use(write, limits, limits.budgets, "2026-06")
        others[process] = cache.get(key)
        afresh = budget_use(tenant, limits.budgets, "2026-06", instant_text(gate.now))
        assert [use.as_json() for use in kept] == [use.as_json() for use in afresh], step
        if step % 23 == 0:
            assert [use.reserved_nanos for use in kept] == [held_by_each_answer(tenant, b) for b in limits.budgets]
    assert (all(use.spent_nanos for use in kept), list(wrong_totals(tenant))) == (True, [])


def test_a_reservation_made_while_the_clock_was_ahead_counts_only_when_its_time_comes(gate):  # noqa: F811
    gate.budget("1")
    gate.wait(minutes=10)
    assert gate.ask() == "allow"
    gate.now -= timedelta(minutes=10)
    assert gate.ask("0") == "allow"
    gate.wait(minutes=6)
    assert gate.ask("0") == "deny"


@contextmanager
def work_done():
    """The statements, and on SQLite the steps of its machine, in hundreds."""
    done = {"sql": [], "steps": 0}

    def note(execute, statement, *rest):
        done["sql"].append(statement)
        return execute(statement, *rest)

    watch = getattr(connection.connection, "set_progress_handler", lambda *_: None)
    watch(lambda: done.update(steps=done["steps"] + 1), 100)
    with connection.execute_wrapper(note):
        yield done
    watch(None, 0)


def test_an_answer_does_no_more_work_after_a_large_import_and_many_answers(gate, books):  # noqa: F811
    def work():
        with work_done() as done:
            ask(books, principal="ann")
        assert not [statement for statement in done["sql"] if "ledger_position" in statement]
        return len(done["sql"]), done["steps"]

    for subject in SUBJECTS:
        gate.budget("100000", **subject)
    gate.wait(days=17)  # The import is the first of a new month.
    books.send(call("1", "2026-07-01"))
    books.reclassify("6000", amount="0.40")
    _, _, (statements, steps) = work(), work(), work()
    for _ in range(60):
        gate.wait(seconds=1)
        ask(books, "team-a")
    books.load("date,agent,cost\n" + "".join(f"2026-07-02,team-{n},0.014\n" for n in range(1500)))
    later = work()
    assert (later[0], later[1] <= steps + 3) == (statements, True), (steps, later)

    sql("UPDATE policies_budgettotals SET totals = %s", '[["tenant", null, 5, 0]]')
    assert "all spend in 2026-07" in books.verify()["problems"][0]["message"]
    sql("DELETE FROM policies_budgettotals")
