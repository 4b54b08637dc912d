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
from functools import lru_cache
from itertools import islice
from typing import IO, Any

from veritally.core.errors import InvalidInput, TooLarge
from veritally.formats.columns import Formatted
from veritally.formats.numbers import CROWN, currency_named, is_iso_code
from veritally.formats.size_limits import check_sheet

MAX_SHEET_BYTES = 2 << 30
MAX_OTHER_BYTES = 256 << 20
"""Everything but the sheets, chiefly the shared text, is held in memory."""
MAX_ROWS = 1 << 20
_MAX_COLUMNS = 1000
# Whose dollar a format such as [$$-1009] shows, by Windows' number for the locale or by its country.
_DOLLARS = {
    "409": "USD", "US": "USD", "1009": "CAD", "C0C": "CAD", "CA": "CAD", "C09": "AUD", "AU": "AUD", "1409": "NZD",
    "NZ": "NZD", "4809": "SGD", "1004": "SGD", "SG": "SGD", "80A": "MXN", "MX": "MXN", "3C09": "HKD", "HK": "HKD",
}  # fmt: skip
_CROWNS = {"406": "DKK", "DK": "DKK", "414": "NOK", "814": "NOK", "NO": "NOK", "41D": "SEK", "SE": "SEK"}
_LOCAL = {CROWN: CROWN, "R": "ZAR", "Ft": "HUF", "Rs": "INR", "lei": "RON"}
_BY_LOCALE = {"$": _DOLLARS, "kr": _CROWNS, "kr.": _CROWNS, "¥": {"804": "CNY", "CN": "CNY"}, "Fr.": {"807": "CHF"}}
_DAMAGED = (
    zipfile.BadZipFile, zlib.error, EOFError, LookupError, OSError, RuntimeError, SyntaxError,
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
        from openpyxl import load_workbook  # With numpy, it would add a third to every command's start.

        workbook = load_workbook(file, read_only=True, data_only=True, keep_links=False)
    with closing(workbook):
        yield {sheet.title: SheetGrid(sheet) for sheet in workbook.worksheets}


@contextmanager
def _reading() -> Iterator[None]:
    from openpyxl.utils.exceptions import InvalidFileException

    try:
        yield
    except (InvalidFileException, *_DAMAGED):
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
    # The extra zero keeps 1.234 from looking like thousands.
    text += "0" * bool(re.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}", text))
    currency = _currency_shown(cell.number_format or "")
    return Formatted.of(text, currency) if currency else text


@lru_cache(maxsize=1024)
def _currency_shown(number_format: str) -> str | None:
    """As in `[$EUR]`, `[$€-407]`, `"CHF"` or `£#,##0`. `[$-409]` names only a locale."""
    for symbol, locale in re.findall(r"\[\$([^-\]]+)(?:[^\]]*-([^-\]]*))?\]", number_format):
        if found := _BY_LOCALE.get(symbol, {}).get(locale.upper()) or _currency_written(symbol):
            return found
    # Outside brackets, and apart from the characters that only leave room for another.
    shown = re.sub(r'\[[^\]]*\]|[_*].|["\\]', "", number_format)
    return next(filter(None, map(_currency_written, re.split(r"[-#0?.,;()@\s]+", shown))), None)


def _currency_written(text: str) -> str | None:
    return currency_named(text := text.strip()) or (text if is_iso_code(text) else _LOCAL.get(text.rstrip(".")))
