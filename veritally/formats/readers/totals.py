"""Telling a spreadsheet's totals and subtotals from its charges."""

import re
from collections.abc import Sequence
from decimal import Decimal

from veritally.core.money import NANOS_PER_CENT, NANOS_PER_UNIT, rounded_text
from veritally.core.text import quoted
from veritally.formats import numbers
from veritally.formats.charges import Findings
from veritally.formats.columns import CellError

_WORD = r"(?P<sure>grand |sub ?-?)?(totals?|sum|summe|gesamt):?( \(?[A-Z$€£]{1,3}\)?)?"
_LABEL = re.compile(_WORD, re.IGNORECASE)
# As Excel's subtotals and pivot tables write it, or "Total for openai".
_NAMED_LABEL = re.compile(r".{1,200} (sub ?-?)?total|(sub ?-?)?total (for )?.{1,200}", re.IGNORECASE)
_FIGURE = re.compile(r"[-+($€£ ]*[0-9][0-9.,\s]*(E.\d+)?[) €]*")
_LEVELS_BACK = 1000


class Totals:
    def __init__(self, findings: Findings) -> None:
        self.nanos = 0
        """The sum of the charges so far."""
        self._findings = findings
        self._marks: list[int] = []
        """That sum at each totals row."""

    def sums_others(self, line: int, cells: Sequence[str], nanos: int) -> bool:
        """Whether a row that reads as a charge is labelled as a total, and is one. An agent may be called Total."""
        label = next((cell.strip() for cell in cells if _is_label(cell.strip())), None)
        if label is None:
            return False
        if self._closes_a_run(nanos):
            return True
        if plain := _LABEL.fullmatch(label):
            cause = f"{quoted(label)} is not the sum of the rows above it"
            if plain["sure"]:
                raise CellError("", f"{cause}. Correct the row or remove it").refusal(line)
            self._findings.note("total_booked", f"Line {line}: {cause}, so it is booked as a charge.")
        return False

    def is_bare_total(self, line: int, filled: Sequence[str]) -> bool:
        """Whether a row that cannot be read is just figures, labelled Total or with the sum among them."""
        labels = [cell for cell in filled if not _FIGURE.fullmatch(cell)]
        if labels and not (len(labels) == 1 and _is_label(labels[0])):
            return False
        figures = [value for cell in filled for value in numbers.readings(cell)[0].values() if abs(value) < 10**12]
        if any(self._closes_a_run(value * NANOS_PER_UNIT) for value in figures):
            return True
        if not (labels and _LABEL.fullmatch(labels[0])):
            return False
        if figures and self.nanos:
            above = rounded_text(self.nanos)
            self._findings.note(
                "total_differs", f"Line {line}: this total is not the sum of the rows above it, which is {above}."
            )
        self._marks.append(self.nanos)
        return True

    def _closes_a_run(self, nanos: int | Decimal) -> bool:
        """Whether it is the sum of the charges since the start, or since an earlier totals row."""
        runs = (self.nanos - mark for mark in (0, *self._marks[-_LEVELS_BACK:]))
        if found := any(abs(Decimal(nanos) - run) < NANOS_PER_CENT <= abs(run) for run in runs):
            self._marks.append(self.nanos)
        return found


def _is_label(text: str) -> bool:
    return bool(_LABEL.fullmatch(text) or _NAMED_LABEL.fullmatch(text))
