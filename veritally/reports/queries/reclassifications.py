"""The adjustments chain, position by position, with who asked, who approved and why."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from django.db.models import Q

from adjustments.models import Outcome, Request
from adjustments.requests import approver_of
from ledger.accounts import Chart
from veritally.reports.filters import Filters
from veritally.reports.table import Column, Kind, Table
from veritally.tenants.reader import Reader

_COLUMNS = (
    Column("Date", Kind.DATE, 12),
    Column("Entry", width=10),
    Column("Request", Kind.COUNT, 10),
    Column("From", width=26),
    Column("To", width=26),
    Column("Amount", Kind.MONEY),
    Column("Usage month", width=18),
    Column("Provider", width=12),
    Column("Model", width=26),
    Column("Agent", width=22),
    Column("Principal", width=26),
    Column("Kind"),
    Column("Reason", width=40),
    Column("Requested by", width=26),
    Column("Approval"),
    Column("Approved by", width=26),
)


def reclassifications_table(reader: Reader, filters: Filters) -> Table:
    return Table("Reclassifications", _COLUMNS, _rows(reader, filters, reclassifying=True))


def other_entries_table(reader: Reader, filters: Filters) -> Table:
    """Settlements, prepaid credits and accruals."""
    titles = {"From": "Credit", "To": "Debit", "Usage month": "Month"}
    kept = itemgetter(0, 1, 2, 11, 4, 3, 5, 6, 7, 12, 13, 14, 15)
    columns = [column._replace(title=titles.get(column.title, column.title)) for column in kept(_COLUMNS)]
    return Table("Other entries", columns, map(kept, _rows(reader, filters, reclassifying=False)), summed=False)


def _rows(reader: Reader, filters: Filters, *, reclassifying: bool) -> Iterator[tuple[Any, ...]]:
    chart, moves = Chart(reader.tenant), filters.moves(reader).filter(position__isnull=not reclassifying)
    if filters.account:
        moves = moves.filter(Q(from_account=filters.account) | Q(to_account=filters.account))
    requests = reader.of(Request).filter(seq__in=moves.values("request"))
    outcomes = reader.of(Outcome).filter(request__in=moves.values("request"))
    asked = {seq: rest for seq, *rest in requests.values_list("seq", "kind", "reason", "requested_by")}
    decided = {outcome.request: (outcome.kind, approver_of(outcome)) for outcome in outcomes}
    for move in moves.order_by("ts", "seq").iterator():
        yield (
            move.ts, f"A{move.adjustment}", move.request, chart.label(move.from_account), chart.label(move.to_account),
            move.amount_cents, move.month, move.provider, move.model, move.agent, move.principal,
            *asked.get(move.request, [None] * 3), *decided.get(move.request, [None] * 2),
        )  # fmt: skip
