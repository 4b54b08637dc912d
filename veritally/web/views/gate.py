"""The gate's pages: budgets and answers, one answer, and the policy in any version."""

from typing import Any

from django.http import HttpResponse
from django.urls import path

from ledger.accounts import Chart
from veritally.core.days import month_of
from veritally.core.errors import InvalidInput, VeritallyError
from veritally.core.money import cents_text
from veritally.gate import policy, services
from veritally.gate.answers import answer_states, find_answer, waiting
from veritally.gate.budgets import BudgetUse, month_against_budget
from veritally.gate.models import Answer, Ruling, Verdict
from veritally.policies.limits import Budget, Scope, current_limits, limits_in
from veritally.policies.rules import current_version, rules_in
from veritally.policies.versions import find_version
from veritally.reports.filters import Filters
from veritally.reports.queries.choices import values_in_use
from veritally.tenants.roles import Permission
from veritally.web.drilling import in_period
from veritally.web.pager import newest_first
from veritally.web.pages import PageContext, tenant_page

PAGE_ROWS = 50
FULLEST = 6

_TABS = {"": "All", Verdict.ALLOW.value: "Allow", Verdict.DENY.value: "Deny", Verdict.NEEDS_APPROVAL.value: "Approval"}


def budget_table(page: PageContext, month: str) -> dict[str, Any]:
    """What parts/budgets.html shows. Each actual links to the journal that adds up to it, where a filter can."""
    chart, uses = Chart(page.tenant), month_against_budget(page.tenant, month)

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
            "url": None if use.respelled else page.url("journal", filters=behind),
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
    answers = Answer.of(tenant).filter(**narrowed)
    pager = newest_first(page, answers, PAGE_ROWS, lambda **place: page.url("gate", **place, verdict=verdict))
    this_month, chosen = month_of(tenant.today()), page.filters.end or page.filters.start
    return page.render(
        "pages/gate.html",
        "gate",
        limits=current_limits(tenant),
        budgets=budget_table(page, month_of(chosen) if chosen else this_month),
        this_month=this_month,
        pending=answer_states(tenant, waiting(tenant).order_by("asked_at")[:PAGE_ROWS]),
        pending_count=waiting(tenant).count(),
        history=answer_states(tenant, pager.rows),
        narrowed=narrowed,
        tabs=[(label, page.url("gate", verdict=name) + "#answers", name == verdict) for name, label in _TABS.items()],
        pager=pager,
    )


@tenant_page(post=Permission.APPROVE)
def answer_page(page: PageContext, seq: int) -> HttpResponse:
    tenant, actor, error = page.tenant, page.actor, None
    try:
        if page.posted:
            if page.field("action") not in Ruling.Kind.values:
                raise InvalidInput("Choose approve, deny or override.")
            kind = Ruling.Kind(page.field("action"))
            services.rule(tenant, actor, answer=seq, kind=kind, reason=page.field("reason"))
            return page.redirect("gate-answer", seq, saying=f"{kind.label}. The caller sees it when it next checks.")
    except VeritallyError as refusal:
        error = refusal
    state = find_answer(tenant, actor, seq)
    return page.render(
        "pages/gate_answer.html",
        "gate",
        error=error,
        state=state,
        account=Chart(tenant).label(state.answer.account),
        today=state.open_to_ruling and services.judge_again(tenant, state),
        own=services.is_own(tenant, actor, state),
        typed=page.request.POST,
    )


@tenant_page(post=Permission.MANAGE)
def policy_page(page: PageContext) -> HttpResponse:
    error = None
    try:
        if page.posted:
            return page.redirect("policy", saying=f"Saved. The policy is at version {_change(page)}.")
    except VeritallyError as refusal:
        error = refusal
    return _policy(page, current_version(page.tenant), error=error, editing=page.actor.can(Permission.MANAGE))


@tenant_page()
def version_page(page: PageContext, seq: int) -> HttpResponse:
    return _policy(page, seq)


def _policy(
    page: PageContext, number: int, *, error: VeritallyError | None = None, editing: bool = False
) -> HttpResponse:
    tenant = page.tenant
    version, latest, chart = find_version(tenant, number), current_version(tenant), Chart(tenant)
    limits = limits_in(version.document)
    saved = {
        "mode": limits.mode.value,
        "models": "\n".join(limits.allowed_models),
        "threshold": "" if limits.threshold_cents is None else cents_text(limits.threshold_cents),
        "minutes": limits.reservation_minutes,
    }
    names = ("agent", "principal") if editing else ()
    return page.render(
        "pages/policy.html",
        "gate",
        error=error,
        editing=editing,
        version=version,
        latest=latest,
        earlier_url=number > 0 and page.url("policy-version", number - 1),
        later_url=number < latest and page.url("policy-version", number + 1),
        limits=limits,
        budgets=[(budget, _label(chart, budget)) for budget in limits.budgets],
        rules=[(rule, chart.label(rule.account)) for rule in rules_in(version.document)],
        settings=page.request.POST if page.field("action") == "settings" and isinstance(error, InvalidInput) else saved,
        typed=page.request.POST if page.field("action") == "budget" else {},
        scopes=[scope.value for scope in Scope],
        known=[account.label for account in chart.expenses()]
        + [value for name in names for value in values_in_use(tenant, name) if value],
    )


def _change(page: PageContext) -> int:
    tenant, actor, scope, name = page.tenant, page.actor, page.field("scope"), page.field("name")
    match page.field("action"):
        case "budget":
            return policy.set_budget(tenant, actor, scope=scope, name=name, amount=page.field("amount"))
        case "remove":
            return policy.remove_budget(tenant, actor, scope=scope, name=name)
        case "settings":
            return policy.change_limits(
                tenant,
                actor,
                mode=page.field("mode"),
                models=[line for line in page.field("models").splitlines() if line.strip()],
                threshold=page.field("threshold"),
                minutes=page.number("minutes") or 0,
                version=page.number("version"),
            )
    raise InvalidInput("Choose a budget or the settings to change.")


ROUTES = [
    path("gate", gate_page, name="gate"),
    path("gate/<int:seq>", answer_page, name="gate-answer"),
    path("policy", policy_page, name="policy"),
    path("policy/<int:seq>", version_page, name="policy-version"),
]
