"""Coding a month's measured rows again, after the rules or the people list have changed."""

from collections.abc import Iterator
from functools import lru_cache

from django.db.models import OuterRef, Subquery
from django.db.models.functions import Coalesce

from ledger.attribution import Attribution
from veritally.core.batches import batched
from veritally.core.days import parse_month
from veritally.core.errors import InvalidInput, NotFound
from veritally.core.text import quoted
from veritally.decisions.services import recording
from veritally.ingest.feeds import feed_name
from veritally.ingest.models import MeasuredPosition, Recoding
from veritally.ingest.tables import measuring_feeds
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

_PAGE = 5_000


def measuring_feed(tenant: Tenant, name: str | None) -> str:
    """The one of this name, or without a name the only one."""
    feeds = measuring_feeds(tenant)
    if not feeds:
        raise NotFound("No feed measures yet. Import a gateway's log, and choose to measure it.")
    listed = ", ".join(map(quoted, feeds))
    if name is None and len(feeds) > 1:
        raise InvalidInput(f"Name one of the measuring feeds: {listed}.", option="feed")
    if name is not None and feed_name(name) not in feeds:
        raise NotFound(f"{quoted(name)} is not a measuring feed. Those are {listed}.")
    return feeds[0] if name is None else feed_name(name)


def recode(tenant: Tenant, actor: Actor, *, feed: str | None, month: str) -> bool:
    """Returns whether any coding changed. Nothing that is posted moves."""
    actor.require(Permission.PREPARE)
    month = parse_month(month)
    with recording(tenant, actor, "measured.recode", only_if_written=True) as write:
        feed = measuring_feed(tenant, feed)
        for some in batched(_changed(tenant, feed, month), _PAGE):
            write.add(Recoding, [{"position": seq, "account": coding} for seq, coding in some])
        write.inputs = {"feed": feed, "month": month}
    return bool(write.commits())


def _changed(tenant: Tenant, feed: str, month: str) -> Iterator[tuple[int, str]]:
    attribution = Attribution(tenant)
    names = ("provider", "model", "agent", "principal")

    @lru_cache(maxsize=1 << 15)
    def coding(day: str, own: str | None, *values: str | None) -> str:
        return attribution.of(dict(zip(names, values, strict=True)), day, own)[0]

    latest = Recoding.of(tenant).filter(position=OuterRef("seq")).order_by("-seq").values("account")[:1]
    positions = MeasuredPosition.of(tenant).filter(feed=feed, month=month).order_by("seq")
    rows = positions.annotate(coding=Coalesce(Subquery(latest), "account")).values_list(
        "seq", "coding", "day", "own", *names
    )
    last = 0
    while page := list(rows.filter(seq__gt=last)[:_PAGE]):
        for seq, before, day, own, *values in page:
            try:
                now = coding(attribution.unchanged_since(str(day)), own, *values)
            except InvalidInput:  # The row's own account or value is no longer in use, so it keeps what it had.
                continue
            if now != before:
                yield seq, now
        last = page[-1][0]
