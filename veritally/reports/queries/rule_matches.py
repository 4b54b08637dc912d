"""What each rule would take of the spend already booked, were it booked again now."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db.models import Sum

from ledger.models import USAGE_SOURCE, Position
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


def rule_matches(reader: Reader, rules: Sequence[Rule]) -> list[Matches]:
    """One for each rule, and a last one for the spend that none takes."""
    matches = [Matches() for _ in range(len(rules) + 1)]
    callers = reader.of(Position).filter(source=USAGE_SOURCE).values(*DIMENSIONS)
    for caller in callers.annotate(cents=Sum("posted_cents")).iterator():
        place = next((n for n, rule in enumerate(rules) if rule.matches(caller)), len(rules))
        matches[place].by_agent[caller["agent"]] += caller["cents"]
    return matches
