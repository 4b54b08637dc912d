"""What each rule would take of the spend already booked, were it booked again now."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Q, Sum

from ledger.models import UNALLOCATED, USAGE_SOURCE, Position
from veritally.core.codings import SEPARATOR
from veritally.core.dimensions import DIMENSIONS
from veritally.policies.rules import Rule
from veritally.tenants.reader import Reader


@dataclass
class Matches:
    by_agent: Counter[str | None] = field(default_factory=Counter)

    @property
    def cents(self) -> int:
        return self.by_agent.total()

    @property
    def top_agents(self) -> list[str | None]:
        return [agent for agent, _ in self.by_agent.most_common(3)]

    @property
    def more_agents(self) -> int:
        return max(0, len(self.by_agent) - 3)


def spend_left_to_rules(reader: Reader) -> Iterator[dict[str, Any]]:
    """The `cents` of each set of dimensions. Spend that no rule put on its account named that account itself."""
    unallocated = Q(account=UNALLOCATED) | Q(account__startswith=UNALLOCATED + SEPARATOR)
    positions = reader.of(Position).filter(Q(policy__isnull=False) | unallocated, source=USAGE_SOURCE)
    callers = positions.values(*DIMENSIONS).annotate(cents=Sum("posted_cents"))
    return (dict(caller) for caller in callers.iterator())


def rule_matches(reader: Reader, rules: Sequence[Rule]) -> list[Matches]:
    """One for each rule, and a last one for the spend that none takes."""
    matches = [Matches() for _ in range(len(rules) + 1)]
    for caller in spend_left_to_rules(reader):
        place = next((n for n, rule in enumerate(rules) if rule.matches(caller)), len(rules))
        matches[place].by_agent[caller["agent"]] += caller["cents"]
    return matches
