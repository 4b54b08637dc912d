"""Signs that the plain reading of a table of unknown origin is wrong.

Scripts import such tables too, so a sign counts only where a careful person would stop and ask. An option that
settles the point, given now or remembered, is the answer already. The first question is asked, and the rest wait.
"""

from collections.abc import Iterator

from veritally.formats import generic
from veritally.ingest.files.doubts import amounts, rows, sheets
from veritally.ingest.files.doubts.table import Table
from veritally.ingest.files.questions import Question


def before_reading(table: Table) -> Iterator[Question]:
    yield from sheets.which_sheet(table)
    if table.source.format is generic.FORMAT:
        yield from amounts.twin_cost_columns(table)


def after_reading(table: Table) -> Iterator[Question]:
    if table.source.format is not generic.FORMAT:
        yield from rows.labelled_totals(table)
        return
    for sign in (
        amounts.second_money_column, amounts.disputed_currency, amounts.unread_currency, amounts.unit,
        amounts.far_above_list_price, rows.labelled_totals, rows.unlabelled_totals, rows.kinds_of_row,
        rows.other_services, rows.repeated_ids, rows.missed_total,
    ):  # fmt: skip
        yield from sign(table)
