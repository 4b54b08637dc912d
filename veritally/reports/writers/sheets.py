"""Writing tables to worksheets, streamed, with typed cells.

openpyxl writes everything in the file but the rows. Those are written here as XML text, which is many times quicker.
"""

import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from io import BytesIO
from itertools import chain, count, islice
from operator import index
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple
from zipfile import ZIP64_LIMIT, ZIP_DEFLATED, ZipFile

import openpyxl
from openpyxl.cell import Cell
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.utils import get_column_letter, quote_sheetname
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet.header_footer import HeaderFooterItem

from veritally.core.money import cents_text
from veritally.core.text import printable
from veritally.reports.table import Column, Kind, Table

MAX_SHEET_ROWS = 1_048_576
MAX_CELL_CHARS = 32_767
FIRST_DATA_ROW = 3
NAVY = "17324D"

_NUMBER_FORMATS = {
    Kind.TEXT: "@",
    Kind.DATE: "yyyy-mm-dd",
    Kind.MOMENT: "yyyy-mm-dd hh:mm:ss",
    Kind.COUNT: "0",
    Kind.MONEY: "#,##0.00_);(#,##0.00)",
}
_NUMBERS = (Kind.MONEY, Kind.COUNT)
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# What XML cannot carry is spelled _xHHHH_, so text that already looks like that is escaped too.
_NEEDS_ESCAPE = re.compile("[&<>\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_NO_ROWS = re.compile(rb"<sheetData\s*(?:/>|></sheetData>)")
_DIMENSION = re.compile(rb'(?<=<dimension ref=")[^"]*')


@dataclass(frozen=True)
class Formula:
    """The only way to put a formula in a cell. A plain string is always text."""

    text: str


class Style(NamedTuple):
    kind: Kind = Kind.TEXT
    bold: bool = False
    size: int = 11
    colour: str | None = None
    fill: str | None = None
    align: str | None = None
    """By default, figures are to the right and all else to the left."""
    indent: int = 0
    wrap: bool = False
    ruled: bool = False
    """With a line above it, as a total has."""


class Workbook:
    """Every printed page says which sheet it is, whose, and for when."""

    def __init__(self, *, entity: str, period: str, note: str, decimals: bool = True) -> None:
        self.entity, self.period, self.note = entity, period, note
        self.formats = _NUMBER_FORMATS if decimals else _NUMBER_FORMATS | {Kind.MONEY: "#,##0_);(#,##0)"}
        self.book: Any = openpyxl.Workbook()
        self.sheets: list[Sheet] = []
        self._style_ids: dict[tuple[Style, bool], int] = {}
        self._blank: Any = self.book.worksheets[0]
        self.book.remove(self._blank)

    def style_id(self, style: Style, *, formula: bool = False) -> int:
        if (style, formula) not in self._style_ids:
            cell: Any = Cell(self._blank, 1, 1)
            cell.number_format = "General" if formula and style.kind is Kind.TEXT else self.formats[style.kind]
            cell.font = Font(name="Calibri", size=style.size, bold=style.bold, color=style.colour)
            cell.alignment = Alignment(
                horizontal=style.align or (None if style.kind in _NUMBERS else "left"),
                vertical="top" if style.wrap else None,
                indent=style.indent,
                wrap_text=style.wrap or None,
            )
            if style.fill:
                cell.fill = PatternFill("solid", fgColor=style.fill)
            if style.ruled:
                cell.border = Border(top=Side("thin", color=NAVY))
            self._style_ids[style, formula] = cell.style_id
        return self._style_ids[style, formula]

    def open_on(self, sheet: "Sheet") -> None:
        place = self.book.index(sheet.worksheet)
        self.book.active = self.book.views[0].firstSheet = place
        for worksheet in self.book:
            worksheet.sheet_view.tabSelected = worksheet is sheet.worksheet

    def save(self, file: IO[bytes]) -> None:
        self.book.save(without_rows := BytesIO())
        sheets = {sheet.worksheet.path.lstrip("/"): sheet for sheet in self.sheets}
        with ZipFile(without_rows) as parts, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=3) as archive:
            for name in parts.namelist():
                if name in sheets:
                    sheets[name].save(parts.read(name), archive, name)
                else:
                    archive.writestr(name, parts.read(name))

    def close(self) -> None:
        for sheet in self.sheets:
            sheet.xml.close()


