"""What the measuring feeds saw, and the bill spread over it."""

from functools import partial

from django.http.response import HttpResponseBase
from django.urls import path

from veritally.chains import engine
from veritally.core.days import month_of
from veritally.ingest.measuring.recoding import measuring_feed
from veritally.ingest.measuring.totals import held_rows, measuring_feeds
from veritally.reports.queries.measured import BY, measured_table, months_measured, shares
from veritally.tenants.roles import Permission
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.filters import whole
from veritally.web.forms.base import submit
from veritally.web.forms.feeds import RecodeForm
from veritally.web.pager import paged
from veritally.web.pages import PageContext, tenant_page

PAGE_ROWS = 200


@tenant_page(post=Permission.PREPARE)
def measured_page(page: PageContext) -> HttpResponseBase:
    if done := submit(page, RecodeForm):
        return done
    reader, asked = page.reader, page.request.GET
    if not (feeds := measuring_feeds(reader.whole_books)):
        return page.render("pages/measured.html", "measured")
    feed = measuring_feed(reader.whole_books, asked.get("feed") or feeds[0])
    by = next((each for each in BY if each == asked.get("by")), BY[0])
    months, day = months_measured(reader, feed), page.filters.end or page.filters.start
    month = month_of(day) if day else max(months, default=month_of(page.tenant.today()))
    filters = whole(month)
    if wants_download(page):
        return download(page, filters, f"cost per {by}", lambda: measured_table(reader, filters, feed, by))
    with engine.snapshot():
        rows, start = list(shares(reader, filters, feed, by)), page.number("after") or 0
    url = partial(page.url, "measured", filters=filters, feed=feed)
    return page.render(
        "pages/measured.html",
        "measured",
        feed=feed,
        feeds=feeds,
        by=by,
        month=month,
        months=sorted({*months, month}, reverse=True),
        tabs=[(each.capitalize(), url(by=each), each == by) for each in BY],
        pager=paged(
            rows[start : start + PAGE_ROWS + 1], PAGE_ROWS, partial(url, by=by), start=start,
            after=lambda row: {"after": start + PAGE_ROWS},
        ),
        total=sum(row.cents for row in rows),
        measured_total=sum(row.measured_cents for row in rows),
        not_spread=sum(row.cents for row in rows if not row.name),
        held=held_rows(reader.whole_books, feed, month),
        downloads=download_links(page, "measured", filters, feed=feed, by=by),
        recode_form=RecodeForm(page, feed=feed, month=month),
    )  # fmt: skip


ROUTES = [path("measured", measured_page, name="measured")]
