"""Lines that a provider has dropped or renamed since they were pulled. Each is held, and the rest of the pull goes on.

A dropped line is held at zero. A renamed one is held under its new name, and carries the lines that it stands in for.
Accepting it takes those to zero in the same step, so that the books never have both.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from ledger.models import Position
from veritally.core.money import nanos_text
from veritally.core.text import counted, quoted
from veritally.decisions.services import Recording
from veritally.formats.charges import Charge
from veritally.ingest.booking.matching import Known, known_rows
from veritally.ingest.held.queue import Hold, hold_rows, settle_rows
from veritally.ingest.history import open_held_rows, undone_decisions
from veritally.ingest.models import HeldRow, HeldRowResolution, Import, Usage
from veritally.ingest.result import ImportResult
from veritally.ingest.staging import Staged, days_between
from veritally.pricing.valuing import NoPrice, NoRate, Valuer
from veritally.tenants.models import Tenant

# The kinds of conflict.
DROPPED, RENAMED = "dropped", "renamed"
FORMERLY = "formerly"
"""In a renamed line's detail: the identity and item of each line that it stands in for."""


@dataclass
class Revisions:
    gone: set[str] = field(default_factory=set)
    """The identities that the pull lacks, and that are therefore no sign of another grouping."""
    holds: list[Hold] = field(default_factory=list)
    outdated: list[HeldRow] = field(default_factory=list)
    """Rows held by earlier pulls, which the provider no longer reports in that way."""


def find_revisions(tenant: Tenant, feed: str, staged: Staged) -> Revisions:
    found, valuer = Revisions(), Valuer(tenant)
    days = days_between(min(staged.spoken_for), max(staged.spoken_for)) if staged.spoken_for else []
    for day, gone, lines, known in _gone_by_day(tenant, feed, staged, days):
        holds = list(_holds(gone, lines, known, valuer)) if gone else []
        found.gone.update(line.identity or "" for line in gone)
        found.holds += holds
        for row in _held_by_pulls(tenant, feed, day):
            if _is_outdated(row, lines, [hold.charge for hold in holds]):
                found.outdated.append(row)
                found.gone.update({row.identity or ""} - lines.keys() - known.keys())
    return found


def _held_by_pulls(tenant: Tenant, feed: str, day: str) -> list[HeldRow]:
    pulls = Import.of(tenant).filter(kind=Import.Kind.PULL).values("decision")
    return list(open_held_rows(tenant).filter(feed=feed, day=day, decision__in=pulls))


def _is_outdated(row: HeldRow, lines: dict[str, Charge], to_hold: list[Charge]) -> bool:
    again = next((charge for charge in to_hold if charge.identity == row.identity), None)
    if row.lacks in (DROPPED, RENAMED):
        return not again or (again.nanos, again.detail) != (row.nanos, json.loads(row.detail or "null"))
    line = lines.get(row.identity or "")
    return bool(again) or not line or line.nanos != row.nanos


def _gone_by_day(
    tenant: Tenant, feed: str, staged: Staged, days: list[str]
) -> Iterator[tuple[str, list[Charge], dict[str, Charge], dict[str, Known]]]:
    """For each day: the booked lines that have gone, the lines reported now, and all that are booked."""
    reported = {day: {c.identity or "": c for batch in staged.batches(day) for c in batch} for day in days}
    booked, firsts = {}, {}
    for day in days:
        rows = Usage.of(tenant).filter(feed=feed, day=day, bucket=True, effect=Usage.Effect.CHARGE).order_by("seq")
        firsts[day] = {row.identity or "": row for row in rows}
        booked[day] = known_rows(tenant, feed, firsts[day].keys() | reported[day].keys())
    alike = _grouped_alike(booked, reported)
    for day in days:
        lacking = [name for name, row in booked[day].items() if row.nanos and name not in reported[day]]
        pulled = _once_pulled(tenant, feed, day) if lacking else set()
        gone = [name for name in lacking if name in pulled or booked[day][name].decision in alike]
        yield day, [_as_line(tenant, firsts[day][name], booked[day][name]) for name in gone], reported[day], booked[day]


def _grouped_alike(booked: dict[str, dict[str, Known]], reported: dict[str, dict[str, Charge]]) -> set[int]:
    """The decisions of which the pull has at least half the lines: files that are grouped as it is."""
    lead = Counter[int]()
    for day, known in booked.items():
        for identity, row in known.items():
            lead[row.decision] += 1 if identity in reported[day] else -1
    return {decision for decision, more in lead.items() if more >= 0}


def _once_pulled(tenant: Tenant, feed: str, day: str) -> set[str | None]:
    pulls = Import.of(tenant).filter(kind=Import.Kind.PULL).values("decision")
    where = {"feed": feed, "day": day, "decision__in": pulls}
    booked = Usage.of(tenant).filter(original=None, **where).values_list("identity", flat=True)
    return {*booked, *HeldRow.of(tenant).filter(**where).values_list("identity", flat=True)}


