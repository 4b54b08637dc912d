"""What the measuring feeds saw, and the bill spread over it."""

from django.urls import URLPattern

ROUTES: list[URLPattern] = []
