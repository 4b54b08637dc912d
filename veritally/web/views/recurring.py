"""Recurring accruals."""

from django.http import HttpResponse

from ledger.accounts import Chart
from veritally.closing.recurring import recurring_accruals
from veritally.reports.queries.choices import values_in_use
from veritally.tenants.roles import Permission
from veritally.web.filters import month_in_view
from veritally.web.forms.base import submit
from veritally.web.forms.recurring import EndRecurringForm, RecurringForm
from veritally.web.pages import PageContext, tenant_page


@tenant_page(post=Permission.PREPARE)
def recurring_page(page: PageContext) -> HttpResponse:
    if done := submit(page, RecurringForm, EndRecurringForm, unknown="Choose add or end."):
        return done
    chart, month, found = Chart(page.tenant), month_in_view(page), recurring_accruals(page.reader.whole_books)
    return page.render(
        "pages/recurring.html",
        "recurring",
        accruals=[
            (each, chart.label(each.account), EndRecurringForm(page, seq=each.seq, accruals=found, last_month=month))
            for each in found
        ],
        month=month,
        form=RecurringForm(page, first_month=month),
        providers=values_in_use(page.reader, "provider"),
    )
