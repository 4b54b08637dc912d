"""Chained rows and the records that they commit, all read-only."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from adjustments.models import Adjustment, Request
from ledger.models import Entry, Segment, SegmentValue
from veritally.admin.base import ReadOnlyAdmin, administered
from veritally.core.money import cents_text, nanos_text
from veritally.decisions.models import Decision
from veritally.ingest.models import AllUsage, HeldRow, Import, Usage
from veritally.policies.models import PolicyVersion
from veritally.pricing.models import Term


def amount(row: Entry | Adjustment | Request) -> str:
    return cents_text(row.amount_cents, grouped=True)


def cost(row: Usage | HeldRow) -> str | None:
    return None if row.nanos is None else nanos_text(row.nanos)


class UsageAdmin(ReadOnlyAdmin):
    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return AllUsage.all_tenants.filter(tenant__in=administered(request))


for model, columns in (
    (Entry, ["ts", "gl", amount, "provider", "model", "agent", "principal"]),
    (Adjustment, ["ts", "debit_gl", "credit_gl", amount, "agent", "request"]),
    (Request, ["kind", amount, "reason", "requested_by", "requested_at"]),
    (Decision, ["action", "agent", "created_at"]),
    (Usage, ["day", "feed", "effect", cost, "identity"]),
    (Import, ["name", "feed", "made_by", "made_at"]),
    (HeldRow, ["day", "feed", "reason", cost, "message"]),
    (PolicyVersion, ["decision"]),
    (Term, ["kind", "starts", "provider", "model", "currency", "figures"]),
):
    admin.site.register(
        model,
        UsageAdmin if model is Usage else ReadOnlyAdmin,
        list_display=["seq", "tenant", *columns],
        list_select_related=["tenant"],
        ordering=["-id"],
    )

admin.site.register(Segment, ReadOnlyAdmin, list_display=["key", "tenant", "name", "required"])
admin.site.register(SegmentValue, ReadOnlyAdmin, list_display=["code", "tenant", "segment", "name", "erp_name"])
