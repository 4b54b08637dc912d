"""balances, verify, sweep and migrate."""

import sys
from functools import partial

import click

from ledger.posting import sweep_rounding
from veritally.audit.status import State, chain_status, verify_now
from veritally.chains import schema
from veritally.cli.context import Command, Context, command, dimension_options, table
from veritally.cli.progress import ProgressBars
from veritally.core.money import cents_text, figure_text
from veritally.core.text import counted, printable
from veritally.reports.filters import parse_filters
from veritally.reports.queries.balances import balances_json, parse_split, total_of, trial_balance


def narrowing_options(function: Command) -> Command:
    """The filter without its dates."""
    function = dimension_options(function)
    function = click.option(
        "--segment",
        metavar="KEY=CODE",
        multiple=True,
        callback=lambda _context, _option, pairs: pairs or None,
        help="Only this segment value; KEY=- for spend without one. Repeat it for other segments.",
    )(function)
    return click.option("--account", metavar="CODE", help="Only this account, or this coding.")(function)


def filter_options(function: Command) -> Command:
    function = click.option("--month", metavar="YYYY-MM")(narrowing_options(function))
    function = click.option("--to", metavar="DAY", help="The last day, included.")(function)
    return click.option("--from", metavar="DAY", help="The first day, as YYYY-MM-DD.")(function)


@click.command()
@click.option("--by", metavar="KEY", multiple=True, help="Split each account by this segment. It can be repeated.")
@filter_options
@command()
def balances(context: Context, by: tuple[str, ...], **options: str | None) -> None:
    """Show each account's balance beside the chains' status."""
    tenant, filters = context.tenant, parse_filters(context.reader, options)
    split, status = parse_split(context.reader, by), chain_status(tenant, patient=True)
    if context.wants_json:
        context.answer(balances_json(context.reader, filters, split) | {"verification": status.as_json()})
        return
    accounts = trial_balance(context.reader, filters, split)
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
        (
            account.code,
            account.name,
            *(account.segments.get(segment.key) for segment in split),
            *(figure_text(getattr(account, name), tenant.currency) for name in figures.values()),
        )
        for account in [*accounts, total_of(accounts)]
    ]
    title = [
        tenant.name + " (sample data)" * tenant.is_demo,
        filters.period_text,
        filters.narrowing_text,
        tenant.currency,
    ]
    click.echo(printable(" | ".join(filter(None, title))) + "\n")
    click.echo(table(["Account", "Name", *(segment.name for segment in split), *figures], rows, numbers=list(figures)))
    click.echo(f"\nChains: {status}")


@click.command()
@command()
def verify(context: Context) -> None:
    """Walk all three chains and check every posted fact. Exits 1 unless all is intact."""
    with ProgressBars() as bars:
        status = verify_now(context.tenant, partial(bars, "Verifying") if sys.stderr.isatty() else None)
    context.answer(status.report, str(status), *(problem["message"] for problem in status.problems[1:]))
    sys.exit(0 if status.state == State.VERIFIED else 1)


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


COMMANDS = (balances, verify, sweep, migrate)
