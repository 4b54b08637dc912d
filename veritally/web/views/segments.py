"""Segments, their values and the people list."""

from typing import Any

from django.http import HttpResponse
from django.urls import path

from ledger.accounts import Chart
from ledger.models import Segment
from ledger.people_lists import people
from ledger.segments import MAX_SEGMENTS
from veritally.core.text import storable
from veritally.tenants.roles import Permission
from veritally.web.forms.base import submit
from veritally.web.forms.segments import ChangeSegmentForm, ChangeValueForm, PeopleForm, SegmentForm, ValuesForm
from veritally.web.pages import PageContext, tenant_page

PEOPLE_SHOWN = 200


@tenant_page(post=Permission.MANAGE)
def segments_page(page: PageContext) -> HttpResponse:
    if done := submit(page, ChangeSegmentForm, ValuesForm, ChangeValueForm, PeopleForm, SegmentForm):
        return done
    chart, sought = Chart(page.reader.whole_books), storable(page.request.GET.get("name", ""))
    listed = people(page.reader, sought)
    return page.render(
        "pages/segments.html",
        "segments",
        segments=[_shown(page, chart, segment) for segment in chart.segments],
        form=SegmentForm(page) if len(chart.segments) < MAX_SEGMENTS else None,
        people=listed[:PEOPLE_SHOWN],
        people_count=len(listed),
        sought=sought,
        people_form=PeopleForm(page),
    )


def _shown(page: PageContext, chart: Chart, segment: Segment) -> dict[str, Any]:
    """A segment may have thousands of values, so only the one that was asked for has a form."""
    values, key = chart.values(segment), segment.key
    edited = values.get(page.request.GET.get(f"change-{key}", ""))
    return {
        "segment": segment,
        "values": values.values(),
        "form": ChangeSegmentForm(page, key=key, name=segment.name, required="yes" * segment.required),
        "values_form": ValuesForm(page, segment=key),
        "edited": edited,
        "value_form": edited
        and ChangeValueForm(page, segment=key, code=edited.code, name=edited.name, erp_name=edited.erp_name),
    }


ROUTES = [path("segments", segments_page, name="segments")]
