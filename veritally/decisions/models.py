"""The decision chain as stored."""

import json
from functools import cached_property
from typing import Any

from django.db import models

from veritally.chains.models import DECISIONS, AppendOnly


class Decision(AppendOnly):
    book = DECISIONS

    body = models.TextField(help_text="The 14 hashed fields in RFC 8785 form. Text, as jsonb alters numbers.")
    row_hash = models.CharField(max_length=64)
    # Copies of hashed fields, for searching. Verification compares them with the body.
    action = models.TextField()
    agent = models.TextField(null=True)
    created_at = models.CharField(max_length=24)

    class Meta(AppendOnly.Meta):
        pass

    @cached_property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self.body))
