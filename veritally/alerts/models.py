"""Where alerts go, what was sent there, and how large a spike must be."""

import uuid

from django.db import models
from django.utils import timezone

from veritally.core.days import instant_text
from veritally.tenants.models import TenantOwned


class Kind(models.TextChoices):
    """The most pressing first."""

    VERIFICATION = "verification", "Broken verification"
    SPIKE = "spike", "Spike in spend"
    BUDGET = "budget", "Budget at risk"
    FEED = "feed", "Quiet feed"
    REQUEST = "request", "Request waiting"


SPEND_KINDS = (Kind.SPIKE, Kind.BUDGET)
"""The others are about the whole books."""
TEST = "test"


class SpikeFloors(TenantOwned):
    """By how much a day must pass the usual, at the least."""

    percent = models.IntegerField()
    amount_cents = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant"], name="one_pair_of_floors")]


class Channel(TenantOwned):
    class Type(models.TextChoices):
        EMAIL = "email"
        SLACK = "slack"
        TEAMS = "teams"
        WEBHOOK = "webhook"

    name = models.TextField()
    type = models.TextField(choices=Type.choices)
    sealed_address = models.TextField(editable=False)
    sealed_secret = models.TextField(editable=False, default="")
    kinds = models.JSONField()
    segments = models.JSONField(default=dict, help_text="A `Limit`.")
    removed = models.BooleanField(default=False, help_text="The row stays for its deliveries, without its address.")

    def __str__(self) -> str:
        return self.name

    @property
    def kinds_text(self) -> str:
        return ", ".join(Kind(kind).label for kind in self.kinds)

    def as_json(self) -> dict[str, object]:
        return {"name": self.name, "type": self.type, "kinds": self.kinds, "segments": self.segments}


class Delivery(TenantOwned):
    """One alert to one channel."""

    class State(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent"
        FAILED = "failed"
        CANCELLED = "cancelled"

    channel = models.ForeignKey(Channel, models.PROTECT, related_name="+")
    key = models.TextField(null=True, help_text="The alert's. None where the same may be sent again, as for a test.")
    message_id = models.UUIDField(default=uuid.uuid4)
    kind = models.TextField()
    sentence = models.TextField()
    link = models.TextField()
    state = models.TextField(choices=State.choices, default=State.WAITING)
    attempts = models.IntegerField(default=0)
    problem = models.TextField(default="", help_text="Why the last attempt failed.")
    raised_at = models.DateTimeField(default=timezone.now)
    tried_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True, db_index=True, help_text="A worker claims it by putting this off.")

    class Meta:
        verbose_name_plural = "deliveries"
        constraints = [models.UniqueConstraint(fields=["channel", "key"], name="one_delivery_per_alert")]

    @property
    def title(self) -> str:
        return "Test" if self.kind == TEST else Kind(self.kind).label

    def as_json(self) -> dict[str, object]:
        moments = {"raised_at": self.raised_at, "tried_at": self.tried_at, "next_try_at": self.due_at}
        return {
            "channel": self.channel.name, "kind": self.kind, "key": self.key, "sentence": self.sentence,
            "link": self.link, "state": self.state, "attempts": self.attempts, "problem": self.problem or None,
        } | {name: moment and instant_text(moment) for name, moment in moments.items()}  # fmt: skip
