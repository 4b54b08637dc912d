"""Allocations and drivers."""

from django.urls import URLPattern

ROUTES: list[URLPattern] = []
