"""held."""

import click

from veritally.cli.context import Context, command, table
from veritally.cli.importing import described, overlap_option
from veritally.core.money import nanos_text
from veritally.core.text import counted
from veritally.ingest.held.services import accept_conflicts, dismiss_held, retry_held
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import HeldRow
from veritally.ingest.overlap.finding import Choice

_ROWS_LISTED = 1000
_FIXES = {
    HeldRow.Reason.NO_PRICE: "veritally price set MODEL --input X --output Y --from DAY",
    HeldRow.Reason.NO_RATE: "veritally rate set CURRENCY RATE --from DAY",
    HeldRow.Reason.NO_ACCOUNT: "veritally account create CODE NAME or segment add KEY CODE, then veritally held retry",
    HeldRow.Reason.CONFLICT: "veritally held accept ROW, or veritally held dismiss ROW to keep what is booked",
    HeldRow.Reason.APPROVAL: "veritally held accept ROW, which a second person then approves",
    HeldRow.Reason.UNREADABLE: "import the sender's own log of that day, then veritally held dismiss ROW",
}


@click.group()
def held() -> None:
    """See and settle the rows that could not be booked."""


@held.command("list")
@command()
def list_held(context: Context) -> None:
    """List the held rows, oldest first, and the fix for each kind."""
    waiting = open_held_rows(context.reader.whole_books).order_by("seq")
    count = waiting.count()
    records = [
        {
            "row": row.seq, "date": str(row.day), "feed": row.feed, "line": row.line, "provider": row.provider,
            "model": row.model, "agent": row.agent, "cost": None if row.nanos is None else nanos_text(row.nanos),
            "currency": None if row.nanos is None else row.currency, "reason": row.reason, "message": row.message,
        }
        for row in waiting[:_ROWS_LISTED]
    ]  # fmt: skip
    shown = ("row", "date", "feed", "line", "provider", "agent", "cost", "currency", "message")
    reasons = {record["reason"] for record in records}
    context.answer(
        {"count": count, "held": records},
        table([name.capitalize() for name in shown], [[r[name] for name in shown] for r in records], numbers=["Cost"]),
        *[f"These are the first {len(records):,} of {count:,}."] * (count > len(records)),
        *(f"{reason.capitalize()}: {fix}" for reason, fix in _FIXES.items() if reason in reasons),
    )


@held.command()
@overlap_option
@command(writes=True)
def retry(context: Context, overlap: Choice | None) -> None:
    """Book the rows that now have their price, rate and account."""
    result = retry_held(context.tenant, context.actor, overlap=overlap)
    context.answer(result.as_json(), *described(result, context.tenant.currency))


@held.command()
@click.argument("rows", nargs=-1, type=int, required=True)
@click.option("--reason", required=True)
@overlap_option
@command(writes=True)
def accept(context: Context, rows: tuple[int, ...], reason: str, overlap: Choice | None) -> None:
    """Book a smaller amount in place of the booked one, a reused id as another call, or a row that needs approval."""
    result = accept_conflicts(context.tenant, context.actor, seqs=rows, reason=reason, overlap=overlap)
    context.answer(result.as_json(), *described(result, context.tenant.currency))


@held.command()
@click.argument("rows", nargs=-1, type=int)
@click.option("--all", "everything", is_flag=True, help="Dismiss every held row.")
@click.option("--reason", required=True)
@command(writes=True)
def dismiss(context: Context, rows: tuple[int, ...], everything: bool, reason: str) -> None:
    """Take rows out of the queue without booking them."""
    if bool(rows) == everything:
        raise click.UsageError("Give the rows' numbers, or --all.")
    count = dismiss_held(context.tenant, context.actor, seqs=rows or None, reason=reason)
    context.answer({"dismissed": count}, f"Dismissed {counted(count, 'row')}.")


COMMANDS = (held,)
