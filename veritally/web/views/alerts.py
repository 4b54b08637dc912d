"""The alerts page: what needs attention and, for an admin, the channels and what was sent to them."""

from functools import partial
from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.urls import path
from django.views.decorators.debug import sensitive_post_parameters

from ledger.models import SegmentValue
from veritally.alerts.attention import needs_attention
from veritally.alerts.channels import channels_of, deliveries_of
from veritally.core.limits import limit_text
from veritally.reports.filters import Filters
from veritally.tenants.roles import Permission
from veritally.web.forms.alerts import AddChannelForm, ChannelForm, SpikeFloorsForm, TryChannelForm
from veritally.web.forms.base import submit
from veritally.web.pager import paged
from veritally.web.pages import PageContext, tenant_page

PAGE_ROWS = 50


@sensitive_post_parameters("address")
@tenant_page(post=Permission.MANAGE)
def alerts_page(page: PageContext) -> HttpResponse:
    if done := submit(page, ChannelForm, TryChannelForm, SpikeFloorsForm, AddChannelForm):
        return done
    set_up = _set_up(page) if page.actor.can(Permission.MANAGE) else {}
    return page.render("pages/alerts.html", "alerts", alerts=needs_attention(page.reader, Filters()), **set_up)


def _set_up(page: PageContext) -> dict[str, Any]:
    before, sent = page.number("before"), deliveries_of(page.reader)
    found = (sent.filter(pk__lt=before) if before else sent)[: PAGE_ROWS + 1]
    return {
        "channels": [
            (
                each,
                limit_text(each.segments),
                ChannelForm(page, name=each.name, kinds=each.kinds, limited=bool(each.segments)),
                TryChannelForm(page, name=each.name),
            )
            for each in channels_of(page.reader)
        ],
        "pager": paged(found, PAGE_ROWS, partial(page.url, "alerts"), start=before, after=lambda d: {"before": d.pk}),
        "secret": page.sent.secret if isinstance(page.sent, AddChannelForm) else None,
        "add_form": AddChannelForm(page),
        "floors_form": SpikeFloorsForm(page),
        "segment_values": page.reader.of(SegmentValue).order_by("segment", "code"),
        "has_links": bool(settings.PUBLIC_URL),
    }


ROUTES = [path("alerts", alerts_page, name="alerts")]
