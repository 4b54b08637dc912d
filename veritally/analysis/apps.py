"""Puts a month's commentary in the record of its close."""

from django.apps import AppConfig


class AnalysisConfig(AppConfig):
    name = "veritally.analysis"

    def ready(self) -> None:
        from veritally.analysis.commentary import for_close_record
        from veritally.closing.close import RECORD_PARTS

        RECORD_PARTS["commentary"] = for_close_record
