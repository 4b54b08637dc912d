"""Saying on a page that background work is running, or late."""

from typing import Any

from django import template

from veritally import heartbeat
from veritally.closing.walks import percent_walked
from veritally.web.pages import PageContext

register = template.Library()
register.simple_tag(heartbeat.lateness, name="lateness")


@register.inclusion_tag("parts/walk.html")
def walk_progress(page: PageContext) -> dict[str, Any]:
    return {"tenant": page.tenant, "percent": percent_walked(page.reader.whole_books)}
