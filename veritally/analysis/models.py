"""What people write beside the figures: a month's commentary, and budgets."""

import json
from typing import Any

from django.db import models

from veritally.chains.models import Record
from veritally.tenants.models import Tenant


class Commentary(Record):
    """Why a month's spend changed, in a controller's words. The latest record of a month stands."""

    book = "commentaries"
    committed = ("seq", "decision", "month", "text", "figures", "made_by", "made_at")

    month = models.CharField(max_length=7)
    text = models.TextField()
    figures = models.TextField(help_text="JSON: the bridge that it was written on.")
    made_by = models.TextField()
    made_at = models.CharField(max_length=24)

    class Meta(Record.Meta):
        verbose_name_plural = "commentaries"

    @classmethod
    def for_close_record(cls, tenant: Tenant, month: str) -> dict[str, Any] | None:
        latest = cls.of(tenant).filter(month=month).order_by("seq").last()
        return latest.as_json() if latest else None

    def as_json(self) -> dict[str, Any]:
        written = {"written_by": self.made_by, "written_at": self.made_at, "decision": self.decision}
        return {"text": self.text, "figures": json.loads(self.figures)} | written


class BudgetMonth(Record):
    """One month of the budget. The latest record of a month stands."""

    book = "budgets"
    committed = ("seq", "decision", "month", "lines", "made_by")

    month = models.CharField(max_length=7)
    lines = models.TextField(help_text="JSON: pairs of a pattern and its cents.")
    made_by = models.TextField()

    class Meta(Record.Meta):
        pass
