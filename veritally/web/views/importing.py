"""The import page, an upload's preview and progress, and the history."""

from collections import Counter
from dataclasses import asdict, dataclass
from decimal import Decimal
from functools import cached_property, partial
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from veritally.core.days import month_of
from veritally.core.errors import NotFound
from veritally.core.money import cents_from_text, nanos_text, round_to_cents
from veritally.decisions.models import Decision
from veritally.formats.detect import FORMATS
from veritally.formats.titles import month_named
from veritally.ingest.booking.imports import KEPT_FOR_RECONCILING
from veritally.ingest.files import uploads
from veritally.ingest.files.preview import MAX_COLUMNS, FilePreview
from veritally.ingest.files.services import preview_digest, will_wait
from veritally.ingest.history import open_held_rows, undone_decisions, voided_by
from veritally.ingest.models import Import, Upload
from veritally.ingest.overlap.choices import Choice
from veritally.reports.filters import Filters
from veritally.tenants.roles import Permission
from veritally.web.forms.base import submit
from veritally.web.forms.importing import BookingForm, FilesForm, UndoForm
from veritally.web.forms.reading import FIELD_LABELS, ReadingForm
from veritally.web.pager import newest_first
from veritally.web.pages import PageContext, tenant_page

PAGE_ROWS = 50
_ROWS_OF_ALL_FILES = 400


def _shown(counts: dict[str, Any]) -> dict[str, Any]:
    """An import's result, with what the templates need."""
    format = FORMATS.get(counts.get("format") or "")
    cents = cents_from_text(counts["posted_total"])
    rounded_apart = cents != round_to_cents(int(Decimal(counts["exact_total"]).scaleb(9)))
    totals, by_currency = counts.get("totals", []), Counter[str]()
    for row in totals:
        by_currency.update({code: int(Decimal(amount).scaleb(9)) for code, amount in row["stated"].items()})
    counts = counts | {
        "totals": [row | {"posted_cents": cents_from_text(row["posted_total"])} for row in totals],
        "by_currency": [(code, nanos_text(nanos)) for code, nanos in sorted(by_currency.items())],
    }
    if counts.get("measured"):
        counts["measured_cents"] = round_to_cents(int(Decimal(counts["measured_total"]).scaleb(9)))
    return counts | {"title": format and format.title, "posted_cents": cents, "rounded_apart": rounded_apart}


@tenant_page(post=Permission.PREPARE)
def import_page(page: PageContext) -> HttpResponse:
    if done := submit(page, FilesForm):
        return done
    pager = newest_first(page, page.reader.of(Import), PAGE_ROWS, partial(page.url, "import"))
    undone = set(undone_decisions(page.reader.whole_books))
    history = [(record, _shown(record.counts), record.decision in undone) for record in pager.rows]
    return page.render(
        "pages/import.html",
        "import",
        unfinished=page.reader.of(Upload).filter(state__in=Upload.WORKING + Upload.WAITING).order_by("changed_at"),
        held=open_held_rows(page.reader.whole_books).count(),
        history=history,
        pager=pager,
        files_form=FilesForm(page),
    )


@tenant_page(get=Permission.PREPARE, post=Permission.PREPARE)
def upload_page(page: PageContext, id: UUID) -> HttpResponse:
    upload = page.reader.of(Upload).filter(pk=id).first()
    if upload is None:
        raise NotFound("There is no such upload.")
    files = _files(page, upload) if upload.state in Upload.WAITING else []
    if done := _submit(page, upload, files):
        return done
    context: dict[str, Any] = {
        "upload": upload,
        "progress": upload.state in Upload.WORKING and uploads.progress_of(upload),
    }
    if "HX-Request" in page.request.headers:
        response = render(page.request, "parts/progress.html", context)
        return response if context["progress"] else HttpResponse(headers={"HX-Refresh": "true"})
    results, is_ready = list(map(_shown, upload.results)), upload.state == Upload.State.READY
    this_month = month_of(page.tenant.today())
    return page.render(
        "pages/upload.html",
        "import",
        results=results,
        total=sum(result["posted_cents"] for result in results),
        only_reconciling=results and all(KEPT_FOR_RECONCILING in result["skipped_reasons"] for result in results),
        month_has_ended=any((result.get("first_day") or this_month) < this_month for result in results),
        any_measured=any(result.get("measured") for result in results),
        only_measured=results and all(result.get("measured") for result in results),
        will_wait=will_wait(upload.results),
        waiting_request=results and results[0].get("request"),
        any_held=any(result["held"] for result in results),
        problem=None if is_ready else upload.error,
        changed=is_ready and upload.error,
        booking_form=BookingForm(page, preview=preview_digest(upload.results)),
        files=files,
        **context,
    )


