"""true-up, settle, prepaid and accrue."""

import click

from veritally.cli.adjusting import show_request
from veritally.cli.context import Context, command
from veritally.closing.entries import (
    AccrualKind,
    DrawdownKind,
    ExpiryKind,
    NewEntry,
    SettlementKind,
    TopUpKind,
    request_entry,
)
from veritally.closing.true_up import request_true_up

_provider = click.option("--provider", required=True)
_month = click.option("--month", metavar="YYYY-MM", required=True, help="The service month.")
_amount = click.option("--amount", required=True)
_date = click.option("--date", "day", metavar="DAY", default="", help="[default: today]")
_reason = click.option("--reason", required=True)


def _request(context: Context, kind: str, reason: str, **typed: str) -> None:
    show_request(context, request_entry(context.tenant, context.actor, entry=NewEntry(kind, **typed), reason=reason))


@click.command("true-up")
@_provider
@_month
@click.option("--to", "account", metavar="CODING", help="[default: as it was accrued, or in proportion to net spend]")
@_reason
@command(writes=True)
def true_up(context: Context, provider: str, month: str, account: str | None, reason: str) -> None:
    """Post what the invoice adds to metered spend: the unexplained part, tax and fees, and credits."""
    tenant, actor = context.tenant, context.actor
    show_request(
        context, request_true_up(tenant, actor, provider=provider, month=month, account=account, reason=reason)
    )


@click.command()
@_provider
@_month
@click.option("--amount", default="", help="[default: all of the invoices that is not yet settled]")
@_date
@_reason
@command(writes=True)
def settle(context: Context, **typed: str) -> None:
    """Mirror accounts payable's booking of the bill: debit clearing, credit payable."""
    _request(context, SettlementKind.name, **typed)


@click.group()
def prepaid() -> None:
    """Top up, draw down or expire prepaid credits."""


@prepaid.command("top-up")
@_provider
@_amount
@_date
@_reason
@command(writes=True)
def top_up(context: Context, **typed: str) -> None:
    """Mirror a purchase of credits: debit prepaid, credit payable."""
    _request(context, TopUpKind.name, **typed)


@prepaid.command()
@_provider
@_month
@click.option("--amount", default="", help="[default: as much of the month as the credits pay for]")
@_reason
@command(writes=True)
def draw(context: Context, **typed: str) -> None:
    """Pay for a month's spend from the credits: debit clearing, credit prepaid."""
    _request(context, DrawdownKind.name, **typed)


@prepaid.command()
@_provider
@_amount
@_date
@click.option("--to", "account", metavar="CODING", default="", help="[default: Expired Credits, usually 6950]")
@_reason
@command(writes=True)
def expire(context: Context, **typed: str) -> None:
    """Write off credits that ran out unused."""
    _request(context, ExpiryKind.name, **typed)


@click.command()
@_provider
@_month
@_amount
@click.option("--to", "account", metavar="CODING", required=True, help="An account, with any segments: 6000/SALES.")
@_reason
@command(writes=True)
def accrue(context: Context, **typed: str) -> None:
    """Accrue unmetered spend on the month's last day. It reverses itself the next day."""
    _request(context, AccrualKind.name, **typed)


COMMANDS = (true_up, settle, prepaid, accrue)
