"""Registers the kinds of request that imports and held rows make."""

from django.apps import AppConfig


class IngestConfig(AppConfig):
    name = "veritally.ingest"

    def ready(self) -> None:
        from veritally.ingest import undo  # noqa: F401
        from veritally.ingest.files import waiting  # noqa: F401
        from veritally.ingest.held import services as held  # noqa: F401
        from veritally.ingest.overlap import services as overlap  # noqa: F401
