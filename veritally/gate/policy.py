"""Changing the gate's limits. Each change is a new policy version."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

from adjustments.splits import parse_cents
from ledger.accounts import Chart
from ledger.budget_totals import kept_totals
from veritally.core.days import month_of
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.text import quoted, required_text
from veritally.decisions.services import recording
from veritally.policies.limits import Budget, Limits, Mode, Scope, current_limits, limits_in
from veritally.policies.rules import current_version, rules_in
from veritally.policies.versions import Version, publish
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_BUDGETS = 500
MAX_MODELS = 500
MAX_RESERVATION_MINUTES = 24 * 60


def set_budget(tenant: Tenant, actor: Actor, *, scope: str, name: str | None, amount: str) -> int:
    """Add a monthly budget, or change the amount of the one for the same spend. Returns the policy version."""

    def change(limits: Limits) -> Limits:
        budget = Budget(*budget_subject(tenant, scope, name), _amount_cents(tenant, amount, "budget"))
        budgets = [*_without(limits, budget.scope, budget.name), budget]
        if len(budgets) > MAX_BUDGETS:
            raise Refused(f"A tenant has at most {MAX_BUDGETS} budgets.")
        budgets.sort(key=lambda each: (list(Scope).index(each.scope), each.name))
        return replace(limits, budgets=tuple(budgets))

    return _change(tenant, actor, change)


def remove_budget(tenant: Tenant, actor: Actor, *, scope: str, name: str | None) -> int:
    def change(limits: Limits) -> Limits:
        subject = budget_subject(tenant, scope, name)
        if (budgets := _without(limits, *subject)) == limits.budgets:
            raise NotFound(f"There is no budget for {Budget(*subject, 0).subject}.")
        return replace(limits, budgets=budgets)

    return _change(tenant, actor, change)


def change_limits(
    tenant: Tenant,
    actor: Actor,
    *,
    mode: str | None = None,
    models: Sequence[str] | None = None,
    threshold: str | None = None,
    minutes: int | None = None,
    version: int | None = None,
) -> int:
    """Change what is given. No `models` allows all, and an empty `threshold` removes it.

    `version` is the policy version that the caller saw, so that a stale form undoes nobody's change.
    """

    def change(limits: Limits) -> Limits:
        if version is not None and version != current_version(tenant):
            raise Refused("The policy has changed since this page was loaded. Look again.")
        if mode is not None:
            if mode not in list(Mode):
                raise InvalidInput(f"The mode is {' or '.join(Mode)}, not {quoted(mode)}.")
            limits = replace(limits, mode=Mode(mode))
        if models is not None:
            patterns = tuple(dict.fromkeys(required_text(pattern, "model") for pattern in models))
            if len(patterns) > MAX_MODELS:
                raise InvalidInput(f"List at most {MAX_MODELS} models. A * stands for any text.")
            limits = replace(limits, allowed_models=patterns)
        if threshold is not None:
            cents = _amount_cents(tenant, threshold, "approval threshold") if threshold.strip() else None
            limits = replace(limits, threshold_cents=cents)
        if minutes is not None:
            if not 1 <= minutes <= MAX_RESERVATION_MINUTES:
                raise InvalidInput(f"A reservation lasts from 1 to {MAX_RESERVATION_MINUTES:,} minutes.")
            limits = replace(limits, reservation_minutes=minutes)
        return limits

    return _change(tenant, actor, change)


def version_json(version: Version) -> dict[str, Any]:
    row = version.published
    return {
        "version": version.number,
        "decision": row and row.seq,
        "published_at": row and row.created_at,
        "published_by": row and row.agent,
        "rules": [asdict(rule) for rule in rules_in(version.document)],
        "gate": limits_in(version.document).as_json(),
    }


def _change(tenant: Tenant, actor: Actor, change: Callable[[Limits], Limits]) -> int:
    """A change that changes nothing makes no version."""
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "gate.policy", only_if_written=True) as write:
        limits = current_limits(tenant)
        changed = change(limits)
        before, after = limits.as_json(), changed.as_json()
        if before == after:
            return current_version(tenant)
        write.inputs = {"mode": after["mode"], "from": _differing(before, after), "to": _differing(after, before)}
        kept_totals(write, month_of(tenant.today()), changed.budgets)  # Now, so that no caller waits for it.
        return publish(write, gate=after)


def _differing(these: dict[str, Any], those: dict[str, Any]) -> dict[str, Any]:
    these = these | {"budgets": [budget for budget in these["budgets"] if budget not in those["budgets"]]}
    return {name: value for name, value in these.items() if value != those[name] and (value or name != "budgets")}


def budget_subject(tenant: Tenant, scope: str, name: str | None) -> tuple[Scope, str | None]:
    if scope not in list(Scope):
        raise InvalidInput(f"A budget is for one of {', '.join(Scope)}, not for {quoted(scope)}.")
    if scope == Scope.TENANT:
        if name:
            raise InvalidInput("A budget for all spend takes no name.")
        return Scope.TENANT, None
    name = required_text(name or "", scope)
    return Scope(scope), Chart(tenant).pattern(name) if scope == Scope.ACCOUNT else name


def _without(limits: Limits, scope: Scope, name: str | None) -> tuple[Budget, ...]:
    return tuple(budget for budget in limits.budgets if not (budget.scope == scope and budget.is_named(name)))


def _amount_cents(tenant: Tenant, text: str, what: str) -> int:
    if (cents := parse_cents(text, tenant.currency)) < 0:
        raise InvalidInput(f"The {what} cannot be negative.")
    return cents
