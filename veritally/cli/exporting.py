"""export."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click

from veritally.audit.status import State, chain_status, verify_now
from veritally.cli.books import filter_options
from veritally.cli.context import Context, command
from veritally.closing.batches import journals_of, open_months
from veritally.closing.erp_files import LAYOUTS, export_batch
from veritally.core.days import parse_month
from veritally.core.errors import InvalidInput
from veritally.core.text import printable
from veritally.exports import KINDS, write_export
from veritally.reports.damage import naming_damage
from veritally.reports.filters import parse_filters
from veritally.reports.writers.workbook import Provenance
from veritally.tenants.roles import Permission


@click.command()
@click.argument("kind", type=click.Choice([*KINDS, *LAYOUTS], case_sensitive=False))
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option("--batch", type=click.IntRange(0, 10**15), metavar="NUMBER", help="For an ERP: this batch again.")
@filter_options
@command(writes=True)
def export(context: Context, kind: str, output: Path, batch: int | None, **options: str | None) -> None:
    """Write a chain, a report, the evidence pack, or a batch for an ERP. `-o -` is standard output.

    For an ERP, entries that are in no batch yet become the next batch. With none, the latest is written again.
    """
    if not output.parent.is_dir():
        raise InvalidInput(f"There is no folder {output.parent}.")
    if batch is not None and kind not in LAYOUTS:
        raise InvalidInput(f"--batch is for {', '.join(LAYOUTS)}.")
    context.actor.require(Permission.READ)
    with naming_damage(lambda: verify_now(context.tenant).problems), _opened(output) as file:
        about, said = (
            _write_batch(context, kind, batch, options, file)
            if kind in LAYOUTS
            else _write(context, kind, options, file)
        )
    if str(output) != "-" and output.is_file():
        context.answer({"kind": kind, "path": str(output)} | about, printable(f"Wrote {output}{said}"))
    elif said:
        click.echo(f"Written{said}", err=True)


def _write(context: Context, kind: str, options: dict[str, str | None], file: IO[bytes]) -> tuple[dict[str, Any], str]:
    tenant, filters = context.tenant, parse_filters(context.reader, options)
    status = chain_status(tenant, patient=True)
    if status.state == State.BROKEN:
        warning = f"Warning: These books fail verification, so do not rely on this export. {status.summary}"
        click.echo(printable(warning), err=True)
    write_export(context.reader, kind, filters, Provenance(context.actor.label, str(status)), file)
    return {}, ""


def _write_batch(
    context: Context, kind: str, seq: int | None, options: dict[str, str | None], file: IO[bytes]
) -> tuple[dict[str, Any], str]:
    month = options.pop("month")
    if any(value is not None for value in options.values()):
        raise InvalidInput("A batch holds whole posting months, so the only filter is --month.")
    month = month and parse_month(month)
    batch, new, content = export_batch(context.tenant, context.actor, kind, month, seq)
    warnings = [note.text for note in open_months(context.reader.whole_books, journals_of(batch, month))]
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
    file.write(content)
    said = f"batch {batch.seq}." if new else f"batch {batch.seq} again. Do not import it into the ERP twice."
    return {"batch": batch.seq, "new": new, "warnings": warnings}, f": {said}"


@contextmanager
def _opened(output: Path) -> Iterator[IO[bytes]]:
    """A file appears whole or not at all. A pipe or a device is written to, never replaced."""
    if str(output) == "-":
        yield sys.stdout.buffer
    elif output.exists() and not output.is_file():
        with output.open("wb") as stream:
            yield stream
    else:
        unfinished = output.with_name(f".{output.name}.{os.getpid()}")
        try:
            with unfinished.open("wb") as file:
                yield file
            unfinished.replace(output)
        finally:
            unfinished.unlink(missing_ok=True)


COMMANDS = (export,)
