"""The gate's part of the policy: its mode, budgets, allowed models and approval threshold."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from typing import Any

from veritally.core.codings import selects
from veritally.core.money import NANOS_PER_CENT, cents_text, to_nanos
from veritally.core.patterns import matches
from veritally.policies.names import plain_name, same_name
from veritally.policies.versions import Document, current_document
from veritally.tenants.models import Tenant


class Mode(StrEnum):
    ENFORCING = "enforcing"
    MONITOR = "monitor"


class Scope(StrEnum):
    """Apart from the tenant, each is the name of a column of positions and of reservations."""

    TENANT = "tenant"
    ACCOUNT = "account"
    AGENT = "agent"
    PRINCIPAL = "principal"


@dataclass(frozen=True)
class Budget:
    """The most that may be spent in each calendar month."""

    scope: Scope
    name: str | None
    """A pattern of codings, or an agent, a principal or a pattern of them as it was typed. None for the tenant."""
    cents: int

    @property
    def subject(self) -> str:
        return "all spend" if self.name is None else f"{self.scope} {self.name}"

    @cached_property
    def spend(self) -> "Budget":
        """The same without its amount, to stand for the spend that it covers."""
        return Budget(self.scope, self.name, 0)

    @cached_property
    def pattern(self) -> str | None:
        """A caller's name with a `*` in it is read as a rule reads it."""
        name = None if self.scope == Scope.ACCOUNT else plain_name(self.name)
        return name.casefold() if name and "*" in name else None

    def is_named(self, name: str | None) -> bool:
        """An account's code is the chart's own. Any other name is a caller's, in whatever spelling."""
        if self.pattern:
            return self.pattern == (plain_name(name) or "").casefold()
        return self.name == name if self.scope == Scope.ACCOUNT else same_name(self.name, name)

    def covers(self, name: str | None) -> bool:
        if self.scope == Scope.ACCOUNT:
            return selects(self.name or "", name or "")
        return self.is_named(name) or (self.pattern is not None and matches(self.pattern, plain_name(name)))

    def as_json(self) -> dict[str, Any]:
        return {"scope": self.scope.value, "name": self.name, "amount": cents_text(self.cents)}


class BudgetIndex:
    """Finds the budgets that cover a name without trying each that is for one name."""

    def __init__(self, budgets: Iterable[Budget]) -> None:
        self._named = defaultdict[tuple[Scope, str | None], list[Budget]](list)
        self._patterns = defaultdict[Scope, list[Budget]](list)
        for budget in dict.fromkeys(budgets):
            if budget.scope == Scope.ACCOUNT or budget.pattern:
                self._patterns[budget.scope].append(budget)
            else:
                self._named[budget.scope, plain_name(budget.name)].append(budget)

    def covering(self, scope: Scope, name: str | None) -> list[Budget]:
        named = self._named.get((scope, plain_name(name)), [])
        return named + [budget for budget in self._patterns[scope] if budget.covers(name)]


@dataclass(frozen=True)
class Limits:
    mode: Mode = Mode.ENFORCING
    budgets: tuple[Budget, ...] = ()
    allowed_models: tuple[str, ...] = ()
    """Patterns. With none, every model is allowed."""
    threshold_cents: int | None = None
    """An estimate above it needs a person's approval."""
    reservation_minutes: int = 15

    def allows(self, model: str) -> bool:
        return not self.allowed_models or any(matches(pattern, model) for pattern in self.allowed_models)

    def as_json(self) -> dict[str, Any]:
        return {
            "mode": self.mode.value,
            "budgets": [budget.as_json() for budget in self.budgets],
            "allowed_models": list(self.allowed_models),
            "approval_threshold": None if self.threshold_cents is None else cents_text(self.threshold_cents),
            "reservation_minutes": self.reservation_minutes,
        }


def limits_in(document: Document) -> Limits:
    if (stored := document.get("gate")) is None:
        return Limits()
    threshold = stored["approval_threshold"]
    return Limits(
        Mode(stored["mode"]),
        tuple(Budget(Scope(each["scope"]), each["name"], _cents(each["amount"])) for each in stored["budgets"]),
        tuple(stored["allowed_models"]),
        None if threshold is None else _cents(threshold),
        stored["reservation_minutes"],
    )


def current_limits(tenant: Tenant) -> Limits:
    return limits_in(current_document(tenant))


def _cents(text: str) -> int:
    return to_nanos(Decimal(text)) // NANOS_PER_CENT
