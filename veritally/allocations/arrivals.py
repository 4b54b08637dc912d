"""What has arrived on an allocation's source that no run has yet shown it.

Balances cannot tell, since what an allocation left on its source, or moved to a coding beneath it, looks like new
spend. So each position's history is replayed with every cent marked *new* or *seen*. Entries are new. A run of the
allocation sees all that is on its source. Moves carry the mark along, and a reversal undoes what its request did.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import Sum

from adjustments.kinds.posted import of_kinds
from adjustments.models import Move, Outcome, Request, Step
from adjustments.planning import PlannedMove
from ledger.metering import TRUE_UP
from ledger.models import INVOICE_SOURCE, Entry, Position
from veritally.allocations.standing import STEP_PREFIX, Allocation
from veritally.core.codings import selects
from veritally.core.days import first_day, last_day
from veritally.core.dimensions import DIMENSIONS
from veritally.tenants.models import Tenant

_ENTRY, _SEEN_ENTRY, _RUN, _MOVE, _REVERSAL = range(5)
_PLANNED = 1 << 62
"""Stands for the decision of moves that are not yet posted."""


class _Event(NamedTuple):
    """Events sort as they happened. A step's moves sort alike whether they are planned or posted."""

    decision: int
    turn: int
    """The step's place in its request."""
    kind: int
    request: int = 0
    from_account: str = ""
    to_account: str = ""
    cents: int = 0
    step: str = ""


@dataclass(slots=True)
class Spend:
    """A position, with what has happened to it."""

    position: int
    provider: str
    agent: str | None
    principal: str | None
    model: str | None
    account: str
    opening_cents: int
    """As posted before its first event."""
    last_posted: str
    true_up_made: int
    """The decision that opened it, if it is a true-up."""
    events: list[_Event] = field(default_factory=list)


class Arrival(NamedTuple):
    spend: Spend
    coding: str
    cents: int
    follows_spend: bool
    """It is a true-up that was spread over spend which had been allocated already."""


