"""import and imports."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from veritally.cli.context import Context, command, table, worded
from veritally.core.money import cents_text, nanos_text, round_to_cents
from veritally.core.text import counted, printable
from veritally.formats.dates import ORDERS
from veritally.formats.detect import FORMATS
from veritally.ingest.files.options import ImportOptions, pairs, service_choices
from veritally.ingest.files.services import import_files
from veritally.ingest.history import history_json
from veritally.ingest.models import Import
from veritally.ingest.overlap.finding import Choice
from veritally.ingest.result import ImportResult, combined
from veritally.ingest.undo import undo_import

_SERVICES_LISTED = 40

overlap_option = click.option(
    "--overlap",
    type=click.Choice(Choice, case_sensitive=False),
    help="If the spend may be booked already: post it as well, keep it only for reconciling, or replace those days.",
)


class ProgressBars(ExitStack):
    """One bar on standard error for each step of the work."""

    _step = ""

    def __call__(self, step: str, done: int, total: int) -> None:
        if step != self._step:
            self.close()
            bar = click.progressbar(length=total or 1, label=printable(step), file=sys.stderr, width=0)
            self._step, self._bar = step, self.enter_context(bar)
        self._bar.update((done if total else 1) - self._bar.pos)


def described(result: ImportResult, currency: str) -> Iterator[str]:
    if source := result.source.get("file") and result.source:
        period = f", {source['first_day']} to {source['last_day']}" if source["first_day"] else ""
        yield printable(f"{source['file']}: {FORMATS[source['format']].title}{period}")
    yield (
        f"  {counted(result.rows, 'row')}: {result.accepted:,} accepted, {counted(result.duplicates, 'duplicate')}, "
        f"{result.restated:,} restated, {result.held:,} held, {result.skipped:,} skipped"
    )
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
        yield f"  Its duplicates and restated rows had {nanos_text(result.known_nanos)} in the books already"
    yield from (printable(f"  Skipped {count:,}: {reason}") for reason, count in result.skipped_reasons.items())
    yield from (
        f"  Held {count:,}: {reason}. See `veritally held list`" for reason, count in result.held_reasons.items()
    )
    yield from (f"  {worded(note)}" for note in result.notes)
    if services := result.services:
        rows = [
            (s["name"], s["rows"], s["booked_total"], s["total"], s["currency"]) for s in services[:_SERVICES_LISTED]
        ]
        yield "\n" + table(
            ["Service", "Rows", "Chosen", "On the bill", ""], rows, numbers=["Rows", "Chosen", "On the bill"]
        )
        more = f"--json lists all {len(services):,}. " * (len(services) > len(rows))
        yield f"{more}To book other services, use --include-service NAME or --exclude-service NAME."


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--format", type=click.Choice(list(FORMATS), case_sensitive=False), help="[default: detected]")
@click.option("--feed", metavar="NAME", help="The source within which rows are matched. [default: the format's]")
@overlap_option
@click.option("--decimal-mark", type=click.Choice([".", ","]), help="Settles an amount such as 1,234.")
@click.option("--date-order", type=click.Choice(ORDERS), help="Settles a date such as 01/02/2026.")
@click.option("--encoding", help="For a file that is not UTF-8, such as cp1252 or utf-16.")
@click.option("--sheet", metavar="NAME", help="For a workbook with several tables.")
@click.option("--date", metavar="DAY", help="The day of raw API replies that carry none. [default: today]")
@click.option("--map", "mapped", metavar="FIELD=COLUMN", multiple=True, help="For an unknown table. It is remembered.")
@click.option("--include-service", metavar="PATTERN", multiple=True, help="Also book this service of a cloud bill.")
@click.option("--exclude-service", metavar="PATTERN", multiple=True, help="Leave this one out. Both are remembered.")
@click.option("--dry-run", is_flag=True, help="Show what would be booked, and store nothing.")
@command(writes=True)
def import_(context: Context, files: tuple[Path, ...], dry_run: bool, **options: Any) -> None:
    """Book usage or cost files, all of them or none."""
    options["mapping"] = pairs(options.pop("mapped"))
    options["services"] = service_choices(options.pop("include_service"), options.pop("exclude_service"))
    with ProgressBars() as progress:
        results = import_files(
            context.tenant, context.actor, files=[(path.name, path) for path in files],
            options=ImportOptions(**options), dry_run=dry_run, progress=progress,
        )  # fmt: skip
    body = combined(results).as_json() | {"dry_run": dry_run}
    context.answer(
        body | ({"files": [result.as_json() for result in results]} if len(results) > 1 else {}),
        *(line for result in results for line in described(result, context.tenant.currency)),
        *["This was a dry run: nothing was stored."] * dry_run,
    )


@click.group()
def imports() -> None:
    """List or undo earlier imports."""


@imports.command("list")
@command()
def list_imports(context: Context) -> None:
    """List the imports, oldest first."""
    records = [
        {"import": row["seq"]} | row for row in history_json(context.tenant, Import.of(context.tenant).order_by("seq"))
    ]
    rows = [
        (r["import"], r["at"][:10], r["name"], r["feed"], r["rows"], r["posted_total"], "undone" * r["undone"])
        for r in records
    ]
    headers = ["Import", "Date", "Name", "Feed", "Rows", "Posted", ""]
    context.answer({"imports": records}, table(headers, rows, numbers=["Import", "Rows", "Posted"]))


@imports.command()
@click.argument("number", type=int)
@click.option("--reason", required=True)
@command(writes=True)
def undo(context: Context, number: int, reason: str) -> None:
    """Reverse an import with new entries, so that its file can be imported again."""
    result = undo_import(context.tenant, context.actor, seq=number, reason=reason)
    context.answer(result.as_json(), f"Undid import {number}, posting {cents_text(result.posted_cents, grouped=True)}.")


COMMANDS = (import_, imports)
