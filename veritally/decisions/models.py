"""The decision chain as stored."""

import json
from functools import cached_property
from typing import Any

from django.db import models

from veritally.chains.models import DECISIONS, AppendOnly
from veritally.tenants.models import TenantOwned


class Decision(AppendOnly):
    book = DECISIONS

    body = models.TextField(help_text="The 14 hashed fields in RFC 8785 form. Text, as jsonb alters numbers.")
    row_hash = models.CharField(max_length=64)
    # Copies of hashed fields, for searching. Verification compares them with the body.
    action = models.TextField()
    agent = models.TextField(null=True)
    created_at = models.CharField(max_length=24)

    class Meta(AppendOnly.Meta):
        indexes = [models.Index(fields=["tenant", "action", "seq"], name="decision_by_action")]

    @cached_property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self.body))


class DecisionNote(TenantOwned):
    """What an application's decision carries outside its hash. Verification neither reads nor vouches for it."""

    seq = models.BigIntegerField()
    key = models.TextField(null=True, help_text="The application's own id, by which a retry is known.")
    parent = models.BigIntegerField(null=True, help_text="The seq of the decision that this one follows from.")
    content = models.TextField(null=True, help_text="Where the full content is kept. It is never fetched.")
    telemetry = models.TextField(null=True, help_text="JSON.")
    recorded_by = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "seq"], name="one_note_per_decision"),
            models.UniqueConstraint(fields=["tenant", "key"], name="one_decision_per_id"),
        ]


class DecisionWords(TenantOwned):
    """The words in a run of decision rows, for searching. Verification neither reads nor vouches for it."""

    first = models.BigIntegerField()
    last = models.BigIntegerField()
    words = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "last"], name="one_run_of_words")]
