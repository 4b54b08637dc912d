"""The API's routes. None ends in a slash."""

from django.urls import path
from drf_spectacular.views import SpectacularJSONAPIView

from veritally.api import (
    adjustments,
    analysis,
    batches,
    books,
    decisions,
    feeds,
    gate,
    invoices,
    month_end,
    proof,
    usage,
)

urlpatterns = [
    path("healthz", books.HealthView.as_view()),
    path("v1/openapi.json", SpectacularJSONAPIView.as_view(authentication_classes=[])),
    path("v1/usage", usage.UsageView.as_view()),
    path("v1/imports", feeds.ImportsView.as_view()),
    path("v1/webhooks/litellm", feeds.LiteLlmView.as_view()),
    path("v1/traces", feeds.TracesView.as_view()),
    path("v1/entries", books.EntriesView.as_view()),
    path("v1/balances", books.BalancesView.as_view()),
    path("v1/verify", books.VerifyView.as_view()),
    path("v1/adjustments", adjustments.AdjustmentsView.as_view()),
    path("v1/requests", adjustments.RequestsView.as_view()),
    path("v1/requests/<int:seq>", adjustments.RequestView.as_view()),
    path("v1/requests/<int:seq>/approve", adjustments.ApproveView.as_view()),
    path("v1/requests/<int:seq>/reject", adjustments.RejectView.as_view()),
    path("v1/requests/<int:seq>/reverse", adjustments.ReverseView.as_view()),
    *invoices.ROUTES,
    *month_end.ROUTES,
    *batches.ROUTES,
    *analysis.ROUTES,
    *decisions.ROUTES,
    *gate.ROUTES,
    *proof.ROUTES,
]
