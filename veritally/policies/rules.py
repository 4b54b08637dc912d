"""Attribution rules: which account, and which policy name, spend gets."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from veritally.core.patterns import matches
from veritally.core.spelling import matches_vendor
from veritally.decisions.services import Recording
from veritally.policies.models import PolicyVersion
from veritally.policies.versions import Document, current_document, document_before_decision, publish
from veritally.tenants.models import Tenant


@dataclass(frozen=True)
class Rule:
    name: str
    """Entries carry it as their `policy`."""
    account: str
    match: dict[str, str]
    """A pattern for each field that must match. A rule with none matches all spend."""

    def __str__(self) -> str:
        return f"{self.name}: {self.condition} goes to {self.account}"

    @property
    def condition(self) -> str:
        parts = [f'{name} "{pattern}"' if pattern else f"no {name}" for name, pattern in self.match.items()]
        return f"spend with {' and '.join(parts)}" if parts else "all spend"

    def matches(self, values: Mapping[str, Any]) -> bool:
        return all(field_matches(name, pattern, values[name]) for name, pattern in self.match.items())


def field_matches(name: str, pattern: str, value: str | None) -> bool:
    return (matches_vendor if name == "provider" else matches)(pattern, value)


def first_match(rules: Sequence[Rule], values: Mapping[str, Any]) -> Rule | None:
    return next((rule for rule in rules if rule.matches(values)), None)


def rules_in(document: Document) -> list[Rule]:
    return [Rule(**rule) for rule in document.get("rules", [])]


def current_rules(tenant: Tenant) -> list[Rule]:
    return rules_in(current_document(tenant))


def rules_before(tenant: Tenant, decision: int) -> list[Rule]:
    """As they stood when this decision row was begun."""
    return rules_in(document_before_decision(tenant, decision))


def current_version(tenant: Tenant) -> int:
    return PolicyVersion.of(tenant).order_by("-seq").values_list("seq", flat=True).first() or 0


def publish_rules(write: Recording, rules: Sequence[Rule]) -> int:
    """Append the next policy version, and return its number."""
    return publish(write, rules=[asdict(rule) for rule in rules])
