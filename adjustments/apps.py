"""Names the kinds of request that every layer above may count on."""

from django.apps import AppConfig


class AdjustmentsConfig(AppConfig):
    name = "adjustments"
    request_kinds = ("settings", "kinds.reclassification", "kinds.reversal")
