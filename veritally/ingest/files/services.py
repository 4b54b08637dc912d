"""Importing files. They are read before the tenant lock is taken, and then commit whole or not at all."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from django.db import transaction

from adjustments.guarding import must_wait
from veritally import scratch
from veritally.chains.rehearsal import rehearsal
from veritally.chains.writer import head_seq, read_heads
from veritally.core.errors import InvalidInput, Refused, VeritallyError
from veritally.core.hashing import fingerprint
from veritally.core.text import printable, quoted, storable
from veritally.formats.format import TableFormat
from veritally.formats.readers.archive import is_archive, unzipped
from veritally.ingest.files.booking import Progress, book_file, title_of
from veritally.ingest.files.memory import Memory
from veritally.ingest.files.options import AS_DETECTED, EVERY_SHEET, ImportOptions
from veritally.ingest.files.parts import Bill, Lines, note_a_lone_part
from veritally.ingest.files.preview import FilePreview, totals_of
from veritally.ingest.files.reading import FileReader, ReadFile
from veritally.ingest.files.relevance import check_used
from veritally.ingest.files.waiting import FileKind, ask_to_book
from veritally.ingest.loading.load import Load
from veritally.ingest.measuring.routing import route_to_measuring_feeds
from veritally.ingest.models import HeldRow, Import
from veritally.ingest.result import ImportResult, combined
from veritally.ingest.review.reviews import Review
from veritally.ingest.spellings import Spellings
from veritally.ingest.staging import Staged
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

CHANGED = "preview_changed"
"""The code of the refusal to book something else than a preview showed."""
WILL_WAIT = "will_wait"
"""The code of a dry run's note that its files need a second person."""

_PREVIEWED = (
    "rows", "accepted", "duplicates", "restated", "exact_total", "posted_total", "estimated_total", "held_reasons",
    "skipped_reasons", "format", "feed", "first_day", "last_day", "overlap",
)  # fmt: skip


def import_files(
    tenant: Tenant,
    actor: Actor,
    *,
    files: Sequence[tuple[str, Path]],
    options: ImportOptions = AS_DETECTED,
    own_options: Mapping[str, ImportOptions] | None = None,
    dry_run: bool = False,
    expect: str | None = None,
    kind: Import.Kind = Import.Kind.FILE,
    progress: Progress = lambda step, done, total: None,
    on_preview: Callable[[FilePreview], None] = lambda preview: None,
    before_commit: Callable[[list[ImportResult]], None] = lambda results: None,
) -> list[ImportResult]:
    """Import files, each given as its name and its path. A dry run rehearses all the work, and takes no lock.

    `own_options` stand in for `options` for some files, each by the `part` that its result or its refusal names.
    With `expect`, the `preview_digest` of a dry run, nothing is booked unless the results are the same.
    Files that need a second person raise `Waiting`. `before_commit` then gets results that name their `request`.
    """
    actor.require(Permission.PREPARE)
    read_as = (tenant.currency, tenant.time_zone)
    with ExitStack() as stack:
        if dry_run:
            stack.enter_context(rehearsal(tenant))
        load = stack.enter_context(Load(tenant))
        reading = _Reading(tenant, own_options or {}, progress, on_preview, stack, load, several=len(files) > 1)
        read = reading.read_all(files, options)
        route_to_measuring_feeds(tenant, read if kind == Import.Kind.FILE else [])
        load.finish([(file.staged, file.feed, file.given.measure) for file in read])
        with load.publishing():
            if read_as != (tenant.currency, tenant.time_zone):
                raise Refused("The tenant's currency or time zone changed during the import. Import it again.")
            review = Review(tenant, actor, FileKind, title_of(read))
            with transaction.atomic(savepoint=must_wait(tenant, actor)):
                results = []
                for number, file in enumerate(read):
                    with _offering_to_measure(read[:number]):
                        results.append(_book(tenant, actor, file, kind, review, progress))
                if expect not in (None, preview_digest(map(ImportResult.as_json, results))):
                    raise changed_since_preview()
                effect = review.effect() if review.waits else None
                transaction.set_rollback(review.waits)
            waiting = ask_to_book(tenant, read, kind, review, effect) if effect and not dry_run else None
            for result in results if waiting else ():
                result.source |= {"import": None, "request": waiting and waiting.request}
            if not dry_run:
                before_commit(results)
            # Pulls repeat all day, so one that finds nothing new leaves no record.
            idle = kind == Import.Kind.PULL and not options.overlap and not any(result.news for result in results)
            transaction.set_rollback(idle)
    if waiting:
        raise waiting
    if effect:
        results[-1].note(WILL_WAIT, f"It will wait for a second person, who is asked this: {effect.sentence}")
    for result in results if dry_run or idle else ():
        result.source["import"] = None
    return results


def changed_since_preview() -> Refused:
    return Refused("Nothing was booked, because the result is no longer what the preview showed.", code=CHANGED)


def results_json(results: Sequence[ImportResult], *, dry_run: bool) -> dict[str, Any]:
    each = [result.as_json() for result in results]
    body = combined(results).as_json() | {"dry_run": dry_run, "preview": preview_digest(each)}
    body |= {"will_wait": True} if will_wait(each) else {}
    return body | ({"files": each} if len(each) > 1 else {})


def will_wait(results: Iterable[Mapping[str, Any]]) -> bool:
    """It takes each result of a dry run as JSON."""
    return any(note["code"] == WILL_WAIT for body in results for note in body.get("note_details", ()))


