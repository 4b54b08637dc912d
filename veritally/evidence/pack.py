"""The evidence pack: a zip from which the books can be checked with a browser or Node, and its live counterpart."""

import io
import json
from pathlib import PurePath
from typing import IO, Any
from zipfile import ZipFile

from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.text import slugify

from ledger.accounts import Chart
from veritally.anchors.coverage import coverage, latest_witness
from veritally.anchors.models import Anchor
from veritally.audit.access_report import access_table, expiries
from veritally.audit.status import chain_status
from veritally.chains import engine
from veritally.chains.models import Document, record_models
from veritally.closing.models import Invoice
from veritally.closing.tables import closing_tables
from veritally.core.days import instant_text
from veritally.core.errors import InvalidInput
from veritally.evidence import copies
from veritally.evidence.archive import Archive
from veritally.evidence.assembly import VERIFIER, VERIFIER_PAGE, verifier, verifier_page
from veritally.evidence.copies import balances_copy
from veritally.evidence.files import evidence_files, index
from veritally.evidence.log import broken_row, chain_ends
from veritally.evidence.mapping import mapping
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import total_of, trial_balance, trial_balance_table
from veritally.reports.writers.csv_writer import write_csv
from veritally.reports.writers.workbook import Provenance
from veritally.tenants.reader import Reader


def write_pack(reader: Reader, filters: Filters, provenance: Provenance, file: IO[bytes]) -> None:
    """The chains and records are always whole. The filter's period is that of the trial balance and the reports."""
    if filters != Filters(filters.start, filters.end):
        raise InvalidInput("An evidence pack covers every account and agent. Give it a period and no other filter.")
    broken_at = broken_row(chain_status(reader.tenant, rewalk=False))
    with engine.snapshot(), ZipFile(file, "w") as zip_file:
        reader.tenant.refresh_from_db()
        archive = Archive(zip_file)
        balances = trial_balance(reader, filters)
        expired = expiries(reader.tenant)
        manifest = index(reader) | {
            "period": {"from": filters.start and str(filters.start), "to": filters.end and str(filters.end)},
            "createdAt": instant_text(timezone.now()),
            "expiries": expired,
        }
        context = {
            "tenant": reader.tenant,
            "filters": filters,
            "provenance": provenance,
            "manifest": manifest,
            "total": total_of(balances),
            "chains": chain_ends(reader),
            "coverage": coverage(reader.tenant, broken_at),
            "witness": latest_witness(reader.tenant, broken_at),
            "mapping": mapping(reader, broken_at),
        }
        for name in ("README.txt", "summary.html"):
            archive.add(name, [render_to_string(f"evidence/{name}", context).encode()])
        archive.add(VERIFIER_PAGE, [verifier_page()[0]])
        archive.add(VERIFIER, [verifier()])
        archive.add_table("trial-balance.csv", copies.balances_copy(reader, filters, balances))
        archive.add_table("reports/access.csv", access_table(reader, expired))
        # The verifier does not work these out again, and names them as not confirmed.
        for table in closing_tables(reader, filters):
            archive.add_table(f"reports/{slugify(table.title)}.csv", table)
        if segments := Chart(reader.tenant).segments:
            split = trial_balance_table(trial_balance(reader, filters, segments), segments)
            archive.add_table("reports/balances-by-segment.csv", split)
        _add_documents(archive, reader)
        _add_books(archive, reader)
        archive.add("manifest.json", [json.dumps(manifest | {"files": archive.hashes}, indent=2).encode(), b"\n"])


def _add_documents(archive: Archive, reader: Reader) -> None:
    """As they are stored, each under the hash that its invoice commits, for the reader to compare."""
    names = dict(reader.of(Invoice).exclude(document_sha256=None).values_list("document_sha256", "document_name"))
    for sha256, name in names.items():
        for content in reader.of(Document).filter(sha256=sha256).values_list("content", flat=True):
            archive.add(
                f"reports/invoices/{sha256}.{slugify(PurePath(str(name)).suffix)[:8] or 'bin'}", [bytes(content)]
            )


def _add_books(archive: Archive, reader: Reader) -> None:
    for name, evidence in evidence_files(reader).items():
        archive.add(name, evidence.lines(0))
    for anchor in reader.of(Anchor).order_by("id").iterator(200):
        archive.add(f"receipts/{anchor.file_name}", [bytes(anchor.receipt)])
    archive.add_table("approvals.csv", copies.approvals_copy(reader))
    archive.add_table("tables/decisions.csv", copies.decisions_copy(reader))
    for model in record_models():
        archive.add_table(f"tables/{model.book}.csv", copies.book_copy(reader, model))


def live_index(reader: Reader) -> dict[str, Any]:
    """For a verifier that reads from the server: the head, every file's length and the trial balance, at one moment."""
    balances = io.BytesIO()
    with engine.snapshot():
        reader.tenant.refresh_from_db()
        write_csv(balances_copy(reader, Filters(), trial_balance(reader, Filters())), balances)
        lengths = {name: file.length() for name, file in evidence_files(reader).items()}
        return index(reader) | {"lines": lengths, "trialBalance": balances.getvalue().decode()}
