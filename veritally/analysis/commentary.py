"""Words on a bridge: drafted from its figures, or written by a controller and kept with the month's close."""

import json
from dataclasses import dataclass
from typing import Any

from veritally.analysis.bridge import PARTS, Bridge, bridge
from veritally.analysis.bridge_spend import OTHER
from veritally.analysis.comparison import Period
from veritally.analysis.models import Commentary
from veritally.chains.writer import tenant_lock
from veritally.core.days import add_months, month_of, parse_month
from veritally.core.errors import Refused
from veritally.core.money import cents_from_text, divide, figure_text
from veritally.core.text import counted, required_text
from veritally.decisions.services import recording
from veritally.reports.filters import Filters
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Permission

MAX_CHARS = 4000
FIGURES = {"before": "Spend before", "after": "Spend", "change": "Change"} | PARTS
_WORTH_SAYING = 10
"""A cause is named if it is at least one part in this many of the largest."""


def draft(found: Bridge) -> str:
    """The change and who drove it, then its main causes."""

    def amount(cents: int) -> str:
        return figure_text(abs(cents), found.currency)

    now, then, change = found.period.name, found.against.name, found.change
    if not (found.before or found.after or any(found.parts.values())):
        return f"There was no spend in {now} or in {then}."
    text = f"Spend for {now} was {'a credit of ' * (found.after < 0)}{found.currency} {amount(found.after)}"
    if not found.before:
        return f"{text}, with none in {then} to compare it with."
    text += f", {'up' if change > 0 else 'down'} {amount(change)}" if change else ", unchanged"
    if found.before > 0 and (tenths := divide(abs(change) * 1000, found.before)):
        text += f" ({tenths // 10:,}.{tenths % 10}%)"
    text += f" on {then}"
    leader = next((mover for mover in found.movers["agent"] if mover.change * change > 0), None)
    if leader and leader.keys[0] and "agent" not in found.filters.scope:
        text += f", led by {leader.name} ({'up' if change > 0 else 'down'} {amount(leader.change)})"
    return f"{text}. {causes(found)}".strip()


def causes(found: Bridge) -> str:
    """A sentence on the largest parts of the change, or nothing if there are none."""

    def amount(cents: int) -> str:
        return figure_text(abs(cents), found.currency)

    ranked = sorted(found.parts.items(), key=lambda part: -abs(part[1]))
    main = [(name, cents) for name, cents in ranked if cents and abs(cents) * _WORTH_SAYING >= abs(ranked[0][1])]
    clauses = []
    for rose in (found.change >= 0, found.change < 0):
        verb = "added" if rose else "took off"
        said = [f"{_cause(found, name, rose)} {verb} {amount(cents)}" for name, cents in main if (cents > 0) == rose]
        clauses += [" and ".join(said[:2])] if said else []
    why = ", while ".join(clauses)
    return why and f"{why[0].upper()}{why[1:]}."


def _cause(found: Bridge, part: str, rose: bool) -> str:
    if part in ("new", "vanished"):
        names = [model.name for model in found.models if model.part == part]
        which = names[0] if len(names) == 1 else counted(len(names), "model")
        return f"{'starting to use' if part == 'new' else 'no longer using'} {which}"
    if part == "other":
        name, cents = next(iter(found.other.items()))
        nearly_all = abs(cents - found.parts[part]) * _WORTH_SAYING <= abs(found.parts[part])
        return OTHER[name].lower() if nearly_all and name != "no_tokens" else "items without tokens"
    return {
        "volume": ("lower usage", "higher usage"),
        "mix": ("a shift to cheaper models", "a shift to dearer models"),
        "price": ("a lower cost per token", "a higher cost per token"),
    }[part][rose]


@dataclass(frozen=True)
class Kept:
    record: Commentary
    changes: list[tuple[str, int, int]]
    """Each figure that is no longer what it was written on: its title, and its cents then and now."""

    def as_json(self) -> dict[str, Any]:
        return self.record.as_json() | {"figures_changed": bool(self.changes)}


def month_of_commentary(found: Bridge) -> str | None:
    """Its month, if it sets all spend of a month against the month before. Commentary is kept on no other."""
    month = month_of(found.period.start)
    earlier = Period.of_month(add_months(month, -1))
    if found.part_month or found.filters != Filters():
        return None
    return month if (found.period, found.against) == (Period.of_month(month), earlier) else None


def month_bridge(reader: Reader, month: str) -> Bridge:
    return bridge(reader, Period.of_month(month).narrowing(Filters()))


def latest(reader: Reader, month: str) -> Commentary | None:
    return reader.of(Commentary).filter(month=month).order_by("seq").last()


def kept_on(reader: Reader, found: Bridge) -> Kept | None:
    """What was last written on this bridge, if it is a month's own."""
    if not ((month := month_of_commentary(found)) and (record := latest(reader, month))):
        return None
    then, now = json.loads(record.figures), found.figures()
    changed = (name for name in FIGURES if then[name] != now[name])
    return Kept(record, [(FIGURES[name], cents_from_text(then[name]), cents_from_text(now[name])) for name in changed])


def explain_json(reader: Reader, found: Bridge) -> dict[str, Any]:
    """The bridge with its words, as the command, the API and MCP give it."""
    kept = kept_on(reader, found)
    return found.as_json() | {"commentary": draft(found), "kept_commentary": kept and kept.as_json()}


def keep_commentary(tenant: Tenant, actor: Actor, *, month: str, text: str) -> Commentary:
    """It moves no figure, so it may be written after the close too. Earlier wordings stay on record."""
    actor.require(Permission.PREPARE)
    month, reader = parse_month(month), Reader(tenant, actor)
    text = required_text(text.replace("\r\n", "\n"), "commentary", MAX_CHARS)
    if Period.of_month(month).end > tenant.today():
        raise Refused(f"{month} has not ended, so its commentary cannot be kept yet.", code="not_ended")
    with tenant_lock(tenant):
        figures, last = month_bridge(reader, month).figures(), latest(reader, month)
        if last and (last.text, json.loads(last.figures)) == (text, figures):
            return last
        with recording(tenant, actor, "commentary.keep") as write:
            write.inputs, write.result = {"month": month}, figures
            row = {"month": month, "text": text, "figures": json.dumps(figures)}
            seq = write.add(Commentary, [row | {"made_by": actor.label, "made_at": write.now}])
    return reader.of(Commentary).get(seq=seq)
