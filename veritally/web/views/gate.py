"""The gate's pages: budgets and answers, one answer, and the policy in any version."""

from typing import Any

from django.http import HttpResponse
from django.urls import path

from ledger.accounts import Chart
from veritally.core.days import month_of
from veritally.core.money import cents_text
from veritally.gate import services
from veritally.gate.answers import answer_states, find_answer, waiting
from veritally.gate.budgets import BudgetUse, month_against_budget
from veritally.gate.models import Answer, Verdict
from veritally.policies.limits import Budget, Scope, current_limits, limits_in
from veritally.policies.rules import current_version, rules_in
from veritally.policies.versions import find_version
from veritally.reports.filters import Filters
from veritally.tenants.roles import Permission
from veritally.web.drilling import in_period
from veritally.web.forms.base import submit
from veritally.web.forms.gate import BudgetForm, LimitsForm, RemoveBudgetForm, RulingForm
from veritally.web.pager import newest_first
from veritally.web.pages import PageContext, tenant_page

PAGE_ROWS = 50
FULLEST = 6

_TABS = {"": "All", Verdict.ALLOW.value: "Allow", Verdict.DENY.value: "Deny", Verdict.NEEDS_APPROVAL.value: "Approval"}


def budget_table(page: PageContext, month: str) -> dict[str, Any]:
    """What parts/budgets.html shows. Each actual links to the journal that adds up to it, where a filter can."""
    chart, uses = Chart(page.tenant), month_against_budget(page.reader.whole_books, month)

    def row(use: BudgetUse) -> dict[str, Any]:
        scope, name = use.budget.scope, use.budget.name
        behind = Filters(
            usage_month=month,
            account=name if scope == Scope.ACCOUNT else None,
            scope={scope.value: name} if scope in (Scope.AGENT, Scope.PRINCIPAL) else {},
        )
        return {
            "use": use,
            "label": _label(chart, use.budget),
            "url": None if use.respelled or use.budget.pattern else page.url("journal", filters=behind),
            "booked": _share(use.actual_cents, use.budget),
            "committed": _share(use.actual_cents + use.reserved_cents, use.budget),
        }

    rows = list(map(row, uses))
    fullest = sorted(rows, key=lambda row: (row["use"].budget.scope != Scope.TENANT, -row["committed"]))[:FULLEST]
    url = page.url("gate", filters=in_period(Filters(), month))
    return {"month": month, "rows": rows, "fullest": fullest, "url": url}


def _share(cents: int, budget: Budget) -> int:
    """A bar's length, from 0 to 100."""
    return max(0, min(100, cents * 100 // budget.cents)) if budget.cents else 100


def _label(chart: Chart, budget: Budget) -> str:
    return chart.label(budget.name or "") if budget.scope == Scope.ACCOUNT else budget.name or "All spend"


@tenant_page()
def gate_page(page: PageContext) -> HttpResponse:
    tenant, verdict = page.tenant, page.choice("verdict", _TABS, "")
    narrowed = {"verdict": verdict} if verdict else {}
    answers = page.reader.of(Answer).filter(**narrowed)
    pager = newest_first(page, answers, PAGE_ROWS, lambda **place: page.url("gate", **place, verdict=verdict))
    this_month, chosen = month_of(tenant.today()), page.filters.end or page.filters.start
    return page.render(
        "pages/gate.html",
        "gate",
        limits=current_limits(tenant),
        budgets=budget_table(page, month_of(chosen) if chosen else this_month),
        this_month=this_month,
        pending=answer_states(
            page.reader.whole_books, waiting(page.reader.whole_books).order_by("asked_at")[:PAGE_ROWS]
        ),
        pending_count=waiting(page.reader.whole_books).count(),
        history=answer_states(page.reader.whole_books, pager.rows),
        narrowed=narrowed,
        tabs=[(label, page.url("gate", verdict=name) + "#answers", name == verdict) for name, label in _TABS.items()],
        pager=pager,
    )


@tenant_page(post=Permission.APPROVE)
def answer_page(page: PageContext, seq: int) -> HttpResponse:
    if done := submit(page, RulingForm, unknown="Choose approve, deny or override.", seq=seq):
        return done
    tenant, actor = page.tenant, page.actor
    state = find_answer(tenant, actor, seq)
    return page.render(
        "pages/gate_answer.html",
        "gate",
        state=state,
        account=Chart(tenant).label(state.answer.account),
        today=state.open_to_ruling and services.judge_again(page.reader.whole_books, state),
        own=services.is_own(tenant, actor, state),
        form=RulingForm(page),
    )


@tenant_page(post=Permission.MANAGE)
def policy_page(page: PageContext) -> HttpResponse:
    unknown = "Choose a spending limit or the settings to change."
    if done := submit(page, BudgetForm, RemoveBudgetForm, LimitsForm, unknown=unknown):
        return done
    return _policy(page, current_version(page.tenant), editing=page.actor.can(Permission.MANAGE))


@tenant_page()
def version_page(page: PageContext, seq: int) -> HttpResponse:
    return _policy(page, seq)


def _policy(page: PageContext, number: int, *, editing: bool = False) -> HttpResponse:
    tenant = page.tenant
    version, latest, chart = find_version(tenant, number), current_version(tenant), Chart(tenant)
    limits = limits_in(version.document)
    saved: dict[str, Any] = {
        "mode": limits.mode.value,
        "models": "\n".join(limits.allowed_models),
        "threshold": "" if limits.threshold_cents is None else cents_text(limits.threshold_cents),
        "minutes": limits.reservation_minutes,
    }
    return page.render(
        "pages/policy.html",
        "gate",
        editing=editing,
        version=version,
        latest=latest,
        earlier_url=number > 0 and page.url("policy-version", number - 1),
        later_url=number < latest and page.url("policy-version", number + 1),
        limits=limits,
        budgets=[(budget, _label(chart, budget), RemoveBudgetForm(page, budget=budget)) for budget in limits.budgets],
        rules=[(rule, chart.label(rule.account)) for rule in rules_in(version.document)],
        limits_form=LimitsForm(page, **saved),
        budget_form=BudgetForm(page),
        known=[account.label for account in chart.expenses()],
    )


ROUTES = [
    path("gate", gate_page, name="gate"),
    path("gate/<int:seq>", answer_page, name="gate-answer"),
    path("policy", policy_page, name="policy"),
    path("policy/<int:seq>", version_page, name="policy-version"),
]