class Sheet:
    def __init__(self, workbook: Workbook, title: str, columns: Sequence[Column], place: int | None = None) -> None:
        self.title, self.columns, self.rows, self.workbook = title, columns, 0, workbook
        self.worksheet = workbook.book.create_sheet(title, place)
        self.worksheet.page_setup.orientation = "landscape"
        self.worksheet.page_setup.fitToHeight = 0
        self.worksheet.sheet_properties.pageSetUpPr.fitToPage = True
        _label_pages(workbook, self.worksheet)
        self._letters = [get_column_letter(number) for number in range(1, len(columns) + 1)]
        for letter, column in zip(self._letters, columns, strict=True):
            self.worksheet.column_dimensions[letter].width = column.width
        # A small sheet takes no file, since a workbook can have more sheets than a process has files.
        self.xml = SpooledTemporaryFile(max_size=1 << 20)  # noqa: SIM115 (the workbook closes it)
        workbook.sheets.append(self)

    def append(self, values: Iterable[Any]) -> None:
        self.append_styled(values)

    def extend(self, rows: Iterable[Iterable[Any]]) -> None:
        # Most values of a column come again and again.
        cells = [lru_cache(256, typed=True)(self._cell(style)) for style in self.styles()]
        for values in rows:
            self._write(values, cells)

    def append_styled(self, values: Iterable[Any], kinds: Iterable[Kind] | None = None, **look: Any) -> None:
        """`look` is that of a Style."""
        self.append_cells(zip(values, self.styles(kinds, **look), strict=False))

    def append_cells(self, cells: Iterable[tuple[Any, Style]], height: float | None = None) -> None:
        cells = list(cells)
        self._write([value for value, _ in cells], [self._cell(style) for _, style in cells], height)

    def append_header(self, first: str | None = None) -> None:
        """`first` stands in for the first column's title."""
        titles = [first or self.columns[0].title, *(column.title for column in self.columns[1:])]
        self.append_titles(titles, [column.kind for column in self.columns])

    def append_titles(self, titles: Iterable[str], kinds: Iterable[Kind]) -> None:
        styles = self.styles(kinds, bold=True, colour="FFFFFF", fill=NAVY)
        self.append_cells(
            (title, style._replace(kind=Kind.TEXT, align="right" if style.kind in _NUMBERS else None))
            for title, style in zip(titles, styles, strict=True)
        )

    def styles(self, kinds: Iterable[Kind] | None = None, **look: Any) -> list[Style]:
        kinds = [column.kind for column in self.columns] if kinds is None else list(kinds)
        # Without the indent, text runs on from the figure to its left.
        return [
            Style(kind, indent=2 if before in _NUMBERS and kind not in _NUMBERS else 0, **look)
            for before, kind in zip([Kind.TEXT, *kinds], kinds, strict=False)
        ]

    def data_range(self, title: str) -> str:
        """A table's column from its first data row to its last, for a formula on another sheet."""
        letter = self._letters[[column.title for column in self.columns].index(title)]
        return f"{quote_sheetname(self.title)}!${letter}${FIRST_DATA_ROW}:${letter}${max(self.rows, FIRST_DATA_ROW)}"

    def save(self, without_rows: bytes, archive: ZipFile, name: str) -> None:
        before, after = _NO_ROWS.split(without_rows)
        before = _DIMENSION.sub(f"A1:{self._letters[-1]}{max(self.rows, 1)}".encode(), before)
        with archive.open(name, "w", force_zip64=self.xml.tell() + len(without_rows) > ZIP64_LIMIT - 100) as part:
            self.xml.seek(0)
            part.write(before + b"<sheetData>")
            shutil.copyfileobj(self.xml, part)
            part.write(b"</sheetData>" + after)

    def _write(self, values: Iterable[Any], cells: Sequence[Callable[[Any], str]], height: float | None = None) -> None:
        self.rows += 1
        row, tall = str(self.rows), f' ht="{height}" customHeight="1"' if height else ""
        written = [
            f'<c r="{letter}{row}" {cell(value)}</c>'
            for letter, cell, value in zip(self._letters, cells, values, strict=False)
            if value is not None
        ]
        self.xml.write(f'<row r="{row}"{tall}>{"".join(written)}</row>'.encode())

    def _cell(self, style: Style) -> Callable[[Any], str]:
        """From a value to its cell's XML, between the address and the end tag."""
        number, is_money = self.workbook.style_id(style), style.kind is Kind.MONEY

        def cell(value: Any) -> str:
            if isinstance(value, str):
                text = _NEEDS_ESCAPE.sub(_escaped, value[:MAX_CELL_CHARS])
                space = "" if text == text.strip() else ' xml:space="preserve"'
                return f's="{number}" t="inlineStr"><is><t{space}>{text}</t></is>' if text else f's="{number}">'
            if isinstance(value, Formula):
                formula = _NEEDS_ESCAPE.sub(_escaped, value.text)
                return f's="{self.workbook.style_id(style, formula=True)}"><f>{formula}</f><v></v>'
            if isinstance(value, date):
                return f's="{number}"><v>{to_excel(value):.16g}</v>'
            return f's="{number}"><v>{amount_text(value) if is_money else index(value)}</v>'

        return cell


