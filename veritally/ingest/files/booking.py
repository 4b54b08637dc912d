"""Booking one file that has been read, in place of the import that it corrects, unless the books have it already."""

import json
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, Protocol

from adjustments.guarding import must_wait
from ledger.posting import Posting
from veritally.core.errors import Refused
from veritally.core.text import quoted
from veritally.decisions.services import Recording, recording
from veritally.formats import generic
from veritally.ingest.booking.imports import book_import, record_import
from veritally.ingest.booking.matching import known_rows
from veritally.ingest.booking.replacing import replaceable, withdraw
from veritally.ingest.files.reading import ReadFile
from veritally.ingest.files.repeats import repeated
from veritally.ingest.history import as_replaced
from veritally.ingest.measuring.choosing import mark, tables_for
from veritally.ingest.measuring.posting import posting_for
from veritally.ingest.models import HeldRow, HeldRowResolution, Import
from veritally.ingest.overlap.choices import Choice
from veritally.ingest.overlap.corrections import cited, evidently_corrected, likely_corrected
from veritally.ingest.overlap.feed_days import note_reversals
from veritally.ingest.overlap.finding import Overlap, resolve_overlap
from veritally.ingest.overlap.revisions import Revisions, find_revisions, set_aside
from veritally.ingest.result import ImportResult
from veritally.ingest.review.changes import settled_in
from veritally.ingest.review.grounds import Ground
from veritally.ingest.review.reviews import Review
from veritally.ingest.review.screen import Screen
from veritally.ingest.tables import BOOKED, MEASURED, Tables, tables_written
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor


class Progress(Protocol):
    def __call__(self, step: str, done: int, total: int) -> None: ...


def title_of(files: Sequence[ReadFile]) -> str:
    return f"Import {' and '.join(quoted(file.name) for file in files)}"


def book_file(
    tenant: Tenant,
    actor: Actor,
    file: ReadFile,
    kind: Import.Kind,
    review: Review,
    progress: Progress = lambda step, done, total: None,
) -> ImportResult:
    given, replaces = file.given.overlap, file.given.replaces
    same = _same_bytes(tenant, file, kind, given, replaces)
    tables = _tables(tenant, file, kind, same)
    file.staged.booked = lambda identities: known_rows(tenant, file.feed, identities, tables.usage)
    if same and _adds_nothing(tenant, file, same, given, replaces):
        return repeated(tenant, file, same)
    corrected = None if replaces is None else replaceable(tenant, replaces)
    if given == Choice.REPLACE and not (corrected or same):
        corrected = evidently_corrected(tenant, file)
    if corrected and tables_written(corrected) is not tables:
        raise Refused(
            f"Only one of this file and import {corrected.seq} is measured, so neither corrects the other. "
            "Undo that import, and then import this file.",
            command="imports undo",
        )
    done, step, rows = 0, f"{'Booking' if tables is BOOKED else 'Measuring'} {file.name}", file.staged.rows

    def advance(more: int) -> None:
        nonlocal done
        done += more
        progress(step, done, rows)

    with recording(tenant, actor, "import") as write, as_replaced(corrected):
        # A pull has a person behind it only when they chose that it should replace.
        unattended = kind == Import.Kind.PULL and given != Choice.REPLACE
        screen = Screen(write) if unattended and must_wait(tenant, actor) else None
        if file.staged.load:
            file.staged.load.join(write, tables.usage)
        if tables is MEASURED:
            mark(write, file.feed)
        result = _book(posting_for(write, file.feed, tables), file, kind, corrected, screen, advance)
        if screen is None:
            review.note(write, result, title_of([file]))
    progress(step, rows, rows)
    return result


def _tables(tenant: Tenant, file: ReadFile, kind: Import.Kind, same: Import | None) -> Tables:
    measure = False if kind == Import.Kind.PULL else file.given.measure
    if measure and same and tables_written(same) is BOOKED:
        raise Refused(
            f"These same bytes are booked, as import {same.seq}. To measure them instead, undo that import first.",
            code="same_file",
            command="imports undo",
        )
    return tables_for(tenant, file.feed, measure)


def _same_bytes(
    tenant: Tenant, file: ReadFile, kind: Import.Kind, given: Choice | None, replaces: int | None
) -> Import | None:
    earlier = file.earlier_imports(tenant).exclude(seq=replaces or 0)
    # A provider that goes back to an earlier answer has changed its latest one.
    booked = None if kind == Import.Kind.PULL else earlier.exclude(overlap=Choice.CHECK).first()
    # A file kept only for reconciling may be posted after all.
    posting = given in (Choice.POST, Choice.REPLACE) or replaces is not None or file.given.measure
    return booked or (None if posting else earlier.filter(overlap=Choice.CHECK).first())


