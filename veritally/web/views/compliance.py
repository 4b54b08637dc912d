"""The Evidence page, the decision log, and the evidence pack as a download."""

import json
from datetime import datetime
from functools import partial
from tempfile import TemporaryFile
from typing import Any

from django.conf import settings
from django.http import FileResponse, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.text import slugify

from veritally.anchors.coverage import MEANINGS, active_anchors, anchors_of, best_anchor, coverage, latest_witness
from veritally.anchors.models import Anchor
from veritally.anchors.network import checks_blocks
from veritally.audit.records import MALFORMED
from veritally.chains import engine
from veritally.closing.walks import percent_walked
from veritally.core.errors import InvalidInput, NotFound
from veritally.core.hashing import DECISION_DOMAIN, decision_hash
from veritally.decisions.models import Decision
from veritally.decisions.services import OWN_PREFIX
from veritally.evidence.log import broken_row, chain_ends, search, selections
from veritally.evidence.mapping import mapping
from veritally.evidence.pack import write_pack
from veritally.gate.models import Verdict
from veritally.reports.filters import Filters
from veritally.reports.queries.choices import months_in_use
from veritally.reports.writers.workbook import Provenance
from veritally.web.downloads import StreamedFile
from veritally.web.filters import whole_month
from veritally.web.pager import newest_first
from veritally.web.pages import PageContext, tenant_page

PAGE_ROWS = 50
MAX_COUNTED = 1000
RECENT_ANCHORS = 8

_GATE_ACTIONS = (f"{OWN_PREFIX}gate", f"{OWN_PREFIX}reservation.")
_OUTCOMES = (*Verdict.values, "recorded", "posted")
_FACTS = {
    "agent": "Who",
    "model": "Model",
    "decision": "Decision",
    "decisionReason": "Reason",
    "confidence": "Confidence",
    "policyVersion": "Policy version",
}


@tenant_page()
def compliance(page: PageContext) -> HttpResponse:
    tenant, report, broken_at = page.tenant, page.status.report, broken_row(page.status)
    with engine.snapshot():
        reach, obligations, ends = coverage(tenant, broken_at), mapping(page.reader, broken_at), chain_ends(page.reader)
        anchors = list(anchors_of(tenant).defer("receipt").order_by("-id")[:RECENT_ANCHORS])
        # Confirmation takes hours, so in busy books the most recent are all pending.
        anchors += [witness] if (witness := latest_witness(tenant, broken_at)) and witness not in anchors else []
    broken = {problem["chain"] for problem in report.get("problems", [])}
    # The chains vouch for each other, so while anything fails none is called verified.
    state = "in doubt" if page.status.state == "broken" else page.status.state
    return page.render(
        "pages/compliance.html",
        "compliance",
        chains=[(end, "broken" if end.book in broken else state) for end in ends],
        coverage=reach,
        broken_at=broken_at,
        anchors=anchors,
        anchor_count=page.reader.of(Anchor).count(),
        meanings=MEANINGS,
        unchecked_blocks=reach.switched_on and not checks_blocks(),
        minutes=settings.ANCHOR_MINUTES,
        mapping=obligations,
        months=months_in_use(page.reader)[::-1],
        month=whole_month(page.filters),
        address=page.request.build_absolute_uri("/").rstrip("/"),
    )


@tenant_page()
def log(page: PageContext) -> HttpResponse:
    known = selections(page.reader, broken_row(page.status))
    text, shown = page.filters.search, page.choice("show", known, "all")
    matching = search(page.reader, known[shown], text)
    url = partial(page.url, "decision-log", filters=Filters(search=text), show=shown)
    pager = newest_first(page, matching, PAGE_ROWS, url)
    # To count all that a common word is in would read the whole log.
    count = (matching[: MAX_COUNTED + 1] if text else matching).count()
    uncounted = bool(text) and count > MAX_COUNTED
    return page.render(
        "pages/decision_log.html",
        "decision-log",
        selections=known,
        shown=shown,
        count=count - uncounted,
        uncounted=uncounted,
        rows=[_log_line(row) for row in pager.rows],
        pager=pager,
    )


