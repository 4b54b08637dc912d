"""Registers the month end's kinds of request."""

from django.apps import AppConfig


class ClosingConfig(AppConfig):
    name = "veritally.closing"

    def ready(self) -> None:
        from veritally.closing import batches, entries, erp_setup, invoices, reopening, run_kind, true_up  # noqa: F401
