"""Importing files. They are read before the tenant lock is taken, and then commit whole or not at all."""

import codecs
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from django.db import transaction

from veritally.chains.writer import tenant_lock
from veritally.core.errors import InvalidInput, Refused, VeritallyError
from veritally.core.text import printable, quoted, storable
from veritally.decisions.services import recording
from veritally.formats.columns import Conventions
from veritally.formats.csv_file import CsvFile
from veritally.formats.detect import FORMATS
from veritally.ingest.feeds import feed_name
from veritally.ingest.history import standing_imports
from veritally.ingest.holding import hold_rows
from veritally.ingest.importing import book_import, record_import
from veritally.ingest.models import Import
from veritally.ingest.overlap import Choice, resolve_overlap
from veritally.ingest.result import ImportResult
from veritally.ingest.staging import Staged
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Power


@dataclass(frozen=True)
class ImportOptions:
    format: str | None = None
    feed: str | None = None
    overlap: Choice | None = None
    decimal_mark: str | None = None
    date_order: str | None = None
    encoding: str | None = None


class Progress(Protocol):
    def __call__(self, step: str, done: int, total: int) -> None: ...


@dataclass(frozen=True)
class _File:
    name: str
    sha256: str
    format: str
    feed: str
    notes: list[str]
    staged: Staged


def import_files(
    tenant: Tenant,
    actor: Actor,
    *,
    files: Sequence[tuple[str, Path]],
    options: ImportOptions = ImportOptions(),
    dry_run: bool = False,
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
                read.append(_read(tenant, storable(name), path, options, staged, progress))
        results = []
        with transaction.atomic(), tenant_lock(tenant):
            if read_as != (tenant.currency, tenant.time_zone):
                raise Refused("The tenant's currency or time zone changed during the import. Import it again.")
            for file in read:
                with _naming(file.name):
                    results.append(_book(tenant, actor, file, options.overlap, progress))
            before_commit(results)
            transaction.set_rollback(dry_run)
    for result in results if dry_run else ():
        result.source["import"] = None
    return results


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except VeritallyError as error:
        message = f"{printable(name)}: {error.message}"
        raise type(error)(message, code=error.code, file=storable(name), **error.details) from None


def _read(tenant: Tenant, name: str, path: Path, options: ImportOptions, staged: Staged, progress: Progress) -> _File:
    if not path.is_file():
        raise InvalidInput("This is not a regular file." if path.exists() else "There is no such file.")
    if options.format and options.format not in FORMATS:
        raise InvalidInput(f"The format is one of {', '.join(FORMATS)}, not {quoted(options.format)}.")
    encoding = options.encoding or Conventions.encoding
    try:
        "".encode(codecs.lookup(encoding).name)
    except (LookupError, ValueError):
        raise InvalidInput(f"{quoted(encoding)} is not an encoding such as cp1252 or utf-16.") from None
    conventions = Conventions(tenant.currency, tenant.zone, options.decimal_mark, options.date_order, encoding)
    table = CsvFile(path, conventions, FORMATS.get(options.format or ""))
    feed = feed_name(options.feed or table.format.feed)
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    size, step = path.stat().st_size, f"Reading {name}"
    staged.take(table.rows(lambda done: progress(step, done, size)))
    progress(step, size, size)
    return _File(name, sha256, table.format.name, feed, table.notes, staged)


def _book(tenant: Tenant, actor: Actor, file: _File, given: Choice | None, progress: Progress) -> ImportResult:
    staged, days = file.staged, file.staged.days
    source: dict[str, str | None] = {"file": file.name, "format": file.format, "feed": file.feed}
    source |= {"first_day": days[0], "last_day": days[-1]} if days else {"first_day": None, "last_day": None}

    earlier = standing_imports(tenant).filter(sha256=file.sha256)
    if given in (Choice.POST, Choice.REPLACE):  # A file kept only for reconciling may be posted after all.
        earlier = earlier.exclude(overlap=Choice.CHECK)
    if same := earlier.first():
        note = f"These same bytes are import {same.seq}, so nothing was added."
        duplicates = staged.rows - staged.skipped.total()
        return ImportResult(
            staged.rows, 0, duplicates, 0, staged.skipped, notes=[note], source=source | {"import": None}
        )

    done, step = 0, f"Booking {file.name}"

    def advance(rows: int) -> None:
        nonlocal done
        done += rows
        progress(step, done, staged.rows)

    overlap = resolve_overlap(tenant, file.feed, staged, given)
    with recording(tenant, actor, "import") as write:
        result = book_import(write, file.feed, staged, overlap, partial(hold_rows, write, file.feed), advance)
        result.notes[:0], result.source = file.notes, source
        write.sources = [{"name": file.name, "sha256": file.sha256, "format": file.format}]
        record_import(
            write, result, kind=Import.Kind.FILE, name=file.name, feed=file.feed, days=days, overlap=overlap,
            sha256=file.sha256, format=file.format,
        )  # fmt: skip
    progress(step, staged.rows, staged.rows)
    return result
