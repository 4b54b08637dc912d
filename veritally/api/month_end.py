"""The month-end run and the close."""

from django.urls import URLPattern

ROUTES: list[URLPattern] = []
