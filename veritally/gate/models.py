"""The gate's answers, people's rulings on them, and the reservations that they lead to."""

from django.db import models

from veritally.chains.models import NanosField, Record


class Verdict(models.TextChoices):
    ALLOW = "allow"
    DENY = "deny"
    NEEDS_APPROVAL = "needs_approval"


class Answer(Record):
    """A call that the gate was asked about, and what the policy said. Monitor mode lets it through regardless."""

    book = "answers"
    committed = (
        "seq", "decision", "key", "agent", "model", "principal", "provider", "gl", "account", "estimate_nanos",
        "policy_version", "mode", "verdict", "reason", "asked_by", "person", "asked_at",
    )  # fmt: skip

    key = models.TextField(null=True, help_text="The caller's idempotency key.")
    agent = models.TextField()
    model = models.TextField()
    principal = models.TextField(null=True)
    provider = models.TextField(null=True)
    gl = models.TextField(null=True, help_text="The account as the caller gave it.")
    account = models.TextField()
    estimate_nanos = NanosField()
    policy_version = models.BigIntegerField()
    mode = models.TextField()
    verdict = models.TextField(choices=Verdict.choices)
    reason = models.TextField()
    asked_by = models.TextField()
    person = models.TextField(null=True)
    asked_at = models.CharField(max_length=24)

    class Meta(Record.Meta):
        indexes = [
            models.Index(fields=["tenant", "key"], name="answer_by_key"),
            models.Index(fields=["tenant", "verdict", "asked_at"], name="answer_by_verdict"),
        ]


class Ruling(Record):
    """A person's word on an answer. An answer has at most one."""

    class Kind(models.TextChoices):
        APPROVE = "approve", "Approved"
        DENY = "deny", "Denied"
        OVERRIDE = "override", "Overridden"

    book = "rulings"
    committed = ("seq", "decision", "answer", "kind", "reason", "ruled_by", "ruled_at")

    answer = models.BigIntegerField()
    kind = models.TextField(choices=Kind.choices)
    reason = models.TextField()
    ruled_by = models.TextField()
    ruled_at = models.CharField(max_length=24)

    class Meta(Record.Meta):
        indexes = [models.Index(fields=["tenant", "answer"], name="ruling_by_answer")]


class Reservation(Record):
    """An estimate that counts against budgets. It repeats the answer's dimensions, so the gate needs no join."""

    book = "reservations"
    committed = (
        "seq", "decision", "answer", "agent", "model", "principal", "account", "nanos", "made_at", "expires_at",
    )  # fmt: skip

    answer = models.BigIntegerField()
    agent = models.TextField()
    model = models.TextField()
    principal = models.TextField(null=True)
    account = models.TextField()
    nanos = NanosField()
    made_at = models.CharField(max_length=24)
    expires_at = models.CharField(max_length=24)

    class Meta(Record.Meta):
        indexes = [
            models.Index(fields=["tenant", "answer"], name="reservation_by_answer"),
            models.Index(fields=["tenant", "expires_at"], name="reservation_by_expiry"),
        ]


class Release(Record):
    """A reservation ending: its usage arrived, or the caller gave it back. Expiry needs no record."""

    class Kind(models.TextChoices):
        NAMED = "named", "Usage that named it"
        MATCHED = "matched", "Usage of the same agent and model"
        MISDATED = "misdated", "Usage dated in another month"
        UNUSED = "unused", "The caller gave it back"

    book = "releases"
    committed = ("seq", "decision", "answer", "kind", "usage", "cost_nanos", "released_at")

    answer = models.BigIntegerField()
    kind = models.TextField(choices=Kind.choices)
    usage = models.BigIntegerField(null=True)
    cost_nanos = NanosField(null=True)
    released_at = models.CharField(max_length=24)

    class Meta(Record.Meta):
        indexes = [
            models.Index(fields=["tenant", "answer"], name="release_by_answer"),
            models.Index(fields=["tenant", "kind", "released_at"], name="release_by_kind"),
        ]
