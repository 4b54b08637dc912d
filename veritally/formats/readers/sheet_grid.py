"""An Excel worksheet as rows of cells, streamed."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import IO, Any

import openpyxl
from openpyxl.utils.exceptions import InvalidFileException

from veritally.core.errors import InvalidInput, TooLarge
from veritally.formats.size_limits import check_sheet

MAX_SHEET_BYTES = 2 << 30
MAX_OTHER_BYTES = 256 << 20
"""Everything but the sheets, chiefly the shared text, is held in memory."""
MAX_ROWS = 1 << 20
_MAX_COLUMNS = 1000
_DAMAGED = (
    zipfile.BadZipFile, zlib.error, InvalidFileException, EOFError, LookupError, OSError, RuntimeError, SyntaxError,
    TypeError, ValueError,
)  # fmt: skip

warnings.filterwarnings("ignore", module="openpyxl")


@dataclass
class SheetGrid:
    sheet: Any
    point_by_default = True
    last_line = None

    def top(self, count: int) -> Iterator[list[str]]:
        return (cells for _, cells in islice(self.rows(0), count))

    def rows(self, after: int) -> Iterator[tuple[int, list[str]]]:
        self.sheet.reset_dimensions()  # Some programs state a size that would cut rows off.
        with _reading():
            for line, row in enumerate(self.sheet.iter_rows(min_row=after + 1), after + 1):
                if line > MAX_ROWS:
                    raise TooLarge(f"A sheet has at most {MAX_ROWS:,} rows.")
                yield line, [_text(cell) for cell in row[:_MAX_COLUMNS]]


@contextmanager
def sheets(file: IO[bytes]) -> Iterator[dict[str, SheetGrid]]:
    with _reading():
        archive = zipfile.ZipFile(file)
        members = archive.infolist()
        if not any(member.filename.startswith("xl/") for member in members):
            raise InvalidInput(
                "This is a zip archive or another kind of document. Unzip it, or save it as xlsx or CSV."
            )
        of_sheets = sum(member.file_size for member in members if member.filename.startswith("xl/worksheets/"))
        if of_sheets > MAX_SHEET_BYTES or sum(member.file_size for member in members) - of_sheets > MAX_OTHER_BYTES:
            raise TooLarge("The workbook is too large once unpacked. Save it as CSV.")
        for member in members:
            if member.filename.startswith("xl/worksheets/"):
                with archive.open(member) as xml:
                    check_sheet(xml)
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    with closing(workbook):
        yield {sheet.title: SheetGrid(sheet) for sheet in workbook.worksheets}


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _DAMAGED:
        raise InvalidInput("The workbook is damaged. Open it in Excel and save it again.") from None


def _text(cell: Any) -> str:
    """A number is given by the shortest decimal that stands for it, which is what was typed or imported."""
    value = cell.value
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    text = format(Decimal(repr(value)), "f").removesuffix(".0")
    if abs(value) >= 10**15:  # Excel has rounded it.
        return f"{Decimal(text):E}"
    symbol = re.search("[€£¥₹]", cell.number_format or "")
    # The extra zero keeps 1.234 from looking like thousands.
    return text + "0" * bool(re.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}", text)) + (symbol[0] if symbol else "")
