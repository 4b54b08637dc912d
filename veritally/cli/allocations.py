"""allocation and driver."""

from typing import IO

import click

from ledger.accounts import Chart
from veritally.allocations import drivers, standing
from veritally.allocations.standing import Allocation
from veritally.cli.adjusting import narrowed, source_options
from veritally.cli.context import Context, command, table, worded
from veritally.core.days import parse_month
from veritally.core.text import printable
from veritally.formats.readers.lists import MAX_LIST_BYTES


@click.group()
def allocation() -> None:
    """Keep the allocations that each month-end run makes, in their order."""


def _show(context: Context, saying: str = "") -> None:
    listed = standing.allocations(context.reader.whole_books)
    rows = [(place, each.name, each.selecting, each.splitting) for place, each in enumerate(listed, 1)]
    context.answer(
        {"allocations": [each.as_json() for each in listed]},
        *([printable(saying), ""] if saying else []),
        table(["Order", "Name", "From", "Split"], rows),
    )


@allocation.command()
@click.argument("name")
@source_options
@click.option("--to", metavar="CODING[=PCT]", multiple=True, help="Repeat it to split. Under 100%, the rest stays.")
@click.option("--driver", metavar="NAME", help="Split by this driver. One --to may name the account.")
@click.option("--by-feed", metavar="FEED", help="Split as this feed measured the same provider's month.")
@click.option("--whole-feed", is_flag=True, help="Split by all that the feed measured, whatever the provider.")
@click.option("--first-month", metavar="YYYY-MM", help="The first usage month that it applies to.")
@click.option("--last-month", metavar="YYYY-MM", help="The last.")
@command(writes=True)
def add(
    context: Context,
    name: str,
    source: str,
    segments: tuple[str, ...],
    to: tuple[str, ...],
    driver: str | None,
    by_feed: str | None,
    whole_feed: bool,
    first_month: str | None,
    last_month: str | None,
    **dimensions: str | None,
) -> None:
    """Add an allocation at the end of the order."""
    scope = {name: value for name, value in dimensions.items() if value is not None}
    source = narrowed(context, source, segments)
    typed = Allocation(name, source, scope, to, driver, by_feed, whole_feed, first_month, last_month)
    added = standing.add_allocation(context.tenant, context.actor, allocation=typed)
    _show(context, f"Added {added.name}. The month-end run posts what it moves.")


@allocation.command("list")
@command()
def list_allocations(context: Context) -> None:
    """List the allocations in the order that they run."""
    _show(context)


@allocation.command()
@click.argument("name")
@click.argument("place", type=int)
@command(writes=True)
def move(context: Context, name: str, place: int) -> None:
    """Give an allocation another place in the order. The first is 1."""
    moved = standing.move_allocation(context.tenant, context.actor, name=name, place=place)
    _show(context, f"Moved {moved.name}.")


@allocation.command()
@click.argument("name")
@command(writes=True)
def remove(context: Context, name: str) -> None:
    """Remove an allocation. What it has moved stays moved."""
    removed = standing.remove_allocation(context.tenant, context.actor, name=name)
    _show(context, f"Removed {removed.name}. What it has moved stays moved.")


@click.group()
def driver() -> None:
    """Keep the tables, such as headcount by month, that allocations and contracts are split by."""


@driver.command("import")
@click.argument("name")
@click.argument("file", type=click.File("rb"))
@command(writes=True)
def import_driver(context: Context, name: str, file: IO[bytes]) -> None:
    """Read a CSV or xlsx with the columns month, a segment's key, and weight. It replaces the months that it gives."""
    imported = drivers.import_driver(context.tenant, context.actor, name=name, data=file.read(MAX_LIST_BYTES + 1))
    context.answer(imported.as_json(), printable(imported.summary), *map(worded, imported.notes))


@driver.command("list")
@command()
def list_drivers(context: Context) -> None:
    """List the drivers, with the months that have figures."""
    names = drivers.driver_names(context.reader.whole_books)
    months = {name: list(drivers.figures(context.reader.whole_books, name)) for name in names}
    context.answer(
        {"drivers": [{"driver": name, "months": its} for name, its in months.items()]},
        table(
            ["Driver", "Months", "First", "Last"], [(name, len(its), its[0], its[-1]) for name, its in months.items()]
        ),
    )


@driver.command()
@click.argument("name")
@click.option("--month", metavar="YYYY-MM", help="Only the figures that this month uses.")
@command()
def show(context: Context, name: str, month: str | None) -> None:
    """Show a driver's figures."""
    name = drivers.find_driver(context.reader.whole_books, name)
    by_month = drivers.figures(context.reader.whole_books, name)
    if month:
        last = parse_month(month)
        by_month = dict([pair for pair in by_month.items() if pair[0] <= last][-1:])
    chart = Chart(context.tenant)
    records = [
        {"month": each, "segments": chart.values_of(pattern), "weight": drivers.weight_text(nanos)}
        for each, weights in by_month.items()
        for pattern, nanos in weights.items()
    ]
    rows = [
        (each, *chart.values_of(pattern).values(), drivers.weight_text(nanos))
        for each, weights in by_month.items()
        for pattern, nanos in weights.items()
    ]
    headers = ["Month", *(segment.name for segment in chart.segments), "Weight"]
    context.answer({"driver": name, "weights": records}, table(headers, rows, numbers=["Weight"]))


COMMANDS = (allocation, driver)
