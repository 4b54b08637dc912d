"""Requests, their outcomes, the adjustments chain, and what each adjustment took from each position."""

import json
from typing import Any

from django.db import models

from veritally.chains.models import Record
from veritally.core.hashing import adjustment_body


def kind_labels() -> dict[str, str]:
    from adjustments.kinds.base import every_kind  # The handlers import these models.

    return {name: kind.label for name, kind in every_kind().items()}


class Request(Record):
    """What someone asked for, down to the cent and the position. It posts exactly so, or not at all."""

    book = "requests"
    committed = (
        "seq", "decision", "kind", "key", "asked", "plan", "amount_cents", "reverses", "reason", "requested_by",
        "person", "requested_at",
    )  # fmt: skip

    kind = models.TextField(choices=kind_labels)
    key = models.TextField(null=True, db_index=True, help_text="The caller's idempotency key.")
    asked = models.TextField(help_text="JSON: the terms as given.")
    plan = models.TextField(help_text="JSON: the moves that they came to.")
    amount_cents = models.BigIntegerField()
    reverses = models.BigIntegerField(null=True)
    reason = models.TextField()
    requested_by = models.TextField()
    person = models.TextField(null=True)
    requested_at = models.CharField(max_length=24)

    class Meta(Record.Meta):
        pass

    @property
    def terms(self) -> dict[str, Any]:
        return dict(json.loads(self.asked))


class Outcome(Record):
    """How a request ended. A request without one is waiting for approval."""

    class Kind(models.TextChoices):
        SELF_APPROVED = "self-approved"
        BELOW_THRESHOLD = "below threshold"
        APPROVED = "approved"
        REJECTED = "rejected"
        WITHDRAWN = "withdrawn"

    POSTED = (Kind.SELF_APPROVED, Kind.BELOW_THRESHOLD, Kind.APPROVED)
    UNAPPROVED = (Kind.SELF_APPROVED, Kind.BELOW_THRESHOLD)

    book = "outcomes"
    committed = ("seq", "decision", "request", "kind", "comment", "decided_by", "decided_at")

    request = models.BigIntegerField()
    kind = models.TextField(choices=Kind.choices)
    comment = models.TextField(null=True)
    decided_by = models.TextField()
    decided_at = models.CharField(max_length=24)

    class Meta(Record.Meta):
        indexes = [models.Index(fields=["tenant", "request"], name="outcome_by_request")]


class Adjustment(Record):
    book = "adjustments"
    chained = True
    posting_date = "ts"
    BODY = ("ts", "agent", "amount_cents", "debit_gl", "credit_gl")
    committed = (
        "seq", "decision", "ts", "agent", "amount_cents", "debit_gl", "credit_gl", "debit_account",
        "credit_account", "month", "request", "prev_hash", "hash",
    )  # fmt: skip

    ts = models.DateField("date")
    agent = models.TextField(null=True)
    amount_cents = models.BigIntegerField()
    debit_gl = models.TextField("debit")
    credit_gl = models.TextField("credit")
    debit_account = models.TextField()
    credit_account = models.TextField()
    month = models.CharField("usage month", max_length=7)
    request = models.BigIntegerField()
    prev_hash = models.CharField(max_length=64)
    hash = models.CharField(max_length=64)

    class Meta(Record.Meta):
        indexes = [
            models.Index(fields=["tenant", "ts", "seq"], name="adjustment_by_date"),
            models.Index(fields=["tenant", "request"], name="adjustment_by_request"),
        ]

    @property
    def body(self) -> str:
        return adjustment_body(self.ts.isoformat(), self.agent, self.amount_cents, self.debit_gl, self.credit_gl)


class Move(Record):
    """One position's part of an adjustment. It repeats the position's dimensions, so reports need no join."""

    book = "moves"
    posting_date = "ts"
    committed = (
        "seq", "decision", "request", "adjustment", "position", "ts", "month", "provider", "agent", "principal",
        "model", "from_account", "to_account", "amount_cents",
    )  # fmt: skip

    request = models.BigIntegerField()
    adjustment = models.BigIntegerField()
    position = models.BigIntegerField(null=True, help_text="None unless the adjustment reclassifies spend.")
    ts = models.DateField()
    month = models.CharField(max_length=7)
    provider = models.TextField()
    agent = models.TextField(null=True)
    principal = models.TextField(null=True)
    model = models.TextField(null=True)
    from_account = models.TextField()
    to_account = models.TextField()
    amount_cents = models.BigIntegerField()

    class Meta(Record.Meta):
        indexes = [
            models.Index(fields=["tenant", "position"], name="move_by_position"),
            models.Index(fields=["tenant", "adjustment"], name="move_by_adjustment"),
        ]


class Step(Record):
    """Which step of a month-end run an adjustment belongs to, or takes back."""

    book = "steps"
    committed = ("seq", "decision", "adjustment", "name")

    adjustment = models.BigIntegerField()
    name = models.TextField()

    class Meta(Record.Meta):
        indexes = [
            models.Index(fields=["tenant", "name"], name="step_by_name"),
            models.Index(fields=["tenant", "adjustment"], name="step_by_adjustment"),
        ]
