"""A bridge as pages show it: its waterfall, its movers and its commentary, each for the template part of that name."""

from dataclasses import replace
from typing import Any

from veritally.analysis.bridge import Bridge
from veritally.analysis.commentary import draft, kept_on, month_of_commentary
from veritally.analysis.comparison import Period
from veritally.analysis.movers import Mover, peak_days
from veritally.web.charts import waterfall
from veritally.web.drilling import with_key
from veritally.web.forms.commentary import CommentaryForm
from veritally.web.pages import PageContext


def waterfall_part(page: PageContext, found: Bridge, parts_url: str = "") -> dict[str, Any]:
    """The totals lead to their journals, and the parts to `parts_url`."""
    chart = waterfall(found.steps)
    first, last = (page.url("journal", filters=each.narrowing(found.filters)) for each in (found.against, found.period))
    for row, url in zip(chart["rows"], [first, *[parts_url] * len(found.parts), last], strict=True):
        row["url"] = url
    return chart


def movers_part(page: PageContext, found: Bridge, grouping: str = "agent", limit: int = 6) -> dict[str, Any]:
    """Each leads to its entries, and to those of a day that stands out. The rest are summed, so that it adds up."""
    movers = found.movers[grouping]
    shown, rest = (movers, []) if len(movers) <= limit + 1 else (movers[:limit], movers[limit:])
    peaks = peak_days(page.reader, found.period.narrowing(found.filters), grouping) if movers else {}

    def journal(mover: Mover, key: str | None, period: Period) -> str:
        filters = with_key(period.narrowing(found.filters), grouping, key)
        return page.url("journal", filters=replace(filters, rounding=mover.rounding))

    def row(mover: Mover) -> dict[str, Any]:
        key, *others = mover.keys
        peak = peaks.get(key) if mover.change > 0 and not mover.rounding else None
        either = Period(min(found.against.start, found.period.start), max(found.against.end, found.period.end))
        return {
            "mover": mover,
            "url": journal(mover, key, found.period if mover.after else found.against),
            # A journal takes one spelling, and a figure must not lead to a page with another total.
            "before_url": not others and journal(mover, key, found.against),
            "after_url": not others and journal(mover, key, found.period),
            "spellings": [(each, journal(mover, each, either)) for each in mover.keys] if others else [],
            "peak": peak and {"day": peak[0], "cents": peak[1], "url": journal(mover, key, Period(peak[0], peak[0]))},
        }

    rows = [row(mover) for mover in shown]
    if rest:
        before, after = sum(mover.before for mover in rest), sum(mover.after for mover in rest)
        rows.append({"mover": Mover(f"{len(rest):,} more", before, after, ())})
    return {"title": found.titles[grouping], "rows": rows, "against": found.against.name, "period": found.period.name}


def commentary_part(page: PageContext, found: Bridge) -> dict[str, Any]:
    month, kept, drafted = month_of_commentary(found), kept_on(page.reader, found), draft(found)
    text = kept.record.text if kept else drafted
    ended = month and found.period.end <= page.tenant.today()
    return {"draft": drafted, "kept": kept, "form": ended and CommentaryForm(page, month=month, found=found, text=text)}
