"""Small tables and workbooks to import."""

import io

import openpyxl

ROWS = "2026-06-01,mistral,100\n2026-06-02,cohere,200\n"


def workbook(**sheets):
    """A cell may be its value and its number format."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for line, row in enumerate(rows, 1):
            for column, value in enumerate(row, 1):
                value, shown = value if isinstance(value, tuple) else (value, None)
                cell = sheet.cell(line, column, value)
                cell.number_format = shown or cell.number_format
    book.save(file)
    return file.getvalue()


def with_column(title, *cells):
    rows = [f"{row},{cell}" for row, cell in zip(ROWS.split(), cells, strict=True)]
    return "\n".join([f"date,provider,cost,{title}", *rows, ""])
