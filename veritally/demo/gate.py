"""Sample budgets, gate answers and application decisions, made through the same services as real ones."""

from decimal import Decimal

from veritally.core.days import add_months, month_of
from veritally.decisions.applications import record_decisions
from veritally.gate import policy, services
from veritally.gate.budgets import budget_use
from veritally.gate.calls import parse_call
from veritally.gate.models import Ruling
from veritally.policies.limits import Budget, Mode, Scope
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Channel, Role

_AGENTS = Actor("sample agents", Role.INGEST, Channel.KEY)
_CONTROLLER = Actor.on_page("controller@example.com", Role.APPROVER)
# What each budget is for, and its size as a percentage of the fuller of last month and this one. 0 is used up.
_BUDGETS = (
    (Scope.TENANT, None, 125),
    (Scope.ACCOUNT, "5100", 120),
    (Scope.ACCOUNT, "6100", 130),
    (Scope.AGENT, "Sales copilot", 110),
    (Scope.AGENT, "research-agent", 140),
    (Scope.AGENT, "hack-week", 0),
    (Scope.PRINCIPAL, "Engineering", 115),
)
_MODELS = ("gpt-5*", "gpt-4o", "text-embedding-3-*", "claude*", "google/gemini-2.5-*", "mistralai/*")
_TICKETS = (
    ("T-20418", "refund", "0.94", "Charged twice for one order"),
    ("T-20419", "answer", "0.88", "The help centre covers it"),
    ("T-20423", "escalate", "0.41", "The customer mentions a legal claim"),
)


def add_gate_samples(tenant: Tenant, admin: Actor) -> None:
    """Call it once the sample spend is booked, from which the budgets are sized. It books no spend of its own."""

    def ask(agent: str, model: str, estimate: str, principal: str | None = None) -> int:
        call = parse_call(agent=agent, model=model, estimate=estimate, principal=principal)
        return services.ask(tenant, _AGENTS, call=call).answer.seq

    def rule(answer: int, kind: Ruling.Kind, reason: str) -> None:
        services.rule(tenant, _CONTROLLER, answer=answer, kind=kind, reason=reason)

    _set_budgets(tenant, admin)
    policy.change_limits(tenant, admin, mode=Mode.MONITOR, models=_MODELS, threshold="50", minutes=240)
    ask("Support assistant", "gpt-5-mini", "0.04")
    ask("Company assistant", "o1-pro", "3.80")
    policy.change_limits(tenant, admin, mode=Mode.ENFORCING)
    ask("code-review-bot", "claude-sonnet-4-5", "1.35", "Engineering")
    ask("Company assistant", "o1-pro", "4.10")
    services.release(tenant, _AGENTS, answer=ask("Sales copilot", "gpt-5", "0.62"))
    rule(ask("research-agent", "claude-opus-4-5", "180", "Research"), Ruling.Kind.APPROVE, "The quarterly benchmark")
    rule(ask("Product search", "text-embedding-3-small", "240"), Ruling.Kind.DENY, "The index was rebuilt last week")
    rule(ask("hack-week", "google/gemini-2.5-flash", "12"), Ruling.Kind.OVERRIDE, "One more run, for the board demo")
    ask("hack-week", "google/gemini-2.5-flash", "15")
    ask("Support assistant", "gpt-5", "0.11")
    ask("eval-harness", "google/gemini-2.5-pro", "95", "ml-platform@example.com")
    _record_tickets(tenant)


def _set_budgets(tenant: Tenant, admin: Actor) -> None:
    budgets, month = [Budget(scope, name, 0) for scope, name, _ in _BUDGETS], month_of(tenant.today())
    before, now = (budget_use(tenant, budgets, add_months(month, back), None) for back in (-1, 0))
    for (scope, name, percent), *uses in zip(_BUDGETS, before, now, strict=True):
        hundreds = max(use.actual_cents for use in uses) * percent // 1_000_000 + 1
        amount = 100 * hundreds if percent else 10 * max(1, uses[1].actual_cents // 1000)
        policy.set_budget(tenant, admin, scope=scope, name=name, amount=str(amount))


def _record_tickets(tenant: Tenant) -> None:
    for number, (ticket, decision, confidence, reason) in enumerate(_TICKETS):
        item = {
            "id": f"triage-{ticket}",
            "agent": "Support assistant",
            "action": "ticket.triage",
            "model": "gpt-5-mini",
            "inputs": {"ticket": ticket},
            "sources": [{"document": "refund-policy", "revision": 7}],
            "outputs": {"queue": decision},
            "confidence": Decimal(confidence),
            "decision": decision,
            "decisionReason": reason,
            "content": f"s3://sample-transcripts/{ticket}.json.enc",
            "telemetry": {"latency_ms": 640 + 135 * number},
        }
        [row], _ = record_decisions(tenant, _AGENTS, items=[item])
        if decision == "refund":
            refund = {"id": f"refund-{ticket}", "action": "refund.issue", "decision": "issued", "parent": row.seq}
            record_decisions(tenant, _AGENTS, items=[item | refund | {"outputs": {"amount": "49.00"}}])
