"""Registers the contracts' kinds of request."""

from django.apps import AppConfig


class ContractsConfig(AppConfig):
    name = "veritally.contracts"

    def ready(self) -> None:
        from veritally.contracts import kinds  # noqa: F401
