"""The adjustments chain, position by position, with who asked, who approved and why."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

from adjustments.models import Outcome, Request
from adjustments.requests import approver_of
from ledger.accounts import Chart
from veritally.core.codings import account_of
from veritally.reports.filters import Filters
from veritally.reports.queries.journal import step_of
from veritally.reports.segments import segment_columns
from veritally.reports.sides import Sides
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
    return Table(
        "Reclassifications", _with_segments(reader, _COLUMNS, "From", "To"), _rows(reader, filters, reclassifying=True)
    )


def other_entries_table(reader: Reader, filters: Filters) -> Table:
    """Settlements, prepaid credits, contracts and accruals."""
    titles = {"From": "Credit", "To": "Debit", "Usage month": "Month"}
    kept = itemgetter(0, 1, 2, 11, 4, 3, 5, 6, 7, 12, 13, 14, 15)
    columns = [column._replace(title=titles.get(column.title, column.title)) for column in kept(_COLUMNS)]
    rows = ((*kept(row), *row[len(_COLUMNS) :]) for row in _rows(reader, filters, reclassifying=False))
    return Table("Other entries", _with_segments(reader, columns, "Credit", "Debit"), rows, summed=False)


def _with_segments(reader: Reader, columns: Sequence[Column], *sides: str) -> list[Column]:
    segments = Chart(reader.tenant).segments
    return [*columns, *(column for side in sides for column in segment_columns(segments, columns, side + ": {}"))]


def _rows(reader: Reader, filters: Filters, *, reclassifying: bool) -> Iterator[tuple[Any, ...]]:
    chart, moves = Chart(reader.tenant), filters.moves(reader).filter(position__isnull=not reclassifying)
    sides = Sides(reader, filters)
    moves = moves.filter(sides.on("from_account") | sides.on("to_account"))
    requests = reader.of(Request).filter(seq__in=moves.values("request"))
    outcomes = reader.of(Outcome).filter(request__in=moves.values("request"))
    asked = {seq: rest for seq, *rest in requests.values_list("seq", "kind", "reason", "requested_by")}
    decided = {outcome.request: (outcome.kind, approver_of(outcome)) for outcome in outcomes}
    for move in moves.annotate(step=step_of(reader, "adjustment")).order_by("ts", "seq").iterator():
        codings, (kind, *why) = (move.from_account, move.to_account), asked.get(move.request, [None] * 3)
        yield (
            move.ts, f"A{move.adjustment}", move.request, *(chart.label(account_of(coding)) for coding in codings),
            move.amount_cents, move.month, move.provider, move.model, move.agent, move.principal,
            f"{kind}: {move.step}" if move.step else kind, *why, *decided.get(move.request, [None] * 2),
            *(code for coding in codings for code in chart.values_of(coding).values()),
        )  # fmt: skip
