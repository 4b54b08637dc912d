"""Adding, changing, testing and removing channels. No address or secret reaches a decision row."""

import base64
import secrets
from collections.abc import Sequence
from datetime import timedelta
from math import prod

from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables

from ledger.limits import parse_limit
from veritally.alerts import mail, network
from veritally.alerts.deliveries import attempt
from veritally.alerts.models import SPEND_KINDS, TEST, Channel, Delivery, Kind
from veritally.core.clock import horizon
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.limits import Limit
from veritally.core.text import quoted, required_text
from veritally.decisions.services import recording
from veritally.pulls.sealing import seal
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Permission

MAX_CHANNELS = 50
MAX_COMBINATIONS = 25
MAX_TESTS_AN_HOUR = 60


def channels_of(reader: Reader) -> QuerySet[Channel]:
    reader.actor.require(Permission.MANAGE)
    return reader.of(Channel).filter(removed=False).order_by("name")


def deliveries_of(reader: Reader) -> QuerySet[Delivery]:
    """The latest first."""
    reader.actor.require(Permission.MANAGE)
    return reader.of(Delivery).select_related("channel").order_by("-pk")


@sensitive_variables()
def add_channel(
    tenant: Tenant, actor: Actor, *, name: str, type: str, address: str, kinds: Sequence[str] | None, limit: str = ""
) -> tuple[Channel, str | None]:
    """With it comes a webhook's signing secret, this once. With None for `kinds` it gets all that it may."""
    actor.require(Permission.MANAGE)
    name, address = required_text(name, "channel's name", 100), address.strip()
    if type not in Channel.Type.values:
        raise InvalidInput(f"A channel is one of {', '.join(Channel.Type.values)}, not {quoted(type)}.")
    if "://" in name or address.casefold() == name.casefold():
        raise InvalidInput("The name is shown and recorded, so it must not be the address.")
    (mail.check_recipient if type == Channel.Type.EMAIL else network.check_url)(address)
    segments = _limit(tenant, limit)
    chosen = _kinds(kinds, segments)
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}" if type == Channel.Type.WEBHOOK else None
    with recording(tenant, actor, "channel.add") as write:
        if Channel.of(tenant).filter(removed=False).count() >= MAX_CHANNELS:
            raise Refused(f"A tenant has at most {MAX_CHANNELS} channels.")
        if _named(tenant, name):
            raise Refused(f"There is a channel called {quoted(name)} already.")
        channel = Channel.all_tenants.create(
            tenant=tenant, name=name, type=type, kinds=chosen, segments=segments,
            sealed_address=seal(tenant, address), sealed_secret=seal(tenant, secret) if secret else "",
        )  # fmt: skip
        write.inputs = channel.as_json()
    return channel, secret


def choose_kinds(tenant: Tenant, actor: Actor, *, name: str, kinds: Sequence[str]) -> Channel:
    actor.require(Permission.MANAGE)
    channel = _find(tenant, name)
    chosen = _kinds(kinds, channel.segments)
    with recording(tenant, actor, "channel.change") as write:
        channel.kinds = chosen
        channel.save(update_fields=["kinds"])
        _cancel(Delivery.of(tenant).filter(channel=channel).exclude(kind__in=[*chosen, TEST]))
        write.inputs = channel.as_json()
    return channel


def remove_channel(tenant: Tenant, actor: Actor, *, name: str) -> None:
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "channel.remove") as write:
        channel = _find(tenant, name)
        channel.removed, channel.sealed_address, channel.sealed_secret = True, "", ""
        channel.save()
        _cancel(Delivery.of(tenant).filter(channel=channel))
        write.inputs = {"name": channel.name}


def send_test(tenant: Tenant, actor: Actor, *, name: str) -> Delivery:
    """At once, and only once."""
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "channel.test") as write:
        channel = _find(tenant, name)
        now = timezone.now()
        recent = Delivery.of(tenant).filter(kind=TEST, raised_at__range=(now - timedelta(hours=1), horizon(now)))
        if recent.count() >= MAX_TESTS_AN_HOUR:
            raise Refused(f"A tenant can send {MAX_TESTS_AN_HOUR} tests an hour. Try again later.")
        delivery = Delivery.all_tenants.create(
            tenant=tenant, channel=channel, kind=TEST, link=reverse("alerts", args=[tenant.slug]),
            sentence="This is a test. Alerts from Veritally will arrive here.",
        )  # fmt: skip
        write.inputs = {"name": channel.name}
    return attempt(delivery)


def _cancel(deliveries: QuerySet[Delivery]) -> None:
    deliveries.filter(state=Delivery.State.WAITING).update(state=Delivery.State.CANCELLED, due_at=None)


def _named(tenant: Tenant, name: str) -> Channel | None:
    channels = Channel.of(tenant).filter(removed=False)
    return next((each for each in channels if each.name.casefold() == name.strip().casefold()), None)


def _find(tenant: Tenant, name: str) -> Channel:
    if channel := _named(tenant, name):
        return channel
    raise NotFound(f"There is no channel called {quoted(name)}.", command="alert channel list")


def _limit(tenant: Tenant, text: str) -> Limit:
    limit = parse_limit(tenant, text) if text.strip() else {}
    if prod(map(len, limit.values())) > MAX_COMBINATIONS:
        raise InvalidInput(f"A channel can follow at most {MAX_COMBINATIONS} values, or combinations of them.")
    return limit


def _kinds(kinds: Sequence[str] | None, limit: Limit) -> list[str]:
    possible = [kind.value for kind in Kind if not limit or kind in SPEND_KINDS]
    if kinds is None:
        return possible
    if unknown := [kind for kind in kinds if kind not in Kind.values]:
        raise InvalidInput(f"{quoted(unknown[0])} is no kind of alert. They are {', '.join(Kind.values)}.")
    if not kinds:
        raise InvalidInput("Choose at least one kind of alert.")
    if set(kinds) - set(possible):
        raise InvalidInput("A channel that is limited to segment values gets only spikes and budgets. Choose those.")
    return [kind for kind in possible if kind in kinds]
