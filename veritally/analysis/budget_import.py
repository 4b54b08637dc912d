"""Storing an uploaded budget, and the sheet to start one from."""

import json
from typing import Any, NamedTuple

from ledger.accounts import Chart
from ledger.models import ROUNDING
from veritally.analysis.budget_lines import wider
from veritally.analysis.budget_sheet import read_budget
from veritally.analysis.budgets import stored_budget
from veritally.analysis.fiscal import span_name, year_months
from veritally.analysis.models import BudgetMonth
from veritally.core.codings import NO_VALUE, SEPARATOR, account_of
from veritally.core.days import first_day
from veritally.core.errors import Note
from veritally.core.money import cents_text, figure_text
from veritally.core.text import counted
from veritally.decisions.services import recording
from veritally.reports.filters import Filters
from veritally.reports.sides import Sides
from veritally.reports.table import Column, Table, money_columns
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Permission


class Imported(NamedTuple):
    months: list[str]
    changed: list[str]
    replaced: list[str]
    """Those of `changed` that had a budget."""
    lines: int
    total_cents: int
    currency: str
    notes: list[Note]

    @property
    def summary(self) -> str:
        span, total = span_name(self.months[0], self.months[-1]), figure_text(self.total_cents, self.currency)
        said = f"The budget for {span} is {total} {self.currency}, in {counted(self.lines, 'line')}."
        if self.replaced:
            return f"{said} It replaces the budget for {', '.join(self.replaced)}."
        return said if self.changed else f"{said} Nothing has changed."

    def as_json(self) -> dict[str, Any]:
        months = {"months": self.months, "changed": self.changed, "replaced": self.replaced}
        notes = [note.text for note in self.notes]
        return months | {"lines": self.lines, "total": cents_text(self.total_cents), "notes": notes}


def import_budget(tenant: Tenant, actor: Actor, *, data: bytes, year: str | None = None) -> Imported:
    """Each month that the sheet gives is replaced whole. Other months stay."""
    actor.require(Permission.PREPARE)
    months, notes = read_budget(tenant, data, year)
    with recording(tenant, actor, "plan.import", only_if_written=True) as write:
        before = stored_budget(Reader.unrestricted(tenant), min(months), max(months))
        changed = [month for month, lines in months.items() if before.get(month) != lines]
        write.inputs = {"months": changed}
        records = [
            {"month": month, "lines": json.dumps(list(months[month].items())), "made_by": actor.label}
            for month in changed
        ]
        if records:
            write.add(BudgetMonth, records)
    patterns = {pattern for lines in months.values() for pattern in lines}
    total = sum(sum(lines.values()) for lines in months.values())
    replaced = [month for month in changed if month in before]
    return Imported(list(months), changed, replaced, len(patterns), total, tenant.currency, notes)


def starting_sheet(reader: Reader, filters: Filters, month: str) -> Table:
    """The fiscal year's budget as it can be uploaded again or, if there is none, an empty row for each coding."""
    chart, year = Chart(reader), year_months(month, reader.tenant.fiscal_start)
    stored, sides = stored_budget(reader, year[0], year[-1]), Sides(reader, filters, chart.expenses())
    patterns = sorted({pattern for lines in stored.values() for pattern in lines})

    def names(pattern: str) -> list[str | None]:
        if NO_VALUE in pattern.split(SEPARATOR):
            return [pattern, *[None] * len(chart.segments)]
        return [chart.label(account_of(pattern)), *chart.values_of(pattern).values()]

    return Table(
        "Budget",
        [
            *map(Column, ("Account", *(segment.name for segment in chart.segments))),
            *money_columns(*(f"{first_day(each):%b %Y}" for each in year)),
        ],
        [
            (*names(pattern), *(stored.get(each, {}).get(pattern) for each in year))
            for pattern in patterns or [each for each in chart.codings() if each in sides and each != ROUNDING]
            if sides.pattern in wider(pattern)
        ],
    )
