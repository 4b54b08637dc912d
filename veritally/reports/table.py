"""A report as rows of typed values, from which every file format is written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple


class Kind(Enum):
    TEXT = auto()
    DATE = auto()
    MOMENT = auto()
    """A local date and time."""
    COUNT = auto()
    MONEY = auto()
    """Integer cents."""


class Column(NamedTuple):
    title: str
    kind: Kind = Kind.TEXT
    width: int = 16


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Iterable[Sequence[Any]]
    """Read once."""
    summed: bool = True
    """Whether its amounts are alike, so that their total means something."""


def money_columns(*titles: str) -> list[Column]:
    return [Column(title, Kind.MONEY) for title in titles]
