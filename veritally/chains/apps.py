"""Lifts the guards before migrations run, and puts them back after every `migrate`."""

from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate, pre_migrate


def _before(plan: list[Any] | None = None, **kwargs: Any) -> None:
    from veritally.chains.guards import remove_guards

    if plan:
        remove_guards()


def _after(**kwargs: Any) -> None:
    from veritally.chains.guards import install_guards

    install_guards()


class ChainsConfig(AppConfig):
    name = "veritally.chains"

    def ready(self) -> None:
        pre_migrate.connect(_before, sender=self)
        post_migrate.connect(_after, sender=self)
