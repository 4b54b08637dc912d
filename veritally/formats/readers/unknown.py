"""Saying why a table is not known, and whether a mapping could read it."""

from collections.abc import Sequence
from typing import Any

from veritally.core.errors import InvalidInput
from veritally.core.text import quoted, storable
from veritally.formats.columns import Cells, Conventions, column_key
from veritally.formats.dates import is_date
from veritally.formats.numbers import is_figure
from veritally.formats.titles import month_named, suggested_fields

MAX_COLUMNS_LISTED = 200


def is_a_charge(cells: Cells) -> bool:
    """Whether a line that stands where a header should has a date and an amount."""
    figures = [cell for cell in cells[:50] if cell.strip()[-1:].isdigit() and is_figure(cell) and not month_named(cell)]
    return bool(figures) and any(is_date(cell) for cell in cells[:50] if cell not in figures[-1:])


def unknown_table(
    line: int,
    header: Sequence[str],
    rows: Sequence[Cells],
    conventions: Conventions,
    record: dict[str, Any] | None = None,
) -> InvalidInput:
    """`record` is the first one of a JSON file."""
    titles = [storable(title).strip()[:100] for title in header[:MAX_COLUMNS_LISTED] if title.strip()]
    listed, rows = ", ".join(map(quoted, titles)), rows[:50]
    cells, suggested = [cell for row in rows for cell in row], suggested_fields(titles)
    missing = [t for t in conventions.mapping.values() if t and column_key(t) not in map(column_key, header)]

    def refusal(cause: str, code: str = "unknown_format", option: str | None = None) -> InvalidInput:
        return InvalidInput(f"Line {line}: {cause}", code=code, option=option, line=line, columns=titles)

    if is_a_charge(header):
        return refusal(
            "the file has no header, and begins with a charge. Add a line that names its columns.", "no_header"
        )
    if path := _path_to_rows(record or {}) if len(rows) == 1 or not any(map(is_figure, cells)) else None:
        advice = "Save that list as a file of its own, or export the report as CSV."
        return refusal(f"its rows are nested, under {quoted('.'.join(path))}. {advice}", "nested_rows")
    if missing:
        return refusal(f"it has no column {quoted(missing[0])}. Its columns are {listed}.", option="map")
    start = f"no header was recognised: its columns are {listed}."
    if conventions.month_columns:
        return refusal(f"{start} None of them is a month, such as Jun 2026.", option="month_columns")
    if not suggested.keys() & {"date", "month"} and sum(map(bool, map(month_named, titles))) > 1:
        return refusal(f"{start} If each month's column holds its spend, say so.", option="month_columns")
    has_date = conventions.month or conventions.day or suggested.keys() & {"date", "month"}
    if rows and not has_date and not any(is_date(cell) or month_named(cell) for cell in cells):
        advice = "Give its month, as well as its cost's column."
        return refusal(f"{start} It has no date. {advice}", "no_date", "month")
    return refusal(f"{start} Say which hold the date and the cost.", option="map")


def _path_to_rows(node: dict[str, Any], depth: int = 5) -> list[str] | None:
    for name, value in node.items() if depth else ():
        if isinstance(value, list) and value and isinstance(value[0], dict | list):
            return [name]
        if isinstance(value, dict) and (below := _path_to_rows(value, depth - 1)):
            return [name, *below]
    return None
