"""Ruling on a call, and changing the gate's budgets and settings."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.http import HttpResponse

from veritally.gate import policy, services
from veritally.gate.answers import find_answer
from veritally.gate.models import Ruling, Verdict
from veritally.policies.limits import Budget, Scope, current_limits
from veritally.policies.names import same_name
from veritally.web.forms import facts, fields
from veritally.web.forms.base import PageForm
from veritally.web.pages import PageContext


def _budgets(budgets: Iterable[Budget]) -> dict[str, str]:
    return {f"Spending limit for {budget.subject}": facts.amount(budget.cents) for budget in budgets}


class RulingForm(PageForm):
    actions = tuple(Ruling.Kind.values)
    reason = fields.lines("Reason", 2, maxlength=2000, required=True)

    def shows(self) -> dict[str, str]:
        """Without what is left of each budget, which live traffic changes all the time."""
        state = find_answer(self.tenant, self.actor, self.about["seq"])
        now = services.judge_again(self.reader.whole_books, state)
        denies = "denies it" if now.verdict == Verdict.DENY else "does not deny it"
        return {"The policy": denies} | _budgets(use.budget for use in now.budgets)

    def matters(self, label: str) -> bool:
        """Once it is decided, the refusal to rule on it says more."""
        is_open = find_answer(self.tenant, self.actor, self.about["seq"]).open_to_ruling
        return is_open and self.action != Ruling.Kind.DENY

    def save(self) -> HttpResponse:
        seq, kind = self.about["seq"], Ruling.Kind(self.action)
        services.rule(self.tenant, self.actor, answer=seq, kind=kind, **self.typed)
        return self.page.redirect("gate-answer", seq, saying=f"{kind.label}. The caller sees it when it next checks.")


def _saved(page: PageContext, version: int) -> HttpResponse:
    return page.redirect("policy", saying=f"Saved. The policy is at version {version}.")


class _OneBudgetForm(PageForm):
    def shows(self) -> dict[str, str]:
        """A row of the page hands over its own `budget`."""
        return _budgets([self.about["budget"]] if "budget" in self.about else current_limits(self.tenant).budgets)

    def matters(self, label: str) -> bool:
        chosen = Budget(*policy.budget_subject(self.reader.whole_books, self.typed["scope"], self.typed["name"]), 0)
        return same_name(label, f"Spending limit for {chosen.subject}")


class BudgetForm(_OneBudgetForm):
    actions = ("budget",)
    scope = fields.choice("For", {s.value: "All spend" if s == Scope.TENANT else f"One {s.value}" for s in Scope})
    name = fields.optional(
        "Account, agent or principal", "Empty for all spend", list="known", maxlength=500, autocomplete="off"
    )
    amount = fields.amount("{currency} a month")

    def save(self) -> HttpResponse:
        return _saved(self.page, policy.set_budget(self.tenant, self.actor, **self.typed))


class RemoveBudgetForm(_OneBudgetForm):
    actions = ("remove",)
    scope = fields.hidden()
    name = fields.hidden()

    def prepare(self) -> None:
        if budget := self.about.get("budget"):
            self.initial.update(scope=budget.scope.value, name=budget.name or "")

    def save(self) -> HttpResponse:
        return _saved(self.page, policy.remove_budget(self.tenant, self.actor, **self.typed))


class LimitsForm(PageForm):
    actions = ("settings",)
    version = fields.hidden_number()  # The policy's, which a script may give.
    mode = fields.radios(
        enforcing=("Enforcing.", "It denies calls, and holds them for approval."),
        monitor=("Monitor.", "It allows every call, and records what it would have done."),
    )
    threshold = fields.amount("Estimates above this need approval", "No threshold")
    minutes = fields.Number(
        "Minutes that a reservation lasts", forms.NumberInput({"min": 1, "max": 1440, "required": True})
    )
    models = fields.lines(
        "Allowed models", 7, hint="One on each line. A * stands for any text. Leave it empty to allow all."
    )

    def shows(self) -> dict[str, str]:
        limits = current_limits(self.tenant)
        return {
            "Mode": limits.mode.value,
            "Approval threshold": "" if limits.threshold_cents is None else facts.amount(limits.threshold_cents),
            "Minutes that a reservation lasts": str(limits.reservation_minutes),
            "Allowed models": ", ".join(limits.allowed_models) or "all",
        }

    def save(self) -> HttpResponse:
        models = [line for line in self.typed["models"].splitlines() if line.strip()]
        typed: dict[str, Any] = self.typed | {"models": models, "minutes": self.typed["minutes"] or 0}
        return _saved(self.page, policy.change_limits(self.tenant, self.actor, **typed))
