"""Rules that send some of one account's new spend to another account, and touch no other spend.

Each is a narrowed copy of a rule that gives the first account, and stands just ahead of it. So it can take
only what that rule would have taken.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ledger.attribution import MAX_RULES
from ledger.models import UNALLOCATED
from veritally.core.codings import applied, filled, selects
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import Note, Refused
from veritally.policies.coverage import Match, covers, overlap, shadow
from veritally.policies.rules import Rule

_EVERYTHING_ELSE = Rule("", UNALLOCATED, {})
_NEEDLESS = "rule_needless"


@dataclass
class Redirection:
    rules: list[Rule] = field(default_factory=list)
    """All the rules, as they would be."""
    added: list[int] = field(default_factory=list)
    """The indexes of the new ones."""
    notes: list[Note] = field(default_factory=list)
    """Why some of the spend gets no rule."""

    @property
    def new(self) -> list[Rule]:
        return [self.rules[index] for index in self.added]

    @property
    def refusal(self) -> Refused | None:
        if self.added and len(self.rules) > MAX_RULES:
            return Refused(f"A tenant has at most {MAX_RULES:,} rules.")
        if not self.added and (why := next((note for note in self.notes if note.code != _NEEDLESS), None)):
            return Refused(
                f"{why.text} Reclassify it without a rule, or have an admin change the rules.", code=why.code
            )
        return None

    @property
    def reach(self) -> list[tuple[Rule, list[Match]]]:
        """What decides the spend that it takes: each new rule, and the conditions that come first for some of it."""
        added = set(self.added)
        old = [(index, rule.match) for index, rule in enumerate(self.rules) if index not in added]
        return [
            (rule, [match for index, match in old if index < place and overlap(match, rule.match)])
            for place, rule in zip(self.added, self.new, strict=True)
        ]


def redirect(rules: Sequence[Rule], source: str, wanted: Sequence[Rule]) -> Redirection:
    """Fit in rules whose patterns are plain values, so that they take only spend that would have gone to `source`."""
    tried, ahead, change = [*rules, _EVERYTHING_ELSE], defaultdict[int, list[Rule]](list), Redirection()
    for rule in wanted:
        copies = [(index, copy, shadow(tried[:index], copy.match)) for index, copy in _copies(tried, source, rule)]
        for index, copy, shadowed_by in copies:
            if shadowed_by is None and shadow(ahead[index], copy.match) is None:
                ahead[index].append(copy)
        shadows = [shadowed_by for _, _, shadowed_by in copies]
        if None not in shadows:
            first = shadows[0] if shadows else shadow(tried, rule.match)
            change.notes.append(_why_not(rule, source, tried[first or 0]))
    for index, rule in enumerate(tried):
        change.added += range(len(change.rules), len(change.rules) + len(ahead[index]))
        change.rules += [*ahead[index], rule]
    change.rules.pop()
    return change


def _copies(tried: Sequence[Rule], source: str, wanted: Rule) -> Iterator[tuple[int, Rule]]:
    for index, rule in enumerate(tried):
        target = filled(wanted.account, rule.account)
        if target != rule.account and _feeds(rule, source, target) and overlap(rule.match, wanted.match):
            both = rule.match | wanted.match
            yield index, Rule(wanted.name, target, {name: both[name] for name in DIMENSIONS if name in both})
        if covers(rule.match, wanted.match):
            return


def _feeds(rule: Rule, source: str, target: str) -> bool:
    """Spend that lacks a required value waits on Unallocated too, so a copy of its rule may supply the value."""
    coding = applied(rule.account, UNALLOCATED)
    completes = source == UNALLOCATED and selects(coding, target)
    return selects(source, coding) or completes


def _why_not(wanted: Rule, source: str, taker: Rule) -> Note:
    if filled(wanted.account, taker.account) == taker.account:
        by = "" if taker is _EVERYTHING_ELSE else f', by the rule "{taker.name}"'
        return Note(_NEEDLESS, f"No rule is needed for {wanted.condition}: it goes to {taker.account} already{by}.")
    if selects(applied(taker.account, UNALLOCATED), applied(source)):
        text = f"A rule for {wanted.condition} cannot take only what is on {source}: rows or the people list give that."
        return Note("rule_takes_more", text)
    if taker is _EVERYTHING_ELSE:
        text = f"A rule for {wanted.condition} would take nothing from {source}, as no rule sends such spend there."
        return Note("rule_takes_nothing", text)
    text = (
        f'A rule for {wanted.condition} would be shadowed by the rule "{taker.name}", which sends it to {taker.account}'
    )
    return Note("rule_shadowed", f"{text}, not to {source}.")
