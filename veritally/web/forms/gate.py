"""Ruling on a call, and changing the gate's budgets and settings."""

from typing import Any

from django import forms
from django.http import HttpResponse

from veritally.core.errors import InvalidInput
from veritally.gate import policy, services
from veritally.gate.models import Ruling
from veritally.policies.limits import Scope
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm
from veritally.web.pages import PageContext


class RulingForm(PageForm):
    actions = tuple(Ruling.Kind.values)
    reason = fields.lines("Reason", 2, maxlength=2000, required=True)

    def save(self) -> HttpResponse:
        seq, kind = self.about["seq"], Ruling.Kind(self.action)
        services.rule(self.tenant, self.actor, answer=seq, kind=kind, **self.typed)
        return self.page.redirect("gate-answer", seq, saying=f"{kind.label}. The caller sees it when it next checks.")


def _saved(page: PageContext, version: int) -> HttpResponse:
    return page.redirect("policy", saying=f"Saved. The policy is at version {version}.")


class BudgetForm(PageForm):
    actions = ("budget",)
    scope = fields.choice("For", {s.value: "All spend" if s == Scope.TENANT else f"One {s.value}" for s in Scope})
    name = fields.optional(
        "Account, agent or principal", "Empty for all spend", list="known", maxlength=500, autocomplete="off"
    )
    amount = fields.amount("{currency} a month")

    def save(self) -> HttpResponse:
        return _saved(self.page, policy.set_budget(self.tenant, self.actor, **self.typed))


class RemoveBudgetForm(PageForm):
    actions = ("remove",)
    scope = fields.hidden()
    name = fields.hidden()

    def save(self) -> HttpResponse:
        return _saved(self.page, policy.remove_budget(self.tenant, self.actor, **self.typed))


class LimitsForm(PageForm):
    actions = ("settings",)
    version = fields.hidden_number()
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

    def repeats(self, sent: PageForm) -> bool:
        """After someone else's change, it shows their settings."""
        return super().repeats(sent) and isinstance(sent.error, InvalidInput)

    def save(self) -> HttpResponse:
        models = [line for line in self.typed["models"].splitlines() if line.strip()]
        typed: dict[str, Any] = self.typed | {"models": models, "minutes": self.typed["minutes"] or 0}
        return _saved(self.page, policy.change_limits(self.tenant, self.actor, **typed))
