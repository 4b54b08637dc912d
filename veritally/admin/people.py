"""Users, members and keys. Roles and keys are changed on the tenant's own pages, or by command."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from veritally.admin.base import ReadOnlyAdmin, admin_actor, user_of
from veritally.membership.logins import change_login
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
        return super().has_view_permission(request) and user_of(request).operates

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_view_permission(request) and obj != request.user

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        """The page carries each box as it was shown, so that one left alone undoes nobody else's change."""
        form = super().get_form(request, obj, change, **kwargs)
        for name, field in form.base_fields.items():
            field.show_hidden_initial = request.method != "POST" or f"initial-{name}" in request.POST
        return form

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        changes = {name.removeprefix("is_"): form.cleaned_data[name] for name in form.changed_data}
        change_login(admin_actor(request), obj, **changes)
        if obj.is_operator and not obj.has_usable_password():
            messages.warning(
                request,
                f"{obj.email} has only passwords that were set through a tenant's link, and each opens that tenant "
                "alone. To act as an operator they need one from `veritally user password`.",
            )


@admin.register(Membership)
class MembershipAdmin(ReadOnlyAdmin):
    list_display = fields = ("user", "tenant", "role", "segments")
    list_select_related = ["user", "tenant"]


@admin.register(ApiKey)
class ApiKeyAdmin(ReadOnlyAdmin):
    list_display = fields = (
        "name",
        "prefix",
        "tenant",
        "role",
        "segments",
        "owner",
        "created_at",
        "expires_on",
        "revoked_at",
    )
    list_select_related = ["owner", "tenant"]
