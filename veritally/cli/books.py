"""balances, verify, export, sweep and migrate."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click

from ledger.posting import sweep_rounding
from veritally.audit.status import State, chain_status, verify_now
from veritally.chains import schema
from veritally.cli.context import Command, Context, command, dimension_options, table
from veritally.core.errors import InvalidInput
from veritally.core.money import cents_text
from veritally.core.text import counted, printable
from veritally.evidence.pack import write_pack
from veritally.reports.balances import balances_json, total_of, trial_balance
from veritally.reports.damage import naming_damage
from veritally.reports.exports import KINDS, write_export
from veritally.reports.filters import parse_filters
from veritally.reports.workbook import Provenance


def filter_options(function: Command) -> Command:
    function = dimension_options(function)
    function = click.option("--account", metavar="CODE", help="Only this account.")(function)
    function = click.option("--month", metavar="YYYY-MM")(function)
    function = click.option("--to", metavar="DAY", help="The last day, included.")(function)
    return click.option("--from", metavar="DAY", help="The first day, as YYYY-MM-DD.")(function)


@click.command()
@filter_options
@command()
def balances(context: Context, **options: str | None) -> None:
    """Show each account's balance beside the chains' status."""
    tenant, filters = context.tenant, parse_filters(context.tenant, options)
    status = chain_status(tenant, patient=True)
    if context.wants_json:
        context.answer(balances_json(tenant, filters) | {"verification": status.as_json()})
        return
    accounts = trial_balance(tenant, filters)
    figures = {"Debit": "debit", "Credit": "credit", "Balance": "movement"}
    if filters.start:
        figures = {
            "Opening": "opening",
            "Debit": "debit",
            "Credit": "credit",
            "Movement": "movement",
            "Closing": "closing",
        }
    rows = [
        (account.code, account.name, *(cents_text(getattr(account, name), grouped=True) for name in figures.values()))
        for account in [*accounts, total_of(accounts)]
    ]
    title = [
        tenant.name + " (sample data)" * tenant.is_demo,
        filters.period_text,
        filters.narrowing_text,
        tenant.currency,
    ]
    click.echo(printable(" | ".join(filter(None, title))) + "\n")
    click.echo(table(["Account", "Name", *figures], rows, numbers=list(figures)))
    click.echo(f"\nChains: {status}")


@click.command()
@command()
def verify(context: Context) -> None:
    """Walk all three chains and check every posted fact. Exits 1 unless all is intact."""
    status = verify_now(context.tenant)
    context.answer(status.report, str(status), *(problem["message"] for problem in status.problems[1:]))
    sys.exit(0 if status.state == State.VERIFIED else 1)


@click.command()
@click.argument("kind", type=click.Choice([*KINDS, "evidence"], case_sensitive=False))
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@filter_options
@command()
def export(context: Context, kind: str, output: Path, **options: str | None) -> None:
    """Write a chain as JSON Lines, the journal as CSV, or the Excel workbook. `-o -` is standard output."""
    tenant, filters = context.tenant, parse_filters(context.tenant, options)
    if not output.parent.is_dir():
        raise InvalidInput(f"There is no folder {output.parent}.")
    status = chain_status(tenant, patient=True)
    if status.state == State.BROKEN:
        warning = f"Warning: These books fail verification, so do not rely on this export. {status.summary}"
        click.echo(printable(warning), err=True)
    with naming_damage(lambda: verify_now(tenant).problems), _opened(output) as file:
        provenance = Provenance(context.actor.label, str(status))
        if kind == "evidence":
            write_pack(tenant, filters, provenance, file)
        else:
            write_export(tenant, kind, filters, provenance, file)
    if str(output) != "-" and output.is_file():
        context.answer({"kind": kind, "path": str(output)}, printable(f"Wrote {output}"))


@contextmanager
def _opened(output: Path) -> Iterator[IO[bytes]]:
    """A file appears whole or not at all. A pipe or a device is written to, never replaced."""
    if str(output) == "-":
        yield sys.stdout.buffer
    elif output.exists() and not output.is_file():
        with output.open("wb") as stream:
            yield stream
    else:
        unfinished = output.with_name(f".{output.name}.{os.getpid()}")
        try:
            with unfinished.open("wb") as file:
                yield file
            unfinished.replace(output)
        finally:
            unfinished.unlink(missing_ok=True)


@click.command()
@command(writes=True)
def sweep(context: Context) -> None:
    """Post the rounding of usage sent over the API now, instead of within the hour."""
    posting = sweep_rounding(context.tenant, context.actor)
    total = cents_text(posting.posted_cents)
    context.answer(
        {"entries": posting.entries, "posted_total": total},
        f"Posted {counted(posting.entries, 'rounding entry', 'rounding entries')}, {total} in all.",
    )


@click.command()
@command(tenant=False, json=False)
def migrate(context: Context) -> None:
    """Bring the database up to date, and put back any guard that is missing."""
    schema.migrate(always=True)
    click.echo("The database is up to date, and its guards are in place.")


COMMANDS = (balances, verify, export, sweep, migrate)
