"""What new rules would do, before they are saved: their places, what they take and from whom, and what shadows them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from adjustments.planning import Reclassification, from_json, redirection
from adjustments.requests import PENDING, RequestState
from ledger.accounts import Chart
from ledger.models import UNALLOCATED
from veritally.core.codings import account_of, applied
from veritally.core.errors import Note
from veritally.core.money import cents_text
from veritally.policies.coverage import covers, shadow
from veritally.policies.rules import Rule, current_rules
from veritally.reports.queries.rule_matches import spend_left_to_rules
from veritally.tenants.reader import Reader


class Placed(NamedTuple):
    """A rule at the place that it would have, or with neither the spend that no rule takes."""

    place: int | None
    rule: Rule | None

    def __str__(self) -> str:
        return (
            f'rule {self.place}, "{self.rule.name}" ({self.account})'
            if self.rule
            else f"unallocated spend ({self.account})"
        )

    @property
    def account(self) -> str:
        return self.rule.account if self.rule else UNALLOCATED

    def as_json(self) -> dict[str, Any]:
        return {"place": self.place, "name": self.rule and self.rule.name, "account": self.account}


Shares = list[tuple[Placed, int]]


@dataclass(frozen=True)
class NewRule:
    place: int
    rule: Rule
    taken: Shares
    """Of the spend booked so far, the cents that it would take, by the rule that takes them now."""
    kept: Shares
    """The cents that it matches but that an earlier rule would keep."""
    shadowed_by: Placed | None
    """An earlier rule that leaves it nothing, whatever spend comes."""
    shadows: list[Placed]
    """The later rules that it leaves nothing."""

    @property
    def cents(self) -> int:
        return sum(cents for _, cents in self.taken)

    @property
    def warnings(self) -> list[str]:
        own = [f"It can never match: it is shadowed by {self.shadowed_by}."] if self.shadowed_by else []
        return own + [f"It shadows {later}, which would match nothing any more." for later in self.shadows]

    def as_json(self) -> dict[str, Any]:
        def shares(found: Shares) -> list[dict[str, Any]]:
            return [other.as_json() | {"amount": cents_text(cents)} for other, cents in found]

        return asdict(self.rule) | {
            "place": self.place,
            "takes": cents_text(self.cents),
            "taken_from": shares(self.taken),
            "kept_by": shares(self.kept),
            "shadowed_by": self.shadowed_by and self.shadowed_by.as_json(),
            "shadows": [later.as_json() for later in self.shadows],
        }


@dataclass(frozen=True)
class RulePreview:
    new: list[NewRule]
    out_of: int
    """How many rules there would be."""
    notes: Sequence[Note] = ()

    def as_json(self) -> dict[str, Any]:
        return {"rules": [new.as_json() for new in self.new], "notes": [note.text for note in self.notes]}


def preview_rules(
    reader: Reader, rules: Sequence[Rule], added: Sequence[int], notes: Sequence[Note] = ()
) -> RulePreview:
    """`rules` are as they would be, with the new ones at the indexes `added`."""
    placed = [*(Placed(place, rule) for place, rule in enumerate(rules, 1)), Placed(None, None)]
    old = sorted(set(range(len(rules))) - set(added))
    taken, kept = defaultdict[int, Counter[int]](Counter), defaultdict[int, Counter[int]](Counter)
    for caller in spend_left_to_rules(reader) if added else ():
        if matching := [index for index in added if rules[index].matches(caller)]:
            now = next((index for index in old if rules[index].matches(caller)), len(rules))
            (taken if matching[0] < now else kept)[matching[0]][now] += caller["cents"]

    def shares(found: Counter[int]) -> Shares:
        return [(placed[index], cents) for index, cents in sorted(found.items())]

    def described(index: int) -> NewRule:
        rule = rules[index]
        earlier = shadow(rules[:index], rule.match)
        later = [placed[n] for n in old if earlier is None and n > index and covers(rule.match, rules[n].match)]
        shadowed_by = None if earlier is None else placed[earlier]
        return NewRule(index + 1, rule, shares(taken[index]), shares(kept[index]), shadowed_by, later)

    chart = Chart(reader.whole_books)
    waits = (note for index in added for note in _why_it_waits(chart, rules[index]))
    return RulePreview(list(map(described, added)), len(rules), [*notes, *dict.fromkeys(waits)])


def _why_it_waits(chart: Chart, rule: Rule) -> Iterator[Note]:
    if not account_of(rule.account):
        yield Note("no_account", "It names no account, so its spend waits on Unallocated unless a row names one.")
    elif names := " and ".join(segment.name for segment in chart.lacking(applied(rule.account))):
        text = f"It gives no {names}. Unless a row or the people list does, its spend waits on Unallocated."
        yield Note("segment_required", text)


def preview_asked(reader: Reader, asked: Reclassification) -> RulePreview | None:
    """Of the rules that a reclassification would make now, if it asks for any. `asked` has been cleaned."""
    if not asked.rule_name:
        return None
    change = redirection(current_rules(reader.tenant), asked)
    return preview_rules(reader, change.rules, change.added, change.notes)


def preview_waiting(reader: Reader, state: RequestState) -> RulePreview | None:
    """What approving this request now would do to the rules."""
    waits = state.status == PENDING and state.reclassifies
    return preview_asked(reader, from_json(state.request.terms)) if waits else None
