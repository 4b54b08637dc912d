"""Sums over an append-only table, kept in the cache, so that a later view adds only the rows written since."""

from typing import Any

from django.core.cache import cache
from django.core.exceptions import EmptyResultSet
from django.db.models import Aggregate, QuerySet

from veritally.chains.models import DECISIONS
from veritally.chains.writer import Books, head_hash, head_seq, read_heads
from veritally.core.hashing import fingerprint
from veritally.decisions.models import Decision
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader

_KEPT_SECONDS = 86400


Mark = tuple[int, str]
"""The seq and hash of the last decision row when something was worked out."""


def mark_of(books: Books) -> Mark:
    return head_seq(books, DECISIONS), head_hash(books, DECISIONS)


def follows(tenant: Tenant, then: Mark, now: Mark) -> bool:
    """False where the books were restored from a backup since, or what was kept is newer than this snapshot."""
    return then == now or Decision.of(tenant).filter(seq=then[0], row_hash=then[1]).exists()


class Sums:
    """Use it within one snapshot of the database."""

    def __init__(self, reader: Reader, heads: Books | None = None) -> None:
        self._tenant = reader.tenant
        self._heads = heads or read_heads(reader.tenant)
        self._decision = mark_of(self._heads)

    def of(self, rows: QuerySet[Any], by: tuple[str, ...], *totals: Aggregate) -> list[tuple[Any, ...]]:
        """A row for each group: its values of `by`, then its totals."""
        if not (head := head_seq(self._heads, rows.model.book)):
            return []
        grouped = rows.values_list(*by).annotate(**{f"total_{n}": total for n, total in enumerate(totals)})
        try:
            query = grouped.query.sql_with_params()
        except EmptyResultSet:
            return []
        # The query is the key, so whatever narrows it, a reader's limit included, gets sums of its own.
        key = "sums:" + fingerprint(self._tenant.chain_id, repr(query))
        sums: dict[tuple[Any, ...], tuple[int, ...]]
        decision, summed_to, sums = cache.get(key) or (self._decision, 0, {})
        if not follows(self._tenant, decision, self._decision):
            summed_to, sums = 0, {}
        if summed_to != head:
            # Written as a range, the first reading's bound would draw the database away from its index of days.
            new = grouped.filter(seq__range=(summed_to + 1, head)) if summed_to else grouped.exclude(seq__gt=head)
            for row in new.iterator():
                group, more = row[: len(by)], row[len(by) :]
                so_far = sums.get(group, (0,) * len(totals))
                sums[group] = tuple(total + int(added or 0) for total, added in zip(so_far, more, strict=True))
            cache.set(key, (self._decision, head, sums), _KEPT_SECONDS)
        return [(*group, *figures) for group, figures in sums.items()]
