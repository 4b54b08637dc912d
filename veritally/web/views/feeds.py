"""The feeds page: how fresh and whole each source is, its overlaps, and the scheduled pulls."""

from datetime import date, timedelta

from django.http import HttpResponse
from django.views.decorators.debug import sensitive_post_parameters

from veritally.core.money import round_to_cents
from veritally.ingest.feeds import Feed, flagged_overlaps
from veritally.ingest.overlap.choices import all_remembered
from veritally.ingest.overlap.services import flagged_nanos
from veritally.pulls import services
from veritally.pulls.fetching import APIS
from veritally.tenants.roles import Permission
from veritally.web.forms.base import submit
from veritally.web.forms.feeds import AddPullForm, PullForm, RememberedChoiceForm, SettleOverlapForm
from veritally.web.pages import PageContext, tenant_page

STRIP_DAYS = 60
_WAYS = {"file": "Files", "live": "Live", "pull": "Pulled", "reconciling": "Kept for reconciling"}


def _strip(feed: Feed, today: date) -> list[tuple[date, str]]:
    first = feed.first_day or today
    days = (today - timedelta(back) for back in reversed(range(STRIP_DAYS)))
    return [(day, "had" if day in feed.covered else "lacks" if first < day < today else "") for day in days]


@sensitive_post_parameters("key")
@tenant_page(post=Permission.PREPARE)
def feeds_page(page: PageContext) -> HttpResponse:
    if done := submit(page, SettleOverlapForm, RememberedChoiceForm, AddPullForm, PullForm):
        return done
    tenant, today = page.tenant, page.tenant.today()
    found = services.feeds_with_pulls(tenant)
    return page.render(
        "pages/feeds.html",
        "feeds",
        feeds=[
            {
                "feed": feed,
                "ways": ", ".join(_WAYS[way] for way in sorted(feed.ways)),
                "strip": _strip(feed, today),
                "behind": feed.last_day and (today - feed.last_day).days,
                "gaps": feed.gaps[::-1],
            }
            for feed, _ in found
        ],
        pulls=[(pull, PullForm(page, feed=pull.feed)) for _, pull in found if pull],
        overlaps=[
            (
                flag,
                sorted(flag.days),
                {name: round_to_cents(nanos) for name, nanos in flagged_nanos(page.reader.whole_books, flag).items()},
                SettleOverlapForm(page, flag=flag, feed=flag.feeds[0], other=flag.feeds[1]),
            )
            for flag in flagged_overlaps(page.reader.whole_books)
        ],
        remembered=[
            (each, RememberedChoiceForm(page, feed=each.feed, other=each.other, overlap=each.choice))
            for each in all_remembered(page.reader.whole_books)
        ],
        left_out=[api.leaves_out for api in APIS.values() if api.leaves_out],
        add_form=AddPullForm(page, since=today.replace(day=1)),
        address=page.request.build_absolute_uri("/").rstrip("/"),
    )
