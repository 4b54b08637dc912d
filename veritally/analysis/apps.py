"""Puts a month's commentary in the record of its close."""

from django.apps import AppConfig

from veritally.closing.apps import RECORD_PARTS


class AnalysisConfig(AppConfig):
    name = "veritally.analysis"

    def ready(self) -> None:
        from veritally.analysis.models import Commentary

        RECORD_PARTS["commentary"] = Commentary.for_close_record
