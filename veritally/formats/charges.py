"""What every parser produces."""

from collections import namedtuple
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

from veritally.core.errors import Note

CORRECTION = "correction:"
"""Begins the identity of a bill line that amends an earlier day, without being an export of that day."""
# Keys of a charge's detail.
NO_CHARGE = "no_charge"
"""Why a row is skipped. It is still matched, in case an earlier export had it as a charge."""
UNDATED = "undated"
"""The source gave no date, so the row's day is no ground for a conflict."""
THROUGH = "through"
"""The last day of a total for several days, which is dated on the first."""
SPAN = "span"
"""Where a call stands in its trace. It is not stored with the usage."""


class Charge(NamedTuple):
    """One call or bill line. It never holds prompt or completion text."""

    line: int
    day: str
    at: str | None
    identity: str | None
    bucket: bool
    """True when the identity stands for a vendor's period and dimensions, not for an id."""
    provider: str
    model: str | None
    agent: str | None
    principal: str | None
    gl: str | None
    currency: str
    nanos: int | None
    """None when the source gives no price."""
    input_tokens: int | None = None
    """All of them, cached ones included."""
    output_tokens: int | None = None
    """All of them, reasoning included."""
    item: str | None = None
    rows: int = 1
    """How many rows of the file were summed into this charge. 0 for the second charge of one row."""
    detail: dict[str, Any] | None = None
    """What `tokens.detail` gives, and facts that only some sources have."""


class ChargeColumns(namedtuple("ChargeColumns", Charge._fields)):  # type: ignore[misc]
    """Many charges, with a tuple for each field. Whole columns are many times quicker to work on than rows."""

    if TYPE_CHECKING:

        def __new__(cls, *columns: Sequence[Any]) -> Self: ...

        def __getattr__(self, field: str) -> tuple[Any, ...]: ...

    @classmethod
    def of(cls, charges: Sequence[Charge]) -> Self:
        return cls(*zip(*charges, strict=True))

    def part(self, start: int, stop: int) -> Self:
        return type(self)(*[column[start:stop] for column in cast(Sequence[Any], self)])

    def having(self, **columns: tuple[Any, ...]) -> Self:
        return type(self)(*[columns.get(name) or getattr(self, name) for name in Charge._fields])

    def charges(self) -> Iterator[Charge]:
        return map(make_charge, zip(*self, strict=True))


make_charge: Callable[[tuple[Any, ...]], Charge] = partial(tuple.__new__, Charge)
"""`Charge(*fields)`, in a third of the time."""


class Skipped(NamedTuple):
    """A row that is not a charge, and why."""

    reason: str
    day: str | None = None
    """The day that the row shows the source to cover."""
    rows: int = 1
    nanos: int = 0
    """The amount of a charge that the user chose to leave out. The file's own totals still include it."""


Read = Charge | Skipped | ChargeColumns
"""A row as it was read, or a run of charges."""

LEFT_OUT = "a row that was left out"


class Unreadable(NamedTuple):
    """An event of a live batch that could not be read. In a file, such a row refuses the whole."""

    line: int
    message: str


@dataclass
class Service:
    """One service of a cloud bill."""

    currency: str
    rows: int = 0
    booked_rows: int = 0
    nanos: int = 0
    booked_nanos: int = 0

    def add(self, other: Self) -> None:
        self.rows, self.booked_rows = self.rows + other.rows, self.booked_rows + other.booked_rows
        self.nanos, self.booked_nanos = self.nanos + other.nanos, self.booked_nanos + other.booked_nanos


@dataclass
class Findings:
    """What a parser has to say about a source as a whole."""

    notes: list[Note] = field(default_factory=list)
    services: dict[tuple[str, str], Service] = field(default_factory=dict)
    """By name and currency."""
    proven: dict[tuple[str, object], set[str]] = field(default_factory=dict)
    """What a column's values prove about its date order or decimal mark."""
    fields: dict[str, str] = field(default_factory=dict)
    """For each field of the generic table that is read, its column."""
    segment_titles: set[str] = field(default_factory=set)
    """The columns that are read as segments."""

    def note(self, code: str, text: str, option: str | None = None) -> None:
        if len(self.notes) < 50 and (note := Note(code, text, option)) not in self.notes:
            self.notes.append(note)
