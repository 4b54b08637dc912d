"""Each ERP's columns, and what a journal's line puts in them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from veritally.closing.erp_journals import Line
from veritally.core.errors import Refused
from veritally.core.money import cents_text
from veritally.core.text import quoted
from veritally.reports.writers.csv_writer import runs_as_formula

INTACCT_JOURNAL = "GJ"

_XERO_CODE_CHARS = 10
_REMAP = "Give it the ERP's own, withdraw the batch if it is made, and make it again."

# The keys of the segments that a column takes unless it is told otherwise, the likeliest first.
_DEPARTMENT = ("department", "departments", "dept", "cost_center", "cost_centre", "team")
_LOCATION = ("location", "locations", "office", "site", "region")
_CLASS = ("class", "product", "products", "product_line")
ANY_SEGMENT = "*"

Cells = dict[str, str | None]


@dataclass(frozen=True)
class Row:
    """All that a layout may put in one line."""

    contents: dict[str, Any]
    columns: Mapping[str, str]
    """The key of the segment in each column that has one."""
    number: str
    day: str
    place: int
    """In its journal, counted from 1."""
    line: Line

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.contents["settings"])

    def written(self, cents: int | None) -> str:
        """A batch that does not give its decimals has two."""
        text = cents_text(cents) if cents else ""
        return text if self.contents.get("decimals", 2) else text.removesuffix(".00")

    @property
    def name(self) -> str:
        return _exact(self.line.erp_name, "account name")

    def values(self, by: str = "name") -> Cells:
        found = self.line.segments
        return {column: _exact(found[key][by], "value") for column, key in self.columns.items() if key in found}

    @property
    def has_long_memo(self) -> bool:
        """A batch that was stored before there were segments keeps its memo, with three heads on every line."""
        return "segments" not in self.contents

    @property
    def title(self) -> str:
        return f"AI spend {self.number}"

    @property
    def memo(self) -> str:
        if not self.has_long_memo:
            return self.title
        heads = ", ".join(f"{book} {head['seq']} {head['hash']}" for book, head in self.contents["heads"].items())
        return f"{self.title}. Chain heads: {heads}"

    @property
    def description(self) -> str:
        """With the head in each journal's first line, the ERP is an outside witness of the chains."""
        text = f"AI spend on {self.line.erp_name}"
        if self.has_long_memo:
            return text
        unplaced = [
            f"{self.contents['segments'][key]['name']}: {value['name']}"
            for key, value in self.line.segments.items()
            if key not in self.columns.values()
        ]
        text = ", ".join(filter(None, [text, self.line.provider, *unplaced]))
        head = self.contents["heads"]["decisions"]
        return f"{text}. {self.number}, decision {head['seq']} {head['hash']}" if self.place == 1 else text


def _exact(text: str, what: str) -> str:
    """An apostrophe would make it safe in Excel, but the ERP would then not know it."""
    if runs_as_formula(text):
        raise Refused(f"The {what} {quoted(text)} would run as a formula. {_REMAP}")
    return text


@dataclass(frozen=True)
class Layout:
    title: str
    date_order: str
    max_lines: int
    header: str
    cells: Callable[[Row], Cells]
    segment_columns: dict[str, tuple[str, ...]]
    """With the segments that each takes by default. One that the header lacks is added when it is used."""
    vendor_column: str | None = None
    """If the header lacks it, it is added once the tenant has a segment or has named a vendor."""


def _quickbooks(row: Row) -> Cells:
    return row.values() | {
        "*JournalNo": row.number,
        "*JournalDate": row.day,
        "*AccountName": row.name,
        "*Debits": row.written(row.line.debit),
        "*Credits": row.written(row.line.credit),
        "Description": row.memo if row.has_long_memo else row.description,
        "Currency": row.contents["currency"],
    }


def _xero(row: Row) -> Cells:
    code, values = row.line.erp_code, row.values()
    if len(code) > _XERO_CODE_CHARS:
        raise Refused(f"Xero's account codes have at most {_XERO_CODE_CHARS} characters, unlike {code}. {_REMAP}")
    for column in list(values):
        category = row.contents["segments"][row.columns[column]]["category"]
        values[column.replace("Option", "Name")] = _exact(category, "tracking category")
    return values | {
        "*Narration": row.memo,
        "*Date": row.day,
        "Description": row.description,
        "*AccountCode": code,
        "*TaxRate": row.settings["tax_rate"],
        "*Amount": row.written(row.line.cents),
    }


def _netsuite(row: Row) -> Cells:
    return row.values() | {
        "External ID": row.number.replace("VT-", f"VT-{row.contents['tenant'].upper()}-"),
        "Date": row.day,
        "Subsidiary": row.settings["subsidiary"],
        "Currency": row.settings.get("netsuite_currency") or row.contents["currency"],
        "Memo": row.memo,
        "Account": row.name if row.settings["netsuite_by_name"] else row.line.erp_code,
        "Debit": row.written(row.line.debit),
        "Credit": row.written(row.line.credit),
        "Line Memo": row.description,
    }


def _intacct(row: Row) -> Cells:
    header: Cells = {
        "JOURNAL": row.settings.get("intacct_journal", INTACCT_JOURNAL),
        "DATE": row.day,
        "DESCRIPTION": row.title,
        "REFERENCE_NO": row.number,
        "STATE": "Draft",
    }
    return {
        **(header if row.place == 1 else {}),
        **row.values("id"),
        "LINE_NO": str(row.place),
        "ACCT_NO": row.line.erp_code,
        "MEMO": row.description,
        "DEBIT": row.written(row.line.debit),
        "CREDIT": row.written(row.line.credit),
        "CURRENCY": row.contents["currency"],
    }


LAYOUTS = {
    "quickbooks": Layout(
        "QuickBooks Online",
        "mdy",
        999,
        "*JournalNo,*JournalDate,*AccountName,*Debits,*Credits,Description,Name,Currency,Location,Class",
        _quickbooks,
        {"Class": _DEPARTMENT + _CLASS, "Location": _LOCATION},
        "Name",
    ),
    "xero": Layout(
        "Xero",
        "dmy",
        299,
        "*Narration,*Date,Description,*AccountCode,*TaxRate,*Amount,"
        "TrackingName1,TrackingOption1,TrackingName2,TrackingOption2",
        _xero,
        {"TrackingOption1": (*_DEPARTMENT, ANY_SEGMENT), "TrackingOption2": (ANY_SEGMENT,)},
    ),
    "netsuite": Layout(
        "NetSuite",
        "mdy",
        10_000,
        "External ID,Date,Subsidiary,Currency,Memo,Account,Debit,Credit,Line Memo,Department,Class,Location",
        _netsuite,
        {"Department": _DEPARTMENT, "Class": _CLASS, "Location": _LOCATION},
        "Name",
    ),
    "intacct": Layout(
        "Sage Intacct",
        "mdy",
        10_000,
        "DONOTIMPORT,JOURNAL,DATE,REVERSEDATE,DESCRIPTION,REFERENCE_NO,LINE_NO,ACCT_NO,LOCATION_ID,DEPT_ID,DOCUMENT,"
        "MEMO,DEBIT,CREDIT,SOURCEENTITY,CURRENCY,STATE",
        _intacct,
        {
            "DEPT_ID": _DEPARTMENT,
            "LOCATION_ID": _LOCATION,
            "GLENTRY_CLASSID": _CLASS,
            "GLENTRY_PROJECTID": ("project",),
        },
        "GLENTRY_VENDORID",
    ),
}
