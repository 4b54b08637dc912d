"""Stands in for the ledger's posting, so that a measuring feed's rows are matched and undone by the same code."""

from collections.abc import Collection, Iterable, Mapping

from ledger.models import USAGE_SOURCE
from ledger.positions import Dimensions, OpenPosition, OpenPositions
from ledger.posting import Posting
from veritally.core.batches import batched
from veritally.decisions.services import Recording
from veritally.ingest.models import MeasuredPosition
from veritally.ingest.tables import MEASURED, Tables

_COLUMNS = ("provider", "account", "agent", "principal", "model", "own")
"""In the order of Dimensions, whose `policy` holds `own`."""


class MeasuredPositions(OpenPositions):
    """They hold no totals and nothing is rounded, so each write makes its own for each day, and looks none up."""

    def __init__(self, write: Recording) -> None:
        super().__init__(write)
        self._next_seq = write.next_seq(MeasuredPosition)

    def turn_to(self, month: str) -> None:
        self._by_dimensions.clear()
        self._by_seq.clear()

    def look_up(self, wanted: Iterable[Dimensions]) -> None:
        self._absent = dict.fromkeys(wanted, 0)

    def load(self, seqs: Iterable[int]) -> None:
        stored = MeasuredPosition.of(self._write.tenant)
        for some in batched([seq for seq in seqs if seq not in self._by_seq], 500):
            for id, seq, month, *rest in stored.filter(seq__in=some).values_list("id", "seq", "month", *_COLUMNS):
                self._by_seq[seq] = OpenPosition(Dimensions(month, USAGE_SOURCE, *rest), id, seq, 0)

    def store(self, feed: str, day: str, positions: Iterable[OpenPosition]) -> None:
        """Those of them that are new."""
        write = self._write
        for new in batched(sorted((p for p in positions if p.id is None), key=lambda p: p.seq), 10_000):
            rows = [(p.seq, write.decision, feed, day[:7], day, *p.dimensions[2:]) for p in new]
            write.append(MeasuredPosition, rows)


class Measuring(Posting):
    """It writes no entry. `exact_nanos` is what was measured."""

    positions: MeasuredPositions

    def __init__(self, write: Recording, feed: str) -> None:
        super().__init__(write)
        self.positions, self._feed = MeasuredPositions(write), feed

    def post_day(self, day: str, nanos_by_position: Mapping[OpenPosition, int], not_before: str = "") -> None:
        self.positions.store(self._feed, day, nanos_by_position)
        self.exact_nanos += sum(nanos_by_position.values())

    def sweep(self, provider_months: Collection[tuple[str, str]] | None = None) -> None:
        """Nothing is rounded."""

    def save(self) -> None:
        """Each day is stored as it ends."""


def posting_for(write: Recording, feed: str, tables: Tables) -> Posting:
    return Measuring(write, feed) if tables is MEASURED else Posting(write)
