"""The home page of a tenant."""

from collections import Counter
from dataclasses import replace

from django.conf import settings
from django.http import HttpResponse

from ledger.accounts import Chart
from ledger.models import UNALLOCATED
from veritally.anchors.models import StampFailure
from veritally.chains import engine
from veritally.core.days import add_months, first_day, last_day, month_of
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
from veritally.web.filters import filter_bar
from veritally.web.forms.base import submit
from veritally.web.forms.importing import FilesForm
from veritally.web.forms.verifying import VerifyForm
from veritally.web.pages import PageContext, tenant_page
from veritally.web.views.gate import budget_table

TOP = 6


@tenant_page()
def overview(page: PageContext) -> HttpResponse:
    tenant, months, held = page.tenant, months_in_use(page.reader), open_held_rows(page.reader.whole_books).count()
    failure = page.reader.of(StampFailure).first() if settings.ANCHORING else None
    if not months:
        return page.render("pages/welcome.html", "overview", files_form=FilesForm(page), held=held, failure=failure)
    chosen = page.filters.end or page.filters.start
    month = month_of(chosen) if chosen else _latest_with_spend(page.reader, min(months[-1], month_of(tenant.today())))
    previous = add_months(month, -1)
    year = replace(
        page.filters.of_balances, start=first_day(max(add_months(month, -11), "2000-01")), end=last_day(month)
    )
    filters = in_period(year, month)

    with engine.snapshot():
        trend, balances = spend_by(page.reader, year, "account"), trial_balance(page.reader, filters)
        unallocated = trial_balance(page.reader, Filters(account=UNALLOCATED))[0].closing
        titles = {segment.key: segment.name.lower() for segment in Chart(tenant).segments}
        tops = {name: spend_by(page.reader, filters, name) for name in (*titles, "agent", "model")}
        unfiltered = Filters(filters.start, filters.end)
        hidden = sum(row.net for row in spend_by(page.reader, unfiltered, "account")) if filters != unfiltered else 0
    now, before = (sum(row.net for row in trend if row.period == period) for period in (month, previous))
    return page.render(
        "pages/overview.html",
        "overview",
        bar=filter_bar(page, filters, months_only=True),
        month=month,
        previous=previous,
        unfinished=last_day(month) >= tenant.today(),
        now=now,
        narrowing=filters.narrowing_text,
        hidden=0 if now else hidden,
        unfiltered_url=page.url("overview", filters=unfiltered),
        before=before,
        change=now - before,
        change_size=abs(now - before),
        change_percent=(200 * abs(now - before) + before) // (2 * before) if before > 0 else None,
        now_url=page.url("spend", filters=filters),
        before_url=page.url("spend", filters=in_period(year, max(previous, "2000-01"))),
        chart=spend_chart(page, year, trend, "account"),
        tops=[
            (
                f"Spend by {titles[name]}" if name in titles else f"Top {name}s",
                "See all" if name in titles else f"All {name}s",
                ranked_bars(
                    (
                        (r.label, r.net, page.url("journal", filters=behind(filters, name, r)))
                        for r in rows
                        if not r.rounding
                    ),
                    TOP,
                ),
                page.url("spend", filters=filters, by=name),
            )
            for name, rows in tops.items()
        ],
        budgets=budget_table(page, month if chosen else month_of(tenant.today())),
        waiting_calls=waiting(page.reader.whole_books).count(),
        unallocated=unallocated,
        held=held,
        failure=failure,
        overlaps=len(flagged_overlaps(page.reader.whole_books)),
        stuck_pulls=page.reader.of(Pull).filter(state__in=[Pull.State.FAILED, Pull.State.WAITING]).count(),
        balances=linked_balances(page, filters, (b for b in balances if b.opening or b.debit or b.credit)),
        total=total_of(balances),
        journal_url=page.url("journal", filters=filters),
        workbook_url=page.url("workbook", filters=filters),
    )


def _latest_with_spend(reader: Reader, last: str) -> str:
    """A month can have postings and no spend, as after an undo. If all are like that, it is the last."""
    cents = Counter[str]()
    for row in spend_by(reader, Filters(end=last_day(last)), "account"):
        cents[row.period] += row.net
    return max((month for month, net in cents.items() if net), default=last)


@tenant_page(get=None, post=Permission.READ)
def verify(page: PageContext) -> HttpResponse:
    return submit(page, VerifyForm) or page.render("pages/refused.html", "")
