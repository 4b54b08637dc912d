"""Puts our own site in the place of Django's default one. `urls.py` fills it, so that commands do not."""

from django.contrib.admin.apps import SimpleAdminConfig


class SiteConfig(SimpleAdminConfig):
    default_site = "veritally.admin.site.Site"
