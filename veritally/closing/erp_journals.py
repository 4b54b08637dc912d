"""A batch's summary journals, and how they are cut into files that an ERP can take."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from veritally.core.codings import account_of
from veritally.core.money import cents_from_text, cents_text

MAX_SHOWN_LINES = 100


@dataclass(frozen=True)
class Line:
    account: str
    """Our coding."""
    erp_code: str
    erp_name: str
    amount: str
    """A debit is positive."""
    provider: str = ""
    vendor: str = ""
    """What the ERP calls the provider, if we were told."""
    segments: dict[str, dict[str, str]] = field(default_factory=dict)
    """By segment, the `name` and the `id` that the ERP knows the line's value by. It may be the default value."""

    @property
    def cents(self) -> int:
        return cents_from_text(self.amount)

    @property
    def debit(self) -> int | None:
        return self.cents if self.cents > 0 else None

    @property
    def credit(self) -> int | None:
        return -self.cents if self.cents < 0 else None

    @property
    def details(self) -> list[str]:
        return [*(value["name"] for value in self.segments.values()), *filter(None, [self.vendor or self.provider])]


@dataclass(frozen=True)
class Journal:
    """The net movement of each coding and provider from one posting month's entries within fixed ranges of seq."""

    month: str
    date: str
    ranges: dict[str, list[int]]
    """For each spend chain, the first and the last seq."""
    lines: list[Line]
    left_over: dict[str, int] = field(default_factory=dict)
    """In a currency without decimals, the cents by which each coding's movement exceeds its lines."""

    @property
    def total(self) -> int:
        return sum(line.debit or 0 for line in self.lines)

    def number(self, batch: int) -> str:
        return f"VT-{self.month}-{batch:02}"

    @property
    def is_long(self) -> bool:
        return len(self.lines) > MAX_SHOWN_LINES

    @property
    def shown_lines(self) -> list[Line]:
        """A long journal is shown as each account's debits and its credits."""
        if not self.is_long:
            return self.lines
        sums = Counter[tuple[str, str, str, bool]]()
        for line in self.lines:
            sums[account_of(line.account), line.erp_code, line.erp_name, line.cents > 0] += line.cents
        return [Line(account, code, name, cents_text(cents)) for (account, code, name, _), cents in sums.items()]


class Part(NamedTuple):
    """What the ERP takes as one journal: the whole of ours, or a part that balances by itself."""

    number: str
    date: str
    lines: list[Line]


def in_files(journals: Iterable[Journal], batch: int, max_lines: int) -> list[list[Part]]:
    """A journal is cut only if no file can hold it, so its parts are the same whatever is downloaded with it."""
    files, room = list[list[Part]](), 0
    for journal in journals:
        whole = len(journal.lines) <= max_lines
        for place, lines in enumerate([journal.lines] if whole else _cut(journal.lines, max_lines), 1):
            if len(lines) > room:
                files.append([])
                room = max_lines
            files[-1].append(Part(journal.number(batch) + ("" if whole else f"-{place}"), journal.date, lines))
            room -= len(lines)
    return files


def _cut(lines: list[Line], max_lines: int) -> Iterator[list[Line]]:
    """Debits are paired off with credits, provider by provider. A line may be shared out, so none is invented."""
    left = [abs(line.cents) for line in lines]
    order = sorted(range(len(lines)), key=lambda at: lines[at].provider)
    debits, credits = deque(at for at in order if lines[at].debit), deque(at for at in order if lines[at].credit)
    while debits:
        part = Counter[int]()
        while debits and len(part) + (debits[0] not in part) + (credits[0] not in part) <= max_lines:
            cents = min(left[debits[0]], left[credits[0]])
            for side, sign in ((debits, 1), (credits, -1)):
                part[side[0]] += sign * cents
                left[side[0]] -= cents
                if not left[side[0]]:
                    side.popleft()
        yield [replace(lines[at], amount=cents_text(cents)) for at, cents in sorted(part.items())]
