"""Writing tables to worksheets, streamed, with typed cells."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, count, islice
from operator import index
from typing import Any

import openpyxl
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter, quote_sheetname
from openpyxl.worksheet.header_footer import HeaderFooterItem

from veritally.core.text import printable
from veritally.reports.table import Column, Kind, Table

MAX_SHEET_ROWS = 1_048_576
FIRST_DATA_ROW = 3

_NUMBER_FORMATS = {
    Kind.TEXT: "@",
    Kind.DATE: "yyyy-mm-dd",
    Kind.MOMENT: "yyyy-mm-dd hh:mm:ss",
    Kind.COUNT: "0",
    Kind.MONEY: "#,##0.00_);(#,##0.00)",
}
_NUMBERS = (Kind.MONEY, Kind.COUNT)
# What XML cannot carry is spelled _xHHHH_, so text that already looks like that is escaped too.
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True)
class Formula:
    """The only way to put a formula in a cell. A plain string is always text."""

    text: str


class Workbook(openpyxl.Workbook):
    """Every printed page says which sheet it is, whose, and for when."""

    def __init__(self, *, entity: str, period: str, note: str, decimals: bool = True) -> None:
        super().__init__(write_only=True)
        self.entity, self.period, self.note = entity, period, note
        self.formats = _NUMBER_FORMATS if decimals else _NUMBER_FORMATS | {Kind.MONEY: "#,##0_);(#,##0)"}


class Sheet:
    def __init__(self, workbook: Workbook, title: str, columns: Sequence[Column], place: int | None = None) -> None:
        self.title, self.columns, self.rows, self._formats = title, columns, 0, workbook.formats
        self.worksheet: Any = workbook.create_sheet(title, place)
        # openpyxl tells a cell from a value by raising an error for each, which takes a quarter of a workbook's time.
        self.worksheet._values_to_row = _placed
        self.worksheet.page_setup.orientation = "landscape"
        self.worksheet.page_setup.fitToHeight = 0
        self.worksheet.sheet_properties.pageSetUpPr.fitToPage = True
        _label_pages(workbook, self.worksheet)
        for number, column in enumerate(columns, 1):
            self.worksheet.column_dimensions[get_column_letter(number)].width = column.width
        # A row is written as soon as it is appended, so one styled cell per column serves them all.
        self._cells = self._row(columns)

    def append(self, values: Iterable[Any]) -> None:
        self._append(map(_filled, self._cells, self.columns, values))

    def append_styled(self, values: Iterable[Any], kinds: Iterable[Kind] | None = None, *, bold: bool = False) -> None:
        columns = self.columns if kinds is None else [Column("", kind) for kind in kinds]
        cells = self._row(columns)
        for cell in cells:
            cell.font = Font(name="Calibri", size=11, bold=bold)
        self._append(map(_filled, cells, columns, values))

    def append_header(self, first: str | None = None) -> None:
        """`first` stands in for the first column's title."""
        cells = self._row(self.columns)
        for cell, column in zip(cells, self.columns, strict=True):
            _filled(cell, Column(""), first if first and cell is cells[0] else column.title)
            cell.number_format = _NUMBER_FORMATS[Kind.TEXT]
            cell.font = Font(name="Calibri", size=11, bold=True, color="FFFFFF")
            cell.fill = PatternFill("solid", fgColor="17324D")
            if column.kind in _NUMBERS:
                cell.alignment = Alignment(horizontal="right")
        self._append(cells)

    def data_range(self, title: str) -> str:
        """A table's column from its first data row to its last, for a formula on another sheet."""
        letter = get_column_letter([column.title for column in self.columns].index(title) + 1)
        return f"{quote_sheetname(self.title)}!${letter}${FIRST_DATA_ROW}:${letter}${max(self.rows, FIRST_DATA_ROW)}"

    def _append(self, cells: Iterable[Cell | None]) -> None:
        self.worksheet.append(list(cells))
        self.rows += 1

    def _row(self, columns: Sequence[Column]) -> list[Cell]:
        cells: list[Cell] = [WriteOnlyCell(self.worksheet) for _ in columns]
        for number, (cell, column) in enumerate(zip(cells, columns, strict=True)):
            cell.number_format = self._formats[column.kind]
            # Without the indent, text runs on from the figure to its left.
            after_figure = number > 0 and columns[number - 1].kind in _NUMBERS
            if column.kind not in _NUMBERS:
                cell.alignment = Alignment(horizontal="left", indent=2 if after_figure else 0)
        return cells


def _placed(cells: Iterable[Any], row: int) -> Iterator[Cell]:
    for column, cell in enumerate(cells, 1):
        if cell is not None:
            cell.row, cell.column = row, column
            yield cell


def _filled(cell: Cell, column: Column, value: Any) -> Cell | None:
    if value is None:
        return None
    if isinstance(value, Formula):
        cell.value = f"={value.text}"
        if column.kind is Kind.TEXT:
            cell.number_format = "General"
    elif isinstance(value, str):
        cell.value = _NEEDS_ESCAPE.sub(_escaped, value)
        cell.data_type = "s"
    else:
        cell.value = Decimal(index(value)).scaleb(-2) if column.kind is Kind.MONEY else value
    return cell


def _escaped(found: re.Match[str]) -> str:
    return f"_x{ord(found[0]):04X}_"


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
            Formula(f"SUBTOTAL(109,{letter}{FIRST_DATA_ROW}:{letter}{MAX_SHEET_ROWS})")
            if table.summed and column.kind is Kind.MONEY and column.title not in unsummed
            else None
            for letter, column in zip(map(get_column_letter, count(1)), table.columns, strict=False)
        ]
        sheet.append_styled(["Total shown" if table.summed else table.title, *totals[1:]], bold=True)
        sheet.append_header()
        for row in chain([first], islice(rows, MAX_SHEET_ROWS - FIRST_DATA_ROW)) if first else ():
            sheet.append(row)
        last_column = get_column_letter(len(table.columns))
        sheet.worksheet.auto_filter.ref = f"A{FIRST_DATA_ROW - 1}:{last_column}{sheet.rows}"
        sheets.append(sheet)
    return sheets