def amount_text(cents: int) -> str:
    """As a spreadsheet stores it."""
    return cents_text(index(cents)).removesuffix(".00")


def _escaped(found: re.Match[str]) -> str:
    return _ENTITIES.get(found[0]) or f"_x{ord(found[0]):04X}_"


def _label_pages(workbook: Workbook, worksheet: Any) -> None:
    def literal(text: str, max_chars: int) -> str:
        # An ampersand starts a code here, and Excel takes 255 characters in all.
        text = printable(text)
        return (text if len(text) <= max_chars else text[: max_chars - 1] + "…").replace("&", "&&")

    worksheet.HeaderFooter.scaleWithDoc = False
    header = worksheet.HeaderFooter.oddHeader = HeaderFooterItem()
    footer = worksheet.HeaderFooter.oddFooter = HeaderFooterItem()
    header.left.text, header.center.text = literal(workbook.entity, 80), literal(worksheet.title, 31)
    header.right.text, footer.left.text, footer.right.text = (
        workbook.period,
        literal(workbook.note, 110),
        "Page &P of &N",
    )


def write_table(workbook: Workbook, table: Table, *, unsummed: Sequence[str] = ()) -> list[Sheet]:
    """Write a table under totals that follow its filter. Past Excel's row limit it goes on to another sheet."""
    sheets, rows = list[Sheet](), iter(table.rows)
    for number in count(1):
        first = next(rows, None)
        if first is None and sheets:
            break
        sheet = Sheet(workbook, table.title if number == 1 else f"{table.title} {number}", table.columns)
        sheet.worksheet.freeze_panes = f"A{FIRST_DATA_ROW}"
        sheet.worksheet.print_title_rows = f"{FIRST_DATA_ROW - 1}:{FIRST_DATA_ROW - 1}"
        totals: list[Any] = [
            Formula(f"ROUND(SUBTOTAL(109,{letter}{FIRST_DATA_ROW}:{letter}{MAX_SHEET_ROWS}),2)")
            if table.summed and column.kind is Kind.MONEY and column.title not in unsummed
            else None
            for letter, column in zip(map(get_column_letter, count(1)), table.columns, strict=False)
        ]
        sheet.append_styled(["Total shown" if table.summed else table.title, *totals[1:]], bold=True)
        sheet.append_header()
        sheet.extend(chain([first], islice(rows, MAX_SHEET_ROWS - FIRST_DATA_ROW)) if first else ())
        last_column = get_column_letter(len(table.columns))
        sheet.worksheet.auto_filter.ref = f"A{FIRST_DATA_ROW - 1}:{last_column}{sheet.rows}"
        sheets.append(sheet)
    return sheets
