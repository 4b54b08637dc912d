"""The totals that a budget sheet states. Each must agree with the figures that we read, to the cent."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from veritally.analysis.fiscal import months_into_year
from veritally.core.errors import InvalidInput
from veritally.core.money import NANOS_PER_CENT, rounded_text
from veritally.formats.readers.lists import Row

_LEVELS_BACK = 200
_YEAR = re.compile(r"(?:fy ?'?(?:20)?|20)([0-9]{2})(?:[-/–](?:20)?[0-9]{2})?\b")
_PART = re.compile(r"(q|qtr|quarter|h) ?([1-4])")
_WORDS = re.compile(r"\b(totals?|sum|grand|full|year|annual|fy|fiscal|budget|plan)\b|[\W_]")


class Figured(NamedTuple):
    row: Row
    nanos: dict[int, int]
    """By column, without the empty cells."""
    apart: bool
    """It is a total or, with no figures, a heading."""


def total_columns(header: Sequence[str], months: Mapping[str, str], fiscal_start: int) -> dict[int, list[list[int]]]:
    """For each column of a quarter, a half or a year, the sets of month columns that it may be the sum of."""
    columns, found = {header.index(title): month for month, title in months.items()}, {}
    years = {int(month[2:4]) + more for month in months for more in (0, fiscal_start > 1)}
    for place, title in enumerate(header):
        text, before = title.lower(), [at for at in columns if at < place]
        part, year = _PART.search(text), _YEAR.search(text)
        is_total = any(map(str.isalnum, text)) and not _WORDS.sub("", _PART.sub("", _YEAR.sub("", text)))
        if not (columns and is_total) or place in columns or (year and int(year[1]) not in years):
            continue
        if part:
            size, number = 6 if part[1] == "h" else 3, int(part[2]) - 1
            by_number = [
                [at for at, month in columns.items() if months_into_year(month, start) // size == number]
                for start in (fiscal_start, 1)
            ]
            found[place] = [*by_number, *(each[at : at + size] for each in by_number for at in range(0, 60, size))]
        else:
            found[place] = [list(columns), before[-12:], *(list(columns)[at : at + 12] for at in range(0, 60, 12))]
        found[place] = [found[place][0], *filter(None, found[place][1:])]
    return found


def check_total_columns(lines: Sequence[Figured], totals: Mapping[int, list[list[int]]], header: Sequence[str]) -> None:
    for row, nanos, _ in lines:
        for place in sorted(totals.keys() & nanos.keys()):
            sums = [sum(nanos.get(at, 0) for at in columns) for columns in totals[place]]
            if not any(_agree(nanos[place], each) for each in sums):
                raise _missed(row, header[place], nanos[place], "its months", sums[0])


def check_total_rows(rows: Sequence[Figured], header: Sequence[str]) -> None:
    """A total is of all the lines, of those since an earlier total or heading, or of those just below it."""
    running, marks, totals = Counter[int](), [Counter[int]()], []
    for each in rows:
        if each.apart:
            marks.append(running.copy())
            totals.append(each)
        else:
            running.update(each.nanos)
    marks.append(running)
    for place, (row, stated, _) in enumerate(totals, 1):
        spans = [(0, -1), (0, place), *((at, place) for at in range(max(0, place - _LEVELS_BACK), place))]
        if marks[place] == marks[place - 1] or marks[place] != running:
            spans.append((place, place + 1))
        sums = [{at: marks[last][at] - marks[first][at] for at in stated} for first, last in spans]
        misses = [[at for at in stated if not _agree(stated[at], each[at])] for each in sums]
        if all(misses):
            nearest = min(sums, key=lambda each: sum(abs(stated[at] - each[at]) for at in stated))
            at = misses[sums.index(nearest)][0]
            raise _missed(row, header[at], stated[at], "the lines", nearest[at])


def _agree(stated: int, summed: int) -> bool:
    return abs(stated - summed) < NANOS_PER_CENT


def _missed(row: Row, title: str, stated: int, what: str, summed: int) -> InvalidInput:
    return row.refusal(
        f"read as a total, it says {rounded_text(stated)}, but {what} add up to {rounded_text(summed)}", title
    )
