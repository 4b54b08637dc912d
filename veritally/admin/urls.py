"""The admin's routes. Importing its modules registers their models."""

from django.contrib import admin
from django.urls import path

from veritally.admin import books, people, records  # noqa: F401

urlpatterns = [path("admin/", admin.site.urls)]
