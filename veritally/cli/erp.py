"""erp, and the ERP's side of export."""

from dataclasses import asdict
from typing import IO, Any

import click

from ledger.accounts import Chart
from veritally.cli.context import Command, Context, command, table
from veritally.closing.batches import journals_of, open_months, withdraw_batch
from veritally.closing.erp_files import BatchFile, export_batch
from veritally.closing.erp_layouts import LAYOUTS
from veritally.closing.erp_setup import DATE_ORDERS, NO_COLUMN, Setup, change_setup, current_setup, described
from veritally.closing.models import Batch, BatchWithdrawal
from veritally.core.days import parse_month
from veritally.core.errors import InvalidInput
from veritally.core.money import cents_text
from veritally.core.text import printable


@click.group()
def erp() -> None:
    """Set up the ERP's journals, and list or withdraw batches. `export netsuite` and the like make them."""


def _show(context: Context, setup: Setup) -> None:
    chart = Chart(context.tenant)
    settings = [(name.replace("_", " ").capitalize(), value) for name, value in setup.settings.items()]
    settings += described(setup, chart).items()
    accounts = [(account.label, *setup.mapped(account)) for account in chart.accounts.values()]
    context.answer(
        asdict(setup), table(["Setting", "Value"], settings), "", table(["Account", "ERP code", "ERP name"], accounts)
    )


@erp.command()
@click.option("--start", metavar="YYYY-MM", help='The first usage month that the ERP takes; "" for all.')
@click.option("--date-order", type=click.Choice([*DATE_ORDERS, ""]), help='named is 30 Jun 2026; "" for the usual.')
@click.option("--tax-rate", help="Xero: the display name of the rate for these journals.")
@click.option("--subsidiary", help="NetSuite: the subsidiary's name.")
@click.option("--netsuite-by-name/--netsuite-by-code", default=None, help="How NetSuite knows accounts.")
@click.option("--netsuite-currency", help='NetSuite: its name for the currency, such as "US Dollar".')
@click.option("--intacct-journal", help="Sage Intacct: the journal's id.")
@command(writes=True)
def setup(context: Context, **options: Any) -> None:
    """Show the settings and the mappings, after making any change given."""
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


def _column_options(function: Command) -> Command:
    for name, layout in reversed(LAYOUTS.items()):
        columns = ", ".join(layout.segment_columns)
        function = click.option(f"--{name}", metavar="COLUMN", help=f"{columns} or {NO_COLUMN}.")(function)
    return function


@erp.command("segment")
@click.argument("key")
@click.option("--default", metavar="CODE", help='The value of lines that have none, such as clearing; "" for none.')
@click.option("--category", help='Xero: the tracking category; "" for the segment\'s name.')
@_column_options
@command(writes=True)
def map_segment(context: Context, key: str, **parts: str | None) -> None:
    """Say which of the ERP's columns a segment goes in. "" is the usual one."""
    given = {name: text for name, text in parts.items() if text is not None}
    _show(context, change_setup(context.tenant, context.actor, segments={key: given}))


@erp.command("vendor")
@click.argument("provider")
@click.argument("name")
@command(writes=True)
def map_vendor(context: Context, provider: str, name: str) -> None:
    """Say what the ERP calls a provider: its id in Sage Intacct, or "" for nothing."""
    _show(context, change_setup(context.tenant, context.actor, vendors={provider: {"name": name}}))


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


def write_batch(
    context: Context, kind: str, seq: int | None, options: dict[str, Any], file: IO[bytes]
) -> tuple[dict[str, Any], str]:
    """What `export` adds to its answer, as JSON and in words. `files` is there only for a ZIP."""
    month = options.pop("month")
    if any(value not in (None, ()) for value in options.values()):
        raise InvalidInput("A batch holds whole posting months, so the only filter is --month.")
    month = month and parse_month(month)
    batch, new, content = export_batch(context.tenant, context.actor, kind, month, seq)
    written = BatchFile(batch, kind, month)
    notes = open_months(context.reader.whole_books, journals_of(batch, month)) + written.notes
    for note in notes:
        click.echo(printable(f"Warning: {note.text}"), err=True)
    file.write(content)
    about = {"batch": batch.seq, "new": new, "warnings": [note.text for note in notes]}
    said = f": batch {batch.seq}"
    if written.is_zip:
        about["files"], said = len(written.files), f"{said}, in {len(written.files)} files"
    return about, f"{said}." if new else f"{said} again. Do not import it into the ERP twice."


COMMANDS = (erp,)
