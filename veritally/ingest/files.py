"""Importing files. They are read before the tenant lock is taken, and then commit whole or not at all."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from django.db import transaction

from veritally.chains.writer import tenant_lock
from veritally.core.errors import Refused, VeritallyError
from veritally.core.text import printable, storable
from veritally.decisions.services import recording
from veritally.formats import generic
from veritally.ingest.history import standing_imports
from veritally.ingest.importing import book_import, record_import
from veritally.ingest.models import Import
from veritally.ingest.options import AS_DETECTED, ImportOptions
from veritally.ingest.overlap import Choice, resolve_overlap
from veritally.ingest.reading import ReadFile, read_file
from veritally.ingest.result import ImportResult
from veritally.ingest.staging import Staged
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Power


class Progress(Protocol):
    def __call__(self, step: str, done: int, total: int) -> None: ...


def import_files(
    tenant: Tenant,
    actor: Actor,
    *,
    files: Sequence[tuple[str, Path]],
    options: ImportOptions = AS_DETECTED,
    dry_run: bool = False,
    kind: Import.Kind = Import.Kind.FILE,
    progress: Progress = lambda step, done, total: None,
    before_commit: Callable[[list[ImportResult]], None] = lambda results: None,
) -> list[ImportResult]:
    """Import files, each given as its name and its path. A dry run does all the work and rolls it back."""
    actor.require(Power.PREPARE)
    read_as = (tenant.currency, tenant.time_zone)
    with ExitStack() as stack:
        read = []
        for name, path in files:
            with _naming(name):
                staged = stack.enter_context(Staged())
                size = path.stat().st_size if path.is_file() else 0
                report = partial(progress, f"Reading {storable(name)}", total=size)
                read.append(read_file(tenant, storable(name), path, options, staged, report))
        results = []
        with transaction.atomic(), tenant_lock(tenant):
            if read_as != (tenant.currency, tenant.time_zone):
                raise Refused("The tenant's currency or time zone changed during the import. Import it again.")
            for file in read:
                with _naming(file.name):
                    results.append(_book(tenant, actor, file, kind, options.overlap, progress))
            before_commit(results)
            # Pulls repeat all day, so one that finds nothing new leaves no record.
            idle = kind == Import.Kind.PULL and not options.overlap and not any(result.news for result in results)
            transaction.set_rollback(dry_run or idle)
    for result in results if dry_run or idle else ():
        result.source["import"] = None
    return results


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except VeritallyError as error:
        message = f"{printable(name)}: {error.message}"
        raise type(error)(message, code=error.code, file=storable(name), **error.details) from None


def _book(
    tenant: Tenant, actor: Actor, file: ReadFile, kind: Import.Kind, given: Choice | None, progress: Progress
) -> ImportResult:
    staged, options = file.staged, json.dumps(file.options)
    source: dict[str, Any] = {"file": file.name, "format": file.format.name, "feed": file.feed}
    source |= dict(zip(("first_day", "last_day"), staged.period or (None, None), strict=True))
    if file.format is generic.FORMAT:
        source |= {"columns": [storable(title).strip()[:100] for title in file.header[:200]]}
        source |= {"mapping": file.options.get("mapping", {})}

    earlier = standing_imports(tenant).filter(sha256=file.sha256)
    if "services" in file.options or file.options.get("sheet"):  # Another part of the same file.
        earlier = earlier.filter(options=options)
    if given in (Choice.POST, Choice.REPLACE):  # A file kept only for reconciling may be posted after all.
        earlier = earlier.exclude(overlap=Choice.CHECK)
    # A booked file may also replace what other feeds have sent for its days since.
    same = earlier.first()
    overlap = resolve_overlap(tenant, file.feed, staged, given) if not same or given == Choice.REPLACE else None
    if overlap is None or (same and overlap.choices.keys() <= {file.feed}):
        return _repeat(file, same, source)

    done, step = 0, f"Booking {file.name}"

    def advance(rows: int) -> None:
        nonlocal done
        done += rows
        progress(step, done, staged.rows)

    with recording(tenant, actor, "import") as write:
        rounding = 1 if file.format is generic.FORMAT else staged.step
        result = book_import(write, file.feed, staged, overlap, advance, step=rounding)
        result.notes[:0], result.source, result.services = file.findings.notes, source, file.services
        result.news = bool(write.commits())
        if staged.days and staged.days[-1] > str(tenant.today() + timedelta(days=1)):
            result.notes.append(f"It has rows dated in the future, up to {staged.days[-1]}.")
        write.sources = [{"name": file.name, "sha256": file.sha256, "format": file.format.name}]
        record_import(
            write, result, kind=kind, name=file.name, feed=file.feed, days=staged.days, overlap=overlap,
            sha256=file.sha256, format=file.format.name, options=options,
        )  # fmt: skip
    progress(step, staged.rows, staged.rows)
    return result


def _repeat(file: ReadFile, same: Import | None, source: dict[str, Any]) -> ImportResult:
    staged = file.staged
    note = f"These same bytes are import {same and same.seq}, so nothing was added."
    if same and same.overlap == Choice.CHECK:
        note += " That was kept only for reconciling, and can be booked after all (--overlap)."
    return ImportResult(
        staged.rows, 0, staged.rows - staged.skipped.total(), 0, staged.skipped, services=file.services, notes=[note],
        source=source | {"import": None},
    )  # fmt: skip
