"""The link from a journal line to its own page."""

from django import template
from django.urls import reverse

from veritally.reports.queries.journal import Item

register = template.Library()


@register.simple_tag(takes_context=True)
def entry_url(context: template.Context, item: Item) -> str | None:
    """None for a limited viewer: that page shows the whole position, both sides and the request."""
    route = "adjustment" if item.request else "entry"
    return reverse(route, args=[context["tenant"].slug, item.place.seq]) if context["can"]["read"] else None
