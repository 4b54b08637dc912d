"""Alerts and their channels."""

from django.urls import URLPattern

ROUTES: list[URLPattern] = []
