"""Users, members and keys. Roles and keys are changed on the tenant's own pages, or by command."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from veritally.admin.base import ReadOnlyAdmin, user_of
from veritally.tenants.models import ApiKey, Membership, User


@admin.register(User)
class UserAdmin(ReadOnlyAdmin):
    """Users span tenants, so only operators see them."""

    list_display = fields = ("email", "is_active", "is_operator", "last_login")
    readonly_fields = ["email", "last_login"]
    list_filter = ["is_operator", "is_active"]
    search_fields = ["email"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return User.objects.all()

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_view_permission(request) and user_of(request).is_operator

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_view_permission(request) and obj != request.user


@admin.register(Membership)
class MembershipAdmin(ReadOnlyAdmin):
    list_display = ["user", "tenant", "role"]
    list_select_related = ["user", "tenant"]


@admin.register(ApiKey)
class ApiKeyAdmin(ReadOnlyAdmin):
    list_display = fields = ("name", "prefix", "tenant", "role", "owner", "created_at", "revoked_at")
    list_select_related = ["owner", "tenant"]
