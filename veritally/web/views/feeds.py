"""The feeds page: how fresh and whole each source is, its overlaps, and the scheduled pulls."""

from datetime import date, timedelta

from django.http import HttpResponse
from django.views.decorators.debug import sensitive_post_parameters

from veritally.background import run_soon
from veritally.core.errors import InvalidInput, VeritallyError
from veritally.core.money import cents_text, round_to_cents
from veritally.ingest.feeds import Feed, flagged_overlaps
from veritally.ingest.overlap.choices import Choice, all_remembered
from veritally.ingest.overlap.services import change_remembered, flagged_nanos, settle_overlap
from veritally.pulls import services
from veritally.pulls.fetching import APIS
from veritally.tasks import run_pull
from veritally.tenants.roles import Permission
from veritally.web.pages import PageContext, tenant_page

STRIP_DAYS = 60
_WAYS = {"file": "Files", "live": "Live", "pull": "Pulled", "reconciling": "Kept for reconciling"}


def _act(page: PageContext) -> str:
    tenant, actor, feed = page.tenant, page.actor, page.field("feed")
    match page.field("action"):
        case "settle":
            result = settle_overlap(tenant, actor, feeds=(feed, page.field("other")), keep=page.field("keep") or None)
            posted = f"{cents_text(result.posted_cents, grouped=True)} {tenant.currency}"
            said = f"Settled, posting {posted}. It is import {result.source['import']}, and can be undone there."
            return f"{said} {result.notes_text}".strip()
        case "choose":
            if page.overlap is None:
                raise InvalidInput("Choose what is to happen where the two feeds overlap.")
            change_remembered(tenant, actor, feed=feed, other=page.field("other"), choice=page.overlap)
            return "The choice is changed for later files. What is booked stays."
        case "forget":
            change_remembered(tenant, actor, feed=feed, other=page.field("other"), choice=None)
            return "The choice is forgotten, so the next overlap is asked about. What is booked stays."
        case "recheck":
            pull = services.ask_to_run(tenant, actor, feed=feed)
        case "stop":
            services.stop_pull(tenant, actor, feed=feed)
            return "The pull is stopped and its key is forgotten. What it booked stays."
        case "add":
            typed = {name: page.field(name) for name in ("provider", "key", "since")}
            pull = services.set_pull(tenant, actor, feed=feed.strip() or None, **typed)
        case _:
            pull = services.ask_to_run(tenant, actor, feed=feed, overlap=page.overlap)
    run_soon(run_pull, str(pull.pk))
    return "The pull has started. Reload this page in a moment to see its result."


def _strip(feed: Feed, today: date) -> list[tuple[date, str]]:
    first = feed.first_day or today
    days = (today - timedelta(back) for back in reversed(range(STRIP_DAYS)))
    return [(day, "had" if day in feed.covered else "lacks" if first < day < today else "") for day in days]


@sensitive_post_parameters("key")
@tenant_page(post=Permission.PREPARE)
def feeds_page(page: PageContext) -> HttpResponse:
    tenant, error, today = page.tenant, None, page.tenant.today()
    try:
        if page.posted:
            return page.redirect("feeds", saying=_act(page))
    except VeritallyError as refusal:
        error = refusal
    found = services.feeds_with_pulls(tenant)
    return page.render(
        "pages/feeds.html",
        "feeds",
        error=error,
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
        pulls=[pull for _, pull in found if pull],
        overlaps=[
            (flag, sorted(flag.days), {name: round_to_cents(n) for name, n in flagged_nanos(tenant, flag).items()})
            for flag in flagged_overlaps(tenant)
        ],
        remembered=all_remembered(tenant),
        choices=list(Choice),
        left_out=[api.leaves_out for api in APIS.values() if api.leaves_out],
        providers={name: api.title for name, api in APIS.items()},
        typed={name: page.field(name) for name in ("provider", "since", "feed")} if page.field("key") else {},
        month_start=today.replace(day=1).isoformat(),
        address=page.request.build_absolute_uri("/").rstrip("/"),
    )
