"""The close as tables, for downloads, the workbook and the evidence pack."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ledger.models import PeriodChange
from ledger.periods import Periods
from veritally.closing.close import Closed
from veritally.closing.findings import Finding, Item
from veritally.closing.reconciliation import Reconciliation, active_invoices, figure_titles, reconciliations
from veritally.closing.roll_forward import clearing_roll_forward, contracts_roll_forward, prepaid_roll_forward
from veritally.core.days import first_day, last_day
from veritally.reports.filters import Filters
from veritally.reports.queries.choices import months_in_use
from veritally.reports.queries.late import late_table
from veritally.reports.queries.reclassifications import other_entries_table
from veritally.reports.table import Column, Kind, Table, money_columns
from veritally.tenants.reader import Reader


def closing_tables(reader: Reader, filters: Filters) -> list[Table]:
    """They describe whole providers, so only the filter's period applies."""
    period = Filters(filters.start, filters.end)
    months = {*months_in_use(reader), *active_invoices(reader.whole_books).values_list("month", flat=True)}
    found = [
        each
        for month in sorted(months)
        if _touches(period, month)
        for each in reconciliations(reader.whole_books, month)
    ]
    contracts = contracts_roll_forward(reader, period)
    return [
        reconciliation_table(found),
        replace(clearing_roll_forward(reader, period).table(), title="Roll-forward"),
        replace(prepaid_roll_forward(reader, period).table(), title="Prepaid"),
        *([contracts] if contracts.rows else []),
        other_entries_table(reader, period),
        late_table(reader, period),
        close_table(reader, period),
    ]


def reconciliation_table(found: Sequence[Reconciliation]) -> Table:
    titles = figure_titles(found)
    columns = [
        Column("Service month", width=16),
        Column("Provider", width=18),
        *money_columns(*titles, "Settled", "Accrued"),
    ]
    columns += [Column("State", width=24), Column("Invoice numbers", width=24), Column("Document SHA-256", width=70)]
    rows = [
        (
            each.month, each.provider, *map(each.figures.get, titles), each.settled, each.accrued, each.state,
            ", ".join(invoice.number for invoice in each.invoices) or None,
            ", ".join(filter(None, (invoice.document_sha256 for invoice in each.invoices))) or None,
        )
        for each in found
    ]  # fmt: skip
    return Table("Reconciliation", columns, rows)


def close_table(reader: Reader, period: Filters) -> Table:
    columns = [Column("Month", width=12), Column("Event", width=18), Column("Decision row", Kind.COUNT, 16)]
    columns += [Column("Item", width=32), Column("Closing balance", Kind.MONEY, 20), Column("Detail", width=110)]
    return Table("Close", columns, _close_rows(reader, period), summed=False)


def _close_rows(reader: Reader, period: Filters) -> Iterator[tuple[Any, ...]]:
    in_force = {close.seq for close in Periods(reader.tenant).closes}
    for change in reader.of(PeriodChange).order_by("seq"):
        if not _touches(period, change.month):
            continue
        closes = change.kind == PeriodChange.Kind.CLOSE
        event = "Reopening" if not closes else "Close" if change.seq in in_force else "Earlier close"
        start = (change.month, event, change.decision)
        yield *start, "By", None, f"{change.made_by} at {change.made_at}"
        if not closes:
            yield *start, "Reason", None, change.reason
            continue
        closed = Closed(change)
        for item in closed.items:
            parts: Sequence[Finding | Item] = item.findings or [item]
            for finding in parts:
                said = f"Waived: {finding.waiver}" if finding.waiver else "Not waived"
                yield *start, item.title, None, "Done" if item.done else f"{said} ({finding.detail})"
        if commentary := closed.record.get("commentary"):
            yield *start, "Commentary", None, f"{commentary['text']} ({commentary['written_by']})"
        for book, head in closed.record["heads"].items():
            yield *start, f"Head of the {book}", None, f"{head['seq']} {head['hash']}"
        for balance in closed.balances:
            yield *start, balance.label, balance.closing, None


def _touches(period: Filters, month: str) -> bool:
    return (period.start or first_day(month)) <= last_day(month) and first_day(month) <= (period.end or last_day(month))
