"""The admin site."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.module_loading import import_string


class Site(admin.AdminSite):
    site_header = site_title = "Veritally admin"
    enable_nav_sidebar = False
    index_title = "Books and access"

    def password_change(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        return redirect("password")

    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        """There is one sign-in page, so that its rate limit covers the admin too."""
        if request.user.is_authenticated and not self.has_permission(request):
            raise PermissionDenied
        view: Callable[[HttpRequest], HttpResponse] = import_string("veritally.web.views.signing_in.sign_in")
        return view(request)
