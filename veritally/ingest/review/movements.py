"""Gross rises and falls by everything that spend is attributed to, so that no move nets itself out of sight."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from ledger.accounts import Chart
from veritally.core.money import rounded_text
from veritally.core.text import counted, quoted

MAX_LINES = 20


class Holder(NamedTuple):
    month: str
    provider: str
    account: str
    agent: str | None
    true_up: bool
    principal: str | None
    model: str | None


class Movements:
    def __init__(self) -> None:
        self.falls, self.rises = defaultdict[Holder, int](int), defaultdict[Holder, int](int)

    def add(self, holder: Holder, nanos: int) -> None:
        if nanos:
            (self.rises if nanos > 0 else self.falls)[holder] += abs(nanos)

    @property
    def holders(self) -> set[Holder]:
        return {*self.falls, *self.rises}

    def sentence(self, chart: Chart, currency: str) -> str:
        if not (holders := self.holders):
            return "No balance changes."
        sides = (("falls", self.falls), ("rises", self.rises))
        providers = one_or_count({holder.provider for holder in holders}, "provider")
        months = one_or_count({holder.month for holder in holders}, "month")
        changes = [_side(chart, currency, verb, nanos) for verb, nanos in sides if nanos]
        return f"For {providers} in {months}, {', and '.join(changes)}."

    def as_json(self, chart: Chart, *also_bound: str) -> dict[str, Any]:
        """The largest lines and the sum of the rest. The digest stands for every exact amount, shown or not."""
        holders, digest = sorted(self.holders, key=ascii), sha256(ascii(also_bound).encode())
        for holder in holders:
            digest.update(ascii((*holder, *self._sums([holder]))).encode())
        by_agent = len(holders) > MAX_LINES
        lines = _grouped(holders, lambda holder: holder[:5] if by_agent else holder)
        lines.sort(key=lambda line: max(self._sums(line)), reverse=True)
        shown, rest = sorted(lines[:MAX_LINES], key=self._sums, reverse=True), lines[MAX_LINES:]
        return {
            "lines": [_named(chart, line) | self._amounts(line) for line in shown],
            "rest": {"lines": len(rest)} | self._amounts([h for line in rest for h in line]) if rest else None,
            "total": self._amounts(holders),
            "digest": digest.hexdigest(),
        }

    def _sums(self, holders: Collection[Holder]) -> tuple[int, int]:
        return sum(self.falls.get(h, 0) for h in holders), sum(self.rises.get(h, 0) for h in holders)

    def _amounts(self, holders: Collection[Holder]) -> dict[str, Any]:
        falls, rises = (rounded_text(nanos).replace(",", "") for nanos in self._sums(holders))
        return {"falls": falls, "rises": rises}


def one_or_count(names: Collection[str], noun: str) -> str:
    return next(iter(names)) if len(names) == 1 else counted(len(names), noun)


def _side(chart: Chart, currency: str, verb: str, nanos: Mapping[Holder, int]) -> str:
    accounts, agents = {holder.account for holder in nanos}, {holder.agent for holder in nanos} - {None}
    what = chart.label(min(accounts)) if len(accounts) == 1 else f"spend on {len(accounts):,} accounts"
    whose = [one_or_count({f"agent {quoted(str(agent))}" for agent in agents}, "agent")] if agents else []
    whose += ["spend with no agent"] * (bool(agents) and any(not (h.agent or h.true_up) for h in nanos))
    whose += ["a true-up"] * any(holder.true_up for holder in nanos)
    if not agents and not all(holder.true_up for holder in nanos):
        whose = []
    change = f"{what} {verb} by {rounded_text(sum(nanos.values()))} {currency}"
    return f"{change} ({' and '.join(whose)})" if whose else change


def _grouped(holders: Iterable[Holder], key: Callable[[Holder], Hashable]) -> list[list[Holder]]:
    groups = defaultdict[Hashable, list[Holder]](list)
    for holder in holders:
        groups[key(holder)].append(holder)
    return list(groups.values())


def _named(chart: Chart, line: list[Holder]) -> dict[str, Any]:
    """A line that sums several principals or models gives their number, and no name."""
    named = line[0]._asdict() | {"account": chart.label(line[0].account)}
    for name in ("principal", "model"):
        count = len({getattr(holder, name) for holder in line})
        named |= {name: named[name] if count == 1 else None, f"{name}s": count}
    return named
