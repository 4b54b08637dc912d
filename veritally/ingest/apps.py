"""Names the kinds of request that imports and held rows make."""

from django.apps import AppConfig


class IngestConfig(AppConfig):
    name = "veritally.ingest"
    request_kinds = ("undo", "files.waiting", "held.services", "overlap.services")
