"""The shapes of decisions, policies and the gate's answers in the OpenAPI schema."""

from typing import Any

from rest_framework import serializers as s


def _text(**kwargs: Any) -> s.CharField:
    return s.CharField(allow_null=True, **kwargs)


def _choice(*options: str, about: str = "") -> s.CharField:
    return s.CharField(help_text=f"{about} One of {', '.join(options)}.".strip())


class DecisionItem(s.Serializer):
    agent = s.CharField()
    action = s.CharField(help_text="It cannot begin with `veritally.`.")
    model, decision, decisionReason = (_text(required=False) for _ in range(3))
    inputs, sources, outputs = (s.JSONField(required=False) for _ in range(3))
    confidence = s.FloatField(required=False, allow_null=True)
    id = _text(required=False, help_text="Not hashed. With an id, sending the decision again adds nothing.")
    parent = s.IntegerField(  # type: ignore[assignment]
        required=False, allow_null=True, help_text="Not hashed. The seq of an earlier decision."
    )
    content = _text(required=False, help_text="Not hashed. Where the full content is kept.")
    telemetry = s.JSONField(required=False, help_text="Not hashed.")


class DecisionRow(DecisionItem):
    seq, action = s.IntegerField(), s.CharField()
    prevHash, chainId, policyVersion, createdAt, rowHash = (s.CharField() for _ in range(5))
    recordedBy = s.CharField(required=False, help_text="Not hashed. The key that sent an application's decision.")


class Budget(s.Serializer):
    scope = _choice("tenant", "account", "agent", "principal")
    name, amount = _text(), s.CharField()


class GateLimits(s.Serializer):
    mode, budgets = _choice("enforcing", "monitor"), Budget(many=True)
    allowed_models = s.ListField(child=s.CharField(), help_text="Patterns. With none, every model is allowed.")
    approval_threshold, reservation_minutes = _text(), s.IntegerField()


class PolicyListing(s.Serializer):
    version, decision = s.IntegerField(), s.IntegerField(allow_null=True)


class Policy(PolicyListing):
    published_at, published_by = _text(), _text()
    rules, gate = s.ListField(child=s.DictField()), GateLimits()


class GateAnswer(s.Serializer):
    id = s.IntegerField()
    decision = _choice("allow", "deny", "needs_approval", about="What the caller may do now.")
    reason = s.CharField()
    status = _choice("reserved", "settled", "released", "expired", "waiting", "lapsed", "denied")
    verdict = _choice("allow", "deny", "needs_approval", about="What the policy said when asked, in either mode.")
    mode, policy_version = _choice("enforcing", "monitor"), s.IntegerField()
    row = s.IntegerField(help_text="The seq of the decision row that records the answer.")
    reservation = s.IntegerField(allow_null=True, help_text="Send it with the call's usage.")
    expires_at = _text(help_text="When the reservation, or the wait for a person, ends.")
    agent, model, account, estimate, asked_at = (s.CharField() for _ in range(5))
    principal, provider, ruling, ruled_by, ruled_at, cost = (_text() for _ in range(6))
