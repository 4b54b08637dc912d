"""Names the contracts' kinds of request."""

from django.apps import AppConfig


class ContractsConfig(AppConfig):
    name = "veritally.contracts"
    request_kinds = ("kinds",)
