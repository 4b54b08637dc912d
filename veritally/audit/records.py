"""Reading one book in order, for the decision rows that commit it."""

from collections.abc import Callable, Generator, Iterator
from operator import itemgetter
from typing import Any

from adjustments.models import Adjustment
from ledger.models import Entry
from veritally.chains.models import Record
from veritally.chains.reading_ahead import Page
from veritally.core.hashing import RecordDigest, adjustment_body, entry_body, link_hash
from veritally.core.walk import Walk

_BODIES: dict[type[Record], tuple[tuple[str, ...], Callable[..., str]]] = {
    Entry: (Entry.BODY, entry_body),
    Adjustment: (Adjustment.BODY, adjustment_body),
}
# What a row that was edited into another type raises on its way to being hashed.
MALFORMED = (TypeError, ValueError, AttributeError, KeyError, RecursionError)


class BookReader:
    """Hands out a book's records run by run. A chained book is walked as it is read."""

    def __init__(self, model: type[Record], pages: Iterator[Page], after: int, walk: Walk | None) -> None:
        self.model = model
        self.seq = after
        """The last record that a decision row has accounted for."""
        self._hash: str | None = walk.hash if walk else None
        self._pages = self._walked(pages, walk)
        self._page: Page = []
        self._offset = 0

    def matches(self, commit: dict[str, Any]) -> bool:
        """Whether the next records are exactly the run that a decision row committed."""
        digest, wanted = RecordDigest(), commit["last"] - self.seq
        follows, self.seq = commit["first"] == self.seq + 1, commit["last"]
        while wanted > 0 and self.has_more():
            rows = self._page[self._offset : self._offset + wanted]
            self._offset, wanted = self._offset + len(rows), wanted - len(rows)
            self._hash = rows[-1][-1]
            try:
                digest.update(rows)
            except MALFORMED:
                return False
        return bool(follows and digest.hexdigest() == commit["sha256"])

    @property
    def head(self) -> dict[str, Any]:
        """Where a later reader would go on. The walk itself may be a page ahead."""
        return {"seq": self.seq} | ({"hash": self._hash} if self.model.chained else {})

    def has_more(self) -> bool:
        if self._offset == len(self._page):
            self._page, self._offset = next(self._pages, []), 0
        return bool(self._page)

    def finish(self) -> None:
        """Read what is left, so that a chain is walked to its end."""
        for _ in self._pages if self.model.chained else ():
            pass
        self.close()

    def close(self) -> None:
        self._pages.close()

    def _walked(self, pages: Iterator[Page], walk: Walk | None) -> Generator[Page, None, None]:
        if walk is None:
            yield from pages
            return
        names, body = _BODIES[self.model]
        fields = itemgetter(*map(self.model.committed.index, names))
        for page in pages:
            for row in page:
                try:
                    computed = link_hash(row[-2], body(*fields(row)))
                except MALFORMED:
                    computed = None
                if not walk.step(row[0], row[-2], row[-1], computed):
                    break
            yield page
