"""A tenant's allocations, in the order that they run: adding, moving and removing them. None of this moves money."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from adjustments.planning import source_pattern
from adjustments.position_balances import Scope, cleaned_scope
from adjustments.splits import MAX_TARGETS, WHOLE_PERCENT_NANOS, Target, parse_target, percent_text
from ledger.accounts import Chart
from veritally.allocations.drivers import find_driver
from veritally.allocations.models import AllocationChange
from veritally.core.days import parse_month
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.text import quoted, required_text
from veritally.decisions.services import Recording, recording
from veritally.ingest.feeds import feed_name
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_ALLOCATIONS = 200
STEP_PREFIX = "allocation "

_Kind = AllocationChange.Kind


@dataclass(frozen=True)
class Allocation:
    """Its fields are stored by name, so they are part of the stored format."""

    name: str
    source: str
    """A pattern that names an account."""
    scope: Scope
    """The provider, agent, principal or model that the spend must have."""
    to: Sequence[str] = ()
    """Patterns with their percentages or, beside a driver, the one pattern that its values are added to."""
    driver: str | None = None
    feed: str | None = None
    whole_feed: bool = False
    """Split by all that the feed measured, not only by what it measured for the bill's provider."""
    first_month: str | None = None
    last_month: str | None = None
    number: int = 0

    @property
    def step(self) -> str:
        return f"{STEP_PREFIX}{self.number}"

    @property
    def targets(self) -> list[Target]:
        """An allocation has no amounts, so a bare number is a percentage."""
        return [parse_target(re.sub(r"(=[\d.,\s]+)$", r"\1%", text.strip()), None) for text in self.to]

    def applies_in(self, month: str) -> bool:
        return (self.first_month or month) <= month <= (self.last_month or month)

    @property
    def selecting(self) -> str:
        """For a reader: `6000/ENG, provider openai, from 2026-09`."""
        scope = [f"{name} {value}" if value else f"no {name}" for name, value in self.scope.items()]
        months = [
            f"{word} {month}" for word, month in (("from", self.first_month), ("until", self.last_month)) if month
        ]
        return ", ".join([self.source, *scope, *months])

    @property
    def splitting(self) -> str:
        """For a reader: `80% to 1710`."""
        if self.feed:
            return f"By {'all that' if self.whole_feed else 'what'} the feed {self.feed} measured"
        if self.driver:
            return f"By {self.driver}" + "".join(f", to {pattern}" for pattern in self.to)
        other = "the rest" if self.to[1:] else "All"
        shares = ((percent_text(each.percent_nanos) if each.percent_nanos else other, each) for each in self.targets)
        return ", ".join(f"{share} to {target.account}" for share, target in shares)

    def as_json(self) -> dict[str, Any]:
        return {("from" if name == "source" else name): value for name, value in asdict(self).items()}


def allocations(tenant: Tenant) -> list[Allocation]:
    listed: list[Allocation] = []
    for change in AllocationChange.of(tenant).order_by("seq"):
        if change.terms:
            listed.append(Allocation(**json.loads(change.terms)))
            continue
        changed = [each for each in listed if each.number == change.number]
        listed = [each for each in listed if each.number != change.number]
        if change.place:
            listed[change.place - 1 : change.place - 1] = changed
    return listed


def add_allocation(tenant: Tenant, actor: Actor, *, allocation: Allocation) -> Allocation:
    """It runs last. One with the name of a removed allocation carries on from it, and so takes nothing twice."""
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, "allocation.add") as write:
        allocation, listed = _cleaned(tenant, allocation), allocations(tenant)
        if existing := _named(listed, allocation.name):
            raise Refused(f"There is already an allocation {quoted(existing.name)}. To change it, remove it first.")
        if len(listed) >= MAX_ALLOCATIONS:
            raise Refused(f"A tenant has at most {MAX_ALLOCATIONS} allocations.")
        added = AllocationChange.of(tenant).filter(kind=_Kind.ADD)
        ever = [Allocation(**json.loads(change.terms or "")) for change in added]
        earlier = _named(ever, allocation.name)
        number = earlier.number if earlier else max((each.number for each in ever), default=0) + 1
        allocation = replace(allocation, number=number)
        _record(write, _Kind.ADD, allocation, terms=json.dumps(asdict(allocation)))
    return allocation


