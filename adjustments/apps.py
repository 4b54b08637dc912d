"""Registers the kinds of request that every layer above may count on."""

from django.apps import AppConfig


class AdjustmentsConfig(AppConfig):
    name = "adjustments"

    def ready(self) -> None:
        from adjustments import settings  # noqa: F401
        from adjustments.kinds import reclassification, reversal  # noqa: F401
