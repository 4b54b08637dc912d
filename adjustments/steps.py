"""The steps of a month-end run: what each would move, and what it has moved in earlier runs.

A step is named by its kind and what it is about, such as `allocation 3` or `true-up openai`. Its planned moves carry
that name, and so do their reversals.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from django.db.models import QuerySet

from adjustments.models import Move, Step
from adjustments.planning import REVERSING, PlannedMove
from veritally.core.money import cents_text
from veritally.tenants.models import Tenant


class PlannedStep(NamedTuple):
    name: str
    title: str
    """For a reader: "Allocation: Gateway"."""
    moves: Sequence[PlannedMove] = ()
    note: str | None = None
    """What it leaves undone, and why."""

    @property
    def amount_cents(self) -> int:
        """Its journal's total, without an accrual's reversal."""
        journals = net_journals(move for move in self.moves if move.part != REVERSING)
        return sum(cents for lines in journals.values() for _, cents in lines if cents > 0)

    def as_json(self) -> dict[str, Any]:
        facts = {"step": self.name, "title": self.title, "amount": cents_text(self.amount_cents), "note": self.note}
        return facts | {"lines": lines_json(self.moves)}


def sort_of(step: str | None) -> str:
    """`allocation`, of `allocation 3`."""
    return (step or "").partition(" ")[0]


def steps_terms(steps: Sequence[PlannedStep]) -> dict[str, Any]:
    """What a request keeps of them, beside its plan."""
    return {"steps": {s.name: s.title for s in steps}, "notes": {s.name: s.note for s in steps if s.note}}


def steps_in(plan: Iterable[PlannedMove], terms: Mapping[str, Any]) -> list[PlannedStep]:
    """The inverse of `steps_terms`. A request that is no run, nor the reversal of one, has none."""
    if not (titles := terms.get("steps")):
        return []
    moves, notes = defaultdict(list), terms.get("notes", {})
    for move in plan:
        moves[move.step].append(move)
    steps = (PlannedStep(name, title, moves[name], notes.get(name)) for name, title in titles.items())
    return [step for step in steps if step.moves or step.note]


def net_journals(moves: Iterable[PlannedMove]) -> dict[str, list[tuple[str, int]]]:
    """By posting month, the cents by which each coding changes. Debits are positive, and come first."""
    by_line = defaultdict[tuple[str, str, str], int](int)
    for move in moves:
        by_line[move.ts, move.to_account, move.from_account] += move.amount_cents
    net = defaultdict[str, Counter[str]](Counter)
    for (day, debit, credit), cents in by_line.items():
        net[day[:7]][debit] += cents
        net[day[:7]][credit] -= cents
    return {
        month: sorted((line for line in net[month].items() if line[1]), key=lambda line: (line[1] < 0, line[0]))
        for month in sorted(net)
    }


def lines_json(moves: Iterable[PlannedMove]) -> list[dict[str, str]]:
    return [
        {"month": month, "coding": coding, "debit": cents_text(max(cents, 0)), "credit": cents_text(max(-cents, 0))}
        for month, lines in net_journals(moves).items()
        for coding, cents in lines
    ]


def moves_of_step(tenant: Tenant, name: str) -> QuerySet[Move]:
    """Those of every run, with their reversals, so that they add up to what stands."""
    return Move.of(tenant).filter(adjustment__in=Step.of(tenant).filter(name=name).values("adjustment"))
