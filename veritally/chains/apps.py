"""Lifts the guards and the views before migrations run, and puts them back after every `migrate`."""

from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate, pre_migrate


def _before(plan: list[Any] | None = None, **kwargs: Any) -> None:
    from veritally.chains.guards import remove_guards
    from veritally.chains.sql_views import drop_views

    if plan:
        remove_guards()
        drop_views()


def _after(**kwargs: Any) -> None:
    from veritally.chains.guards import install_guards
    from veritally.chains.sql_views import create_views

    create_views()
    install_guards()


class ChainsConfig(AppConfig):
    name = "veritally.chains"

    def ready(self) -> None:
        pre_migrate.connect(_before, sender=self)
        post_migrate.connect(_after, sender=self)
