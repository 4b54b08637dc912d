"""export."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click

from veritally import scratch
from veritally.audit.brief import shown_to
from veritally.audit.status import State, chain_status, verify_now
from veritally.cli.books import filter_options
from veritally.cli.context import Context, command
from veritally.cli.erp import write_batch
from veritally.closing.erp_layouts import LAYOUTS
from veritally.core.errors import InvalidInput
from veritally.core.text import printable
from veritally.exports import KINDS, needed_for, write_export
from veritally.reports.damage import naming_damage
from veritally.reports.filters import parse_filters
from veritally.reports.writers.workbook import Provenance


@click.command()
@click.argument("kind", type=click.Choice([*KINDS, *LAYOUTS], case_sensitive=False))
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option("--batch", type=click.IntRange(0, 10**15), metavar="NUMBER", help="For an ERP: this batch again.")
@click.option("--by", metavar="KEY", help="For statements: the segment. The default is the first.")
@filter_options
@command(writes=True, limited=True)
def export(context: Context, kind: str, output: Path, batch: int | None, **options: str | None) -> None:
    """Write a chain, a report, the evidence pack, or a batch for an ERP. `-o -` is standard output.

    For an ERP, entries that are in no batch yet become the next batch. With none, the latest is written again.
    """
    if not output.parent.is_dir():
        raise InvalidInput(f"There is no folder {output.parent}.")
    if batch is not None and kind not in LAYOUTS:
        raise InvalidInput(f"--batch is for {', '.join(LAYOUTS)}.")
    if options["by"] is not None and kind != "statements":
        raise InvalidInput("--by is for statements.")
    context.actor.require(needed_for(kind))
    with naming_damage(lambda: shown_to(context.actor, verify_now(context.tenant)).problems), _opened(output) as file:
        about, said = (
            write_batch(context, kind, batch, options, file)
            if kind in LAYOUTS
            else _write(context, kind, options, file)
        )
    if str(output) != "-" and output.is_file():
        if "files" in about:  # Past the ERP's line limit, it is a ZIP.
            output = output.replace(output.with_suffix(".zip"))
        context.answer({"kind": kind, "path": str(output)} | about, printable(f"Wrote {output}{said}"))
    elif said:
        click.echo(f"Written{said}", err=True)


def _write(context: Context, kind: str, options: dict[str, str | None], file: IO[bytes]) -> tuple[dict[str, Any], str]:
    tenant, filters = context.tenant, parse_filters(context.reader, options)
    status = shown_to(context.actor, chain_status(tenant, patient=True))
    if status.state == State.BROKEN:
        warning = f"Warning: These books fail verification, so do not rely on this export. {status.summary}"
        click.echo(printable(warning), err=True)
    write_export(context.reader, kind, filters, Provenance(context.actor.label, str(status)), file, options["by"])
    return {}, ""


@contextmanager
def _opened(output: Path) -> Iterator[IO[bytes]]:
    """A file appears whole or not at all. A pipe or a device is written to, never replaced."""
    if str(output) == "-":
        yield sys.stdout.buffer
    elif output.exists() and not output.is_file():
        with output.open("wb") as stream:
            yield stream
    else:
        with scratch.path_in(output.parent) as unfinished:
            with unfinished.open("wb") as file:
                yield file
            unfinished.replace(output)


COMMANDS = (export,)
