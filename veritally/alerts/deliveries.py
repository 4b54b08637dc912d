"""Giving each channel its alerts once, and trying again until they arrive. No lock is held while sending."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime, timedelta

from django.db.models import F, Q
from django.utils import timezone

from veritally.alerts import messages
from veritally.alerts.alert import Alert
from veritally.alerts.attention import needs_attention
from veritally.alerts.models import TEST, Channel, Delivery, Kind
from veritally.core.clock import horizon
from veritally.core.errors import VeritallyError
from veritally.core.limits import Limit, limit_text
from veritally.reports.filters import Filters
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import SCHEDULE, Role

FIRST_WAIT, LONGEST_WAIT = timedelta(minutes=1), timedelta(hours=2)
GIVE_UP_AFTER = timedelta(hours=24)
_CLAIM = timedelta(minutes=10)

logger = logging.getLogger(__name__)


def alerts_within(tenant: Tenant, segments: Limit, kinds: Collection[str]) -> list[Alert]:
    """What a viewer with that limit would be shown."""
    return needs_attention(Reader(tenant, replace(SCHEDULE, role=Role.VIEWER, segments=segments)), Filters(), kinds)


def _queue(channel: Channel, alerts: Iterable[Alert]) -> None:
    """An alert that the channel has had, in whatever state, is left as it is."""
    state, due_at = Delivery.State.WAITING, timezone.now()
    rows = [
        Delivery(tenant=channel.tenant, channel=channel, state=state, due_at=due_at, **alert.as_json())
        for alert in alerts
    ]
    had = set(Delivery.of(channel.tenant).filter(channel=channel).values_list("key", flat=True))
    Delivery.all_tenants.bulk_create([row for row in rows if row.key not in had], ignore_conflicts=True)


def queue_alerts(tenant: Tenant) -> None:
    channels = list(Channel.of(tenant).filter(removed=False).select_related("tenant"))
    for limit in {limit_text(channel.segments): channel.segments for channel in channels}.values():
        alike = [channel for channel in channels if channel.segments == limit]
        alerts = alerts_within(tenant, limit, {kind for channel in alike for kind in channel.kinds})
        for channel in alike:
            _queue(channel, [alert for alert in alerts if alert.kind in channel.kinds])
        if not any(alert.kind == Kind.VERIFICATION for alert in alerts):  # Should it break again, that is news.
            Delivery.of(tenant).filter(channel__in=alike, kind=Kind.VERIFICATION).exclude(key=None).update(key=None)


def _is_due(now: datetime) -> Q:
    return Q(due_at__lte=now) | Q(due_at__gt=horizon(now) + LONGEST_WAIT)


def send_due(tenant: Tenant) -> None:
    """After one failure a channel is left until the next round, so that it holds up no other."""
    failing = set()
    due = Delivery.of(tenant).filter(_is_due(timezone.now())).order_by("due_at", "pk")
    for pk, channel in list(due.values_list("pk", "channel")):
        now, this = timezone.now(), Delivery.of(tenant).filter(pk=pk)
        if channel not in failing and this.filter(_is_due(now)).update(due_at=now + _CLAIM):
            delivery = this.select_related("channel", "tenant").get()
            if attempt(delivery).problem:
                failing.add(channel)


def attempt(delivery: Delivery) -> Delivery:
    """The caller has claimed it."""
    this, state, problem = Delivery.of(delivery.tenant).filter(pk=delivery.pk), Delivery.State.SENT, ""
    if delivery.channel.removed:
        this.update(state=Delivery.State.CANCELLED, due_at=None)
        return this.get()
    try:
        messages.send(delivery)
    except VeritallyError as error:
        problem = error.message
    except Exception as error:
        logger.error("Sending an alert failed with %s", type(error).__name__)  # Its text may hold the address.
        problem = f"Sending failed unexpectedly ({type(error).__name__})."
    now = timezone.now()
    due_at = now + min(LONGEST_WAIT, FIRST_WAIT * 2 ** min(delivery.attempts, 10))
    if problem:
        is_last = delivery.kind == TEST or due_at > delivery.raised_at + GIVE_UP_AFTER
        state = Delivery.State.FAILED if is_last else Delivery.State.WAITING
    this.update(
        state=state,
        problem=problem,
        attempts=F("attempts") + 1,
        tried_at=now,
        due_at=due_at if state == Delivery.State.WAITING else None,
    )
    return this.get()
