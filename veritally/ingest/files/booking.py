"""Booking one file that has been read, unless the books have it already."""

import json
from datetime import timedelta
from typing import Any, Protocol

from veritally.core.errors import Note
from veritally.decisions.services import recording
from veritally.formats import generic
from veritally.ingest.booking.imports import book_import, record_import
from veritally.ingest.files.reading import ReadFile
from veritally.ingest.models import Import
from veritally.ingest.overlap.finding import Choice, resolve_overlap
from veritally.ingest.result import ImportResult
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor


class Progress(Protocol):
    def __call__(self, step: str, done: int, total: int) -> None: ...


def book_file(
    tenant: Tenant,
    actor: Actor,
    file: ReadFile,
    kind: Import.Kind,
    progress: Progress,
    *,
    given: Choice | None,
    replaces: int | None,
) -> ImportResult:
    staged, options = file.staged, json.dumps(file.options)
    source, earlier = file.description, file.earlier_imports(tenant)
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
            result.note("future_rows", f"It has rows dated in the future, up to {staged.days[-1]}.")
        write.sources = [{"name": file.name, "sha256": file.sha256, "format": file.format.name}]
        record_import(
            write, result, kind=kind, name=file.name, feed=file.feed, days=staged.days, overlap=overlap,
            sha256=file.sha256, format=file.format.name, options=options,
        )  # fmt: skip
    progress(step, staged.rows, staged.rows)
    return result


def _repeat(file: ReadFile, same: Import | None, source: dict[str, Any]) -> ImportResult:
    staged = file.staged
    note = Note("same_file", f"These same bytes are import {same and same.seq}, so nothing was added.")
    if same and same.overlap == Choice.CHECK:
        note = Note(
            note.code, f"{note.text} That was kept only for reconciling, and can be booked after all.", "overlap"
        )
    return ImportResult(
        staged.rows, 0, staged.rows - staged.skipped.total(), 0, staged.skipped, services=file.services, notes=[note],
        source=source | {"import": None},
    )  # fmt: skip