def preview_digest(results: Iterable[Mapping[str, Any]]) -> str:
    """It stands for the figures that a preview shows. It takes each result as JSON."""
    shown = ([*map(body.get, _PREVIEWED), *filter(None, [body.get("measured_total")])] for body in results)
    return fingerprint(*(json.dumps(figures, sort_keys=True) for figures in shown))[:16]


def _book(
    tenant: Tenant, actor: Actor, file: ReadFile, kind: Import.Kind, review: Review, progress: Progress
) -> ImportResult:
    held = head_seq(read_heads(tenant), HeldRow.book)
    with _naming(file.name, file.preview.key):
        result = book_file(tenant, actor, file, kind, review, progress)
    totals = totals_of(file.staged, result.posted_by_provider)
    shown = HeldRow.of(tenant).filter(seq__gt=held, line__in=[row.line for row in file.preview.rows])
    file.preview.mark_held(dict(shown.values_list("line", "message")))
    result.source |= {"part": file.preview.key, "totals": totals, "lines": file.preview.marks}
    return result


@contextmanager
def _offering_to_measure(earlier: Sequence[ReadFile]) -> Iterator[None]:
    """A bill is refused for overlapping the log that came with it, and the answer is about the log."""
    try:
        yield
    except Refused as refusal:
        feeds = refusal.details.get("feeds", ())
        if met := [{"part": file.preview.key, "file": file.name} for file in earlier if file.feed in feeds]:
            refusal.details["sent_with"] = met
        raise


@contextmanager
def _naming(name: str, key: str) -> Iterator[None]:
    try:
        yield
    except VeritallyError as error:
        raise (
            error if "part" in error.details else error.within(printable(name), file=storable(name), part=key)
        ) from None


@dataclass
class _Reading:
    """Reads each file, each member of a ZIP and each sheet that is asked for, and joins the parts of a bill."""

    tenant: Tenant
    own_options: Mapping[str, ImportOptions]
    progress: Progress
    on_preview: Callable[[FilePreview], None]
    stack: ExitStack
    load: Load
    several: bool
    files: list[ReadFile] = field(default_factory=list)
    bills: list[Bill] = field(default_factory=list)

    def read_all(self, files: Sequence[tuple[str, Path]], options: ImportOptions) -> list[ReadFile]:
        self._memory, self._spellings = Memory(self.tenant), Spellings(self.tenant)
        for number, (name, path) in enumerate(files):
            with _naming(name, str(number)):
                self._read(str(number), storable(name), path, options)
        for bill in self.bills:
            note_a_lone_part(bill)
        # Options that are given for several files need to bear on only one.
        for given in {id(file.given): file.given for file in self.files}.values():
            sharing = [file for file in self.files if replace(file.given, sheet=None) == replace(given, sheet=None)]
            with _naming(sharing[0].name, sharing[0].preview.key):
                if (given.skip_lines or given.replaces) and len(sharing) > 1:
                    raise InvalidInput(
                        "Lines to leave out, and an import to replace, are for one file. Import it alone."
                    )
                sharing[0].findings.notes += check_used(given, (name for file in sharing for name in file.used))
        return self.files

    def _read(self, key: str, name: str, path: Path, options: ImportOptions) -> None:
        if not path.is_file():
            raise InvalidInput("This is not a regular file." if path.exists() else "There is no such file.")
        options = self.own_options.get(key, options)
        if is_archive(path):
            self._read_archive(key, name, path, options)
            return
        report = partial(self.progress, f"Reading {name}", total=path.stat().st_size)
        reader = FileReader(
            self.tenant, self._memory, self._spellings, key, name, path, report, self.on_preview, self.load.watch
        )
        if options.sheet != EVERY_SHEET:
            self._read_table(reader, options)
            return
        for sheet in reader.sheet_names(options):
            its_key, its_name = f"{key}#{sheet}", f"{name}, sheet {quoted(sheet)}" if sheet else name
            with _naming(its_name, its_key):
                its_options = replace(self.own_options.get(its_key, options), sheet=sheet or EVERY_SHEET)
                self._read_table(replace(reader, key=its_key, name=its_name), its_options)
        if listed := ", ".join(map(quoted, reader.sheets_left_out)):
            self.files[-1].findings.note("sheets_left_out", f"Sheets that hold no charges are not read: {listed}.")

    def _read_archive(self, key: str, name: str, path: Path, options: ImportOptions) -> None:
        with scratch.folder() as folder, unzipped(path, folder) as archive:
            self.several |= len(archive.members) > 1
            for number, member in enumerate(archive.members):
                its_key, its_name = f"{key}/{number}", f"{name}/{member.name}"[-255:]
                with _naming(its_name, its_key), member.extracted() as extracted:
                    self._read(its_key, its_name, extracted, options)
            if archive.passed_over:
                listed = ", ".join(map(quoted, archive.passed_over[:20]))
                self.files[-1].findings.note(
                    "not_used", f"Files of the ZIP that hold no usage were not read: {listed}."
                )

    def _read_table(self, reader: FileReader, options: ImportOptions) -> None:
        with ExitStack() as stack:
            lines = Lines()
            file = reader.read(options, stack.enter_context(Staged()), lines.add if self.several else None)
            if isinstance(file.format, TableFormat) and file.format.is_bill:
                if any(bill.takes(file, lines) for bill in reversed(self.bills)):
                    return
                self.bills.append(Bill(file, lines))
            self.files.append(file)
            self.stack.enter_context(stack.pop_all())
