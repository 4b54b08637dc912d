"""Sums over an append-only table, kept in the cache, so that a later view adds only the rows written since."""

from typing import Any

from django.core.cache import cache
from django.core.exceptions import EmptyResultSet
from django.db.models import QuerySet, Sum

from veritally.chains.models import DECISIONS, Heads
from veritally.chains.writer import head_hash, head_seq
from veritally.core.hashing import fingerprint
from veritally.decisions.models import Decision
from veritally.tenants.reader import Reader

_KEPT_SECONDS = 86400


class Sums:
    """Use it within one snapshot of the database."""

    def __init__(self, reader: Reader) -> None:
        self._reader = Reader.unrestricted(reader.tenant)  # Only to know where the chains end.
        self._heads = self._reader.of(Heads).values_list("books", flat=True).first() or {}
        self._decision = head_seq(self._heads, DECISIONS), head_hash(self._heads, DECISIONS)

    def of(self, rows: QuerySet[Any], by: tuple[str, ...], *totals: Sum) -> list[tuple[Any, ...]]:
        """A row for each group: its values of `by`, then its totals."""
        if not (head := head_seq(self._heads, rows.model.book)):
            return []
        grouped = rows.values_list(*by).annotate(**{f"total_{n}": total for n, total in enumerate(totals)})
        try:
            query = grouped.query.sql_with_params()
        except EmptyResultSet:
            return []
        # The query is the key, so whatever narrows it, a reader's limit included, gets sums of its own.
        key = "sums:" + fingerprint(self._reader.tenant.chain_id, repr(query))
        sums: dict[tuple[Any, ...], tuple[int, ...]]
        decision, summed_to, sums = cache.get(key) or (self._decision, 0, {})
        if not self._follows(decision):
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

    def _follows(self, decision: tuple[int, str]) -> bool:
        """False where the books were restored from a backup since, or the sums are newer than this snapshot."""
        seq, row_hash = decision
        return decision == self._decision or self._reader.of(Decision).filter(seq=seq, row_hash=row_hash).exists()
