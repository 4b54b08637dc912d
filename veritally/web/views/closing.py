"""The close: a month's checklist, its record, and reopening it."""

from django.http import HttpResponse

from adjustments.models import Request
from adjustments.requests import pending
from ledger.models import PeriodChange
from ledger.periods import Periods
from veritally.closing.checklist import TITLES, checklist
from veritally.closing.close import Closed, chains_item, close_month, out_of_turn, request_reopening
from veritally.core.errors import VeritallyError
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import total_of, trial_balance
from veritally.tenants.roles import Permission
from veritally.web.drilling import linked_balances
from veritally.web.pages import PageContext, tenant_page
from veritally.web.templatetags.figures import month_name
from veritally.web.views.month_end import back_to, form_key, month_context, month_in_view, whole

# The page on which each item is settled.
_FIXES = {"approvals": "requests", "held": "held", "unallocated": "unallocated", "invoices": "reconciliation"}


@tenant_page(post=Permission.PREPARE)
def close_page(page: PageContext) -> HttpResponse:
    tenant, month, error = page.tenant, month_in_view(page), None
    try:
        if page.posted:
            return _act(page, month)
    except VeritallyError as refusal:
        error = refusal
    periods, changes = Periods(tenant), list(PeriodChange.of(tenant).filter(month=month).order_by("-seq"))
    closing = periods.close_of(month)
    record = next((Closed(change) for change in changes if change == closing), None)
    items = record.items if record else [] if closing else checklist(tenant, month, chains_item(page.status))
    balances = record.balances if record else trial_balance(tenant, whole(month))
    fixes = {name: page.url(route, filters=whole(month)) for name, route in _FIXES.items()}
    fixes["unallocated"] = page.url("unallocated", filters=Filters(end=whole(month).end))
    return page.render(
        "pages/close.html",
        "close",
        error=error,
        closing=closing,
        record=record,
        is_latest=record and closing == periods.latest,
        reopening=pending(tenant).filter(kind=Request.Kind.REOPENING).first(),
        not_yet=not closing and out_of_turn(tenant, month),
        items=[(item, fixes.get(item.name), page.field(f"waive-{item.name}")) for item in items],
        open_items=[item.name for item in items if item.state == "open"],
        balances=linked_balances(page, whole(month), (b for b in balances if b.opening or b.debit or b.credit)),
        total=total_of(balances),
        journal_url=page.url("journal", filters=whole(month)),
        workbook_url=page.url("workbook", filters=whole(month)),
        erp_url=page.url("erp", filters=whole(month)),
        history=[(change, change.record and Closed(change)) for change in changes if change != closing],
        **month_context(page, month),
    )


def _act(page: PageContext, month: str) -> HttpResponse:
    tenant, actor = page.tenant, page.actor
    if page.field("action") == "reopen":
        state = request_reopening(tenant, actor, month=month, reason=page.field("reason"), key=form_key(page))
        return back_to(page, "close", whole(month), state)
    waivers = {name: reason for name in TITLES if (reason := page.field(f"waive-{name}").strip())}
    close_month(tenant, actor, month=month, waivers=waivers)
    return page.redirect("close", saying=f"{month_name(month)} is closed, with all before it.", filters=whole(month))
