"""import, imports and held."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from veritally.cli.context import Context, command, table
from veritally.core.money import cents_text, nanos_text
from veritally.core.text import counted, printable
from veritally.formats.dates import DAY_FIRST, MONTH_FIRST
from veritally.formats.detect import FORMATS
from veritally.ingest.files import ImportOptions, import_files
from veritally.ingest.held import dismiss_held, retry_held
from veritally.ingest.history import open_held_rows, undone_decisions
from veritally.ingest.models import Import
from veritally.ingest.overlap import Choice
from veritally.ingest.result import ImportResult, combined
from veritally.ingest.undo import undo_import

_HELD_ROWS_LISTED = 1000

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


def _described(result: ImportResult, currency: str) -> Iterator[str]:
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
    yield from (f"  Skipped {count:,}: {reason}" for reason, count in result.skipped_reasons.items())
    yield from (
        f"  Held {count:,}: {reason}. See `veritally held list`" for reason, count in result.held_reasons.items()
    )
    yield from (f"  {note}" for note in result.notes)


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--format", type=click.Choice(list(FORMATS), case_sensitive=False), help="[default: detected]")
@click.option("--feed", metavar="NAME", help="The source within which rows are matched. [default: the format's]")
@overlap_option
@click.option("--decimal-mark", type=click.Choice([".", ","]), help="Settles an amount such as 1,234.")
@click.option("--date-order", type=click.Choice([DAY_FIRST, MONTH_FIRST]), help="Settles a date such as 01/02/2026.")
@click.option("--encoding", help="For a file that is not UTF-8, such as cp1252 or utf-16.")
@click.option("--dry-run", is_flag=True, help="Show what would be booked, and store nothing.")
@command(writes=True)
def import_(context: Context, files: tuple[Path, ...], dry_run: bool, **options: Any) -> None:
    """Book usage or cost files, all of them or none."""
    with ProgressBars() as progress:
        results = import_files(
            context.tenant, context.actor, files=[(path.name, path) for path in files],
            options=ImportOptions(**options), dry_run=dry_run, progress=progress,
        )  # fmt: skip
    body = combined(results).as_json() | {"dry_run": dry_run}
    context.answer(
        body | ({"files": [result.as_json() for result in results]} if len(results) > 1 else {}),
        *(line for result in results for line in _described(result, context.tenant.currency)),
        *["This was a dry run: nothing was stored."] * dry_run,
    )


@click.group()
def imports() -> None:
    """List or undo earlier imports."""


@imports.command("list")
@command()
def list_imports(context: Context) -> None:
    """List the imports, oldest first."""
    undone = set(undone_decisions(context.tenant))
    records: list[dict[str, Any]] = [
        {
            "import": i.seq,
            "name": i.name,
            "feed": i.feed,
            "at": i.made_at,
            "by": i.made_by,
            "undone": i.decision in undone,
        }
        | i.counts
        for i in Import.of(context.tenant).order_by("seq")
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


@click.group()
def held() -> None:
    """See and settle the rows that could not be booked."""


@held.command("list")
@command()
def list_held(context: Context) -> None:
    """List the held rows, oldest first."""
    waiting = open_held_rows(context.tenant).order_by("seq")
    count = waiting.count()
    records = [
        {
            "row": row.seq, "date": str(row.day), "feed": row.feed, "line": row.line, "agent": row.agent,
            "cost": None if row.nanos is None else nanos_text(row.nanos), "currency": row.currency,
            "reason": row.reason, "message": row.message,
        }
        for row in waiting[:_HELD_ROWS_LISTED]
    ]  # fmt: skip
    context.answer(
        {"count": count, "held": records},
        table(
            [name.capitalize() for name in next(iter(records), ())],
            [list(r.values()) for r in records],
            numbers=["Cost"],
        ),
        *[f"These are the first {len(records):,} of {count:,}."] * (count > len(records)),
    )


@held.command()
@overlap_option
@command(writes=True)
def retry(context: Context, overlap: Choice | None) -> None:
    """Book the rows that were held for an account that now exists."""
    result = retry_held(context.tenant, context.actor, overlap=overlap)
    context.answer(result.as_json(), *_described(result, context.tenant.currency))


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


COMMANDS = (import_, imports, held)
