"""What every admin class shares: a tenant's admins see only their own tenants, and nothing is deleted."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from veritally.core.errors import VeritallyError
from veritally.membership.members import tenants_of
from veritally.tenants.models import Tenant, User
from veritally.tenants.roles import Actor, Role


def user_of(request: HttpRequest) -> User:
    return request.user  # type: ignore[return-value]


def admin_actor(request: HttpRequest) -> Actor:
    """Only rows of tenants that the user administers are ever reached here."""
    return Actor.on_page(user_of(request).email, Role.ADMIN)


def administered(request: HttpRequest) -> QuerySet[Tenant]:
    return tenants_of(user_of(request), role=Role.ADMIN)


class TenantFilter(admin.SimpleListFilter):
    title = parameter_name = "tenant"

    def lookups(self, request: HttpRequest, model_admin: admin.ModelAdmin) -> list[tuple[str, str]]:
        return list(administered(request).values_list("slug", "name"))

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        return queryset.filter(tenant__slug=self.value()) if self.value() else queryset


class ReadOnlyAdmin(admin.ModelAdmin):
    tenant_path = "tenant"
    list_filter = [TenantFilter]
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).filter(**{f"{self.tenant_path}__in": administered(request)})

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.admin_site.has_permission(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class ServiceAdmin(ReadOnlyAdmin):
    """Its `save_model` calls a service, whose refusal becomes a message and stores nothing."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_view_permission(request)

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "tenant":
            kwargs["queryset"] = administered(request)
        return super().formfield_for_foreignkey(db_field, request, **kwargs)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().changeform_view(request, *args, **kwargs)
        except VeritallyError as error:
            messages.error(request, error.message)
            return HttpResponseRedirect(request.get_full_path())
