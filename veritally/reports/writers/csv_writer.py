"""Writing a table as CSV that Excel opens correctly and never runs."""

import csv
import io
from operator import index
from typing import IO, Any

from veritally.core.money import cents_text
from veritally.reports.table import Kind, Table

_FORMULA_STARTS = tuple("=+-@＝＋－＠\t\r\n")


def runs_as_formula(text: str) -> bool:
    return text.lstrip(" ").startswith(_FORMULA_STARTS)


def write_csv(table: Table, file: IO[bytes], *, for_excel: bool = True) -> None:
    # Without the byte-order mark, Excel reads UTF-8 as the system's code page.
    text = io.TextIOWrapper(file, encoding="utf-8-sig" if for_excel else "utf-8", newline="")
    writer, kinds = csv.writer(text), [column.kind for column in table.columns]
    try:
        writer.writerow(_cell(Kind.TEXT, column.title) for column in table.columns)
        writer.writerows(map(_cell, kinds, row) for row in table.rows)
    finally:
        text.detach()


def _cell(kind: Kind, value: Any) -> Any:
    if value is None:
        return ""
    if kind is Kind.MONEY:
        return cents_text(index(value))
    return f"'{value}" if kind is Kind.TEXT and runs_as_formula(value) else value