def _submit(page: PageContext, upload: Upload, files: list["_File"]) -> HttpResponse | None:
    file = next((file for file in files if page.request.POST.get("part", "") in ("", file.preview.key)), None)
    if file is None:
        return submit(page, BookingForm, upload=upload)
    done = submit(page, BookingForm, ReadingForm, upload=upload, **file.form.about)
    if isinstance(page.sent, ReadingForm):
        file.form = page.sent
    return done


def _files(page: PageContext, upload: Upload) -> list["_File"]:
    """Each file that has a result, or else the one that was refused."""
    previews = {preview.key: preview for preview in uploads.previews_of(upload)}

    def preview_of(found: dict[str, Any]) -> FilePreview:
        key = found.get("part", "0")
        given = asdict(uploads.options_of(upload, key))
        return previews.get(key) or FilePreview(
            key, found.get("file", ""), given, given, sheets=found.get("sheets", [])
        )

    if upload.state != Upload.State.READY:
        error = upload.error or {}
        return [_File(page, preview_of(details := error.get("details", {})), details, problem=error)]
    files = [_File(page, preview_of(result), result, number) for number, result in enumerate(upload.results)]
    for file in files if len(files) > 1 else ():
        file.preview.cut_to(_ROWS_OF_ALL_FILES // len(files))
    return files


@dataclass
class _File:
    """What the page shows and asks about one file."""

    page: PageContext
    preview: FilePreview
    found: dict[str, Any]
    """Its result, or the details of its refusal."""
    number: int = 0
    problem: dict[str, Any] | None = None

    @cached_property
    def form(self) -> ReadingForm:
        return ReadingForm(self.page, preview=self.preview, found=self.found, number=self.number)

    @cached_property
    def asks(self) -> set[str]:
        """The options that its refusal or its notes point to."""
        return {each.get("option") or "" for each in (self.found, *self.found.get("note_details", ()))}

    @property
    def asks_columns(self) -> bool:
        return bool(self.problem and self.asks & {"map", "month", "month_columns", "set", "unit", "only", "without"})

    @property
    def asks_reading(self) -> bool:
        return bool(self.problem and self.asks & {"format", "date_order", "decimal_mark", "encoding"})

    @property
    def has_more_columns(self) -> bool:
        return any(field.value() for field in self.form.groups["more_columns"])

    @property
    def overlap(self) -> str | None:
        """The choice that stands."""
        return self.form.given.overlap or self.found.get("overlap")

    @property
    def overlaps(self) -> bool:
        return "overlap" in self.asks or self.overlap is not None

    @property
    def overlaps_measured(self) -> bool:
        """Whether what it overlaps is its own measuring feed's."""
        return bool(self.found.get("measured")) or Choice.CHECK not in self.found.get("choices", Choice)

    @property
    def corrects(self) -> dict[str, Any] | None:
        return None if self.form.given.replaces else self.found.get("corrects")

    @property
    def columns(self) -> list[tuple[str, str]]:
        """Each title, and what is read from it."""
        fields = list(self.preview.fields.items()) if self.preview.is_known else []
        if self.form.read_with.month_columns:
            fields += [("cost", title) for title in self.preview.columns if month_named(title)]
        return [
            (title, ", ".join(FIELD_LABELS[field] for field, its in fields if its == title))
            for title in self.preview.columns[:MAX_COLUMNS]
        ]

    @property
    def is_read(self) -> bool:
        return any(row.day or row.mark for row in self.preview.rows)


@tenant_page(post=Permission.PREPARE)
def import_record(page: PageContext, seq: int) -> HttpResponse:
    if done := submit(page, UndoForm, seq=seq):
        return done
    record = page.reader.of(Import).filter(seq=seq).first()
    if record is None:
        raise NotFound(f"There is no import {seq}.")
    days, is_undo = record.covered_days or [""], record.kind == Import.Kind.UNDO
    source = {"file": record.name, "feed": record.feed, "first_day": days[0], "last_day": days[-1]}
    return page.render(
        "pages/import_record.html",
        "import",
        record=record,
        result=_shown(source | record.counts),
        entries_url=record.counts["entries"] and page.url("journal", filters=Filters(imported=seq)),
        reason=page.reader.of(Decision).get(seq=record.decision).fields["decisionReason"] if is_undo else None,
        undo=voided_by(page.reader.whole_books, record),
        files_form=FilesForm(page, replaces=seq),
        undo_form=UndoForm(page, seq=seq),
    )
