"""plan and forecast."""

from typing import IO

import click

from veritally.analysis import forecast as forecasts
from veritally.analysis.budget_import import import_budget
from veritally.analysis.budgets import PERIODS, budget_report
from veritally.analysis.fiscal import span_name
from veritally.analysis.forecast_result import FIGURES
from veritally.cli.books import narrowing_options
from veritally.cli.context import Context, command, table, worded
from veritally.core.days import add_months, parse_month
from veritally.core.money import figure_text
from veritally.core.text import printable
from veritally.formats.readers.lists import MAX_LIST_BYTES
from veritally.reports.filters import parse_filters


@click.group()
def plan() -> None:
    """The budget by month, account and segment. For the gate's spending limits, see `budget`."""


@plan.command("import")
@click.argument("file", type=click.File("rb"))
@click.option(
    "--year", metavar="YYYY", help="For months named without a year: the year that the fiscal year starts in."
)
@command(writes=True)
def import_plan(context: Context, file: IO[bytes], year: str | None) -> None:
    """Read a CSV or xlsx: an account and/or segments, then a column per month, or month and amount.

    It replaces the months that it gives.
    """
    imported = import_budget(context.tenant, context.actor, data=file.read(MAX_LIST_BYTES + 1), year=year)
    context.answer(imported.as_json(), imported.summary, *map(worded, imported.notes))


@plan.command("show")
@click.argument("month", metavar="YYYY-MM")
@narrowing_options
@command()
def show_plan(context: Context, month: str, **options: str | None) -> None:
    """Show the month, and its fiscal quarter and year to date, against actual. Variance is actual less budget."""
    report = budget_report(context.reader, parse_filters(context.reader, options), parse_month(month))
    titles, shown = ("Budget", "Actual", "Variance"), []
    for name, period in PERIODS.items():
        named = [*((line.label, getattr(line, name)) for line in report.lines), ("Total", getattr(report, name))]
        rows = [
            (label, *(figure_text(cents, context.tenant.currency) for cents in (*each, each.variance)))
            for label, each in named
        ]
        shown.append(table((period, *titles), rows, numbers=titles))
    note = report.note or (
        not report.has_budget and "There is no budget for this. Add one with `veritally plan import`."
    )
    context.answer(report.as_json(), "\n\n".join(filter(None, [*shown, note or ""])))


@click.command()
@narrowing_options
@command()
def forecast(context: Context, **options: str | None) -> None:
    """Forecast spend to the end of this month and of the fiscal year, against budget."""
    found = forecasts.forecast(context.reader, parse_filters(context.reader, options))
    titles, shown = [name.capitalize() for name in FIGURES], []
    periods = {"month": (found.month_name, found.month_name), "year": (add_months(found.year_end, -11), found.year_end)}
    for name, span in periods.items() if found.available else ():
        lines = found.lines if found.year.budget is not None else []
        named = [*((line.label, getattr(line, name)) for line in lines), ("Total", getattr(found, name))]
        rows = [
            (label, *(None if c is None else figure_text(c, context.tenant.currency) for c in (*each, each.variance)))
            for label, each in named
        ]
        shown.append(table((span_name(*span), *titles), rows, numbers=titles) + "\n")
    context.answer(found.as_json(), *shown, found.method, *map(printable, found.notes))


COMMANDS = (plan, forecast)
