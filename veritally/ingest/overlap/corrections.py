"""Telling a corrected copy of an earlier file from a fix to a few of its days, or a later export that shares some."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from veritally.core.money import cents_text, round_to_cents
from veritally.formats.charges import Charge
from veritally.ingest.booking.reversal import remaining_nanos
from veritally.ingest.files.reading import ReadFile
from veritally.ingest.held.queue import as_charge
from veritally.ingest.history import active_imports, open_held_rows, with_its_retries
from veritally.ingest.models import Import
from veritally.ingest.overlap.choices import Choice
from veritally.ingest.overlap.periods import PERIODS, days_of
from veritally.ingest.tables import Tables, tables_written
from veritally.ingest.undoable import obstacle_to_undoing
from veritally.pricing.valuing import NoPrice, NoRate, Valuer
from veritally.tenants.models import Tenant

_MOST_COMPARED = 3
_LONGEST_FIX_DAYS = 2


def cited(tenant: Tenant, record: Import) -> dict[str, Any]:
    """An import, with what it has in the books."""
    total = round_to_cents(remaining_nanos(tenant, record).total())
    return {"import": record.seq, "name": record.name, "total": cents_text(total)}


def likely_corrected(tenant: Tenant, file: ReadFile) -> dict[str, Any]:
    """`corrects`, naming the import to offer as the one that this file corrects. Empty if there is none."""
    for record in _candidates(tenant, file):
        if remaining_nanos(tenant, record) or open_held_rows(tenant).filter(decision=record.decision).exists():
            return {"corrects": cited(tenant, record)}
    return {}


def evidently_corrected(tenant: Tenant, file: ReadFile) -> Import | None:
    """The import that this file is a corrected copy of, where neither has ids and that one can go whole."""
    for record in _candidates(tenant, file)[:_MOST_COMPARED] if file.staged.unidentified_days else ():
        alike = _has_layout_of(file, record) and days_of(record.counts.get(PERIODS, ())) <= file.staged.spoken_for
        can_go = alike and not obstacle_to_undoing(tenant, record, with_retries=True)
        if can_go and _compared(tenant, file, record).is_correction():
            return record
    return None


def _candidates(tenant: Tenant, file: ReadFile) -> list[Import]:
    """The feed's files of the same months, the likeliest first."""
    days = set(file.staged.days)
    months = {day[:7] for day in file.staged.spoken_for}
    earlier = active_imports(tenant).filter(feed=file.feed, kind=Import.Kind.FILE).exclude(overlap=Choice.CHECK)

    def likeness(record: Import) -> tuple[bool, bool, float, int]:
        shared = len(days.intersection(record.covered_days))
        return shared > 0, _has_layout_of(file, record), shared / len(days.union(record.covered_days)), record.seq

    near = [record for record in earlier if any(day[:7] in months for day in record.covered_days)]
    return sorted(near, key=likeness, reverse=True)


def _has_layout_of(file: ReadFile, record: Import) -> bool:
    def titles(source: dict[str, Any]) -> set[str]:
        return {title.casefold() for title in source.get("columns", ()) if title}

    return record.format == file.format.name and titles(record.counts) == titles(file.description)


class _Row(NamedTuple):
    day: str
    provider: str
    worth: Hashable
    has_id: bool


@dataclass
class _Comparison:
    """An earlier import's rows, and a file's. A row is found again if its day has a row of the same amount."""

    old_days: set[str] = field(default_factory=set)
    new_days: set[str] = field(default_factory=set)
    new_providers: set[str] = field(default_factory=set)
    has_ids: bool = False
    found: Counter[Hashable] = field(default_factory=Counter)
    missing: list[_Row] = field(default_factory=list)
    added: Counter[Hashable] = field(default_factory=Counter)

    def add_day(self, old: list[_Row], new: list[_Row]) -> None:
        self.old_days.update(row.day for row in old[:1])
        self.new_days.update(row.day for row in new[:1])
        self.new_providers.update(row.provider for row in new)
        self.has_ids |= any(row.has_id for row in (*old, *new))
        unmatched = Counter(row.worth for row in new)
        for row in old:
            if unmatched[row.worth]:
                unmatched[row.worth] -= 1
                self.found[row.worth] += 1
            else:
                self.missing.append(row)
        self.added.update(+unmatched)

    def is_correction(self) -> bool:
        shared = self.old_days & self.new_days
        if self.has_ids or not shared:
            return False
        # An amount that recurs proves no move: a rolling export of a flat fee loses one and gains one every day.
        times = Counter(row.worth for row in self.missing) + self.found
        moved = {worth for worth, count in times.items() if count == 1 == self.added[worth] and not self.found[worth]}
        # These go only if the import goes whole.
        lost = [row for row in self.missing if row.worth not in moved and row.day not in self.new_days]
        if shared == self.old_days:
            return True
        most_rows = 2 * (self.found.total() + len(moved)) > times.total()
        if not lost:
            return most_rows or 2 * len(shared) > len(self.old_days)
        if self._is_another_selection(lost):
            return False
        if len(self.new_days) <= _LONGEST_FIX_DAYS:  # Only if leaving rows out is all that it does.
            return most_rows and len(self.missing) == len(lost) and not self.added
        ends_kept = min(self.new_days) <= min(self.old_days) and max(self.new_days) >= max(self.old_days)
        as_long = ends_kept or len(self.new_days) >= len(self.old_days)
        return most_rows or (as_long and 2 * len(shared) > len(self.old_days))

    def _is_another_selection(self, lost: list[_Row]) -> bool:
        """Whether the file is for other months, a shifted or shorter run of days, or fewer providers."""
        first, last, days = min(self.new_days), max(self.new_days), {row.day for row in lost}
        before, after = {day for day in days if day < first}, {day for day in days if day > last}
        return bool(
            {day[:7] for day in days} - {day[:7] for day in self.new_days}
            or (before and last > max(self.old_days))
            or (after and first < min(self.old_days))
            or len(before | after) > 1
            or sum(row.provider not in self.new_providers for row in lost) > 1
        )


def _compared(tenant: Tenant, file: ReadFile, record: Import) -> _Comparison:
    comparison, valuer, held = _Comparison(), Valuer(tenant), defaultdict(list)

    def as_row(charge: Charge) -> _Row:
        if charge.nanos is None or charge.currency != tenant.currency:
            with suppress(NoPrice, NoRate):
                charge = valuer.value(charge)
        worth = (charge.input_tokens, charge.output_tokens) if charge.nanos is None else charge.nanos
        return _Row(charge.day, charge.provider, worth, charge.identity is not None)

    own = with_its_retries(tenant, record)
    for row in open_held_rows(tenant).filter(decision__in=own).iterator():
        held[str(row.day)].append(as_row(as_charge(row)))
    for day in sorted({*record.covered_days, *file.staged.days}):
        new = (as_row(charge) for batch in file.staged.batches(day) for charge in batch if charge.nanos != 0)
        comparison.add_day([*_booked(tenant, own, day, tables_written(record)), *held[day]], list(new))
    return comparison


def _booked(tenant: Tenant, decisions: list[int], day: str, tables: Tables) -> Iterator[_Row]:
    rows = tables.usage.of(tenant).filter(day=day, decision__in=decisions, original=None).exclude(nanos=0)
    providers = dict(tables.positions.of(tenant).filter(seq__in=rows.values("position")).values_list("seq", "provider"))
    for position, nanos, identity in rows.values_list("position", "nanos", "identity").iterator():
        yield _Row(day, providers[position], nanos, identity is not None)