def _adds_nothing(tenant: Tenant, file: ReadFile, same: Import, given: Choice | None, replaces: int | None) -> bool:
    if replaces is not None and same.counts.get("replaced", {}).get("import") != replaces:
        replaceable(tenant, replaces)
        raise Refused(
            f"These same bytes are booked already, as import {same.seq}. To take import {replaces} out, undo it.",
            code="same_file",
            command="imports undo",
        )
    if replaces is not None or given != Choice.REPLACE:
        return True
    # A booked file may still replace what other feeds have sent for its days since.
    return resolve_overlap(tenant, file.feed, file.staged, given).choices.keys() <= {file.feed}


def _book(
    posting: Posting,
    file: ReadFile,
    kind: Import.Kind,
    corrected: Import | None,
    screen: Screen | None,
    advance: Callable[[int], None],
) -> ImportResult:
    write, tenant, staged, given = posting.write, posting.write.tenant, file.staged, file.given.overlap
    result = ImportResult(notes=list(file.findings.notes), source=file.description, services=file.services)
    if corrected:
        result.source["replaced"] = write.inputs["replaces"] = cited(tenant, corrected)
        result.source |= {"overlap": given.value} if given else {}
        result.notes += withdraw(posting, corrected, staged)
        result.days.update(corrected.covered_days)
        result.grounds.add(Ground.REPLACES)
    if pulled := kind == Import.Kind.PULL:
        overlap = _pull_overlap(write, file, given, result)
        overlap = _without_replacing(overlap, screen) if screen else overlap
    else:
        overlap = _file_overlap(tenant, file, given, result)
    rounding = 1 if file.format is generic.FORMAT else staged.step
    book_import(
        write, file.feed, staged, overlap, advance, posting=posting, result=result, step=rounding, current=pulled,
        screen=screen,
    )  # fmt: skip
    if not (pulled or result.measured or result.grounds) and _values_held_rows(write):
        result.grounds.add(Ground.BOOKS_HELD)
    note_reversals(tenant, corrected.covered_days if corrected else ())
    if not pulled and result.held_reasons[HeldRow.Reason.CONFLICT.value]:
        result.source |= _offer(tenant, file, result)
    if given == Choice.REPLACE and not (pulled or corrected or overlap.days):
        text = "It overlaps no booked day, so nothing is replaced. If it corrects an import, name that."
        result.note("nothing_replaced", text, "replaces")
    if result.measured and not file.given.measure:
        result.note("measure_remembered", f"The feed {quoted(file.feed)} only measures, so none of this is booked.")
    result.news = bool(write.commits())
    if staged.days and staged.days[-1] > str(tenant.today() + timedelta(days=1)):
        result.note("future_rows", f"It has rows dated in the future, up to {staged.days[-1]}.")
    write.sources = [{"name": file.name, "sha256": file.sha256, "format": file.format.name}]
    record_import(
        write, result, kind=kind, name=file.name, feed=file.feed, days=staged.days, overlap=overlap, sha256=file.sha256,
        format=file.format.name, options=json.dumps(file.options), undoes=corrected and corrected.decision,
    )  # fmt: skip
    return result


def _values_held_rows(write: Recording) -> bool:
    """Whether the file has given an amount to rows that were held for want of a price or a rate."""
    commits, lacking = write.commits(), (HeldRow.Reason.NO_PRICE, HeldRow.Reason.NO_RATE)
    return HeldRowResolution.book in commits and settled_in(write.tenant, commits).filter(reason__in=lacking).exists()


def _without_replacing(overlap: Overlap, screen: Screen) -> Overlap:
    """The rows that a remembered choice would put in another feed's place are held instead."""
    if overlap.choice != Choice.REPLACE:
        return overlap
    screen.replacing = {(day, each.provider) for each in overlap.to_replace() for day in each.days}
    choices: dict[str, Choice] = {feed: c for feed, c in overlap.choices.items() if c != Choice.REPLACE}
    return Overlap([each for each in overlap.days if each.feed in choices], choices, overlap.remembered)


def _file_overlap(tenant: Tenant, file: ReadFile, given: Choice | None, result: ImportResult) -> Overlap:
    try:
        overlap = resolve_overlap(tenant, file.feed, file.staged, given)
    except Refused as refusal:
        refusal.details |= _offer(tenant, file, result) if file.feed in refusal.details["feeds"] else {}
        raise
    result.source |= _offer(tenant, file, result) if file.feed in overlap.choices else {}
    return overlap


def _offer(tenant: Tenant, file: ReadFile, result: ImportResult) -> dict[str, Any]:
    return {} if result.source.keys() & {"replaced", "corrects"} else likely_corrected(tenant, file)


def _pull_overlap(write: Recording, file: ReadFile, given: Choice | None, result: ImportResult) -> Overlap:
    """Lines that the provider has revised are no overlap. They are held, unless their days are to be replaced."""
    revisions = Revisions() if given == Choice.REPLACE else find_revisions(write.tenant, file.feed, file.staged)
    overlap = resolve_overlap(write.tenant, file.feed, file.staged, given, excused=revisions.gone)
    if overlap.choice != Choice.CHECK:
        set_aside(write, file.feed, file.staged, revisions, result)
    return overlap
