"""alert."""

import sys

import click

from veritally.alerts import channels
from veritally.alerts.attention import needs_attention
from veritally.alerts.deliveries import queue_alerts, send_due
from veritally.alerts.models import Channel, Kind
from veritally.alerts.spikes import floors_of, set_floors
from veritally.cli.context import Context, command, table
from veritally.core.days import minute_text
from veritally.core.errors import Unavailable
from veritally.core.limits import limit_text
from veritally.core.money import cents_text, figure_text
from veritally.core.text import printable
from veritally.reports.filters import Filters
from veritally.tenants.roles import Permission

_KIND = click.Choice(Kind.values, case_sensitive=False)


@click.group()
def alert() -> None:
    """What needs attention, and the channels that are told of it."""


@alert.command()
@click.option("--send", is_flag=True, help="Also send what is new or due, as the server does by itself.")
@command(writes=True)
def check(context: Context, send: bool) -> None:
    """Show what needs attention now."""
    found = needs_attention(context.reader, Filters())
    if send:
        context.actor.require(Permission.MANAGE)
        queue_alerts(context.tenant)
        send_due(context.tenant)
    lines = [printable(f"{each.title}: {each.sentence}") for each in found] or ["Nothing needs attention."]
    context.answer({"alerts": [each.as_json() for each in found]}, *lines)


@alert.command("list")
@click.option("--last", type=click.IntRange(1, 100_000), default=50, show_default=True, help="How many to list.")
@command()
def list_deliveries(context: Context, last: int) -> None:
    """List the alerts given to channels, latest first, each with its outcome."""
    found = list(channels.deliveries_of(context.reader)[:last])
    rows = [
        (minute_text(each.raised_at), each.channel, each.state, each.attempts, each.sentence, each.problem)
        for each in found
    ]
    headers = ["Raised", "Channel", "Outcome", "Tries", "Alert", "Problem"]
    context.answer({"deliveries": [each.as_json() for each in found]}, table(headers, rows, numbers=["Tries"]))


@alert.command()
@click.option("--spike-percent", metavar="N", help="A spike passes the usual day by more than this share,")
@click.option("--spike-amount", metavar="X", help="and by more than this amount.")
@command(writes=True)
def settings(context: Context, spike_percent: str | None, spike_amount: str | None) -> None:
    """Show or change how large a spike must be."""
    tenant = context.tenant
    if (spike_percent, spike_amount) != (None, None):
        set_floors(tenant, context.actor, percent=spike_percent, amount=spike_amount)
    floors = floors_of(tenant)
    context.answer(
        {"spike_percent": floors.percent, "spike_amount": cents_text(floors.amount_cents)},
        f"A spike passes the usual day by more than {floors.percent}%, and by more than "
        f"{figure_text(floors.amount_cents, tenant.currency)} {tenant.currency}.",
    )


@alert.group()
def channel() -> None:
    """Where alerts go. Nothing is sent until there is a channel."""


@channel.command()
@click.argument("type", type=click.Choice(Channel.Type.values, case_sensitive=False))
@click.argument("name")
@click.option("--kind", "kinds", type=_KIND, multiple=True, help="Repeat for each. [default: all]")
@click.option("--segment", "limits", metavar="KEY=CODE", multiple=True, help="Only these values' spikes and budgets.")
@command(writes=True)
def add(context: Context, type: str, name: str, kinds: tuple[str, ...], limits: tuple[str, ...]) -> None:
    """Add a channel. Its address is asked for, or read from standard input."""
    address = click.prompt("Address", err=True) if sys.stdin.isatty() else sys.stdin.readline()
    made, secret = channels.add_channel(
        context.tenant,
        context.actor,
        name=name,
        type=type,
        address=address,
        kinds=kinds or None,
        limit=";".join(limits),
    )
    context.answer(
        made.as_json() | ({"secret": secret} if secret else {}),
        "Added. It gets what needs attention, now and later. Try it with `veritally alert channel test`.",
        *([f"Its signing secret, shown only this once: {secret}"] if secret else []),
    )


@channel.command("list")
@command()
def list_channels(context: Context) -> None:
    """List the channels. Addresses are never shown."""
    found = list(channels.channels_of(context.reader))
    rows = [(each.name, each.type, ", ".join(each.kinds), limit_text(each.segments)) for each in found]
    context.answer({"channels": [each.as_json() for each in found]}, table(["Name", "Type", "Gets", "Only for"], rows))


@channel.command("set")
@click.argument("name")
@click.option("--kind", "kinds", type=_KIND, multiple=True, required=True, help="Repeat for each.")
@command(writes=True)
def set_kinds(context: Context, name: str, kinds: tuple[str, ...]) -> None:
    """Choose the kinds of alert that a channel gets."""
    context.answer(channels.choose_kinds(context.tenant, context.actor, name=name, kinds=kinds).as_json(), "Saved.")


@channel.command()
@click.argument("name")
@command(writes=True)
def test(context: Context, name: str) -> None:
    """Send a test message now."""
    delivery = channels.send_test(context.tenant, context.actor, name=name)
    if delivery.problem:
        raise Unavailable(f"The test was not delivered. {delivery.problem}")
    context.answer(delivery.as_json(), "Sent.")


@channel.command()
@click.argument("name")
@command(writes=True)
def remove(context: Context, name: str) -> None:
    """Remove a channel, and forget its address."""
    channels.remove_channel(context.tenant, context.actor, name=name)
    context.answer({"removed": name}, "Removed.")


COMMANDS = (alert,)
