"""Every statement of a segment in one workbook, under a summary that ties to the trial balance."""

import re
from collections.abc import Iterable, Sequence
from typing import IO

from openpyxl.utils import get_column_letter, quote_sheetname

from ledger.accounts import Chart
from ledger.models import Segment
from veritally.core.text import printable
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import total_of, trial_balance
from veritally.reports.queries.statements import GROUPINGS, Figures, Statement, figure_titles, statements, summed
from veritally.reports.table import Column, Kind, money_columns
from veritally.reports.writers.sheets import Formula, Sheet, Workbook
from veritally.reports.writers.workbook import Provenance, write_about, writing
from veritally.tenants.reader import Reader

MAX_SHEET_NAME = 31


def write_statements(
    reader: Reader, filters: Filters, provenance: Provenance, segment: Segment, file: IO[bytes]
) -> None:
    chart, found, titles = Chart(reader), statements(reader, filters, segment), figure_titles(filters)
    heading = f"{filters.period_text}, in {reader.tenant.currency}"
    heading += f"; {filters.narrowing_text}" if filters.narrowing_text else ""
    with writing(reader, filters, file) as workbook:
        totals = [
            _write_statement(workbook, name, chart, statement, titles, heading)
            for name, statement in zip(sheet_names(each.label for each in found), found, strict=True)
        ]
        bearers = {account.code for account in chart.bearers()}
        books = total_of(balance for balance in trial_balance(reader, filters) if balance.code in bearers).movement
        _write_summary(workbook, segment, found, totals, titles, heading, books)
        write_about(workbook, reader, filters, provenance, ("direct", "allocated", "capitalised"))


def sheet_names(labels: Iterable[str]) -> list[str]:
    """As Excel takes them: short, without the marks that it reserves, and different in any letter case."""
    names, taken = [], {"summary", "about", "history"}
    for label in labels:
        plain = " ".join(re.sub(r"[][:*?/\\'·\U00010000-\U0010ffff\ufffe\uffff]|_(?=x)", " ", printable(label)).split())
        name, number = plain[:MAX_SHEET_NAME].strip(), 1
        while not name or name.casefold() in taken:
            number += 1
            name = f"{plain[: MAX_SHEET_NAME - 7].strip()} ({number})"
        taken.add(name.casefold())
        names.append(name)
    return names


def _cents(figures: Figures, titles: dict[str, str]) -> list[int]:
    return [getattr(figures, name) for name in titles]


def _write_heading(sheet: Sheet, title: str, heading: str) -> None:
    sheet.append_styled([title], [Kind.TEXT], bold=True)
    sheet.append([heading])


def _write_statement(
    workbook: Workbook, name: str, chart: Chart, statement: Statement, titles: dict[str, str], heading: str
) -> Formula:
    """Gives a live sum of its accounts' totals."""
    sheet = Sheet(workbook, name, [Column("", width=44), *money_columns(*titles.values())])
    _write_heading(sheet, statement.label, heading)
    rows = {}
    for grouping in GROUPINGS:
        sheet.append([])
        sheet.append_header(grouping.capitalize())
        first = sheet.rows
        for _, label, figures in statement.lines(chart, grouping):
            sheet.append([label, *_cents(figures, titles)])
        rows[grouping] = f"D{first}:D{sheet.rows}"
        sheet.append_styled(["Total", *_cents(statement.figures, titles)], bold=True)
    return Formula(f"SUM({quote_sheetname(name)}!{rows['account']})")


def _write_summary(
    workbook: Workbook,
    segment: Segment,
    found: Sequence[Statement],
    totals: Sequence[Formula],
    titles: dict[str, str],
    heading: str,
    books: int,
) -> None:
    columns = [Column(segment.name, width=52), *money_columns(*titles.values(), "Expensed", "Capitalised")]
    sheet = Sheet(workbook, "Summary", [*columns, Column("Its sheet (live)", Kind.MONEY, 18)], place=0)
    _write_heading(sheet, f"Statements by {segment.name.lower()}", heading)
    sheet.append([])
    sheet.append_header()

    def cents(figures: Figures, capitalised: int) -> list[int]:
        return [*_cents(figures, titles), figures.total - capitalised, capitalised]

    for statement, live in zip(found, totals, strict=True):
        sheet.append([statement.label, *cents(statement.figures, statement.capitalised), live])
    total, letter, last = summed(each.figures for each in found), get_column_letter(len(sheet.columns)), sheet.rows
    live = Formula(f"SUM({letter}{last - len(found) + 1}:{letter}{last})")
    sheet.append_styled(["Total", *cents(total, sum(each.capitalised for each in found)), live], bold=True)
    sheet.append(["Trial balance: expense and capitalised accounts", None, None, books])
    difference = Formula(f"ROUND({letter}{last + 1}-D{last + 2},2)")
    sheet.append(["Difference", None, None, total.total - books, *[None] * (len(columns) - 4), difference])
