"""Telling a spreadsheet's totals and subtotals from its charges, and checking the one against the other."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import compress, count
from operator import gt
from typing import NamedTuple

from veritally.core.money import NANOS_PER_CENT, NANOS_PER_UNIT
from veritally.formats import numbers
from veritally.formats.runs import Run
from veritally.formats.titles import month_named

_WORD = (
    r"(tota(l[es]?|al)|sum(me|a)?|somme|gesamt(summe|betrag|ergebnis)?"
    r"|ergebnis|razem|celkem|toplam|yhteensä|Σ|合計|合计|总计|합계|итого)"
)
# Every label has one of these in it, once its case is folded.
_STEMS = ("tota", "sum", "somme", "gesamt", "ergebnis", "razem", "celkem", "toplam")
_STEMS_BEYOND_ASCII = ("yhteensä", "σ", "計", "计", "합계", "итого")
_SURE = re.compile(
    r"((grand|sub|sous) ?-?tota(ls?|al)|zwischensumme|小計|小计)\b.{0,200}|.{1,200} sub ?-?total:?", re.I
)
_PLAIN = re.compile(rf"{_WORD}:?( \(?[A-Z$€£]{{1,3}}\)?)?:?", re.I)
# As Excel's subtotals and pivot tables write it, or "Total for openai".
_NAMED = re.compile(rf"(?P<before>.{{1,200}}) \(?{_WORD}\)?:?|{_WORD}:? (?P<after>.{{1,200}})", re.I)
_OF_A_PERIOD = re.compile(r"\b(q[1-4]|20[0-9]{2}|month\w*|week\w*|year\w*)\b", re.I)
_LEVELS_BACK = 1000
_KEPT = 1000

_Sums = dict[str, int]
_ALL, _BOOKED = "", " "


class Total(NamedTuple):
    line: int
    label: str
    nanos: int
    """Its own figure."""
    sum_above: int
    leads: bool = False
    """Whether only the rows below it showed it to be one."""


class Totals:
    """The source adds each charge to `sums` and `rows`, and asks about any row that may be a total."""

    def __init__(self) -> None:
        self.sums = defaultdict[str, int](int)
        """By currency."""
        self.left_out = self.rows = 0
        self.doubtful: list[Total] = []
        """Rows that read as charges and look like totals, but are not sure to be."""
        self.missed: list[Total] = []
        """Stated totals that the rows do not come to. Both lists are whole after `finish`."""
        self.stated: list[Total] = []
        self._marks: list[tuple[_Sums, int]] = [({}, 0)]
        """The sums and the number of rows at each totals row."""
        self._names: set[str] = set()
        self._open: list[tuple[Total, list[int] | None, _Sums, int]] = []
        """What may yet be the total of the rows below it: its figures, unless it was booked, and the sums then."""

    def add_plain(self, currencies: Sequence[str], amounts: Sequence[int]) -> None:
        """Charges that cannot be totals."""
        for currency in dict.fromkeys(currencies):
            self.sums[currency] += sum(compress(amounts, map(currency.__eq__, currencies)))
        self.rows += len(amounts)

    def is_total(self, line: int, cells: Sequence[str], above: Sequence[str], nanos: int) -> bool | None:
        """For a row that reads as a charge. None if it cannot be told: an agent may be called Total."""
        emptier = _is_emptier(cells, above, bool(label := label_in(cells)))
        if label and (label in self._names or label in map(str.strip, above)):  # It is a name, like its neighbours.
            return False
        adds_up = self._closes_a_run(nanos, NANOS_PER_CENT, least_rows=1 if label else 2)
        if label and adds_up and (emptier or _is_of_the_rows(label, above)):
            self.stated[-_KEPT:] = [*self.stated[-_KEPT:], Total(line, label, nanos, nanos)]
            self._mark()
            return True
        run, rows = self._now()[_BOOKED] - self._marks[-1][0].get(_BOOKED, 0), self.rows - self._marks[-1][1]
        total = Total(line, label or "", nanos, run)
        if label is None:
            doubtful = adds_up and emptier
        else:
            doubtful = adds_up or bool((above or _SURE.fullmatch(label)) and _looks_like_one(total, emptier, rows))
        if doubtful:
            self.doubtful += [total] * (len(self.doubtful) < _KEPT)
            self._mark()
            return None
        if label and len(self._open) < _KEPT:
            self._names.add(label)
            self._open.append((total, None, self._now(), self.rows))
        return False

    def is_stated_total(self, line: int, cells: Sequence[str], costs: Iterable[str]) -> bool:
        """For a row that cannot be read. `costs` are those of its cells that may hold the total of the costs."""
        label = label_in(cells)
        figures = [nanos for cell in costs for nanos in _figures(cell)]
        if label is None and not all(map(_may_be_beside_a_total, cells)):
            return False
        adds_up = any(self._closes_a_run(nanos, self._slack(nanos) if label else NANOS_PER_CENT) for nanos in figures)
        if label and figures:
            total = Total(line, label, figures[0], self._now()[_ALL])
            self.stated[-_KEPT:] = [*self.stated[-_KEPT:], total]
            if not adds_up and len(self._open) < _KEPT:
                self._open.append((total, figures, self._now(), self.rows))
        if label or adds_up:
            self._mark()
        return bool(label or adds_up)

    def finish(self) -> None:
        """Some sheets put a total above its rows."""
        end = (self._now(), self.rows)
        for place, (total, figures, then, rows) in enumerate(self._open):
            if figures is None:
                later = [(sums, count) for _, _, sums, count in self._open[place + 1 : place + 2]]
                runs = [
                    sums[_BOOKED] - then[_BOOKED] - total.nanos for sums, count in (*later, end) if count > rows + 2
                ]
                self.doubtful += [total._replace(leads=True)] * any(
                    abs(run - total.nanos) < NANOS_PER_CENT for run in runs
                )
                continue
            runs = [run for sums, count in (*self._marks, end) if count > rows for run in _runs(then, sums)]
            if not any(abs(run - nanos) < self._slack(nanos) for run in runs for nanos in figures):
                self.missed.append(total._replace(sum_above=total.sum_above or end[0][_ALL]))
        self.doubtful.sort()

    def _now(self) -> _Sums:
        booked = sum(self.sums.values())
        return self.sums | {_BOOKED: booked, _ALL: booked + self.left_out}

    def _mark(self) -> None:
        self._marks[1:] = [*self._marks[1:][-_LEVELS_BACK:], (self._now(), self.rows)]

    def _slack(self, nanos: int) -> int:
        """How far rounding, of each row as it was saved or of the total itself, can explain a difference."""
        whole = NANOS_PER_UNIT // 2 * (nanos % NANOS_PER_UNIT == 0)
        return NANOS_PER_CENT + min(max(whole, self.rows * NANOS_PER_CENT // 2), abs(nanos) // 200)

    def _closes_a_run(self, nanos: int, slack: int, least_rows: int = 1) -> bool:
        """Whether it is the sum of the charges since the start or since an earlier total, in one currency or all."""
        now = self._now()
        runs = (run for then, rows in self._marks if self.rows - rows >= least_rows for run in _runs(then, now))
        return any(abs(nanos - run) < slack and abs(run) >= NANOS_PER_CENT for run in runs)


def _runs(then: _Sums, now: _Sums) -> list[int]:
    return [nanos - then.get(key, 0) for key, nanos in now.items()]


def may_be_total(cells: Sequence[str], above: Sequence[str]) -> bool:
    """A quick test. Where it fails, `is_total` says no."""
    return _has_label(cells) or (not all(map(str.strip, cells)) and _is_emptier(cells, above, False))


def may_have_total(run: Run, above: Sequence[str]) -> bool:
    """The same for any row of a run."""
    emptied = set[int]()
    for index, cells in enumerate(run.columns):
        if _has_label(values := set(cells)):
            return True
        if not all(map(str.strip, values)):
            filled = list(map(bool, map(str.strip, ("".join(above[index : index + 1]), *cells))))
            emptied.update(compress(count(), map(gt, filled, filled[1:])))
    return any(_is_emptier(run.rows[row], run.rows[row - 1] if row else above, False) for row in emptied)


def _has_label(cells: Collection[str]) -> bool:
    return _has_stem("".join(cells)) and label_in(filter(_has_stem, cells)) is not None


def _has_stem(text: str) -> bool:
    folded = text.casefold()
    return any(map(folded.__contains__, _STEMS if text.isascii() else _STEMS + _STEMS_BEYOND_ASCII))


def label_in(cells: Iterable[str]) -> str | None:
    """The cell that calls its row a total."""
    texts = (cell.strip() for cell in cells if len(cell) < 220)
    return next(
        (text for text in texts if _SURE.fullmatch(text) or _PLAIN.fullmatch(text) or _NAMED.fullmatch(text)), None
    )


def _subject(label: str) -> str | None:
    """What it is the total of, if it says."""
    named = None if _SURE.fullmatch(label) or _PLAIN.fullmatch(label) else _NAMED.fullmatch(label)
    return named and (named["before"] or named["after"]).removeprefix("for ")


def _is_of_a_period(subject: str) -> bool:
    return bool(_OF_A_PERIOD.search(subject) or any(map(month_named, subject.split())))


def _is_of_the_rows(label: str, above: Sequence[str]) -> bool:
    """A department may be called Total Rewards, and a comment may say "total for 2 seats"."""
    subject = _subject(label)
    return not subject or _is_of_a_period(subject) or subject.lower() in (cell.strip().lower() for cell in above)


def _looks_like_one(total: Total, emptier: bool, rows_above: int) -> bool:
    if _SURE.fullmatch(total.label):
        return True
    own, above = abs(total.nanos), abs(total.sum_above)
    if (subject := _subject(total.label)) is None:
        return emptier or (2 * own >= above and rows_above > 1)
    if _is_of_a_period(subject):
        return emptier or 2 * own >= above
    # A vendor may be called Total Energies, and a comment may begin with the word.
    near = above <= 2 * own <= 4 * above if rows_above > 1 else 10 * abs(own - above) <= above
    return near or (emptier and 2 * own >= above)


def _is_emptier(cells: Sequence[str], above: Sequence[str], labelled: bool) -> bool:
    """Whether it leaves empty most of the names that the charge above it has."""
    under_names = [cell for cell, other in zip(cells, above, strict=False) if other.strip()[:1].isalpha()]
    return bool(under_names) and 2 * sum(not cell.strip() for cell in under_names) + labelled > len(under_names)


def _figures(cell: str) -> list[int]:
    values = numbers.readings(cell.strip())[0].values()
    return [int(value * NANOS_PER_UNIT) for value in values if abs(value) < 10**12]


def _may_be_beside_a_total(cell: str) -> bool:
    return not (text := cell.strip()) or numbers.is_figure(text) or bool(numbers.currency_named(text))
