"""The bridge, budgets and the forecast."""

from django.urls import URLPattern

ROUTES: list[URLPattern] = []