def _log_line(row: Decision) -> dict[str, Any]:
    fields = _fields(row)
    inputs, at_gate = fields.get("inputs"), str(row.action).startswith(_GATE_ACTIONS)
    call = inputs if at_gate and isinstance(inputs, dict) else {}
    return {
        "row": row,
        "fields": fields,
        "written": _written(row),
        "decision": _decision_label(fields.get("decision")),
        "caller": call.get("agent"),
    }


def _decision_label(decision: object) -> object:
    """Any other is an application's own word, and is shown as it was sent."""
    return str(decision).replace("_", " ").capitalize() if decision in _OUTCOMES else decision


@tenant_page()
def row_page(page: PageContext, seq: int) -> HttpResponse:
    tenant = page.tenant
    row = page.reader.of(Decision).filter(seq=seq).first()
    if row is None:
        raise NotFound(f"There is no decision row {seq}.")
    text, fields = DECISION_DOMAIN + row.body, dict(_fields(row))
    if "download" in page.request.GET:
        return _row_file(page.request.GET["download"], row, text)
    matches = page.vouch(row.book, seq, seq, matches=decision_hash(row.body) == row.row_hash)
    broken_at = broken_row(page.status)
    anchor = best_anchor(tenant, seq, broken_at) or best_anchor(tenant, seq)
    fields["decision"] = _decision_label(fields.get("decision"))
    return page.render(
        "pages/decision_row.html",
        "decision-log",
        row=row,
        written=_written(row),
        facts=[(label, fields[name]) for name, label in _FACTS.items() if fields.get(name) is not None],
        parts=[
            (name, json.dumps(fields[name], indent=2, ensure_ascii=False))
            for name in ("inputs", "sources", "outputs")
            if fields.get(name) not in (None, [], {})
        ],
        text=text,
        matches=matches,
        anchor=anchor,
        broken_at=broken_at,
        meaning=anchor and MEANINGS[Anchor.State(anchor.state)],
        has_next=page.reader.of(Decision).filter(seq=seq + 1).exists(),
    )


def _row_file(kind: str, row: Decision, text: str) -> HttpResponse:
    if kind == "text":
        name, content = f"row-{row.seq}.txt", text.encode()
    elif kind != "receipt":
        raise InvalidInput("A decision row downloads as text, or as its receipt.")
    elif anchor := active_anchors(row.tenant).filter(decision=row.seq).first():
        name, content = anchor.file_name, bytes(anchor.receipt)
    else:
        raise NotFound(f"Decision row {row.seq} has no receipt of its own.")
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return HttpResponse(content, "application/octet-stream", headers=headers)


def _fields(row: Decision) -> dict[str, Any]:
    """Empty for a row that was edited into something unreadable, which the log must still show."""
    try:
        return row.fields if isinstance(row.fields, dict) else {}
    except MALFORMED:
        return {}


def _written(row: Decision) -> datetime | None:
    try:
        return datetime.fromisoformat(row.created_at)
    except MALFORMED:
        return None


@tenant_page()
def pack(page: PageContext) -> FileResponse:
    period = Filters(page.filters.start, page.filters.end)
    file = TemporaryFile(dir=settings.DATA_FOLDER)  # noqa: SIM115 (the response closes it)
    try:
        write_pack(page.reader, period, Provenance(page.actor.label, str(page.status)), file)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    name = slugify(f"{page.tenant.slug} evidence {whole_month(period) or period.period_text}")
    return StreamedFile(file, as_attachment=True, filename=f"{name}.zip", content_type="application/zip")


@tenant_page()
def walk_progress(page: PageContext) -> HttpResponse:
    """The notice that follows a walk in the background, and then gives its result."""
    percent = percent_walked(page.reader.whole_books)
    context = {"tenant": page.tenant, "percent": percent, "status": page.status if percent is None else None}
    return render(page.request, "parts/walk.html", context)


ROUTES = [
    path("verify/progress", walk_progress, name="verify-progress"),
    path("compliance", compliance, name="compliance"),
    path("compliance/log", log, name="decision-log"),
    path("compliance/log/<int:seq>", row_page, name="decision-row"),
    path("compliance/pack", pack, name="evidence-pack"),
]
