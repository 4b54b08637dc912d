"""Writing planned moves to the adjustments chain."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

from adjustments.models import Adjustment, Move, Step
from adjustments.planning import PlannedMove
from ledger.accounts import Chart
from ledger.balances import BalanceChanges
from veritally.core.hashing import adjustment_body, link_hash
from veritally.decisions.services import Recording


class PlannedAdjustment(NamedTuple):
    month: str
    agent: str | None
    ts: str
    from_account: str
    to_account: str
    part: str | None
    step: str | None
    moves: list[PlannedMove]

    @property
    def amount_cents(self) -> int:
        return sum(move.amount_cents for move in self.moves)


def as_adjustments(plan: Iterable[PlannedMove]) -> list[PlannedAdjustment]:
    """One adjustment per month, agent, source and target. A run's steps keep their order."""
    groups, places = defaultdict(list), dict[str | None, int]()
    for move in plan:
        groups[move.month, move.agent, move.ts, move.from_account, move.to_account, move.part, move.step].append(move)
        places.setdefault(move.step, len(places))
    planned = (PlannedAdjustment(*key, moves) for key, moves in groups.items())
    return sorted(planned, key=lambda adjustment: (places[adjustment.step], adjustment.month, adjustment.agent or ""))


def post_moves(write: Recording, chart: Chart, request: int, plan: Sequence[PlannedMove]) -> None:
    balances, prev_hash = BalanceChanges(), write.last_hash(Adjustment)
    adjustments, moves, steps = [], list[tuple[Any, ...]](), []
    label, decision, move_seqs = cache(chart.label), write.decision, count(write.next_seq(Move))
    facts_of = attrgetter(*Move.committed[4:])
    for seq, planned in enumerate(as_adjustments(plan), write.next_seq(Adjustment)):
        debit, credit, cents = planned.to_account, planned.from_account, planned.amount_cents
        hashed = (planned.ts, planned.agent, cents, label(debit), label(credit))
        hash = link_hash(prev_hash, adjustment_body(*hashed))
        adjustments.append((seq, decision, *hashed, debit, credit, planned.month, request, prev_hash, hash))
        moves += [(next(move_seqs), decision, request, seq, *facts_of(move)) for move in planned.moves]
        steps += [{"adjustment": seq, "name": planned.step}] if planned.step else []
        balances.add(planned.ts, debit, credit, cents)
        prev_hash = hash
    write.append(Adjustment, adjustments)
    write.append(Move, moves)
    write.add(Step, steps)
    balances.save(write.tenant)
