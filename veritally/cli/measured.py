"""measured."""

import click

from veritally.chains import engine
from veritally.cli.context import Context, command, table
from veritally.core.money import cents_text
from veritally.core.text import counted
from veritally.ingest.history import open_held_rows
from veritally.ingest.measuring.recoding import measuring_feed
from veritally.reports.filters import parse_filters
from veritally.reports.queries.measured import BY, By, shares


@click.command()
@click.option("--feed", metavar="NAME", help="[default: the only measuring feed]")
@click.option("--by", type=click.Choice(BY, case_sensitive=False), default=BY[0], show_default=True)
@click.option("--month", metavar="YYYY-MM", help="The usage month. [default: each]")
@click.option("--provider", metavar="NAME")
@command()
def measured(context: Context, feed: str | None, by: By, **typed: str | None) -> None:
    """Cost per customer: each bill, spread over those whom a measuring feed saw."""
    reader = context.reader
    with engine.snapshot():
        feed, filters = measuring_feed(reader.whole_books, feed), parse_filters(reader, typed)
        found = list(shares(reader, filters, feed, by))
        held = open_held_rows(reader.whole_books).filter(filters.period("day"), feed=feed).count()
    rows = [
        {
            "month": row.month, "provider": row.provider, by: row.name or None, "input_tokens": row.input_tokens,
            "output_tokens": row.output_tokens, "measured": cents_text(row.measured_cents),
            "cost": cents_text(row.cents), "note": row.note or None,
        }
        for row in found
    ]  # fmt: skip
    totals = sum(row.measured_cents for row in found), sum(row.cents for row in found)
    lines = [(*row[:5], *(cents_text(cents, grouped=True) for cents in row[5:7]), row.note) for row in found]
    lines += [("Total", "", "", "", "", *(cents_text(cents, grouped=True) for cents in totals), "")]
    headers = ["Month", "Provider", by.capitalize(), "Tokens in", "Tokens out", "Measured", "Share of the bill", ""]
    context.answer(
        {
            "feed": feed,
            "by": by,
            "rows": rows,
            "measured_total": cents_text(totals[0]),
            "total": cents_text(totals[1]),
            "held": held,
        },
        table(headers, lines, numbers=headers[3:7]),
        *[f"{counted(held, 'held row is', 'held rows are')} not counted yet. See `veritally held list`."] * bool(held),
    )


COMMANDS = (measured,)
