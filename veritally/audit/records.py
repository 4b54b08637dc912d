"""Reading one book in order, for the decision rows that commit it."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import orjson

from adjustments.models import Adjustment
from ledger.models import Entry
from veritally.audit.position_totals import SUMMED, Amounts, amounts_in
from veritally.chains import engine
from veritally.chains.columns import Columns, by_column, read_columns, read_written, written
from veritally.chains.models import Record
from veritally.chains.sharing import Helpers
from veritally.core.hashing import RecordDigest, adjustment_body, entry_body, link_hash
from veritally.core.walk import Walk
from veritally.tenants.models import Tenant

PAGE = 3000

_BODIES: dict[type[Record], tuple[tuple[str, ...], Callable[..., str]]] = {
    Entry: (Entry.BODY, entry_body),
    Adjustment: (Adjustment.BODY, adjustment_body),
}
# What a row that was edited into another type raises on its way to being hashed.
MALFORMED = (TypeError, ValueError, AttributeError, KeyError, RecursionError)


class SoundPage(NamedTuple):
    """Rows that are densely numbered and, if they are chained, each linked to the last and true to its hash."""

    seqs: range
    written: bytes
    """As a digest takes them."""
    amounts: Amounts | None
    hash_before: str | None = None
    last_hash: str | None = None


def _pages_of(after: int, head: int) -> Iterator[range]:
    """The seqs of each full page."""
    return (range(start + 1, start + PAGE + 1) for start in range(after, head - PAGE + 1, PAGE))


def _sound_page(model: type[Record], tenant: int, seqs: range) -> SoundPage | None:
    summed = SUMMED.get(model, ())
    if not model.chained:
        found = read_written(model, tenant, model.committed, seqs, summed)
        return found and SoundPage(seqs, found[0], amounts_in(model, found[1]))
    if (columns := read_columns(model, tenant, model.committed, seqs)) is None:
        return None
    (names, body), (before, stored) = _BODIES[model], columns[-2:]
    try:
        computed = list(map(link_hash, before, map(body, *_named(model, names, columns))))
    except MALFORMED:
        return None
    if (before[1:], computed) != (stored[:-1], stored):
        return None
    amounts = amounts_in(model, _named(model, summed, columns))
    return SoundPage(seqs, written(columns), amounts, before[0], stored[-1])


def _named(model: type[Record], names: tuple[str, ...], columns: Columns) -> Columns:
    return [columns[(model.committed + model.running).index(name)] for name in names]


class BookReader:
    """Hands out a book's records run by run. A chained book is walked as it is read.

    Rows up to the head never change, so helpers may check whole pages of them. The caller's own connection takes the
    rest a row at a time: the end of the book, and everything from the first page that is not sound.
    """

    def __init__(
        self,
        model: type[Record],
        tenant: Tenant,
        seqs: range,
        walk: Walk | None,
        helpers: Helpers,
        on_page: Callable[[type[Record], int, Amounts | None], None],
    ) -> None:
        """`on_page` is told how many rows were read, and their amounts."""
        self.model, self._tenant, self._walk, self._on_page = model, tenant, walk, on_page
        self.seq = seqs.start - 1
        """The last record that a decision row has accounted for."""
        self._hash: str | None = walk.hash if walk else None
        self._pages = self._read(helpers, self.seq, seqs.stop - 1)
        self._page: SoundPage | list[engine.Row] = []
        self._offset = 0

    def matches(self, commit: dict[str, Any]) -> bool:
        """Whether the next records are exactly the run that a decision row committed."""
        digest, wanted = RecordDigest(), commit["last"] - self.seq
        follows, self.seq = commit["first"] == self.seq + 1, commit["last"]
        while wanted > 0 and self.has_more():
            if isinstance(page := self._page, SoundPage):
                if wanted >= len(page.seqs):
                    digest.update_written(page.written)
                    self._page, self._hash, wanted = [], page.last_hash, wanted - len(page.seqs)
                    continue
                page = self._page = self._rows_of(page)
            rows = page[self._offset : self._offset + wanted]
            self._offset, wanted = self._offset + len(rows), wanted - len(rows)
            self._hash = rows[-1][-1]
            try:
                digest.update(rows)
            except MALFORMED:
                return False
            if float in map(type, chain.from_iterable(rows)):  # No record has one, and infinity is written as null.
                return False
        return bool(follows and digest.hexdigest() == commit["sha256"])

    @property
    def head(self) -> dict[str, Any]:
        """Where a later reader would go on. The walk itself may be a page ahead."""
        return {"seq": self.seq} | ({"hash": self._hash} if self.model.chained else {})

    def has_more(self) -> bool:
        if isinstance(self._page, list) and self._offset == len(self._page):
            self._page, self._offset = next(self._pages, []), 0
        return bool(self._page)

    def finish(self) -> None:
        """Read what is left, so that a chain is walked to its end."""
        for _ in self._pages if self.model.chained else ():
            pass
        self.close()

    def close(self) -> None:
        self._pages.close()

    def _rows_of(self, page: SoundPage) -> list[engine.Row]:
        try:
            return list(orjson.loads(page.written))
        except orjson.JSONDecodeError:  # SQLite writes an infinite number too. The rows show whose it is.
            return next(engine.pages(self.model, self._tenant, self.model.committed, page.seqs[0] - 1, len(page.seqs)))

    def _read(self, helpers: Helpers, after: int, head: int) -> Generator[SoundPage | list[engine.Row], None, None]:
        model, walk = self.model, self._walk
        for page in helpers.each(partial(_sound_page, model, self._tenant.pk), _pages_of(after, head)):
            if page is None or (walk and not walk.leap(page.seqs, page.hash_before, page.last_hash)):
                break
            after = page.seqs[-1]
            self._on_page(model, len(page.seqs), page.amounts)
            yield page
        for rows in engine.pages(model, self._tenant, model.committed + model.running, after):
            if walk:
                self._step_through(walk, rows)
            self._on_page(model, len(rows), amounts_in(model, _named(model, SUMMED.get(model, ()), by_column(rows))))
            yield [row[: len(model.committed)] for row in rows] if model.running else rows

    def _step_through(self, walk: Walk, rows: list[engine.Row]) -> None:
        names, body = _BODIES[self.model]
        fields = itemgetter(*map(self.model.committed.index, names))
        for row in rows:
            try:
                computed = link_hash(row[-2], body(*fields(row)))
            except MALFORMED:
                computed = None
            if not walk.step(row[0], row[-2], row[-1], computed):
                break
