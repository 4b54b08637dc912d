"""Parsed charges, sorted by day and waiting outside the database until the tenant lock is taken."""

import marshal
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from types import TracebackType
from typing import Self

from django.conf import settings

from veritally.formats.charges import Charge, Skipped

_CHARGES_IN_MEMORY = 40_000
_CHARGES_PER_BATCH = 5_000


class Staged:
    """Memory stays flat: past a few thousand rows, charges go to an unnamed file in the data folder."""

    def __init__(self) -> None:
        self.rows = 0
        self.skipped: Counter[str] = Counter()
        self.covered: set[tuple[str, str]] = set()
        """Each day and provider that has spend."""
        self.unidentified_days: set[str] = set()
        """The days with spend that has no identity."""
        self._file = SpooledTemporaryFile(max_size=1 << 22, dir=str(settings.DATA_FOLDER))  # noqa: SIM115
        self._extents: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._file.close()

    def take(self, rows: Iterable[Charge | Skipped]) -> None:
        waiting: defaultdict[str, list[Charge]] = defaultdict(list)
        for count, row in enumerate(rows, 1):
            if isinstance(row, Skipped):
                self.skipped[row.reason] += 1
                self.rows += 1
            else:
                waiting[row.day].append(row)
            if not count % _CHARGES_IN_MEMORY:
                self._spill(waiting)
        self._spill(waiting)

    @property
    def days(self) -> list[str]:
        return sorted(self._extents)

    def batches(self, day: str) -> Iterator[list[Charge]]:
        """A day's charges in the order given, and then its buckets, with rows that share one summed."""
        batch: list[Charge] = []
        buckets: dict[tuple[object, ...], Charge] = {}
        for offset, size in self._extents.get(day, ()):
            self._file.seek(offset)
            for charge in map(Charge._make, zip(*marshal.loads(self._file.read(size)), strict=True)):
                if not charge.bucket:
                    batch.append(charge)
                    continue
                key = (charge.identity, charge.currency, charge.nanos is None)
                buckets[key] = _summed(buckets[key], charge) if key in buckets else charge
            if len(batch) >= _CHARGES_PER_BATCH:
                yield batch
                batch = []
        batch += buckets.values()
        for start in range(0, len(batch), _CHARGES_PER_BATCH):
            yield batch[start : start + _CHARGES_PER_BATCH]

    def _spill(self, waiting: dict[str, list[Charge]]) -> None:
        for day, charges in waiting.items():
            spend = {(charge.provider, charge.identity is None) for charge in charges if charge.nanos != 0}
            self.covered.update((day, provider) for provider, _ in spend)
            self.unidentified_days.update(day for _, unidentified in spend if unidentified)
            for start in range(0, len(charges), _CHARGES_PER_BATCH):
                columns = list(zip(*charges[start : start + _CHARGES_PER_BATCH], strict=True))
                self.rows += sum(columns[Charge._fields.index("rows")])
                self._extents[day].append((self._file.tell(), self._file.write(marshal.dumps(columns))))
        waiting.clear()


def _summed(one: Charge, other: Charge) -> Charge:
    def both(a: int | None, b: int | None) -> int | None:
        return None if a is None and b is None else (a or 0) + (b or 0)

    return one._replace(
        nanos=both(one.nanos, other.nanos),
        input_tokens=both(one.input_tokens, other.input_tokens),
        output_tokens=both(one.output_tokens, other.output_tokens),
        rows=one.rows + other.rows,
    )
