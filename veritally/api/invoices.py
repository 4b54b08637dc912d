"""Invoices and reconciliation."""

from django.urls import URLPattern

ROUTES: list[URLPattern] = []
