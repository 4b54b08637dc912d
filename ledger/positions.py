"""The positions that a posting touches, held in memory one month at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse
from typing import NamedTuple

from django.db.models import Max

from ledger.budget_totals import add_to_budgets
from ledger.models import Position
from veritally.chains import engine
from veritally.core.batches import batched
from veritally.core.hashing import fingerprint
from veritally.decisions.services import Recording


class Dimensions(NamedTuple):
    month: str
    source: str
    provider: str
    account: str
    agent: str | None
    principal: str | None
    model: str | None
    policy: str | None


make_dimensions: Callable[[tuple[str | None, ...]], Dimensions] = partial(tuple.__new__, Dimensions)
"""`Dimensions(*fields)`, in a third of the time."""


@dataclass(slots=True, eq=False)
class OpenPosition:
    dimensions: Dimensions
    id: int | None
    """None until the row is stored."""
    seq: int
    key: int
    exact_nanos: int = 0
    posted_cents: int = 0
    last_posted: str | None = None
    changed: bool = False
    stored_nanos: int = 0
    stored_cents: int = 0


_COLUMNS = ("id", "seq", "key", *Position.running, *Dimensions._fields)
_MANY = 100


def _keys(chain_id: str, month: str, wanted: Iterable[Dimensions]) -> dict[Dimensions, int]:
    """The month leads, so that a posting works in one small part of the index."""
    lead = (int(month[2:4]) * 12 + int(month[5:])) << 40
    return {each: lead | int(fingerprint(chain_id, *each)[:10], 16) for each in wanted}


class OpenPositions:
    def __init__(self, write: Recording) -> None:
        self._write = write
        self._month = ""
        self._by_dimensions: dict[Dimensions, OpenPosition] = {}
        self._by_seq: dict[int, OpenPosition] = {}
        self._absent: dict[Dimensions, int] = {}
        self._last_month: str | None = None
        """No later month has a stored position. It is found only where it would spare much looking."""
        self._next_seq = write.next_seq(Position)

    def turn_to(self, month: str) -> None:
        """Store the positions in hand if they are another month's. That ends their use."""
        if month != self._month:
            self.save()
            self._month = month

    def look_up(self, wanted: Iterable[Dimensions]) -> None:
        """Fetch whichever of these positions exist, in one query. They are of the month last turned to."""
        tenant = self._write.tenant
        self._absent = _keys(tenant.chain_id, self._month, filterfalse(self._by_dimensions.__contains__, wanted))
        if self._last_month is None and len(self._absent) > _MANY:
            self._last_month = Position.of(tenant).aggregate(last=Max("month"))["last"] or ""
        if self._last_month is None or self._month <= self._last_month:
            self._keep(engine.rows_by_key(Position, tenant, _COLUMNS, "key", list(set(self._absent.values()))))

    def open(self, dimensions: Dimensions) -> OpenPosition:
        """One of the positions last looked up. If it does not exist, it is made."""
        position = self._by_dimensions.get(dimensions)
        if position is None:
            position = OpenPosition(dimensions, None, self._next_seq, self._absent[dimensions])
            self._by_dimensions[dimensions] = self._by_seq[position.seq] = position
            self._next_seq += 1
        return position

    def load(self, seqs: Iterable[int]) -> None:
        for some in batched([seq for seq in seqs if seq not in self._by_seq], 500):
            self._keep(Position.of(self._write.tenant).filter(seq__in=some).values_list(*_COLUMNS))

    def numbered(self, seq: int) -> OpenPosition:
        """A position that has been loaded or opened."""
        return self._by_seq[seq]

    def save(self) -> None:
        positions, decision = self._by_seq.values(), self._write.decision
        add_to_budgets(self._write, positions)
        for new in batched((p for p in positions if p.id is None), 10_000):
            rows = [(p.seq, decision, p.key, *p.dimensions, p.exact_nanos, p.posted_cents, p.last_posted) for p in new]
            self._write.append(Position, rows)
            if self._last_month is not None:
                self._last_month = max(self._last_month, self._month)
        changed = [(p.exact_nanos, p.posted_cents, p.last_posted, p.id) for p in positions if p.id and p.changed]
        engine.update_running(Position, changed)
        self._by_dimensions.clear()
        self._by_seq.clear()

    def _keep(self, rows: Iterable[engine.Row]) -> None:
        for id, seq, key, exact_nanos, posted_cents, last_posted, *dimensions in rows:
            if seq not in self._by_seq:
                position = OpenPosition(
                    Dimensions(*dimensions), id, seq, key, int(exact_nanos), posted_cents,
                    last_posted and str(last_posted), False, int(exact_nanos), posted_cents,
                )  # fmt: skip
                self._by_dimensions[position.dimensions] = self._by_seq[seq] = position
