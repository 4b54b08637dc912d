"""All routes."""

from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("", include("veritally.api.urls")),
    path("admin/", admin.site.urls),
    path("", include("veritally.web.urls")),
]
