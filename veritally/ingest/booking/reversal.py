"""Taking usage back out of the books with new rows and entries."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date
from functools import cache
from typing import Any

from django.db.models import Q, QuerySet, Sum

from adjustments.requests import active_moves
from ledger.periods import Periods
from ledger.positions import OpenPosition
from ledger.posting import Posting
from veritally.core.batches import batched
from veritally.core.errors import Refused
from veritally.ingest.history import with_its_retries
from veritally.ingest.models import Import, Usage, UsageRow, UsageView
from veritally.ingest.tables import BOOKED, Tables, tables_written
from veritally.tenants.models import Tenant

_COPIED = ("feed", "identity", "bucket", "position", "day", "at", "item", "detail")
_NEGATED = ("nanos", "input_tokens", "output_tokens")


def reversed_seqs(tenant: Tenant, day: date | str, tables: Tables = BOOKED) -> set[Any]:
    """That day's original rows that are out of the books now."""
    out: set[Any] = set()
    changes = tables.usage.of(tenant).filter(day=day, original__isnull=False)
    for original in changes.values_list("original", flat=True).iterator():
        out ^= {original}  # Reversals and reinstatements alternate.
    return out


def remaining_nanos(tenant: Tenant, record: Import) -> Counter[str]:
    """What the import's own rows come to now, on each day that still has some."""
    standing, decisions = Counter[str](), with_its_retries(tenant, record)
    for day in record.covered_days:
        rows, own = tables_written(record).usage.of(tenant).filter(day=day), Q(decision__in=decisions, original=None)
        changed = rows.filter(own | Q(original__in=rows.filter(own).values("seq")))
        if nanos := sum(int(total) for _, total in changed.values_list("position").annotate(Sum("nanos"))):
            standing[day] = nanos
    return standing


def negate_day(posting: Posting, day: str, rows: QuerySet[UsageView], *, leaving: set[int]) -> None:
    """Append the opposite of each of these rows of one day, except the seqs in `leaving`."""
    write, positions, usage = posting.write, posting.positions, rows.model.whole
    positions.turn_to(day[:7])
    periods = Periods(write.tenant)
    posted_on = cache(lambda decision: max(day, periods.lock(before_decision=decision).first_open_day))
    nanos_by_date = defaultdict[str, Counter[OpenPosition]](Counter)
    for page in _pages(rows.filter(seq__lt=write.next_seq(usage))):
        page = [row for row in page if row.seq not in leaving]
        touched = {row.position for row in page if row.nanos and usage is Usage}
        if moved := active_moves(write.tenant).filter(position__in=touched).order_by("-seq").first():
            raise Refused(
                f"Request {moved.request} reclassified spend of {day[:7]} that this would take out of the books. "
                "Reverse that request first.",
                code="reclassified",
            )
        positions.load({row.position for row in page})
        for row in page:
            nanos_by_date[posted_on(row.decision)][positions.numbered(row.position)] -= row.nanos
        write.add(usage, [_opposite(row) for row in page])
    for posted, nanos_by_position in sorted(nanos_by_date.items()):
        posting.post_day(day, nanos_by_position, not_before=posted)


def _pages(rows: QuerySet[UsageView]) -> Iterator[list[UsageView]]:
    for seqs in batched(sorted(rows.values_list("seq", flat=True)), 2000):
        yield list(rows.filter(rows.model.numbered(seqs[0], seqs[-1])).order_by("seq"))


def _opposite(row: UsageRow) -> dict[str, object]:
    effect = Usage.Effect.REINSTATEMENT if row.effect == Usage.Effect.REVERSAL else Usage.Effect.REVERSAL
    return (
        {name: getattr(row, name) for name in _COPIED}
        | {name: None if getattr(row, name) is None else -getattr(row, name) for name in _NEGATED}
        | {"effect": effect.value, "original": row.original or row.seq}
    )
