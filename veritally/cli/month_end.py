"""month-end and recurring."""

import click

from veritally.cli.context import Context, command, table
from veritally.cli.steps import step_lines
from veritally.closing import recurring as accruals
from veritally.closing.run import Run, post_run, preview_run
from veritally.core.money import cents_text
from veritally.core.text import printable


@click.command("month-end")
@click.argument("month", metavar="YYYY-MM")
@click.option("--dry-run", is_flag=True, help="Show the whole journal, and store nothing.")
@click.option("--reason", default="", help="[default: Month-end run for YYYY-MM]")
@click.option("--expect", metavar="PREVIEW", help="Post only the journal of the dry run that gave this `preview`.")
@command(writes=True)
def month_end(context: Context, month: str, dry_run: bool, reason: str, expect: str | None) -> None:
    """Post allocations, contracts, recurring accruals, true-ups within tolerance and drawdowns, as one request."""
    tenant = context.tenant
    if dry_run:
        found = preview_run(context.reader.whole_books, month)
        return _show_run(context, found, dry_run=True)
    state = post_run(tenant, context.actor, month=month, reason=reason, previewed=expect)
    if isinstance(state, Run):
        return _show_run(context, state, dry_run=False)
    status = f"posted ({state.approval})" if state.approval else "waiting for approval"
    context.answer(
        state.as_json() if context.wants_json else {},
        f"Request {state.request.seq}, {state.describe(tenant.currency)}, is {status}.",
        *step_lines(context, state.steps),
    )


def _show_run(context: Context, run: Run, *, dry_run: bool) -> None:
    amount = f"{cents_text(run.amount_cents, grouped=True)} {context.tenant.currency}"
    said = f"The run for {run.month} would post {amount}." if run.plan else f"Nothing is left to post for {run.month}."
    context.answer(
        {"request": None, "dry_run": dry_run} | run.as_json(),
        f"{said} Nothing was stored.",
        *step_lines(context, run.steps),
    )


@click.group()
def recurring() -> None:
    """Add, list or end accruals that the month-end run posts until the month's invoice comes."""


@recurring.command()
@click.option("--provider", required=True)
@click.option("--amount", required=True, help="The estimate for one month.")
@click.option("--to", "account", metavar="CODING", required=True, help="The expense account, with any segment values.")
@click.option("--from", "first_month", metavar="YYYY-MM", required=True, help="Its first month.")
@click.option("--until", "last_month", metavar="YYYY-MM", default="", help="Its last month. [default: none]")
@command(writes=True)
def add(context: Context, **typed: str) -> None:
    """Add one. It posts nothing by itself."""
    new = accruals.add_recurring(context.tenant, context.actor, **typed)
    amount = cents_text(new.amount_cents, grouped=True)
    context.answer(
        new.as_json(),
        printable(f"Added recurring accrual {new.seq}: {amount} a month for {new.provider}, on {new.account}."),
    )


@recurring.command("list")
@command()
def list_recurring(context: Context) -> None:
    """List them, with those that have ended."""
    records = [each.as_json() for each in accruals.recurring_accruals(context.reader.whole_books)]
    headers = ["Accrual", "Provider", "Amount", "To", "From", "Until"]
    context.answer({"accruals": records}, table(headers, [list(r.values()) for r in records], numbers=["Amount"]))


@recurring.command()
@click.argument("seq", metavar="ACCRUAL", type=click.IntRange(0, 10**15))
@click.option("--until", "last_month", metavar="YYYY-MM", required=True, help="Its last month.")
@command(writes=True)
def end(context: Context, seq: int, last_month: str) -> None:
    """End one, by its number in `recurring list`. What runs have accrued stays."""
    ended = accruals.end_recurring(context.tenant, context.actor, seq=seq, last_month=last_month)
    context.answer(ended.as_json(), f"Recurring accrual {seq} ends with {ended.last_month}.")


COMMANDS = (month_end, recurring)
