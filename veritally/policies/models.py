"""Policy versions as stored, and what was spent against their budgets."""

from django.db import models

from veritally.chains.models import Record
from veritally.decisions.services import POLICIES
from veritally.tenants.models import TenantOwned


class PolicyVersion(Record):
    """The whole policy as it stood from one change to the next. Its seq is the version number."""

    book = POLICIES
    committed = ("seq", "decision", "document")

    document = models.TextField(help_text='JSON: {"rules": [...]}')

    class Meta(Record.Meta):
        pass


class BudgetTotals(TenantOwned):
    """A month's positions, added up for each budget. A missing row is worked out again."""

    month = models.CharField(max_length=7)
    totals = models.JSONField(help_text="For each budget: its scope, its name, whole cents, and billionths besides.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "month"], name="one_budget_total_per_month")]
