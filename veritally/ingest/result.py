"""What an import did with each row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ledger.posting import Posting
from veritally.core.errors import Note
from veritally.core.money import cents_text, nanos_text
from veritally.ingest.measuring.posting import Measuring
from veritally.ingest.review.grounds import Ground

_SUMMED = (
    "rows",
    "accepted",
    "duplicates",
    "restated",
    "entries",
    "exact_nanos",
    "posted_cents",
    "known_nanos",
    "estimated",
    "estimated_nanos",
    "measured_nanos",
)


@dataclass
class ImportResult:
    """`rows = accepted + duplicates + restated + held + skipped`. The totals are what the import added."""

    rows: int = 0
    accepted: int = 0
    duplicates: int = 0
    restated: int = 0
    skipped_reasons: Counter[str] = field(default_factory=Counter)
    held_reasons: Counter[str] = field(default_factory=Counter)
    entries: int = 0
    exact_nanos: int = 0
    posted_cents: int = 0
    posted_by_provider: Counter[str] = field(default_factory=Counter)
    """The same cents, for one file's table of totals. Combined results have none."""
    known_nanos: int = 0
    """What its duplicates and restated rows had in the books already."""
    estimated: int = 0
    estimated_nanos: int = 0
    """The part of the total that comes from pricing tokens."""
    news: bool = False
    """Whether it stored anything but its own record."""
    days: set[str] = field(default_factory=set)
    """Those that it booked on. A row logged again after midnight is restated on a day that the file may lack."""
    services: list[dict[str, Any]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    source: dict[str, Any] = field(default_factory=dict)
    """The file's name, format, feed and period, and the import's number."""
    grounds: set[Ground] = field(default_factory=set)
    offsets_true_up: bool = False
    measured: bool = False
    """Whether its feed only measures. What it added is then in `measured_nanos`, and the other totals are zero."""
    measured_nanos: int = 0

    @property
    def held(self) -> int:
        return self.held_reasons.total()

    @property
    def skipped(self) -> int:
        return self.skipped_reasons.total()

    @property
    def notes_text(self) -> str:
        return " ".join(note.text for note in self.notes)

    def note(self, code: str, text: str, option: str | None = None, command: str | None = None) -> None:
        self.notes.append(Note(code, text, option, command))

    def add_counts(self, other: "ImportResult") -> None:
        for name in _SUMMED:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.notes += [note for note in other.notes if note not in self.notes]

    def add_totals(self, posting: Posting) -> None:
        if isinstance(posting, Measuring):
            self.measured = True
            self.measured_nanos += posting.exact_nanos
            self.grounds.clear()  # It moves no money. It only steers a run, which has its own approval.
            return
        self.entries += posting.entries
        self.exact_nanos += posting.exact_nanos
        self.posted_cents += posting.posted_cents
        self.posted_by_provider.update(posting.posted_by_provider)
        if posting.late_cents:
            late = cents_text(posting.late_cents, grouped=True)
            self.note("closed_month", f"{late} belongs to a closed month, and is dated {posting.first_open_day}.")
        if cents := posting.offset_cents:
            self.offsets_true_up = True
            moved = cents_text(abs(cents), grouped=True)
            self.note(
                "trued_up",
                f"A true-up had already covered {moved} of this, and is {'lowered' if cents > 0 else 'raised'} by as "
                "much, so that the invoice is expensed once.",
            )

    def counts(self) -> dict[str, Any]:
        if self.rows != self.accepted + self.duplicates + self.restated + self.held + self.skipped:
            raise RuntimeError(f"rows are unaccounted for: {self}")
        return {
            "rows": self.rows,
            "accepted": self.accepted,
            "duplicates": self.duplicates,
            "restated": self.restated,
            "held": self.held,
            "skipped": self.skipped,
            "exact_total": nanos_text(self.exact_nanos),
            "posted_total": cents_text(self.posted_cents),
            "entries": self.entries,
            "already_booked": nanos_text(self.known_nanos),
            "estimated": self.estimated,
            "estimated_total": nanos_text(self.estimated_nanos),
            "held_reasons": dict(self.held_reasons),
            "skipped_reasons": dict(self.skipped_reasons),
            "notes": [note.text for note in self.notes],
        } | ({"measured": True, "measured_total": nanos_text(self.measured_nanos)} if self.measured else {})

    def as_json(self) -> dict[str, Any]:
        details = [{"code": note.code, "option": note.option} for note in self.notes]
        return (
            self.counts()
            | {"note_details": details}
            | self.source
            | ({"services": self.services} if self.services else {})
        )


def combined(results: Sequence[ImportResult]) -> ImportResult:
    if len(results) == 1:
        return results[0]
    return ImportResult(
        measured=any(result.measured for result in results),
        notes=list(dict.fromkeys(note for result in results for note in result.notes)),
        skipped_reasons=sum((result.skipped_reasons for result in results), Counter()),
        held_reasons=sum((result.held_reasons for result in results), Counter()),
        **{name: sum(getattr(result, name) for result in results) for name in _SUMMED},  # type: ignore[arg-type]
    )
