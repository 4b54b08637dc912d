"""Tenants and accounts, with their balances beside the chains' status."""

import json
from collections.abc import Iterable
from functools import cache
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html

from adjustments import settings
from ledger import accounts, tenancy
from ledger.models import CLEARING, UNALLOCATED, Account
from veritally.admin.base import ServiceAdmin, admin_actor, user_of
from veritally.audit.status import State, Status, chain_status, verify_now
from veritally.core.errors import Waiting
from veritally.core.money import cents_text
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import Balance, total_of, trial_balance
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader


class WithFigures(ChangeList):
    """Gives each listed row its tenant's `balances` and `status`, worked out once per tenant."""

    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)

        @cache
        def figures(tenant: Tenant) -> tuple[dict[str, Balance], Status]:
            balances = trial_balance(Reader(tenant, admin_actor(request)), Filters())
            return {balance.code: balance for balance in balances}, chain_status(tenant)

        for row in self.result_list:
            row.balances, row.status = figures(row if isinstance(row, Tenant) else row.tenant)


def _money(cents: int) -> str:
    return format_html('<div class="money">{}</div>', cents_text(cents, grouped=True))


def _badge(status: Status) -> str:
    detail = status.summary
    if status.check and status.state == State.VERIFIED:
        detail = (
            f"in full {status.check.walked_at:%d %b %H:%M} UTC, now through entry {status.report['entries_checked']:,}"
        )
    badge = '<div class="chain-status" title="{}"><b class="{}">{}</b> {}</div>'
    return format_html(badge, status.summary, status.state.value, status.state.value.capitalize(), detail)


class FiguresAdmin(ServiceAdmin):
    list_per_page = 50

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return WithFigures

    def chain_verification(self, row: Any) -> str:
        return _badge(row.status)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        try:
            self.save_through_service(request, obj, form, change)
        except Waiting as waiting:  # Left to rise, it would roll its request back with Django's transaction.
            obj.waiting = waiting

    def save_through_service(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        raise NotImplementedError

    def response_change(self, request: HttpRequest, obj: Any) -> HttpResponse:
        if waiting := getattr(obj, "waiting", None):
            self.message_user(request, waiting.message, "warning")
            return HttpResponseRedirect(request.get_full_path())
        return super().response_change(request, obj)


class TenantForm(forms.ModelForm):
    shown = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["shown"] = json.dumps(settings.settings_in_words(self.instance))

    def clean(self) -> None:
        """What differs from the stored settings is saved, so a stale page would undo another admin's change."""
        shown = self.cleaned_data.pop("shown", "")
        if self.instance.pk and shown not in ("", self.initial["shown"]):
            now = "; ".join(f"{label}: {value}" for label, value in json.loads(self.initial["shown"]).items())
            raise forms.ValidationError(f"The settings changed while this page was open. Open it again. Now: {now}.")
        super().clean()


@admin.register(Tenant)
class TenantAdmin(FiguresAdmin):
    tenant_path = "pk"
    list_display = ["name", "slug", "currency", "spend", "unallocated", "clearing", "chain_verification"]
    list_filter = []
    fields = ["slug", "name", "currency", "time_zone", "single_person", "strict", "shown"]
    form = TenantForm
    actions = ["verify"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request) and user_of(request).operates

    def get_readonly_fields(self, request: HttpRequest, obj: Tenant | None = None) -> list[str]:
        return ["slug"] if obj else []

    def save_through_service(self, request: HttpRequest, obj: Tenant, form: Any, change: bool) -> None:
        if change:
            changed = {name: form.cleaned_data[name] for name in form.changed_data if name != "shown"}
            settings.change_settings(obj, admin_actor(request), **changed)
        else:
            obj.pk = tenancy.create_tenant(admin_actor(request), **form.cleaned_data).pk

    def spend(self, row: Any) -> str:
        return _money(total_of(b for b in row.balances.values() if b.type == Account.Type.EXPENSE).closing)

    def unallocated(self, row: Any) -> str:
        return _money(_closing(row.balances.values(), UNALLOCATED))

    def clearing(self, row: Any) -> str:
        return _money(_closing(row.balances.values(), CLEARING))

    @admin.action(description="Verify the selected tenants now")
    def verify(self, request: HttpRequest, tenants: QuerySet[Tenant]) -> None:
        for tenant in tenants:
            status = verify_now(tenant)
            self.message_user(request, f"{tenant}: {status}", "success" if status.state == State.VERIFIED else "error")


def _closing(balances: Iterable[Balance], code: str) -> int:
    return total_of(balance for balance in balances if balance.code == code).closing


@admin.register(Account)
class AccountAdmin(FiguresAdmin):
    list_display = ["code", "name", "tenant", "type", "debit", "credit", "balance", "chain_verification"]
    list_select_related = ["tenant"]
    ordering = ["tenant", "code"]
    fields = ["tenant", "code", "name", "type"]

    def get_readonly_fields(self, request: HttpRequest, obj: Account | None = None) -> list[str]:
        return ["tenant", "code", "type"] if obj else []

    def save_through_service(self, request: HttpRequest, obj: Account, form: Any, change: bool) -> None:
        if change:
            settings.rename_account(obj.tenant, admin_actor(request), code=obj.code, name=obj.name)
        else:
            obj.pk = accounts.create_account(
                obj.tenant, admin_actor(request), code=obj.code, name=obj.name, type=obj.type
            ).pk

    def debit(self, row: Any) -> str:
        return _money(row.balances[row.code].debit)

    def credit(self, row: Any) -> str:
        return _money(row.balances[row.code].credit)

    def balance(self, row: Any) -> str:
        return _money(row.balances[row.code].closing)
