"""explain."""

import click

from veritally.analysis.bridge import bridge
from veritally.analysis.bridge_spend import OTHER
from veritally.analysis.commentary import draft, explain_json, kept_on
from veritally.analysis.comparison import parse_period
from veritally.cli.books import filter_options
from veritally.cli.context import Context, command, table
from veritally.core.errors import InvalidInput
from veritally.core.money import figure_text
from veritally.core.text import printable
from veritally.reports.filters import parse_filters

_MOVERS = 5


@click.command()
@click.argument("period", metavar="[YYYY-MM]", required=False)
@click.option("--against", metavar="PERIOD", help="A month, or FROM..TO in months or days. Otherwise the one before.")
@filter_options
@command()
def explain(context: Context, period: str | None, against: str | None, **options: str | None) -> None:
    """Say why spend changed: in this month, in the one given, or over FROM..TO."""
    reader = context.reader
    filters = parse_filters(reader, options)
    if period and (filters.start or filters.end):
        raise InvalidInput("The period is given twice. Give it once.")
    filters = parse_period(period).narrowing(filters) if period else filters
    found = bridge(reader, filters, parse_period(against) if against else None)
    if context.wants_json:
        context.answer(explain_json(reader, found))
        return

    def amount(cents: int) -> str:
        return figure_text(cents, found.currency)

    said = [draft(found), *found.notes]
    if narrowed := found.filters.narrowing_text:
        said.insert(0, f"For {narrowed}:")
    if kept := kept_on(reader, found):
        said += ["", f"Kept by {kept.record.made_by}{', on figures that have since changed' * bool(kept.changes)}:"]
        said += kept.record.text.splitlines()
    *steps, total = ((title, amount(cents), "") for title, cents in found.steps)
    steps += [*((OTHER[name], "", amount(cents)) for name, cents in found.other.items()), total]
    amounts = [found.currency, "Within Other"]
    tables = [table(["Step", *amounts], steps, numbers=amounts)]
    figures = [found.against.name, found.period.name, "Change"]
    for grouping, movers in found.movers.items():
        rows = [(each.name, each.before, each.after, each.change) for each in movers[:_MOVERS]]
        if rest := movers[_MOVERS:]:
            before, after = sum(each.before for each in rest), sum(each.after for each in rest)
            rows.append((f"{len(rest):,} more", before, after, after - before))
        if rows:
            cells = [(name, *map(amount, cents)) for name, *cents in rows]
            tables.append(table([printable(found.titles[grouping]), *figures], cells, numbers=figures))
    context.answer({}, *map(printable, said), *(f"\n{each}" for each in tables))


COMMANDS = (explain,)
