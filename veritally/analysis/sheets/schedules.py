"""The bridge, the budget against actual, spend by account and segment, and the forecast, a sheet each."""

from collections import Counter
from itertools import groupby

from veritally.analysis.bridge import PARTS
from veritally.analysis.bridge_spend import OTHER
from veritally.analysis.budgets import PERIODS
from veritally.analysis.comparison import Period
from veritally.analysis.fiscal import span_name
from veritally.analysis.forecast_result import Forecast
from veritally.analysis.sheets.figures import Figures
from veritally.analysis.sheets.layout import MUTED, TINT, Schedule, figure_width, width_for
from veritally.core.days import add_months
from veritally.reports.table import Column, Kind
from veritally.reports.writers.sheets import NAVY, Style, Workbook

_MOVERS = 8
_MEANINGS = {
    "volume": "more or fewer tokens, at the earlier mix and cost",
    "mix": "a shift between cheaper and dearer models",
    "price": "the same models costing more or less a token",
    "new": "used only in the later period",
    "vanished": "used only in the earlier period",
    "other": "whatever has no tokens",
}


def _columns(label_width: int, titles: list[str], width: int) -> list[Column]:
    return [Column("", width=label_width), *(Column(title, Kind.MONEY, width) for title in titles)]


def write_bridge(workbook: Workbook, figures: Figures) -> None:
    found = figures.bridge
    titles, totals = [found.against.name, found.period.name, "Change"], [found.before, found.after, found.change]
    width = figure_width([found.before, found.after], max(map(len, titles)) + 6)
    period = f"{found.period.name} against {found.against.name}"
    sheet = Schedule(workbook, "Bridge", _columns(60, titles, width), "Why spend changed", period)
    sheet.fit_one_page()
    sheet.append_header("Cause")
    for name, cents in found.parts.items():
        sheet.append([f"{PARTS[name]}: {_MEANINGS[name]}", None, None, cents])
    sheet.total(["Net spend", found.before, found.after, sum(found.parts.values())])
    before, after = (figures.in_trial_balance(*each) for each in (found.against, found.period))
    sheet.tie([found.before, found.after, sum(found.parts.values())], [before, after, after - before])
    if found.other:
        sheet.append([])
        sheet.header("Within Other", "", "", "Change")
        sheet.extend((OTHER[name], None, None, cents) for name, cents in found.other.items())
        sheet.total(["Other", None, None, found.parts["other"]])
    for grouping, movers in found.movers.items():
        rows = [(mover.name, mover.before, mover.after, mover.change) for mover in movers[:_MOVERS]]
        rest = [total - sum(row[place] for row in rows) for place, total in enumerate(totals, 1)]  # type: ignore[misc]
        if rows:
            sheet.append([])
            sheet.append_header(f"By {found.titles[grouping].lower()}")
            sheet.extend([*rows, *[("All others", *rest)] * any(rest)])
            sheet.total(["Net spend", *totals])
    sheet.notes(found.notes)


def write_budget(workbook: Workbook, figures: Figures) -> None:
    report, periods = figures.budget, figures.budget_periods
    totals = [cents for name in PERIODS for each in [getattr(report, name)] for cents in (*each, each.variance)]
    label_width = width_for(line.label for line in report.lines)
    columns = _columns(label_width, ["Budget", "Actual", "Variance"] * 3, figure_width(report.year_to_date))
    sheet = Schedule(workbook, "Budget against actual", columns, "Budget against actual", periods[0].name)
    _write_spans(sheet, [f"{title}: {each.name}" for title, each in zip(PERIODS.values(), periods, strict=True)])
    sheet.append_header("Budget line")
    sheet.keep_header()
    sheet.extend(report.table().rows)
    sheet.total(["Total", *totals])
    sheet.tie(totals, [cents for each in periods for cents in (None, figures.in_trial_balance(*each), None)])
    unfinished = periods[0].end > figures.reader.tenant.today()
    sheet.notes([
        "Variance is actual less budget, so a figure in brackets is under budget.",
        f"{periods[0].name} has not ended. Its whole budget is set against the spend so far." if unfinished else None,
        report.note,
    ])  # fmt: skip


