"""All routes."""

from django.urls import include, path

urlpatterns = [
    path("", include("veritally.api.urls")),
    path("", include("veritally.admin.urls")),
    path("", include("veritally.web.urls")),
]

handler400 = "veritally.web.failures.bad_request"
handler403 = "veritally.web.failures.forbidden"
handler404 = "veritally.web.failures.not_found"
handler500 = "veritally.web.failures.server_error"
