"""The people list, which gives a principal's or an agent's new spend its segment values, from a day on."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from ledger.accounts import Chart
from ledger.models import Assignment
from veritally.core.codings import joined
from veritally.core.hashing import fingerprint
from veritally.policies.names import plain_name
from veritally.tenants.models import Tenant

KINDS = ("principal", "agent")
"""In order of precedence."""

_LOOKED_UP_SINGLY = 20


class Line(NamedTuple):
    key: int
    kind: str
    name: str
    segment: str
    value: str | None
    starts: str | None


Histories = dict[int, dict[str, list[Line]]]
"""For each person's key and each segment, the lines that stand, by date."""


def key_of(kind: str, name: str) -> int:
    """48 bits, which JSON carries exactly."""
    return int(fingerprint(kind, (plain_name(name) or "").casefold())[:12], 16)


def histories(lines: Iterable[Line]) -> Histories:
    """Each line, in the order they were stored, replaces what was said from its day on."""
    found: Histories = {}
    for line in lines:
        history = found.setdefault(line.key, {}).setdefault(line.segment, [])
        while history and (history[-1].starts or "") >= (line.starts or ""):
            history.pop()
        history.append(line)
    return found


def stored_lines(tenant: Tenant, **where: int) -> list[Line]:
    # Unordered, so that the database goes by the key's index and not by seq.
    rows = Assignment.of(tenant).filter(**where).values_list("seq", *Line._fields)
    return [Line._make(row[1:]) for row in sorted(rows)]


def value_on(history: list[Line], day: str) -> str | None:
    return next((line.value for line in reversed(history) if (line.starts or "") <= day), None)


class PeopleList:
    """A live call looks up its own caller, and only a file with many of them reads the whole list."""

    def __init__(self, tenant: Tenant, chart: Chart) -> None:
        self._tenant, self._segments = tenant, [segment.key for segment in chart.segments]
        self._some: Histories = {}

    def pattern(self, principal: str | None, agent: str | None, day: str) -> str:
        if not self._days:
            return ""
        listed = [self._of(key_of(kind, name)) for kind, name in zip(KINDS, (principal, agent), strict=True) if name]
        values = ((value_on(each.get(segment, []), day) for each in listed) for segment in self._segments)
        return joined("", *(next(filter(None, found), None) for found in values))

    def last_change(self, day: str) -> str:
        """The latest day, up to this one, on which anyone's values changed."""
        place = bisect_right(self._days, day)
        return self._days[place - 1] if place else ""

    def _of(self, key: int) -> dict[str, list[Line]]:
        if len(self._some) >= _LOOKED_UP_SINGLY:
            return self._all.get(key, {})
        if key not in self._some:
            self._some[key] = histories(stored_lines(self._tenant, key=key)).get(key, {})
        return self._some[key]

    @cached_property
    def _all(self) -> Histories:
        return histories(stored_lines(self._tenant))

    @cached_property
    def _days(self) -> list[str]:
        return sorted(day or "" for day in Assignment.of(self._tenant).values_list("starts", flat=True).distinct())