def _as_line(tenant: Tenant, row: Usage, known: Known) -> Charge:
    place = Position.of(tenant).get(seq=known.position)
    return Charge(
        0, str(row.day), row.at, row.identity, True, place.provider, place.model, place.agent, place.principal, None,
        tenant.currency, known.nanos, item=row.item,
    )  # fmt: skip


def _holds(gone: list[Charge], lines: dict[str, Charge], known: dict[str, Known], valuer: Valuer) -> Iterator[Hold]:
    """One day's. Any new line may be a gone one renamed, and so may a line that has grown by as much as one."""
    gains = {name: _gain(line, known.get(name), valuer) for name, line in sorted(lines.items())}
    left, least = [], min(abs(old.nanos or 0) for old in gone)
    for old in gone:
        same = [name for name, gain in gains.items() if gain == old.nanos]
        if name := min(same, key=lambda name: lines[name].agent != old.agent, default=None):
            del gains[name]
            yield _renamed(lines[name], [old])
        else:
            left.append(old)
    booked = {name for name, row in known.items() if row.nanos}
    heirs = [name for name, gain in gains.items() if (gain >= least if name in booked else gain)] if left else []
    yield from (_renamed(lines[name], left) for name in heirs)
    for old in () if heirs else left:
        message = f"The provider no longer reports this line. It is booked at {nanos_text(old.nanos or 0)}."
        yield Hold(old._replace(nanos=0), HeldRow.Reason.CONFLICT, message, DROPPED)


def _gain(line: Charge, booked: Known | None, valuer: Valuer) -> int:
    with suppress(NoPrice, NoRate):
        line = valuer.value(line, json.loads(booked.detail or "{}") if booked else None)
    return (line.nanos or 0) - (booked.nanos if booked else 0)


def _renamed(line: Charge, former: list[Charge]) -> Hold:
    def title(old: Charge) -> str:
        item, model = old.item or "", old.model or ""
        return quoted((item if model in item else f"{model} {item}".strip()) or old.provider)

    names = ", ".join(f"{title(old)} at {nanos_text(old.nanos or 0)}" for old in former[:3])
    more = f" and {counted(len(former) - 3, 'more line')}" if former[3:] else ""
    message = f"The provider now reports this line, and no longer {names}{more}. Accepting books it instead."
    detail = (line.detail or {}) | {FORMERLY: {old.identity: old.item for old in former}}
    return Hold(line._replace(detail=detail), HeldRow.Reason.CONFLICT, message, RENAMED)


def set_aside(write: Recording, feed: str, staged: Staged, revisions: Revisions, result: ImportResult) -> None:
    """Hold the revised lines, keep them from being booked, and clear the outdated holds."""
    result.days.update(hold.charge.day for hold in revisions.holds)
    result.days.update(str(row.day) for row in revisions.outdated)
    settle_rows(write, [row.seq for row in revisions.outdated], HeldRowResolution.Kind.REPLACED)
    if cleared := len(revisions.outdated):
        result.note("holds_cleared", f"Cleared {counted(cleared, 'held row')} that the provider has changed since.")
    dismissed = _dismissed(write.tenant, feed)
    waiting = open_held_rows(write.tenant).filter(feed=feed, lacks__in=(DROPPED, RENAMED))
    queued, holds = set(waiting.values_list("identity", flat=True)), []
    for hold in revisions.holds:
        charge = hold.charge
        result.rows += hold.lacks == DROPPED  # The pull itself has no row for it.
        staged.withheld.add(charge.identity)
        if charge.nanos in dismissed[charge.identity]:
            result.skipped_reasons["a conflict that was dismissed before"] += charge.rows
        else:
            result.held_reasons[hold.reason.value] += charge.rows
            holds += [] if charge.identity in queued else [hold]
    hold_rows(write, feed, holds)


def _dismissed(tenant: Tenant, feed: str) -> defaultdict[str | None, set[int | None]]:
    """The amounts at which each line was held and then dismissed."""
    settled = HeldRowResolution.of(tenant).filter(kind=HeldRowResolution.Kind.DISMISSED).values("held")
    rows = HeldRow.of(tenant).filter(feed=feed, lacks__in=(DROPPED, RENAMED), seq__in=settled)
    amounts = defaultdict[str | None, set[int | None]](set)
    for identity, nanos in rows.exclude(decision__in=undone_decisions(tenant)).values_list("identity", "nanos"):
        amounts[identity].add(nanos)
    return amounts


def stage_former_lines(staged: Staged, currency: str) -> None:
    """Beside each renamed line that is being accepted, stage those that it stands in for at zero."""
    former = {
        identity: line._replace(identity=identity, item=item, currency=currency, nanos=0, rows=0, detail=None)
        for day in staged.days
        for batch in staged.batches(day)
        for line in batch
        for identity, item in (line.detail or {}).get(FORMERLY, {}).items()
    }
    staged.take(former.values())
