"""The steps of a month-end run: what each would move, and what it has moved in earlier runs.

A step is named by its kind and what it is about, such as `allocation 3` or `true-up openai`. Its planned moves carry
that name, and so do their reversals.
"""

from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import QuerySet

from adjustments.models import Move, Step
from adjustments.planning import PlannedMove
from veritally.tenants.models import Tenant


class PlannedStep(NamedTuple):
    name: str
    title: str
    """For a reader: "Allocation: Gateway"."""
    moves: Sequence[PlannedMove] = ()
    note: str | None = None
    """What it leaves undone, and why."""


def moves_of_step(tenant: Tenant, name: str) -> QuerySet[Move]:
    """Those of every run, with their reversals, so that they add up to what stands."""
    return Move.of(tenant).filter(adjustment__in=Step.of(tenant).filter(name=name).values("adjustment"))
