"""Parsed charges, sorted by day and waiting outside the database until the tenant lock is taken."""

import marshal
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from datetime import date, timedelta
from functools import reduce
from itertools import compress, groupby, islice
from math import gcd
from operator import iadd
from os import SEEK_END
from tempfile import SpooledTemporaryFile
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from django.conf import settings

from veritally.core.batches import batched
from veritally.core.money import NANOS_PER_CENT
from veritally.formats.bucket_parts import in_parts
from veritally.formats.charges import CORRECTION, SPAN, THROUGH, Charge, ChargeColumns, Read, Skipped

if TYPE_CHECKING:
    from veritally.ingest.loading.load import Load

Extent = tuple[int, int]
"""Where some charges of one day lie in the file."""

_Waiting = defaultdict[str, list[Charge | ChargeColumns]]
"""By day, in the order given."""

_CHARGES_IN_MEMORY = 25_000
_CHARGES_PER_BATCH = 5_000
_DAYS_PER_RUN = 10


class Staged:
    """Memory stays flat: past a few thousand rows, charges go to an unnamed file in the data folder."""

    def __init__(self, *, summing: bool = True) -> None:
        """Without `summing`, rows that share a bucket are successive versions of it, not parts."""
        self.rows = 0
        self.skipped: Counter[str] = Counter()
        self.covered: set[tuple[str, str]] = set()
        """Each day and provider that has spend."""
        self.periods: set[tuple[str, str, str]] = set()
        """The first day, last day and provider of each total for several days. It covers them all."""
        self.withheld: set[str | None] = set()
        """The identities of buckets to leave out of the batches."""
        self.booked: Callable[[set[str]], Container[str]] = lambda identities: ()
        """Which of these identities the feed holds."""
        self.unidentified_days: set[str] = set()
        """The days with spend that has no identity."""
        self.bucket_days: set[str] = set()
        self.bucket_times: tuple[str, str] | None = None
        """The first and last instant of its buckets. For whole days, they are before and after any instant."""
        self.stated: Counter[str] = Counter()
        """The nanos that the source itself gives, by currency."""
        self.by_provider = defaultdict[tuple[str, str | None], list[int]](lambda: [0, 0])
        """The rows and their nanos, by provider and currency. Rows without a cost have no currency."""
        self.step = NANOS_PER_CENT
        """The power of ten, a cent at most, that all those amounts are multiples of."""
        self.has_unpriced = self.has_spans = False
        self.summing, self._idle_days = summing, set[str]()
        self._file = SpooledTemporaryFile(max_size=1 << 22, dir=str(settings.DATA_FOLDER))  # noqa: SIM115
        self._extents: defaultdict[str, list[Extent]] = defaultdict(list)
        self.on_calls: Callable[[Extent, int], None] | None = None
        """It is told of each extent that has any, and how many."""
        self.load: Load | None = None
        """What has prepared its calls, if there are many."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._file.close()

    @property
    def closed(self) -> bool:
        return self._file.closed

    def take(self, rows: Iterable[Read]) -> None:
        waiting, count = _Waiting(list), 0
        for row in rows:
            if isinstance(row, Charge):
                waiting[row.day].append(row)
                count += 1
            elif isinstance(row, ChargeColumns):
                _sort_into(waiting, row)
                count += len(row.day)
            else:
                self.rows += row.rows
                if row.rows:
                    self.skipped[row.reason] += row.rows
                if row.day:
                    self._idle_days.add(row.day)
            if count >= _CHARGES_IN_MEMORY:
                self._spill(waiting)
                count = 0
        self._spill(waiting)

    @property
    def days(self) -> list[str]:
        return sorted(self._extents)

    @property
    def spoken_for(self) -> set[str]:
        """The days that the source says anything about."""
        return self._idle_days | self._extents.keys() | {day for day, _ in self.covered}

    @property
    def period(self) -> tuple[str, str] | None:
        """The first and last day that the source speaks for, with or without spend."""
        days = self._idle_days | ({day for day, _ in self.covered} or self._extents.keys())
        return (min(days), max(days)) if days else None

    def batches(self, day: str, adopt: Callable[[Extent], list[int] | None] | None = None) -> Iterator[list[Charge]]:
        """A day's charges in the order given, and then its buckets, with rows that share one summed.

        `adopt` may deal with some of an extent's charges itself, and then gives the indexes of the others.
        """
        batch: list[Charge] = []
        buckets: dict[tuple[object, ...], Charge] = {}
        for extent in self._extents.get(day, ()):
            if (left := adopt(extent) if adopt else None) == []:
                continue
            columns = self.columns(extent)
            if left:
                columns = ChargeColumns.of(list(map(list(columns.charges()).__getitem__, left)))
            if self.summing and any(columns.bucket):
                for charge in columns.charges():
                    if charge.bucket:
                        _add(buckets, charge, charge.gl)
                    else:
                        batch.append(charge)
            else:
                batch += columns.charges()
            if len(batch) >= _CHARGES_PER_BATCH:
                yield batch
                batch = []
        if any(charge.gl for charge in buckets.values()):
            parts, buckets = in_parts(buckets.values(), self.booked), {}
            for charge in parts:
                _add(buckets, charge, None)
        batch += (charge for charge in buckets.values() if charge.identity not in self.withheld)
        yield from batched(batch, _CHARGES_PER_BATCH)

    def as_taken(self) -> Iterator[ChargeColumns]:
        """With `passed_over`, all that it takes to stage the same again."""
        return (self.columns(extent) for day in self.days for extent in self._extents[day])

    def columns(self, extent: Extent) -> ChargeColumns:
        return ChargeColumns(*marshal.loads(self.packed(extent)))

    def packed(self, extent: Extent) -> bytes:
        self._file.seek(extent[0])
        return self._file.read(extent[1])

    def passed_over(self) -> Iterator[Skipped]:
        yield from (Skipped(reason, rows=rows) for reason, rows in self.skipped.items())
        yield from (Skipped("", day, rows=0) for day in sorted(self._idle_days))

    def _spill(self, waiting: _Waiting) -> None:
        for day, parts in waiting.items():
            whole = _joined(parts)
            for start in range(0, len(whole.day), _CHARGES_PER_BATCH):
                columns = whole.part(start, start + _CHARGES_PER_BATCH)
                self._survey(day, columns)
                extent = (self._file.seek(0, SEEK_END), self._file.write(marshal.dumps(tuple(columns))))
                self._extents[day].append(extent)
                if self.on_calls and not self.has_spans and (calls := columns.bucket.count(False)):
                    self.on_calls(extent, calls)
        waiting.clear()

    def _survey(self, day: str, columns: ChargeColumns) -> None:
        self.rows += sum(columns.rows)
        is_spend = [nanos != 0 for nanos in columns.nanos]
        if any(columns.bucket):
            corrections = ((identity or "").startswith(CORRECTION) for identity in columns.identity)
            is_spend = [spend and not corrects for spend, corrects in zip(is_spend, corrections, strict=True)]
            self.bucket_days.update([day] * any(compress(columns.bucket, is_spend)))
            times = [time for at in columns.at for time in ([at] if at else ["", "~"])]
            self.bucket_times = min([*times, *(self.bucket_times or ())]), max([*times, *(self.bucket_times or ())])
        self.covered.update((day, provider) for provider in set(compress(columns.provider, is_spend)))
        self.unidentified_days.update([day] * (None in compress(columns.identity, is_spend)))
        if any(columns.detail):
            self._survey_periods(day, columns, is_spend)
        for currency in set(columns.currency):
            in_it = compress(columns.nanos, map(currency.__eq__, columns.currency))
            if amounts := [nanos for nanos in in_it if nanos is not None]:
                self.stated[currency] += sum(amounts)
                while gcd(*amounts) % self.step:
                    self.step //= 10
        for provider, currency, nanos, rows in zip(
            columns.provider, columns.currency, columns.nanos, columns.rows, strict=True
        ):
            sums = self.by_provider[provider, None if nanos is None else currency]
            sums[0] += rows
            sums[1] += nanos or 0
        self.has_unpriced |= None in columns.nanos
        self.has_spans |= SPAN in (columns.detail[0] or ())

    def _survey_periods(self, day: str, columns: ChargeColumns, is_spend: list[bool]) -> None:
        rows = compress(zip(columns.detail, columns.provider, columns.bucket, columns.identity, strict=True), is_spend)
        totals = {
            (detail[THROUGH], provider, bucket, identity is None)
            for detail, provider, bucket, identity in rows
            if detail and detail.get(THROUGH, day) > day
        }
        for last, provider, bucket, unidentified in totals:
            days = days_between(day, last)
            self.periods.add((day, last, provider))
            self.covered.update((each, provider) for each in days)
            self.bucket_days.update(days if bucket else ())
            self.unidentified_days.update(days if unidentified else ())


def _sort_into(waiting: _Waiting, run: ChargeColumns) -> None:
    """A file in order of time has few days to a run, and stays in columns."""
    days, start = [(day, len(list(same))) for day, same in islice(groupby(run.day), _DAYS_PER_RUN)], 0
    for day, count in days:
        waiting[day].append(run.part(start, start + count))
        start += count
    for charge in run.part(start, len(run.day)).charges():
        waiting[charge.day].append(charge)


def _joined(parts: list[Charge | ChargeColumns]) -> ChargeColumns:
    runs: list[Any] = []
    for kind, same in groupby(parts, type):
        some = list(same)
        runs += some if kind is ChargeColumns else [tuple(zip(*some, strict=True))]
    return ChargeColumns(*(tuple(reduce(iadd, pieces, [])) for pieces in zip(*runs, strict=True)))


def days_between(first: str, last: str) -> list[str]:
    """Both included."""
    start = date.fromisoformat(first)
    return [str(start + timedelta(days)) for days in range((date.fromisoformat(last) - start).days + 1)]


def _add(buckets: dict[tuple[object, ...], Charge], charge: Charge, gl: str | None) -> None:
    key = (charge.identity, charge.currency, charge.nanos is None, gl)
    buckets[key] = _summed(buckets[key], charge) if key in buckets else charge


def _summed(one: Charge, other: Charge) -> Charge:
    def both(a: int | None, b: int | None) -> int | None:
        return None if a is None and b is None else (a or 0) + (b or 0)

    mine, theirs = one.detail or {}, other.detail or {}
    detail = {name: value for name, value in mine.items() if name in theirs} | {
        name: mine.get(name, 0) + theirs.get(name, 0) for name, value in (mine | theirs).items() if type(value) is int
    }
    return one._replace(
        nanos=both(one.nanos, other.nanos),
        input_tokens=both(one.input_tokens, other.input_tokens),
        output_tokens=both(one.output_tokens, other.output_tokens),
        rows=one.rows + other.rows,
        detail=detail or None,
    )
