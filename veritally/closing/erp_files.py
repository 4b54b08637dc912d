"""A batch as the CSV that QuickBooks Online, Xero or NetSuite imports. It is written from the batch alone."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

from veritally.audit.status import chain_status, verify_now
from veritally.chains.writer import tenant_lock
from veritally.closing.batches import Journal, Line, find_batch, journals_of, make_batch, require_intact
from veritally.closing.erp_setup import DATE_ORDERS
from veritally.closing.models import Batch
from veritally.core.errors import Refused
from veritally.core.money import cents_text
from veritally.core.text import quoted
from veritally.reports.writers.csv_writer import runs_as_formula
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor

_XERO_CODE_CHARS = 10
_REMAP = "Map it to the ERP's account, withdraw the batch if it is made, and make it again."


@dataclass(frozen=True)
class _Row:
    """All that a layout may put in one line."""

    contents: dict[str, Any]
    number: str
    day: str
    memo: str
    line: Line

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.contents["settings"])

    def written(self, cents: int) -> str:
        """A batch that does not give its decimals has two."""
        return cents_text(cents) if self.contents.get("decimals", 2) else cents_text(cents).removesuffix(".00")

    @property
    def sides(self) -> list[str]:
        return [self.written(cents) if cents else "" for cents in (self.line.debit, self.line.credit)]

    @property
    def name(self) -> str:
        """An apostrophe would make it safe in Excel, but the ERP would then not know the account."""
        if runs_as_formula(self.line.erp_name):
            raise Refused(f"The account name {quoted(self.line.erp_name)} would run as a formula. {_REMAP}")
        return self.line.erp_name


@dataclass(frozen=True)
class Layout:
    title: str
    date_order: str
    max_lines: int
    header: str
    row: Callable[[_Row], list[str | None]]


def _quickbooks(row: _Row) -> list[str | None]:
    return [row.number, row.day, row.name, *row.sides, row.memo, "", row.contents["currency"], "", ""]


def _xero(row: _Row) -> list[str | None]:
    code = row.line.erp_code
    if len(code) > _XERO_CODE_CHARS:
        raise Refused(f"Xero's account codes have at most {_XERO_CODE_CHARS} characters, unlike {code}. {_REMAP}")
    description = f"AI spend on {row.line.erp_name}"
    return [row.memo, row.day, description, code, row.settings["tax_rate"], row.written(row.line.cents), "", "", "", ""]


def _netsuite(row: _Row) -> list[str | None]:
    external_id = row.number.replace("VT-", f"VT-{row.contents['tenant'].upper()}-")
    account = row.name if row.settings["netsuite_by_name"] else row.line.erp_code
    header = [external_id, row.day, row.settings["subsidiary"], row.contents["currency"], row.memo]
    return [*header, account, *row.sides, f"AI spend on {row.line.erp_name}", "", "", ""]


LAYOUTS = {
    "quickbooks": Layout(
        "QuickBooks Online",
        "mdy",
        999,
        "*JournalNo,*JournalDate,*AccountName,*Debits,*Credits,Description,Name,Currency,Location,Class",
        _quickbooks,
    ),
    "xero": Layout(
        "Xero",
        "dmy",
        299,
        "*Narration,*Date,Description,*AccountCode,*TaxRate,*Amount,"
        "TrackingName1,TrackingOption1,TrackingName2,TrackingOption2",
        _xero,
    ),
    "netsuite": Layout(
        "NetSuite",
        "mdy",
        10_000,
        "External ID,Date,Subsidiary,Currency,Memo,Account,Debit,Credit,Line Memo,Department,Class,Location",
        _netsuite,
    ),
}


def batch_file(batch: Batch, kind: str, month: str | None = None) -> bytes:
    layout, contents = LAYOUTS[kind], batch.contents
    date_format = DATE_ORDERS[contents["settings"]["date_order"] or layout.date_order]
    rows = [
        _Row(contents, j.number(batch.seq), date.fromisoformat(j.date).strftime(date_format), _memo(batch, j), line)
        for j in journals_of(batch, month)
        for line in j.lines
    ]
    if len(rows) > layout.max_lines:
        raise Refused(
            f"{layout.title} takes {layout.max_lines:,} lines in a file, and this has {len(rows):,}. "
            "Take one month at a time.",
            option="month",
        )
    text = io.StringIO()
    csv.writer(text).writerows([layout.header.split(","), *map(layout.row, rows)])
    return text.getvalue().encode()


def _memo(batch: Batch, journal: Journal) -> str:
    """With the heads in it, the ERP is an outside witness of the chains."""
    heads = ", ".join(f"{book} {head['seq']} {head['hash']}" for book, head in batch.contents["heads"].items())
    return f"AI spend {journal.number(batch.seq)}. Chain heads: {heads}"


def export_batch(
    tenant: Tenant, actor: Actor, kind: str, month: str | None, seq: int | None
) -> tuple[Batch, bool, bytes]:
    """The batch, whether it is new, and its file. Without a `seq`, what is unbatched becomes one, if it fits."""
    if seq is None:
        status = verify_now(tenant)
        with tenant_lock(tenant):
            if batch := make_batch(tenant, actor, month=month, status=status):
                return batch, True, batch_file(batch, kind, month)
    batch, content = earlier_batch(tenant, kind, month, seq)
    return batch, False, content


def earlier_batch(tenant: Tenant, kind: str, month: str | None, seq: int | None) -> tuple[Batch, bytes]:
    """A batch that is already made, and its file. It may have been made from the very records that now fail."""
    require_intact(chain_status(tenant, patient=True))
    batch = find_batch(tenant, seq, month)
    return batch, batch_file(batch, kind, month)