class History:
    """One usage month's. What was there at the decision `closed_at` was settled by a close, and so is seen.

    So is a run's true-up of it, which is spread over that spend as it lies.
    """

    def __init__(self, tenant: Tenant, month: str, closed_at: int | None = None) -> None:
        self.month, self._closed = month, closed_at is not None
        positions = Position.of(tenant).filter(month=month).exclude(last_posted=None).order_by("seq")
        columns = ("seq", "provider", "agent", "principal", "model", "account", "posted_cents", "last_posted")
        self._spend: dict[int, Spend] = {}
        rows = positions.values_list(*columns, "decision", "source", "policy")
        for seq, provider, agent, principal, model, account, cents, day, decision, source, policy in rows:
            made = decision if (source, policy) == (INVOICE_SOURCE, TRUE_UP) else 0
            self._spend[seq] = Spend(seq, provider, agent, principal, model, account, cents, day.isoformat(), made)
        self._shared = [] if closed_at is None else [_Event(closed_at, 0, _RUN)]
        self._runs: dict[str, dict[str, set[_Event]]] = defaultdict(lambda: defaultdict(set))
        self._turn = 0
        self._load_moves(tenant)
        undone = {event.request for event in self._shared}
        self._first_allocated: dict[str, int] = {}
        for of_step in self._runs.values():
            for provider, runs in of_step.items():
                standing = [run.decision for run in runs if run.request not in undone]
                self._first_allocated[provider] = min([self._first_allocated.get(provider, _PLANNED), *standing])

    def _load_moves(self, tenant: Tenant) -> None:
        moves = Move.of(tenant).filter(month=self.month, position__isnull=False)
        made = Request.of(tenant).filter(seq__in=moves.values("request")).values_list("seq", "decision", "reverses")
        requests = {seq: (decision, reverses) for seq, decision, reverses in made}
        named = Step.of(tenant).filter(adjustment__in=moves.values("adjustment"))
        steps = dict(named.values_list("adjustment", "name"))
        turns: dict[tuple[int, str], int] = {}
        reversals = set()
        columns = ("position", "decision", "request", "adjustment", "ts", "from_account", "to_account", "amount_cents")
        for position, posted, request, adjustment, day, *move in moves.order_by("seq").values_list(*columns):
            (asked, reverses), step, spend = requests[request], steps.get(adjustment, ""), self._spend[position]
            spend.last_posted = max(spend.last_posted, day.isoformat())
            if reverses:
                reversals.add(_Event(posted, 0, _REVERSAL, reverses))
                continue
            # A run never saw what came in while it waited for approval.
            when = asked if step else posted, turns.setdefault((request, step), len(turns))
            spend.events.append(_Event(*when, _MOVE, request, move[0], move[1], move[2], step))
            if step.startswith(STEP_PREFIX):
                self._runs[step][spend.provider].add(_Event(*when, _RUN, request))
        self._shared += reversals
        if decisions := [*(decision for decision, _ in requests.values()), *(each.decision for each in self._shared)]:
            self._load_entries(tenant, min(decisions))

    def _load_entries(self, tenant: Tenant, after: int) -> None:
        start, end = first_day(self.month), last_day(self.month)
        entries = Entry.of(tenant).filter(ts__gte=start, usage_day__range=(start, end), decision__gt=after)
        outcomes = Outcome.of(tenant).filter(of_kinds(tenant, lambda kind: kind.has_steps))
        of_runs = set(outcomes.values_list("decision", flat=True)) if self._closed else ()
        for position, decision, cents in entries.values_list("position", "decision").annotate(Sum("amount_cents")):
            if spend := self._spend.get(position):
                spend.opening_cents -= cents
                spend.events.append(_Event(decision, -1, _SEEN_ENTRY if decision in of_runs else _ENTRY, cents=cents))

    def include(self, moves: Sequence[PlannedMove]) -> None:
        """Take in one earlier step of the run that is being planned."""
        self._turn += 1
        for move in moves:
            if move.month == self.month and move.position is not None:
                moved = (move.from_account, move.to_account, move.amount_cents, move.step or "")
                self._spend[move.position].events.append(_Event(_PLANNED, self._turn, _MOVE, 0, *moved))

    def arrivals(self, allocation: Allocation, later_steps: Collection[str]) -> Iterator[Arrival]:
        """A run rounds a month as a whole, or by a feed each provider's month, so that is what it has seen."""
        source, runs = allocation.source, self._runs[allocation.step]
        every_run = set[_Event]().union(*runs.values())
        scope = [(name, allocation.scope[name]) for name in DIMENSIONS if name in allocation.scope]
        for spend in self._spend.values():
            if not (spend.events or selects(source, spend.account)):
                continue
            if scope and any(getattr(spend, name) != value for name, value in scope):
                continue
            follows_spend = spend.true_up_made >= self._first_allocated.get(spend.provider, _PLANNED)
            if not (spend.events or self._shared or every_run):  # As in a month's first run: all of it is new.
                if spend.opening_cents:
                    yield Arrival(spend, spend.account, spend.opening_cents, follows_spend)
                continue
            events = sorted([*spend.events, *self._shared, *(runs[spend.provider] if allocation.feed else every_run)])
            for coding, cents in sorted(_new(spend, events, source, allocation.step, later_steps).items()):
                if cents and selects(source, coding):
                    yield Arrival(spend, coding, cents, follows_spend)


def _new(spend: Spend, events: Sequence[_Event], source: str, own: str, later: Collection[str]) -> dict[str, int]:
    new, seen = {spend.account: spend.opening_cents}, dict[str, int]()
    done: list[tuple[int, str, int, int]] = []

    def add(request: int, coding: str, new_cents: int, seen_cents: int) -> None:
        new[coding], seen[coding] = new.get(coding, 0) + new_cents, seen.get(coding, 0) + seen_cents
        done.append((request, coding, new_cents, seen_cents))

    for _, _, kind, request, from_account, to_account, cents, step in events:
        if kind == _ENTRY:
            new[spend.account] += cents
        elif kind == _SEEN_ENTRY:
            seen[spend.account] = seen.get(spend.account, 0) + cents
        elif kind == _RUN:
            for coding in [coding for coding in new if selects(source, coding)]:
                add(request, coding, -new[coding], new[coding])
        elif kind == _REVERSAL:
            for _, coding, new_cents, seen_cents in [each for each in done if each[0] == request]:
                add(0, coding, -new_cents, -seen_cents)
        else:
            there_new, there_seen = new.get(from_account, 0), seen.get(from_account, 0)
            if step == own or (step in later and not there_new and selects(source, from_account)):
                old = cents
            elif not step and cents == there_new + there_seen:
                old = there_seen
            else:
                old = _up_to(cents - _up_to(cents, there_new), there_seen)
            add(request, from_account, old - cents, -old)
            # What a later allocation brings came after this one's turn.
            old = cents if step in later and selects(source, to_account) else old
            add(request, to_account, cents - old, old)
    return new


def _up_to(cents: int, there: int) -> int:
    """As much of it as is there, with the same sign."""
    return sorted((0, cents, there))[1]
