"""A batch as the CSV that an ERP imports, or a ZIP of several. It is written from the batch alone."""

import csv
import io
from datetime import date
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from veritally.audit.status import Status, chain_status, verify_now
from veritally.chains.writer import tenant_lock
from veritally.closing.batches import erp_in_use, find_batch, journals_of, make_batch, require_intact
from veritally.closing.erp_journals import Part, in_files
from veritally.closing.erp_layouts import LAYOUTS, Row
from veritally.closing.erp_setup import DATE_ORDERS
from veritally.closing.models import Batch
from veritally.core.errors import InvalidInput, Note
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor


class BatchFile:
    """A batch, or one month of it, in one ERP's layout."""

    def __init__(self, batch: Batch, erp: str, month: str | None = None) -> None:
        self.layout, self._contents, self._journals = LAYOUTS[erp], batch.contents, journals_of(batch, month)
        self._columns: dict[str, str] = self._contents.get("columns", {}).get(erp, {})
        self._stem = "-".join(filter(None, [self._contents["tenant"], "batch", str(batch.seq), month, erp]))
        self.files = in_files(self._journals, batch.seq, self.layout.max_lines)
        self.is_zip = len(self.files) > 1
        self.name = f"{self._stem}.{'zip' if self.is_zip else 'csv'}"
        self.content_type = "application/zip" if self.is_zip else "text/csv; charset=utf-8"

    @property
    def notes(self) -> list[Note]:
        title, used = self.layout.title, {key for j in self._journals for line in j.lines for key in line.segments}
        notes = [
            Note("no_column", f"{segment['name']} has no column in {title}, so it is only in the lines' descriptions.")
            for key, segment in self._contents.get("segments", {}).items()
            if key in used and key not in self._columns.values()
        ]
        split = (
            f"A file for {title} has at most {self.layout.max_lines:,} lines, so this is a ZIP of "
            f"{len(self.files)} files that each balance. Import all of them."
        )
        return [*notes, Note("split", split)] if self.is_zip else notes

    def content(self) -> bytes:
        if not self.is_zip:
            return self._csv(self.files[0])
        with ZipFile(packed := io.BytesIO(), "w") as archive:
            for place, parts in enumerate(self.files, 1):
                # ZipInfo has a fixed date, so the batch downloads the same every time.
                entry = ZipInfo(f"{self._stem}-{place}-of-{len(self.files)}.csv")
                entry.external_attr = 0o644 << 16
                archive.writestr(entry, self._csv(parts), ZIP_DEFLATED)
        return packed.getvalue()

    def _csv(self, parts: list[Part]) -> bytes:
        layout, contents, text = self.layout, self._contents, io.StringIO()
        date_format = DATE_ORDERS[contents["settings"]["date_order"] or layout.date_order]
        vendor_columns = [layout.vendor_column] if layout.vendor_column and contents.get("vendor_column") else []
        writer = csv.DictWriter(text, dict.fromkeys([*layout.header.split(","), *self._columns, *vendor_columns]))
        writer.writeheader()
        for part in parts:
            day = date.fromisoformat(part.date).strftime(date_format)
            for place, line in enumerate(part.lines, 1):
                cells = layout.cells(Row(contents, self._columns, part.number, day, place, line))
                writer.writerow(cells | dict.fromkeys(vendor_columns, line.vendor))
        return text.getvalue().encode()


def make_batch_for(tenant: Tenant, actor: Actor, erp: str | None, month: str | None, status: Status) -> Batch | None:
    """For this ERP, or else the one in use. What that ERP cannot take is refused, and makes no batch."""
    if erp and erp not in LAYOUTS:
        raise InvalidInput(f"The ERP is one of {', '.join(LAYOUTS)}.")
    with tenant_lock(tenant):
        erp = erp or erp_in_use(tenant)
        batch = make_batch(tenant, actor, month=month, status=status, erp=erp)
        if batch and erp:
            BatchFile(batch, erp).content()
        return batch


def export_batch(
    tenant: Tenant, actor: Actor, kind: str, month: str | None, seq: int | None
) -> tuple[Batch, bool, bytes]:
    """The batch, whether it is new, and its file. Without a `seq`, what is unbatched becomes one."""
    made = make_batch_for(tenant, actor, kind, month, verify_now(tenant)) if seq is None else None
    batch = made or earlier_batch(tenant, month, seq)
    return batch, made is not None, BatchFile(batch, kind, month).content()


def earlier_batch(tenant: Tenant, month: str | None, seq: int | None) -> Batch:
    """A batch that is already made. It may have been made from the very records that now fail."""
    require_intact(chain_status(tenant, patient=True))
    return find_batch(tenant, seq, month)
