"""Joining the files in which a cloud delivers one bill. Two exports of the same bill are not its parts."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from veritally.core.days import months_between
from veritally.core.text import counted, quoted
from veritally.formats.charges import Charge, Service, Skipped
from veritally.formats.columns import Cells, column_key
from veritally.ingest.files.questions import Answer, FileTotal, Question, asking
from veritally.ingest.files.reading import ReadFile
from veritally.ingest.staging import Staged

_LINES_KEPT = 200_000
_NUMBER = re.compile(r"[-+]?[0-9.,]+(?:[eE][-+]?[0-9]+)?")
_NAMED_AS_A_PART = re.compile(r"(?<![a-z])(part|chunk|shard)[-_ ]?[0-9]|[-_]0{3,}[0-9]{1,3}\.", re.IGNORECASE)


@dataclass
class Lines:
    """Enough of a file's booked lines to tell whether another has the same."""

    by_day: defaultdict[str, set[int]] = field(default_factory=partial(defaultdict, set))
    """What each line is for, without its figures."""
    whole: set[int] = field(default_factory=set)

    def add(self, charge: Charge, cells: Cells) -> None:
        if len(self.whole) < _LINES_KEPT:
            line = hash((charge.identity, *(cell for cell in cells if not _NUMBER.fullmatch(cell))))
            self.by_day[charge.day].add(line)
            self.whole.add(hash((line, charge.nanos)))

    def update(self, other: "Lines") -> None:
        for day, lines in other.by_day.items() if len(self.whole) < 5 * _LINES_KEPT else ():
            self.by_day[day] |= lines
        self.whole |= other.whole if len(self.whole) < 5 * _LINES_KEPT else set()


@dataclass
class Bill:
    file: ReadFile
    lines: Lines
    parts: dict[str, str] = field(init=False)
    """The name of each, by its SHA-256."""

    def __post_init__(self) -> None:
        self.parts = {self.file.sha256: self.file.name}

    def takes(self, file: ReadFile, lines: Lines) -> bool:
        """Join the file to the bill, if it is another part of it."""
        own = self.file
        if file.sha256 in self.parts:
            own.findings.note("same_file", f"{quoted(file.name)} is the same file as another part, and counts once.")
            return True
        if _kind(file) != _kind(own) or _months(file).isdisjoint(_months(own)):
            return False
        if not self._is_part(file, lines):
            return False
        own.staged.take(_rows(file.staged))
        self.lines.update(lines)
        self.parts[file.sha256] = file.name
        own.sha256 = hashlib.sha256("".join(sorted(self.parts)).encode()).hexdigest()
        own.name = f"{next(iter(self.parts.values()))} and {counted(len(self.parts) - 1, 'more part')}"
        own.used |= file.used
        for note in file.findings.notes:
            own.findings.note(note.code, note.text, note.option)
        for key, service in file.findings.services.items():
            own.findings.services.setdefault(key, Service(service.currency)).add(service)
        return True

    def _is_part(self, file: ReadFile, lines: Lines) -> bool:
        if chosen := file.given.parts or self.file.given.parts:
            return chosen == "together"
        pairs = [(own, lines.by_day[day]) for day, own in self.lines.by_day.items() if day in lines.by_day]
        shared, fewest = sum(len(one & other) for one, other in pairs), sum(min(map(len, pair)) for pair in pairs)
        named = all(_NAMED_AS_A_PART.search(name) for name in (*self.parts.values(), file.name))
        if not shared or (named and (2 * shared < fewest or self.lines.whole.isdisjoint(lines.whole))):
            return True
        # Another account's bill has the same lines too, but hardly ever with one amount the same.
        if 2 * shared >= fewest and not self.lines.whole.isdisjoint(lines.whole):
            return False
        answers = [
            Answer("Parts of one bill: add them up", [("parts", "together")]),
            Answer("Two exports: count shared lines once", [("parts", "apart")]),
        ]
        text = f"It shares {counted(shared, 'line')} with {quoted(self.file.name)}. Are they parts of one bill?"
        both = (self.file.staged, file.staged)
        if refusal := asking(Question("parts", text, answers), lambda answer: _total(both, answer is answers[0])):
            raise refusal
        return True


def note_a_lone_part(bill: Bill) -> None:
    if len(bill.parts) == 1 and _NAMED_AS_A_PART.search(bill.file.name):
        text = (
            "By its name it is one part of a bill. Import all the parts together, or lines that they share count once."
        )
        bill.file.findings.note("one_part", text)


def _kind(file: ReadFile) -> tuple[object, ...]:
    return file.format, file.feed, frozenset(map(column_key, file.header))


def _months(file: ReadFile) -> set[str]:
    period = file.staged.period
    return set(months_between(period[0][:7], period[1][:7])) if period else set()


def _rows(staged: Staged) -> Iterator[Charge | Skipped]:
    yield from (Skipped(reason, rows=rows) for reason, rows in staged.skipped.items())
    yield from (Skipped("", day, rows=0) for day in staged.period or ())
    yield from (charge for day in staged.days for batch in staged.batches(day) for charge in batch)


def _total(both: tuple[Staged, Staged], summing: bool) -> FileTotal:
    nanos = Counter[str]()
    for day in {*both[0].days, *both[1].days}:
        lines = defaultdict[tuple[str | None, str], list[int]](list)
        for charge in (charge for staged in both for batch in staged.batches(day) for charge in batch):
            lines[charge.identity, charge.currency].append(charge.nanos or 0)
        for (_, currency), amounts in lines.items():
            nanos[currency] += sum(amounts) if summing else max(amounts)
    return FileTotal(dict(nanos))
