"""import and imports."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from veritally.cli.context import Context, answer_lines, command, table, worded
from veritally.cli.progress import ProgressBars
from veritally.core.errors import InvalidInput
from veritally.core.money import cents_text, nanos_text, round_to_cents, rounded_text
from veritally.core.text import counted, printable, quoted
from veritally.formats.dates import ORDERS
from veritally.formats.detect import FORMATS
from veritally.ingest.files.options import CHOICES, ImportOptions
from veritally.ingest.files.questions import QUESTION
from veritally.ingest.files.services import import_files, results_json
from veritally.ingest.history import history_json
from veritally.ingest.models import Import
from veritally.ingest.overlap.finding import Choice
from veritally.ingest.result import ImportResult
from veritally.ingest.undo import undo_import

_SERVICES_LISTED, _LINES_LISTED = 40, 20

overlap_option = click.option(
    "--overlap",
    type=click.Choice(Choice, case_sensitive=False),
    help="If the spend may be booked already: post it as well, keep it only for reconciling, or replace those days.",
)


def described(result: ImportResult, currency: str, in_detail: bool = False) -> Iterator[str]:
    if source := result.source.get("file") and result.source:
        period = f", {source['first_day']} to {source['last_day']}" if source["first_day"] else ""
        yield printable(f"{source['file']}: {FORMATS[source['format']].title}{period}")
    yield (
        f"  {counted(result.rows, 'row')}: {result.accepted:,} accepted, {counted(result.duplicates, 'duplicate')}, "
        f"{result.restated:,} restated, {result.held:,} held, {result.skipped:,} skipped"
    )
    if result.measured:
        feed = f" in the feed {quoted(result.source['feed'])}" if "feed" in result.source else ""
        yield f"  Measured {rounded_text(result.measured_nanos)} {currency}{feed}. That is not booked"
    if result.entries or result.exact_nanos or not result.measured:
        yield (
            f"  Posted {cents_text(result.posted_cents, grouped=True)} {currency} in "
            f"{counted(result.entries, 'entry', 'entries')} (exactly {nanos_text(result.exact_nanos)})"
        )
    if result.posted_cents != round_to_cents(result.exact_nanos):
        yield "  The cents differ because each provider's month is rounded as a whole, as its bill is"
    if result.estimated:
        priced = counted(result.estimated, "row")
        yield f"  {nanos_text(result.estimated_nanos)} of it is an estimate, from the tokens of {priced}"
    if result.known_nanos:
        where = "measured" if result.measured else "in the books"
        yield f"  Its duplicates and restated rows had {nanos_text(result.known_nanos)} {where} already"
    yield from (printable(f"  Skipped {count:,}: {reason}") for reason, count in result.skipped_reasons.items())
    yield from (
        f"  Held {count:,}: {reason}. See `veritally held list`" for reason, count in result.held_reasons.items()
    )
    yield from (f"  {worded(note)}" for note in result.notes)
    yield from _previewed(result.source) if in_detail else ()
    if services := result.services:
        rows = [
            (s["name"], s["rows"], s["booked_total"], s["total"], s["currency"]) for s in services[:_SERVICES_LISTED]
        ]
        yield "\n" + table(
            ["Service", "Rows", "Chosen", "On the bill", ""], rows, numbers=["Rows", "Chosen", "On the bill"]
        )
        more = f"--json lists all {len(services):,}. " * (len(services) > len(rows))
        yield f"{more}To book other services, use --include-service NAME or --exclude-service NAME."


def _previewed(source: dict[str, Any]) -> Iterator[str]:
    marked = source.get("lines", [])
    yield from (printable(f"  Line {row['line']}, {row['mark']}: {row['why']}") for row in marked[:_LINES_LISTED])
    if marked[_LINES_LISTED:]:
        yield "  --json lists more marked lines."
    if totals := source.get("totals"):
        rows = [
            (t["provider"], t["rows"], " + ".join(f"{n} {code}" for code, n in t["stated"].items()), t["posted_total"])
            for t in totals
        ]
        headers = ["Provider", "Rows", "In the file", "Posted"]
        yield "\n" + table(headers, rows, numbers=headers[1:])


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--format", type=click.Choice(list(FORMATS), case_sensitive=False), help="[default: detected]")
@click.option("--feed", metavar="NAME", help="The source within which rows are matched. [default: the format's]")
@overlap_option
@click.option("--measure", is_flag=True, help="Book nothing: it says whose a bill was. Remembered for the feed.")
@click.option("--decimal-mark", type=click.Choice([".", ","]), help="Settles an amount such as 1,234.")
@click.option("--date-order", type=click.Choice(ORDERS), help="Settles a date such as 01/02/2026.")
@click.option("--encoding", help="For a file that is not UTF-8, such as cp1252 or utf-16.")
@click.option("--sheet", metavar="NAME", help="For a workbook with several tables. * is all of them.")
@click.option("--date", metavar="DAY", help="The day of rows that carry none. [default for raw API replies: today]")
@click.option("--month", metavar="YYYY-MM", help="The month of a table that has no dates.")
@click.option("--map", metavar="FIELD=COLUMN", multiple=True, help="For an unknown table. It is remembered.")
@click.option("--set", metavar="FIELD=VALUE", multiple=True, help="For rows that give none, as in currency=EUR.")
@click.option("--unit", metavar="WHAT=UNIT", multiple=True, help="Such as cost=cents or tokens=thousands.")
@click.option("--month-columns", is_flag=True, help="Each month's spend is in a column of its own.")
@click.option("--only", metavar="COLUMN=PATTERN", multiple=True, help="Book only such rows.")
@click.option("--without", metavar="COLUMN=PATTERN", multiple=True, help="Leave such rows out.")
@click.option("--refunds", metavar="COLUMN=PATTERN", multiple=True, help="Such rows are refunds, whatever their sign.")
@click.option("--fill-down", is_flag=True, help="An empty date or name is that of the row above.")
@click.option("--skip-line", metavar="LINES", multiple=True, help="Leave these lines out, as in 7 or 12-14.")
@click.option("--include-service", metavar="PATTERN", multiple=True, help="Also book this service of a cloud bill.")
@click.option("--exclude-service", metavar="PATTERN", multiple=True, help="Leave this one out. Both are remembered.")
@click.option("--total-rows", type=click.Choice(CHOICES["total_rows"]), help="For rows that may be totals.")
@click.option("--ignore-total", is_flag=True, help="Book the rows though they miss the total that the file states.")
@click.option("--currency-from", type=click.Choice(CHOICES["currency_from"]), help="Where the two disagree.")
@click.option("--parts", type=click.Choice(CHOICES["parts"]), help="For bills that share some lines.")
@click.option("--afresh", is_flag=True, help="Use nothing that is remembered for the file's header.")
@click.option("--replaces", metavar="NUMBER", type=int, help="The file corrects this import, and takes its place.")
@click.option("--dry-run", is_flag=True, help="Show what would be booked, and store nothing.")
@click.option("--expect", metavar="PREVIEW", help="Book only if the result is that of the dry run with this code.")
@command(writes=True)
def import_(context: Context, files: tuple[Path, ...], dry_run: bool, expect: str | None, **typed: Any) -> None:
    """Book usage or cost files, all of them or none."""
    # What is left out wins over what is included, in whatever order they were typed.
    options = ImportOptions().given(sorted(typed.items(), key=lambda item: item[0] == "exclude_service"))
    results = _imported(context, files, options, dry_run=dry_run, expect=expect)
    body = results_json(results, dry_run=dry_run)
    context.answer(
        body,
        *(line for result in results for line in described(result, context.tenant.currency, dry_run)),
        *[f"This was a dry run: nothing was stored. To book just this, give --expect {body['preview']}"] * dry_run,
    )


def _imported(context: Context, files: tuple[Path, ...], options: ImportOptions, **how: Any) -> list[ImportResult]:
    """At a terminal, a question is answered on the spot. A script gets it as a refusal."""
    answered: dict[str, ImportOptions] = {}
    while True:
        try:
            with ProgressBars() as progress:
                return import_files(
                    context.tenant, context.actor, files=[(path.name, path) for path in files], options=options,
                    own_options=answered, progress=progress, **how,
                )  # fmt: skip
        except KeyboardInterrupt:
            click.echo("\nAn import books all its files or none. `veritally imports list` shows which.", err=True)
            raise
        except InvalidInput as error:
            if error.code != QUESTION or context.wants_json or not (sys.stdin.isatty() and sys.stderr.isatty()):
                raise
            answers, part = error.details["answers"], error.details["part"]
            click.echo("\n".join([printable(error.message), *answer_lines(error)]), err=True)
            number = click.prompt("Your answer, or Ctrl+C", type=click.IntRange(1, len(answers)), err=True)
            answered[part] = answered.get(part, options).given(answers[number - 1]["options"])


@click.group()
def imports() -> None:
    """List or undo earlier imports."""


def _fate(record: dict[str, Any]) -> str:
    if record["undone"]:
        return f"replaced by {record['replaced_by']}" if record["replaced_by"] else "undone"
    return f"measured {record['measured_total']}" if record.get("measured") else ""


@imports.command("list")
@command()
def list_imports(context: Context) -> None:
    """List the imports, oldest first."""
    records = [
        {"import": row["seq"]} | row
        for row in history_json(context.reader.whole_books, context.reader.of(Import).order_by("seq"))
    ]
    rows = [(r["import"], r["at"][:10], r["name"], r["feed"], r["rows"], r["posted_total"], _fate(r)) for r in records]
    headers = ["Import", "Date", "Name", "Feed", "Rows", "Posted", ""]
    context.answer({"imports": records}, table(headers, rows, numbers=["Import", "Rows", "Posted"]))


@imports.command()
@click.argument("number", type=int)
@click.option("--reason", required=True)
@command(writes=True)
def undo(context: Context, number: int, reason: str) -> None:
    """Reverse an import with new entries, so that its file can be imported again."""
    result = undo_import(context.tenant, context.actor, seq=number, reason=reason)
    posted = cents_text(result.posted_cents, grouped=True)
    context.answer(result.as_json(), f"Undid import {number}, posting {posted}.", *map(worded, result.notes))


COMMANDS = (import_, imports)
