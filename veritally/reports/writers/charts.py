"""Excel's own charts. Their figures stand on one sheet, and in each chart too, for viewers that calculate nothing."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from openpyxl.chart import BarChart
from openpyxl.chart.data_source import AxDataSource, NumData, NumDataSource, NumRef, NumVal, StrData, StrRef, StrVal
from openpyxl.chart.series import Series, SeriesLabel
from openpyxl.chart.shapes import GraphicalProperties
from openpyxl.chart.text import RichText
from openpyxl.drawing.line import LineProperties
from openpyxl.drawing.spreadsheet_drawing import AnchorMarker, TwoCellAnchor
from openpyxl.drawing.text import CharacterProperties, Paragraph, ParagraphProperties
from openpyxl.utils import get_column_letter, quote_sheetname, range_boundaries

from veritally.core.text import printable
from veritally.reports.table import Column, Kind, money_columns
from veritally.reports.writers.sheets import NAVY, Sheet, Workbook, amount_text

GREY, RED, GREEN = "B9C2C9", "B3261E", "17693F"

Bars = Mapping[str, tuple[str | None, Sequence[int]]]
"""By the name of a series, its colour and its cents. Without a colour it is not seen."""


class Charts:
    def __init__(self, workbook: Workbook) -> None:
        self.data = Sheet(workbook, "Chart data", [Column("", width=48), *money_columns(*[""] * 7)])

    def columns(self, title: str, labels: Sequence[str], bars: Bars) -> Any:
        chart = self._chart(title, labels, bars)
        if len(bars) == 1:
            # Excel would make a title of a lone series' name.
            chart.legend = chart.series[0].tx = None
        return chart

    def rows(self, title: str, labels: Sequence[str], bars: Bars) -> Any:
        """Bars that lie flat, which suits long labels."""
        chart = self.columns(title, labels, bars)
        chart.type, chart.x_axis.scaling.orientation, chart.y_axis.crosses = "bar", "maxMin", "max"
        chart.x_axis.axPos, chart.y_axis.axPos = "l", "b"
        return chart

    def waterfall(self, title: str, steps: Sequence[tuple[str, int]]) -> Any:
        """From the first step, a total, to the last. Each bar between them stands on one that is not seen."""
        *levels, last = accumulate(cents for _, cents in steps)
        spans = [(0, levels[0]), *pairwise(levels), (0, last - levels[-1])]
        sorts = ["Total", *("Increase" if cents > 0 else "Decrease" for _, cents in steps[1:-1]), "Total"]
        bases = [max(min(span), 0) + min(max(span), 0) for span in spans]
        bars: dict[str, tuple[str | None, list[int]]] = {"Base": (None, bases)}
        # Bars stack away from zero, so one that crosses it is in two pieces.
        for where, side, sign in (("", max, 1), (" below zero", min, -1)):
            for sort, colour in (("Total", NAVY), ("Increase", RED), ("Decrease", GREEN)):
                pieces = [
                    sign * abs(side(start, 0) - side(end, 0)) * (its == sort)
                    for (start, end), its in zip(spans, sorts, strict=True)
                ]
                if any(pieces):
                    bars[sort + where] = colour, pieces
        chart = self._chart(title, [label for label, _ in steps], bars)
        chart.grouping, chart.overlap, chart.legend = "stacked", 100, None
        return chart

    def _chart(self, title: str, labels: Sequence[str], bars: Bars) -> Any:
        data, labels = self.data, ["\n".join(map(printable, label.split("\n"))) for label in labels]
        data.append_titles([title, *bars], [Kind.TEXT, *[Kind.MONEY] * len(bars)])
        first = data.rows + 1
        data.extend(zip(labels, *(cents for _, cents in bars.values()), strict=True))
        last = data.rows
        data.append([])

        def cells(column: int) -> str:
            letter = get_column_letter(column)
            return f"{quote_sheetname(data.title)}!${letter}${first}:${letter}${last}"

        chart: Any = BarChart(gapWidth=50)
        names = StrData(ptCount=len(labels), pt=[StrVal(idx=at, v=label) for at, label in enumerate(labels)])
        for number, (name, (colour, cents)) in enumerate(bars.items()):
            points = [NumVal(idx=at, v=amount_text(each)) for at, each in enumerate(cents)]
            series = Series(idx=number, order=number, tx=SeriesLabel(v=name), invertIfNegative=False)
            series.cat = AxDataSource(strRef=StrRef(cells(1), strCache=names))
            series.val = NumDataSource(NumRef(cells(number + 2), NumData(ptCount=len(points), pt=points)))
            series.spPr = GraphicalProperties(solidFill=colour, noFill=colour is None, ln=LineProperties(noFill=True))
            chart.series.append(series)
        amounts = [each for _, cents in bars.values() for each in cents]
        _style(chart, small=max(map(abs, amounts)) < 1000)
        # Left alone, the axis may start near the shortest bar, which makes a small change look large.
        chart.y_axis.scaling.min = 0 if min(amounts) >= 0 else None
        return chart


def _style(chart: Any, *, small: bool) -> None:
    font = CharacterProperties(sz=900, solidFill="1B2630")
    text = RichText(p=[Paragraph(pPr=ParagraphProperties(defRPr=font), endParaRPr=font)])
    chart.roundedCorners = chart.varyColors = False
    chart.graphical_properties = GraphicalProperties(ln=LineProperties(noFill=True))
    chart.legend.position, chart.legend.overlay, chart.legend.txPr = "b", False, text
    for axis in (chart.x_axis, chart.y_axis):
        axis.delete, axis.txPr = False, text
    chart.x_axis.axPos, chart.x_axis.tickLblPos, chart.x_axis.tickLblSkip = "b", "low", 1
    chart.y_axis.number_format = "#,##0.00;(#,##0.00)" if small else "#,##0;(#,##0)"
    chart.y_axis.spPr = GraphicalProperties(ln=LineProperties(noFill=True))
    chart.y_axis.majorGridlines.spPr = GraphicalProperties(ln=LineProperties(solidFill="E2E6E9"))


def place(chart: Any, sheet: Sheet, cells: str) -> None:
    """Over a range such as `A5:C20`."""
    left, top, right, bottom = (bound or 0 for bound in range_boundaries(cells))
    chart.anchor = TwoCellAnchor(_from=AnchorMarker(col=left - 1, row=top - 1), to=AnchorMarker(col=right, row=bottom))
    sheet.worksheet.add_chart(chart)
