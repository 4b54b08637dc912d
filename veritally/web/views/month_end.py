"""What the month-end pages share: the month in view, and forms that make a request."""

import secrets
from typing import Any

from django.http import HttpResponse

from adjustments.models import Request
from adjustments.requests import PENDING, RequestState
from ledger.accounts import Chart
from ledger.models import UNALLOCATED
from ledger.periods import Periods
from veritally.closing.close import next_to_close
from veritally.closing.entries import ENTRY_KINDS, NewEntry, request_entry
from veritally.core.days import first_day, last_day, month_of, months_between
from veritally.core.errors import InvalidInput
from veritally.reports.filters import Filters
from veritally.reports.queries.choices import months_in_use, values_in_use
from veritally.web.pages import PageContext


def month_in_view(page: PageContext) -> str:
    """The filter's month, or else the next one to close."""
    if chosen := page.filters.end or page.filters.start:
        return month_of(chosen)
    this_month = month_of(page.tenant.today())
    return min(next_to_close(page.tenant) or this_month, this_month)


def whole(month: str, **more: Any) -> Filters:
    return Filters(first_day(month), last_day(month), **more)


def month_context(page: PageContext, month: str) -> dict[str, Any]:
    tenant, lock = page.tenant, Periods(page.tenant).lock()
    known = [*months_in_use(tenant), month, month_of(tenant.today())]
    return {
        "month": month,
        "closed": lock.covers(month),
        "first_open_day": lock.first_open_day,
        "months": [(each, lock.covers(each)) for each in reversed(months_between(min(known), max(known)))],
        "accounts": [account for account in Chart(tenant).expenses() if account.code != UNALLOCATED],
        "providers": values_in_use(tenant, "provider"),
        "today": tenant.today().isoformat(),
        "typed": {page.field("action").replace("-", "_"): page.request.POST},
        "key": secrets.token_hex(16),
    }


def form_key(page: PageContext) -> str | None:
    return page.field("key") or None


def request_posted_entry(page: PageContext, **known: str) -> RequestState:
    """`known` is what the page itself is about."""
    if (action := page.field("action")) not in ENTRY_KINDS:
        raise InvalidInput("Choose what to post.")
    typed = {name: page.field(name) for name in ("provider", "month", "amount", "day", "account")} | known
    entry = NewEntry(Request.Kind(action), **typed)
    return request_entry(page.tenant, page.actor, entry=entry, reason=page.field("reason"), key=form_key(page))


def back_to(page: PageContext, route: str, filters: Filters, state: RequestState) -> HttpResponse:
    """Say what became of the request, on the page that made it."""
    request = state.request
    dated = f", dated {state.plan[0].ts}" if state.plan else ""
    ending = "is sent for approval" if state.status == PENDING else f"is posted{dated}" if dated else "took effect"
    saying = f"Request {request.seq}, {state.describe(page.tenant.currency)}, {ending}."
    return page.redirect(route, saying=saying, filters=filters)
