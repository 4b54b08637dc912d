"""The one page that a CFO reads: headline figures, the commentary and three charts."""

from datetime import date
from typing import Any, NamedTuple

from ledger.periods import Periods
from veritally.analysis.commentary import draft
from veritally.analysis.comparison import Period
from veritally.analysis.fiscal import span_name
from veritally.analysis.sheets.figures import Figures, figures_for
from veritally.analysis.sheets.layout import MUTED, TINT, Schedule, figure_width
from veritally.analysis.sheets.schedules import write_bridge, write_budget, write_forecast, write_grid
from veritally.core.days import last_day
from veritally.core.money import figure_text
from veritally.reports.filters import Filters
from veritally.reports.queries.periods import period_status
from veritally.reports.table import Column, Kind
from veritally.reports.writers.charts import GREEN, GREY, RED, Charts, place
from veritally.reports.writers.sheets import NAVY, Style, Workbook
from veritally.reports.writers.workbook import Provenance
from veritally.tenants.reader import Reader

_BUDGET_LINES, _LABEL_CHARS = 6, 60


class Headline(NamedTuple):
    title: str
    cents: int | None
    remark: str = ""
    colour: str = MUTED


def write_for_management(workbook: Workbook, reader: Reader, filters: Filters, provenance: Provenance) -> None:
    """They come last, so that a program finds the other sheets in their places, and the file opens on the summary."""
    figures = figures_for(reader, filters.of_balances)
    found, headlines = figures.bridge, _headlines(figures)
    width = max(28, figure_width(each.cents for each in headlines) * 3 // 2)
    sheet = Schedule(workbook, "Summary", [Column("", width=width)] * 4, "AI spend", found.period.name)
    sheet.fit_one_page()
    write_bridge(workbook, figures)
    if figures.budget.has_budget:
        write_budget(workbook, figures)
    write_grid(workbook, figures)
    if figures.forecast:
        write_forecast(workbook, figures, figures.forecast)

    sheet.append_cells([(each.title, Style(colour=MUTED, fill=TINT, indent=1)) for each in headlines], height=21)
    large = Style(Kind.MONEY, bold=True, size=18, colour=NAVY, fill=TINT, align="left", indent=1)
    sheet.append_cells([("" if each.cents is None else each.cents, large) for each in headlines], height=28)
    remarks = [(each.remark, Style(size=10, colour=each.colour, fill=TINT, indent=1, wrap=True)) for each in headlines]
    sheet.append_cells(remarks, height=30)
    sheet.append([])
    _write_commentary(sheet, figures)
    status = f"{period_status(reader, found.period.narrowing(Filters()))}."
    if (Periods(reader.tenant).lock().through or date.min) < found.period.end:
        status += " Allocations and contracts count once the month-end run is posted."
    sheet.paragraph(status, bold=True, size=10)
    sheet.paragraph(provenance.verification, size=10, colour=MUTED)
    _write_charts(sheet, Charts(workbook), figures)
    today = reader.tenant.today()
    sheet.notes([
        figures.budget.note,
        f"The forecast is as of {Period(today, today).name}." if figures.forecast else None,
        "Spend is the net movement on expense accounts, by posting date. The sheets to the right tie it to the trial "
        "balance, and those to the left hold the ledger.",
    ])  # fmt: skip
    sheet.worksheet.print_area = f"A1:D{sheet.rows}"
    workbook.open_on(sheet)


def _headlines(figures: Figures) -> list[Headline]:
    found, budget, ahead = figures.bridge, figures.budget, figures.forecast
    month, _, year = figures.budget_periods

    def against(cents: int, planned: int | None) -> tuple[str, str]:
        if not planned:
            return "", MUTED
        gap, of = (figure_text(each, found.currency) for each in (abs(cents - planned), planned))
        if cents == planned:
            return "On budget", MUTED
        return (
            (f"{gap} over the budget of {of}", RED) if cents > planned else (f"{gap} under the budget of {of}", GREEN)
        )

    def so_far(actual: int, planned: int) -> tuple[str, str]:
        """Until the month ends, spend below its budget is no saving."""
        if month.end > figures.reader.tenant.today() and actual < planned:
            return f"So far, of a budget of {figure_text(planned, found.currency)}", MUTED
        return against(actual, planned)

    is_month = found.period.start == month.start and found.after == budget.month.actual
    spend = so_far(found.after, budget.month.budget) if is_month else ("", MUTED)
    earlier = f"From {figure_text(found.before, found.currency)} in {found.against.name}"
    headlines = [
        Headline(f"Spend, {found.period.name}", found.after, *spend),
        Headline(
            "Increase" if found.change > 0 else "Decrease" if found.change else "Change", abs(found.change), earlier
        ),
        Headline(f"Spend, {year.name}", budget.year_to_date.actual, *so_far(*reversed(budget.year_to_date))),
    ]
    if not ahead or ahead.year.forecast is None:
        return [*headlines, Headline("", None)]
    versus = against(ahead.year.forecast, ahead.year.budget if ahead.months_budgeted == 12 else None)
    return [*headlines, Headline(f"Forecast, year to {span_name(*[ahead.year_end] * 2)}", ahead.year.forecast, *versus)]


def _write_commentary(sheet: Schedule, figures: Figures) -> None:
    """Words written on other figures are shown, but after those of today's."""
    kept = figures.kept
    if not kept or kept.changes:
        sheet.paragraph(draft(figures.bridge))
    if kept:
        sheet.paragraph(kept.record.text)
        changed = ", on figures that have since changed" * bool(kept.changes)
        sheet.paragraph(f"Written by {kept.record.made_by}{changed}.", size=10, colour=RED if changed else MUTED)
    for note in figures.bridge.notes:
        sheet.paragraph(note, size=10, colour=MUTED)


def _write_charts(sheet: Schedule, charts: Charts, figures: Figures) -> None:
    found, budget = figures.bridge, figures.budget

    def show(title: str, chart: Any, rows: int) -> None:
        sheet.append_cells([(title, Style(bold=True, size=12, colour=NAVY))], height=26)
        place(chart, sheet, f"A{sheet.rows + 1}:D{sheet.rows + rows}")
        sheet.extend([()] * rows)

    def labelled(label: str, cents: int, *, signed: bool = False) -> str:
        return f"{label}\n{'+' * (signed and cents > 0)}{figure_text(cents, found.currency)}"

    title, end = "Spend by month", found.period.end
    labels = [
        labelled(span_name(month, month) if last_day(month) <= end else Period(end.replace(day=1), end).name, cents)
        for month, cents in figures.trend.items()
    ]
    if len(labels) * max(len(label.split()[-1]) for label in labels) > sum(column.width for column in sheet.columns):
        labels = [label.splitlines()[0] for label in labels]  # The amounts would run into each other.
    show(title, charts.columns(title, labels, {"Spend": (NAVY, list(figures.trend.values()))}), 12)

    first, *parts, last = found.steps
    between = [(labelled(label, cents, signed=True), cents) for label, cents in parts if cents]
    steps = [(labelled(*first), found.before), *between, (labelled(*last), found.after)]
    show("Why spend changed", charts.waterfall("Why spend changed", steps), 13)

    if budget.has_budget:
        lines = sorted(((line.label, *line.year_to_date) for line in budget.lines), key=lambda line: -max(line[1:]))
        if (rest := lines[_BUDGET_LINES:])[1:]:
            others = f"{len(rest):,} other lines", sum(line[1] for line in rest), sum(line[2] for line in rest)
            lines[_BUDGET_LINES:] = [others]
        labels = [
            f"{label if len(label) <= _LABEL_CHARS else label[: _LABEL_CHARS - 1] + '…'}\n"
            f"{figure_text(actual, found.currency)} of {figure_text(planned, found.currency)}"
            for label, planned, actual in lines
        ]
        bars = {"Budget": (GREY, [line[1] for line in lines]), "Actual": (NAVY, [line[2] for line in lines])}
        title = f"Budget against actual, {figures.budget_periods[2].name}"
        show(title, charts.rows(title, labels, bars), 4 + len(lines) * 2)
