"""A sheet that is read from top to bottom, rather than filtered."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import Any

from openpyxl.utils import get_column_letter

from veritally.reports.table import Column, Kind
from veritally.reports.writers.sheets import NAVY, Sheet, Style, Workbook

MUTED, TINT = "5A6773", "EEF2F5"
_LINE_POINTS, _MAX_ROW_POINTS = 15, 409


class Schedule(Sheet):
    def __init__(self, workbook: Workbook, title: str, columns: Sequence[Column], heading: str, period: str) -> None:
        super().__init__(workbook, title, columns)
        self.worksheet.sheet_view.showGridLines = False
        self.worksheet.sheet_properties.tabColor = NAVY
        margins = self.worksheet.page_margins
        margins.left = margins.right = 0.5
        margins.top, margins.bottom, margins.header, margins.footer = 0.8, 0.7, 0.35, 0.35
        self.append_cells([(heading, Style(bold=True, size=16, colour=NAVY))], height=24)
        self.paragraph(f"{workbook.entity} · {period} · {workbook.note}", colour=MUTED)
        self.append([])

    def fit_one_page(self) -> None:
        self.worksheet.page_setup.orientation, self.worksheet.page_setup.fitToHeight = "portrait", 1

    def paragraph(self, text: str, **look: Any) -> None:
        """Across the sheet. Excel does not fit a merged row to its text, so the height is estimated."""
        width = sum(column.width for column in self.columns)
        for part in filter(str.strip, text.splitlines()):
            lines = ceil(sum(1 if char < "\u2e80" else 2 for char in part) / width)
            self.append_cells([(part, Style(wrap=True, **look))], height=min(lines * _LINE_POINTS + 2, _MAX_ROW_POINTS))
            self.merge(1, len(self.columns))

    def notes(self, notes: Iterable[str | None]) -> None:
        self.append([])
        for note in filter(None, notes):
            self.paragraph(note, colour=MUTED, size=10)

    def merge(self, first: int, last: int) -> None:
        """These columns of the row just written."""
        self.worksheet.merged_cells.add(f"{get_column_letter(first)}{self.rows}:{get_column_letter(last)}{self.rows}")

    def header(self, *titles: str) -> None:
        """For a sheet with several tables."""
        self.append_titles(titles, [column.kind for column in self.columns])

    def keep_header(self) -> None:
        """What is written so far stays in sight, and the last row of it heads every printed page."""
        self.worksheet.freeze_panes = f"B{self.rows + 1}"
        self.worksheet.print_title_rows = f"{self.rows}:{self.rows}"

    def total(self, values: Iterable[Any], **look: Any) -> None:
        self.append_styled(["" if value is None else value for value in values], bold=True, ruled=True, **look)

    def tie(self, totals: Sequence[int | None], books: Sequence[int | None]) -> None:
        """Under the columns of figures, the trial balance and the difference from it."""
        gap = [None] * (sum(column.kind is Kind.TEXT for column in self.columns) - 1)
        differences = [None if book is None else (total or 0) - book for total, book in zip(totals, books, strict=True)]
        self.append_styled(["Trial balance: expense accounts", *gap, *books], colour=MUTED)
        self.append_styled(["Difference", *gap, *differences], colour=MUTED)


def width_for(labels: Iterable[str | None], least: int = 34) -> int:
    return min(70, max([least, *(len(label or "") + 2 for label in labels)]))


def figure_width(amounts: Iterable[int | None], least: int = 14) -> int:
    """Excel shows a figure that does not fit as ####."""
    return max(least, len(f"{sum(abs(cents or 0) for cents in amounts) // 100:,}") + 7)
