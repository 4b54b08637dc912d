"""Segments, their values and the people list."""

from django.urls import URLPattern

ROUTES: list[URLPattern] = []
