"""The home page of a tenant: why spend changed, whether it will make budget, and what needs attention."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpResponse

from adjustments.requests import pending
from ledger.accounts import Chart
from ledger.models import UNALLOCATED
from veritally.alerts.attention import needs_attention
from veritally.alerts.models import SPEND_KINDS, Kind
from veritally.analysis.bridge import Bridge, bridge
from veritally.analysis.budgets import PERIODS, budget_report
from veritally.analysis.commentary import causes, kept_on
from veritally.analysis.fiscal import span_name, year_months
from veritally.analysis.forecast import Forecast, forecast
from veritally.anchors.models import StampFailure
from veritally.chains import engine
from veritally.closing.close import next_to_close
from veritally.core.days import add_months, first_day, last_day, month_of
from veritally.core.money import divide, figure_text
from veritally.core.text import counted
from veritally.gate.answers import waiting
from veritally.ingest.feeds import flagged_overlaps
from veritally.ingest.history import open_held_rows
from veritally.pulls.models import Pull
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import total_of, trial_balance
from veritally.reports.queries.choices import months_in_use
from veritally.reports.queries.spend import spend_by
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Permission
from veritally.web.charts import ranked_bars
from veritally.web.drilling import behind, in_period, linked_balances, spend_chart
from veritally.web.explaining import movers_part
from veritally.web.filters import filter_bar, whole
from veritally.web.forecast_chart import forecast_chart
from veritally.web.forms.base import submit
from veritally.web.forms.importing import FilesForm
from veritally.web.forms.verifying import VerifyForm
from veritally.web.navigation import may_open
from veritally.web.pages import PageContext, tenant_page
from veritally.web.views.gate import budget_table

TOP, MOVERS = 6, 3
MOST_OF_A_KIND = 3


class Matter(NamedTuple):
    title: str
    sentence: str
    link: str


@tenant_page(get=Permission.READ_OWN)
def overview(page: PageContext) -> HttpResponse:
    reader, months, this_month = page.reader, months_in_use(page.reader), month_of(page.tenant.today())
    if not months and reader.limit:
        return page.render("pages/no_spend.html", "overview")
    if not months:
        return page.render("pages/welcome.html", "overview", files_form=FilesForm(page), **_whole_books(page, None))
    chosen = page.filters.end or page.filters.start
    month = month_of(chosen) if chosen else _latest_with_spend(reader, min(months[-1], this_month))
    filters = in_period(page.filters.of_balances, month)
    with engine.snapshot():
        ahead = forecast(reader, filters) if not chosen or month == this_month else None
        return page.render(
            "pages/overview.html",
            "overview",
            bar=filter_bar(page, filters, months_only=True),
            month=month,
            narrowing=filters.narrowing_text,
            workbook_url=may_open(page.actor, "workbook") and page.url("workbook", filters=filters),
            change=_change(page, filters, bridge(reader, filters)),
            plan=_plan(page, filters, month, ahead),
            alerts_url=may_open(page.actor, "alerts") and page.url("alerts"),
            alerts=list(_alerts(page, ahead)),
            **_spend(page, filters, month),
            **_whole_books(page, month if chosen else this_month),
        )


def _latest_with_spend(reader: Reader, last: str) -> str:
    """A month can have postings and no spend, as after an undo. If all are like that, it is the last."""
    cents = Counter[str]()
    for row in spend_by(reader, Filters(end=last_day(last)), "account"):
        cents[row.period] += row.net
    return max((month for month, net in cents.items() if net), default=last)


def _change(page: PageContext, filters: Filters, found: Bridge) -> dict[str, Any]:
    unfiltered = Filters(filters.start, filters.end)
    hidden = spend_by(page.reader, unfiltered, "account") if filters != unfiltered and not found.after else []
    grouping = "model" if "agent" in filters.scope else "agent"
    return {
        "found": found,
        "size": abs(found.change),
        "percent": divide(100 * abs(found.change), found.before) if found.before > 0 else None,
        "causes": causes(found),
        "notes": found.notes[found.part_month :],  # The first would say again which days are compared.
        "kept": kept_on(page.reader, found),
        "movers": found.movers[grouping] and movers_part(page, found, grouping, MOVERS),
        "hidden": sum(row.net for row in hidden),
        "unfiltered_url": page.url("overview", filters=unfiltered),
        "after_url": page.url("spend", filters=found.period.narrowing(filters)),
        "before_url": page.url("spend", filters=found.against.narrowing(filters)),
        "url": page.url("explain", filters=filters),
    }


def _plan(page: PageContext, filters: Filters, month: str, found: Forecast | None) -> dict[str, Any]:
    """The forecast or, for a month that is over or with too little to forecast from, budget against actual."""
    if found and found.available:
        year = year_months(found.month_name, page.tenant.fiscal_start)
        return {
            "forecast": found,
            "chart": forecast_chart(found),
            "year": span_name(year[0], year[-1]),
            "year_budgeted": found.months_budgeted == len(year),
            "url": page.url("budgets", filters=replace(filters, start=None, end=None)),
        }
    report = budget_report(page.reader, filters, month)
    return {
        "report": report,
        "totals": [(title, getattr(report, name)) for name, title in PERIODS.items()],
        "unfinished": last_day(month) >= page.tenant.today(),
        "no_forecast": found and found.method,
        "url": page.url("budgets", filters=filters),
    }


def _alerts(page: PageContext, ahead: Forecast | None) -> Iterator[Matter]:
    """The frame tells of broken verification, and waiting requests are counted with the whole books."""
    alerts = needs_attention(page.reader, page.filters, (*SPEND_KINDS, Kind.FEED), ahead)
    for kind in Kind:
        found = [Matter(alert.title, alert.sentence, alert.link) for alert in alerts if alert.kind == kind]
        if (rest := len(found) - MOST_OF_A_KIND) > 1:
            found[MOST_OF_A_KIND:] = [Matter(kind.label, f"And {rest:,} more.", page.url("alerts"))]
        yield from found


def _spend(page: PageContext, filters: Filters, month: str) -> dict[str, Any]:
    reader, year = page.reader, replace(filters, start=first_day(max(add_months(month, -11), "2000-01")))
    titles = {each.key: (f"Spend by {each.name.lower()}", "See all") for each in Chart(page.reader).segments}
    titles |= {name: (f"Top {name}s", f"All {name}s") for name in ("agent", "model")}

    def bars(name: str) -> Any:
        rows = (row for row in spend_by(reader, filters, name) if not row.rounding)
        return ranked_bars(((r.label, r.net, page.url("journal", filters=behind(filters, name, r))) for r in rows), TOP)

    balances = trial_balance(reader, filters)
    return {
        "chart": spend_chart(page, year, spend_by(reader, year, "account"), "account"),
        "tops": [(*title, bars(name), page.url("spend", filters=filters, by=name)) for name, title in titles.items()],
        "balances": linked_balances(page, filters, (b for b in balances if b.opening or b.debit or b.credit)),
        "total": total_of(balances),
        "journal_url": page.url("journal", filters=filters),
    }


def _whole_books(page: PageContext, limits_month: str | None) -> dict[str, Any]:
    """All on this page that no filter narrows, and so nothing for a viewer who is limited to segment values."""
    if page.actor.segments:
        return {}
    held = open_held_rows(page.reader.whole_books).count()
    shown = {"held": held, "failure": page.reader.of(StampFailure).first() if settings.ANCHORING else None}
    if not limits_month:
        return shown
    return shown | {"work": list(_work(page, held)), "limits": budget_table(page, limits_month)}


def _work(page: PageContext, held: int) -> Iterator[Matter]:
    def matter(title: str, sentence: str, route: str, filters: Filters | None = None) -> Matter:
        return Matter(title, sentence, page.url(route, filters=filters or Filters()))

    if flagged_overlaps(page.reader.whole_books):
        yield matter("Overlap", "Two feeds may have booked the same spend.", "feeds")
    if page.reader.of(Pull).filter(state__in=[Pull.State.FAILED, Pull.State.WAITING]).exists():
        yield matter("Stopped pull", "A provider’s costs are not being pulled, so recent days may be missing.", "feeds")
    if calls := waiting(page.reader.whole_books).count():
        yield matter("Gate", f"{counted(calls, 'call')} wait{'s' * (calls == 1)} at the gate for a person.", "gate")
    if requests := pending(page.reader.whole_books).count():
        yield matter("Approvals", f"{counted(requests, 'request')} awaiting approval.", "requests")
    if held:
        yield matter("Held rows", f"{counted(held, 'row')} held, and in no total.", "held")
    if cents := trial_balance(page.reader, Filters(account=UNALLOCATED))[0].closing:
        yield matter(
            "Unallocated", f"{figure_text(cents, page.tenant.currency)} unallocated, all months.", "unallocated"
        )
    if (month := next_to_close(page.reader.whole_books)) and last_day(month) < page.tenant.today():
        yield matter("Month end", f"{span_name(month, month)} has ended and is still open.", "close", whole(month))


@tenant_page(get=None, post=Permission.READ)
def verify(page: PageContext) -> HttpResponse:
    return submit(page, VerifyForm) or page.render("pages/refused.html", "")
