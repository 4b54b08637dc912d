"""Puts our own site in the place of Django's default one."""

from importlib import import_module

from django.contrib.admin.apps import SimpleAdminConfig


class SiteConfig(SimpleAdminConfig):
    default_site = "veritally.admin.site.Site"

    def ready(self) -> None:
        super().ready()
        for module in ("books", "people", "records"):
            import_module(f"veritally.admin.{module}")