def _write_spans(sheet: Schedule, titles: list[str]) -> None:
    """A row of titles that share the columns of figures equally."""
    span = (len(sheet.columns) - 1) // len(titles)
    styles = [Style(bold=True, colour=NAVY, fill=None if n % 2 else TINT, align="center") for n in range(len(titles))]
    cells = [(text, style) for title, style in zip(titles, styles, strict=True) for text in [title, *[""] * (span - 1)]]
    sheet.append_cells([(None, Style()), *cells])
    for first in range(2, len(sheet.columns), span):
        sheet.merge(first, first + span - 1)


def write_grid(workbook: Workbook, figures: Figures) -> None:
    grid, filters = figures.grid, figures.filters
    names = [Column("Account", width=width_for(line.account_label for line in grid.lines))]
    if grid.segment:
        names.append(Column(grid.segment.name, width=width_for((line.value_label for line in grid.lines), 18)))
    width = figure_width(line.cents.total() for line in grid.lines)
    amounts = [Column(title, Kind.MONEY, width) for title in (*(span_name(m, m) for m in grid.months), "Total")]
    heading = f"Spend by account{f', {grid.segment.name.lower()}' if grid.segment else ''} and month"
    period = Period(filters.start, filters.end).name if filters.start and filters.end else filters.period_text
    sheet = Schedule(workbook, "Spend by account", [*names, *amounts], heading, period)
    sheet.append_header()
    sheet.keep_header()

    def across(*lines: Counter[str]) -> list[int]:
        by_month = [sum(cents[month] for cents in lines) for month in grid.months]
        return [*by_month, sum(by_month)]

    for label, group in groupby(grid.lines, key=lambda line: line.account_label):
        lines = list(group)
        sheet.extend([*[label, line.value_label][: len(names)], *across(line.cents)] for line in lines)
        if grid.segment:
            sheet.append_styled([label, "Total", *across(*(line.cents for line in lines))], bold=True, fill=TINT)
    totals = across(grid.totals)
    sheet.total(["Total", *[None] * (len(names) - 1), *totals])
    months = [filters.within(*Period.of_month(month)) for month in grid.months]
    sheet.tie(totals, [figures.in_trial_balance(each.start, each.end) for each in (*months, filters)])


def write_forecast(workbook: Workbook, figures: Figures, found: Forecast) -> None:
    today, outlooks = figures.reader.tenant.today(), (found.month, found.year)
    label_width, width = width_for(line.label for line in found.lines), figure_width(found.year)
    columns = _columns(label_width, ["Actual", "Forecast", "Budget", "Variance"] * 2, width)
    sheet = Schedule(workbook, "Forecast", columns, "Forecast", f"As of {Period(today, today).name}")
    spans = (found.month_name, found.month_name), (add_months(found.year_end, -11), found.year_end)
    _write_spans(sheet, [f"{title}: {span_name(*span)}" for title, span in zip(("Month", "Year"), spans, strict=True)])
    sheet.append_header("Budget line")
    sheet.keep_header()
    sheet.extend(found.table().rows)
    totals = [cents for each in outlooks for cents in (each.actual, each.forecast, each.budget, each.variance)]
    sheet.total(["Total", *totals])
    for title, end in (("Low end of the range", "low"), ("High end of the range", "high")):
        ends = [cents for each in outlooks for cents in (None, getattr(each, end), None, None)]
        sheet.append_styled([title, *ends], colour=MUTED)
    books = [figures.in_trial_balance(Period.of_month(a).start, Period.of_month(b).end) for a, b in spans]
    sheet.tie(totals, [cents for each in books for cents in (each, None, None, None)])
    partly = f"Only {found.months_budgeted} of the year's months have a budget." * (0 < found.months_budgeted < 12)
    sheet.notes(["Variance is forecast less budget.", partly, found.method, *found.notes])
