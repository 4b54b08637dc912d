"""A sheet of a workbook that would be left out."""

import re
from collections.abc import Iterator

from veritally.core.money import NANOS_PER_CENT
from veritally.core.text import quoted
from veritally.formats import titles
from veritally.formats.mapping import cost_titles
from veritally.formats.numbers import plainest_nanos
from veritally.formats.readers.source import Source
from veritally.ingest.files.doubts.table import Table
from veritally.ingest.files.memory import header_mark
from veritally.ingest.files.options import EVERY_SHEET, Parameter
from veritally.ingest.files.questions import Answer, Question

_OF_NO_SPEND = re.compile(r"budget|forecast|\bplan|price|\brates?\b", re.IGNORECASE)


def which_sheet(table: Table) -> Iterator[Question]:
    source, given = table.source, table.given
    others = {name: other for name, other in source.sheets.items() if name != source.sheet}
    if not others or given.sheet:
        return
    rivals = [name for name, other in others.items() if other.known or not source.known]
    if not (rivals or given.mapping or table.kept.get("other_sheets") == sorted(others)):
        rivals = [name for name, other in others.items() if _has_other_charges(source, other)]
    if not rivals:
        text = f"Only the sheet {quoted(source.sheet or '')} is read, not {', '.join(map(quoted, others))}."
        source.findings.note("sheets_left_out", text, "sheet")
        return
    sheets = {name: sheet for name, sheet in source.sheets.items() if name in (source.sheet, *rivals)}
    alike = len({header_mark(sheet.header) for sheet in sheets.values()}) == 1
    every = Answer("All of them", [("sheet", EVERY_SHEET), *_mapping(source)])
    answers = [every] * (alike or all(sheet.known for sheet in sheets.values()))
    answers += [Answer(f"The sheet {quoted(name)}", [("sheet", name), *_mapping(its)]) for name, its in sheets.items()]
    listed = ", ".join(map(quoted, sheets))
    yield Question("sheet", f"The sheets {listed} each hold a table. Which is to be booked?", answers)


def has_charges(sheet: Source, first: Source) -> bool:
    """For a sheet that is not known, when all were asked for: it is then refused, and not passed over."""
    return header_mark(sheet.header) == header_mark(first.header) or bool(_mapping(sheet))


def _mapping(sheet: Source) -> list[Parameter]:
    """The likely one, for a sheet that needs one and has a date and a cost."""
    suggested = titles.suggested_fields(sheet.titles)
    usable = "cost" in suggested and suggested.keys() & {"date", "month"}
    return [("map", f"{field}={title}") for field, title in suggested.items() if usable and not sheet.known]


def _has_other_charges(source: Source, other: Source) -> bool:
    """A summary of the same rows has their total as its last figure, or as its sum."""
    if not _mapping(other) or _OF_NO_SPEND.search(other.sheet or ""):
        return False
    own, theirs = _plain_costs(source), _plain_costs(other)
    totals = {*own[-1:], sum(own), sum(own[:-1])} - {0}
    return all(abs(one - two) >= NANOS_PER_CENT for one in totals for two in (*theirs[-1:], sum(theirs)))


def _plain_costs(sheet: Source) -> list[int]:
    title = next(iter(cost_titles(sheet.titles) or filter(titles.may_be_the_charge, sheet.titles)), None)
    return [nanos for (cell,) in (sheet.columns([title]) if title else ()) if (nanos := plainest_nanos(cell))]
