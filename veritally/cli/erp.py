"""erp."""

from dataclasses import asdict
from typing import Any

import click

from ledger.accounts import Chart
from veritally.cli.context import Context, command, table
from veritally.closing.batches import journals_of, withdraw_batch
from veritally.closing.erp_setup import DATE_ORDERS, Setup, change_setup, current_setup
from veritally.closing.models import Batch, BatchWithdrawal
from veritally.core.money import cents_text


@click.group()
def erp() -> None:
    """Set up the ERP's journals, and list or withdraw batches. `export quickbooks|xero|netsuite` makes them."""


def _show(context: Context, setup: Setup) -> None:
    settings = [
        (name.replace("_", " ").capitalize(), value) for name, value in asdict(setup).items() if name != "mapping"
    ]
    accounts = [(account.label, *setup.mapped(account)) for account in Chart(context.tenant).accounts.values()]
    context.answer(
        asdict(setup), table(["Setting", "Value"], settings), "", table(["Account", "ERP code", "ERP name"], accounts)
    )


@erp.command()
@click.option("--start", metavar="YYYY-MM", help='The first usage month that the ERP takes; "" for all.')
@click.option("--date-order", type=click.Choice([*DATE_ORDERS, ""]), help='"" for each ERP\'s usual one.')
@click.option("--tax-rate", help="Xero: the display name of the rate for these journals.")
@click.option("--subsidiary", help="NetSuite: the subsidiary's name.")
@click.option("--netsuite-by-name/--netsuite-by-code", default=None, help="How NetSuite knows accounts.")
@command(writes=True)
def setup(context: Context, **options: Any) -> None:
    """Show the settings and the account mapping, after making any change given."""
    given = {name: value for name, value in options.items() if value is not None}
    _show(
        context,
        change_setup(context.tenant, context.actor, **given) if given else current_setup(context.reader.whole_books),
    )


@erp.command("map")
@click.argument("account", metavar="CODE")
@click.option("--code", help='The ERP\'s code; "" for our own.')
@click.option("--name", help='The ERP\'s name, as Parent:Child in QuickBooks; "" for our own.')
@command(writes=True)
def map_account(context: Context, account: str, **theirs: str | None) -> None:
    """Say what the ERP calls an account."""
    given = {name: text for name, text in theirs.items() if text is not None}
    _show(context, change_setup(context.tenant, context.actor, accounts={account: given}))


@erp.command()
@command()
def batches(context: Context) -> None:
    """List the batches journal by journal, with the reason for any that was withdrawn."""
    withdrawn = dict(context.reader.of(BatchWithdrawal).values_list("batch", "reason"))
    records = [
        {"batch": batch.seq, "journal": j.number(batch.seq), "date": j.date, "total": cents_text(j.total)}
        | {"ranges": j.ranges, "made_by": batch.made_by, "made_at": batch.made_at}
        | {"withdrawn": withdrawn.get(batch.seq)}
        for batch in context.reader.of(Batch).order_by("seq")
        for j in journals_of(batch)
    ]
    names = ("batch", "journal", "date", "total", "made_by", "withdrawn")
    headers = [name.replace("_", " ").capitalize() for name in names]
    context.answer({"journals": records}, table(headers, [[r[n] for n in names] for r in records], numbers=["Total"]))


@erp.command()
@click.argument("number", type=click.IntRange(0, 10**15))
@click.option("--reason", required=True)
@command(writes=True)
def withdraw(context: Context, number: int, reason: str) -> None:
    """Withdraw a batch that the ERP does not hold. Its entries go in the next."""
    withdraw_batch(context.tenant, context.actor, seq=number, reason=reason)
    context.answer({"batch": number}, f"Withdrew batch {number}. Its entries go in the next batch.")


COMMANDS = (erp,)