def move_allocation(tenant: Tenant, actor: Actor, *, name: str, place: int) -> Allocation:
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, "allocation.move") as write:
        allocation = _find(listed := allocations(tenant), name)
        if not 1 <= place <= len(listed):
            raise InvalidInput(f"A place in the order is between 1 and {len(listed)}.")
        _record(write, _Kind.MOVE, allocation, place=place)
    return allocation


def remove_allocation(tenant: Tenant, actor: Actor, *, name: str) -> Allocation:
    """What it has moved stays moved."""
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, "allocation.remove") as write:
        _record(write, _Kind.REMOVE, allocation := _find(allocations(tenant), name))
    return allocation


def _named(listed: Sequence[Allocation], name: str) -> Allocation | None:
    return next((each for each in listed if each.name.casefold().split() == name.casefold().split()), None)


def _find(listed: Sequence[Allocation], name: str) -> Allocation:
    if found := _named(listed, name):
        return found
    raise NotFound(f"There is no allocation {quoted(name)}.", command="allocation list")


def _record(
    write: Recording, kind: _Kind, allocation: Allocation, terms: str | None = None, place: int | None = None
) -> None:
    write.inputs = {"name": allocation.name, "from": allocation.selecting, "split": allocation.splitting}
    write.inputs |= {"place": place} if place else {}
    change = {"kind": kind.value, "number": allocation.number, "terms": terms, "place": place}
    write.add(AllocationChange, [change | {"made_by": write.actor.label}])


def _cleaned(tenant: Tenant, typed: Allocation) -> Allocation:
    chart = Chart(tenant)
    name, source = (
        " ".join(required_text(typed.name, "allocation's name", 100).split()),
        source_pattern(chart, typed.source),
    )
    if not (typed.to or typed.driver or typed.feed):
        raise InvalidInput("Say where the spend goes: to codings, by a driver, or by a measuring feed.")
    if typed.feed and (typed.to or typed.driver):
        raise InvalidInput("A feed gives whole codings, so it goes with no target and no driver.")
    if typed.whole_feed and not typed.feed:
        raise InvalidInput("Name the measuring feed.", option="by_feed")
    first, last = (parse_month(month) if month else None for month in (typed.first_month, typed.last_month))
    if first and last and last < first:
        raise InvalidInput(f"Its last month, {last}, is before its first, {first}.")
    targets = [replace(each, account=chart.pattern(each.account, assets=True)) for each in typed.targets]
    if typed.driver and (targets[1:] or any(str(each) != each.account for each in targets)):
        raise InvalidInput("A driver gives the shares, so it goes with one target at most, and no percentage.")
    if not (typed.driver or typed.feed):
        _check_shares(chart, source, targets)
    driver, feed = typed.driver and find_driver(tenant, typed.driver), typed.feed and feed_name(typed.feed)
    to = list(map(str, targets))
    return Allocation(
        name, source, cleaned_scope(typed.scope), to, driver or None, feed or None, typed.whole_feed, first, last
    )


def _check_shares(chart: Chart, source: str, targets: Sequence[Target]) -> None:
    patterns, percents = [each.account for each in targets], [each.percent_nanos or 0 for each in targets]
    if len(targets) > MAX_TARGETS:
        raise InvalidInput(f"Name at most {MAX_TARGETS} targets, or use a driver.")
    if any(each.cents is not None for each in targets):
        raise InvalidInput("An allocation splits by percentages, such as 6000=60%, not by amounts.")
    if source in patterns:
        raise InvalidInput(f"The spend is on {chart.label(source)} already. What the shares leave stays there.")
    if len(set(patterns)) < len(patterns):
        raise InvalidInput("Name each target once.")
    if percents.count(0) > 1:
        raise InvalidInput("Give each target a percentage. One may go without, and takes the rest.")
    if sum(percents) + percents.count(0) > WHOLE_PERCENT_NANOS:
        nothing = ", which leaves nothing for the target without one" * (0 in percents)
        raise InvalidInput(f"The shares add up to {percent_text(sum(percents))}{nothing}. 100% is the most.")
