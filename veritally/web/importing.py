"""The import page, an upload's preview and progress, and the history."""

from decimal import Decimal
from typing import Any
from uuid import UUID

from django.http import HttpResponse

from veritally.background import run_soon
from veritally.core.errors import NotFound, VeritallyError
from veritally.core.money import cents_from_text, round_to_cents
from veritally.core.patterns import literal
from veritally.decisions.models import Decision
from veritally.formats.dates import DAY_FIRST, MONTH_FIRST, YEAR_FIRST
from veritally.formats.detect import FORMATS
from veritally.ingest.booking.imports import KEPT_FOR_RECONCILING
from veritally.ingest.files import uploads
from veritally.ingest.files.options import ImportOptions
from veritally.ingest.history import open_held_rows, undone_decisions
from veritally.ingest.models import Import, Upload
from veritally.ingest.undo import undo_import
from veritally.reports.filters import Filters
from veritally.tasks import work_on_upload
from veritally.tenants.roles import Power
from veritally.web.failures import render_page
from veritally.web.visit import Visit, page

PAGE_ROWS = 50
# Each option of an import, its label, and its choices.
OPTIONS = {
    "format": ("Format", {name: format.title for name, format in FORMATS.items()}),
    "date_order": (
        "Dates such as 01/02/2026",
        {DAY_FIRST: "Day first", MONTH_FIRST: "Month first", YEAR_FIRST: "Year first"},
    ),
    "decimal_mark": ("Amounts such as 1,234", {".": "Decimal point: 1,234.50", ",": "Decimal comma: 1.234,50"}),
    "encoding": ("Text encoding, if not UTF-8", {"cp1252": "Windows (Western)", "utf-16": "Unicode text (UTF-16)"}),
}
MAPPED = {
    "date": "Date", "cost": "Cost", "currency": "Currency", "id": "Unique id", "provider": "Provider",
    "model": "Model", "agent": "Agent", "principal": "Principal", "gl": "Account", "input_tokens": "Input tokens",
    "output_tokens": "Output tokens", "cached_tokens": "Cached tokens, within input",
    "cache_write_tokens": "Cache writes, within input", "service_tier": "Tier, such as batch",
}  # fmt: skip


def _shown(counts: dict[str, Any]) -> dict[str, Any]:
    """An import's result, with what the templates need."""
    format = FORMATS.get(counts.get("format") or "")
    cents = cents_from_text(counts["posted_total"])
    rounded_apart = cents != round_to_cents(int(Decimal(counts["exact_total"]).scaleb(9)))
    return counts | {"title": format and format.title, "posted_cents": cents, "rounded_apart": rounded_apart}


@page(post=Power.PREPARE)
def import_page(visit: Visit) -> HttpResponse:
    tenant, error, before = visit.tenant, None, visit.number("before")
    if visit.posted:
        files = [(file.name or "file", file.chunks()) for file in visit.request.FILES.getlist("files")]
        try:
            return _working(visit, uploads.start_upload(tenant, visit.actor, user=visit.user, files=files))
        except VeritallyError as refusal:
            error = refusal
    records = Import.of(tenant).filter(**{"seq__lt": before} if before else {}).order_by("-seq")[: PAGE_ROWS + 1]
    undone = set(undone_decisions(tenant))
    history = [(record, _shown(record.counts), record.decision in undone) for record in records]
    return visit.render(
        "pages/import.html",
        "import",
        error=error,
        unfinished=Upload.of(tenant).filter(state__in=Upload.WORKING + Upload.WAITING).order_by("changed_at"),
        held=open_held_rows(tenant).count(),
        history=history[:PAGE_ROWS],
        first_url=before and visit.url("import"),
        next_url=history[PAGE_ROWS:] and visit.url("import", before=history[PAGE_ROWS - 1][0].seq),
    )


def _working(visit: Visit, upload: Upload) -> HttpResponse:
    run_soon(work_on_upload, str(upload.pk))
    return visit.redirect("upload", upload.pk)


