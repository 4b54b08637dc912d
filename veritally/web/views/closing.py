"""The close: a month's checklist, its record, and reopening it."""

from django.http import HttpResponse
from django.urls import path

from adjustments.requests import pending
from ledger.models import PeriodChange
from ledger.periods import Periods
from veritally.closing.close import Closed, out_of_turn
from veritally.closing.findings import Finding
from veritally.closing.reopening import ReopeningKind
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import total_of, trial_balance
from veritally.tenants.roles import Permission
from veritally.web.drilling import linked_balances
from veritally.web.filters import month_context, month_in_view, whole
from veritally.web.forms.base import submit
from veritally.web.forms.closing import CloseForm, ReopenForm
from veritally.web.pages import PageContext, tenant_page
from veritally.web.review import review_context


def _fix(page: PageContext, month: str, item: str, finding: Finding) -> str:
    """The page on which it is settled."""
    if item == "unallocated":
        return page.url("unallocated", filters=Filters(end=whole(month).end))
    if finding.month and item != "silent":
        return page.url("bill", filters=whole(finding.month, scope={"provider": finding.provider}))
    return page.url({"approvals": "requests", "held": "held"}.get(item, "reconciliation"), filters=whole(month))


@tenant_page(post=Permission.PREPARE)
def close_page(page: PageContext) -> HttpResponse:
    tenant, month = page.tenant, month_in_view(page)
    if done := submit(page, ReopenForm, CloseForm, month=month):
        return done
    periods, changes = Periods(tenant), list(page.reader.of(PeriodChange).filter(month=month).order_by("-seq"))
    closing = periods.close_of(month)
    record = next((Closed(change) for change in changes if change == closing), None)
    form = CloseForm(page)
    items = record.items if record else [] if closing else form.items
    balances = record.balances if record else trial_balance(page.reader, whole(month))
    return page.render(
        "pages/close.html",
        "close",
        closing=closing,
        record=record,
        is_latest=record and closing == periods.latest,
        reopening=pending(page.reader.whole_books).filter(kind=ReopeningKind.name).first(),
        not_yet=not closing and out_of_turn(page.reader.whole_books, month),
        items=[
            (item, [(each, _fix(page, month, item.name, each), form.waiver_of(item, each)) for each in item.findings])
            for item in items
        ],
        open_items=[item.name for item in items if item.state == "open"],
        balances=linked_balances(page, whole(month), (b for b in balances if b.opening or b.debit or b.credit)),
        total=total_of(balances),
        journal_url=page.url("journal", filters=whole(month)),
        workbook_url=page.url("workbook", filters=whole(month)),
        erp_url=page.url("erp", filters=whole(month)),
        history=[(change, change.record and Closed(change)) for change in changes if change != closing],
        close_form=form,
        reopen_form=ReopenForm(page),
        review=review_context(page, month),
        **month_context(page, month),
    )


ROUTES = [
    path("close", close_page, name="close"),
]