@page(get=Power.PREPARE, post=Power.PREPARE)
def upload_page(visit: Visit, id: UUID) -> HttpResponse:
    upload = Upload.of(visit.tenant).filter(pk=id).first()
    if upload is None:
        raise NotFound("There is no such upload.")
    if visit.posted:
        return _act(visit, upload)
    context: dict[str, Any] = {
        "upload": upload,
        "progress": upload.state in Upload.WORKING and uploads.progress_of(upload),
    }
    if "HX-Request" in visit.request.headers:
        response = render_page(visit.request, "parts/progress.html", context)
        return response if context["progress"] else HttpResponse(headers={"HX-Refresh": "true"})
    results = list(map(_shown, upload.results))
    return visit.render(
        "pages/upload.html",
        "import",
        results=results,
        total=sum(result["posted_cents"] for result in results),
        only_reconciling=results and all(KEPT_FOR_RECONCILING in result["skipped_reasons"] for result in results),
        any_held=any(result["held"] for result in results),
        problem=upload.error,
        options=[(name, label, choices, upload.options.get(name)) for name, (label, choices) in OPTIONS.items()],
        **_questions(upload),
        **context,
    )


def _act(visit: Visit, upload: Upload) -> HttpResponse:
    match visit.field("action"):
        case "discard":
            uploads.discard(upload, visit.actor)
            return visit.redirect("import")
        case "confirm":
            uploads.confirm(upload, visit.actor, user=visit.user)
        case _:
            chosen = {name: visit.field(name) for name, (_, choices) in OPTIONS.items() if visit.field(name) in choices}
            chosen |= {name: text for name in ("feed", "sheet", "date") if (text := visit.field(name).strip())}
            mapping = {field: title for field in MAPPED if (title := visit.field(f"map-{field}"))}
            options = ImportOptions(overlap=visit.overlap, mapping=mapping, services=_services(visit, upload), **chosen)
            uploads.preview_again(upload, visit.actor, user=visit.user, options=options)
    return _working(visit, upload)


def _services(visit: Visit, upload: Upload) -> dict[str, bool]:
    """The choices so far, and each service whose tick was changed."""
    ticked, choices = set(visit.request.POST.getlist("service")), dict(upload.options.get("services", {}))
    for name, booked in _listed_services(upload).items() if visit.field("services") else ():
        if (name in ticked) != booked:
            choices[literal(name)] = name in ticked
    return choices


def _listed_services(upload: Upload) -> dict[str, bool]:
    found = (service for result in upload.results for service in result.get("services", ()))
    return {service["name"]: service["booked_rows"] > 0 for service in found}


def _questions(upload: Upload) -> dict[str, Any]:
    """What the preview lets the user settle for these files in particular."""
    details, options = (upload.error or {}).get("details", {}), upload.options
    table: dict[str, Any] = next((result for result in upload.results if "columns" in result), {})
    mapping = options.get("mapping") or table.get("mapping", {})
    columns = details.get("columns") or table.get("columns") or upload.columns
    notes = (note for result in upload.results for note in result.get("note_details", ()))
    return {
        "columns": list(filter(None, columns)),
        "mapping": [(field, label, mapping.get(field)) for field, label in MAPPED.items()],
        "sheets": details.get("sheets") or list(filter(None, [options.get("sheet")])),
        "undated": options.get("date") or any(note["option"] == "date" for note in notes),
    }


@page(post=Power.PREPARE)
def import_record(visit: Visit, seq: int) -> HttpResponse:
    tenant, error = visit.tenant, None
    if visit.posted:
        try:
            undo_import(tenant, visit.actor, seq=seq, reason=visit.field("reason"))
            return visit.redirect("import", saying=f"Import {seq} is undone. Its file can be imported again.")
        except VeritallyError as refusal:
            error = refusal
    record = Import.of(tenant).filter(seq=seq).first()
    if record is None:
        raise NotFound(f"There is no import {seq}.")
    days = record.covered_days or [""]
    source = {"file": record.name, "feed": record.feed, "first_day": days[0], "last_day": days[-1]}
    return visit.render(
        "pages/import_record.html",
        "import",
        error=error,
        record=record,
        result=_shown(source | record.counts),
        entries_url=record.counts["entries"] and visit.url("journal", filters=Filters(imported=seq)),
        reason=Decision.of(tenant).get(seq=record.decision).fields["decisionReason"] if record.undoes else None,
        undo=Import.of(tenant).filter(undoes=record.decision).first(),
        typed=visit.request.POST,
    )
