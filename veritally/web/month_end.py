"""What the month-end pages share: the month in view, and forms that make a request."""

import secrets
from typing import Any

from django.http import HttpResponse

from adjustments.models import Request
from adjustments.requests import PENDING, Standing
from ledger.accounts import Chart
from ledger.models import UNALLOCATED
from ledger.periods import Periods
from veritally.closing.close import next_to_close
from veritally.closing.entries import ENTRY_KINDS, NewEntry, request_entry
from veritally.core.days import first_day, last_day, month_of, months_between
from veritally.core.errors import InvalidInput
from veritally.reports.choices import months_in_use, values_in_use
from veritally.reports.filters import Filters
from veritally.web.visit import Visit


def month_in_view(visit: Visit) -> str:
    """The filter's month, or else the next one to close."""
    if chosen := visit.filters.end or visit.filters.start:
        return month_of(chosen)
    this_month = month_of(visit.tenant.today())
    return min(next_to_close(visit.tenant) or this_month, this_month)


def whole(month: str, **more: Any) -> Filters:
    return Filters(first_day(month), last_day(month), **more)


def month_context(visit: Visit, month: str) -> dict[str, Any]:
    tenant, lock = visit.tenant, Periods(visit.tenant).lock()
    known = [*months_in_use(tenant), month, month_of(tenant.today())]
    return {
        "month": month,
        "closed": lock.covers(month),
        "first_open_day": lock.first_open_day,
        "months": [(each, lock.covers(each)) for each in reversed(months_between(min(known), max(known)))],
        "accounts": [account for account in Chart(tenant).expenses() if account.code != UNALLOCATED],
        "providers": values_in_use(tenant, "provider"),
        "today": tenant.today().isoformat(),
        "typed": {visit.field("action").replace("-", "_"): visit.request.POST},
        "key": secrets.token_hex(16),
    }


def form_key(visit: Visit) -> str | None:
    return visit.field("key") or None


def request_posted_entry(visit: Visit, **known: str) -> Standing:
    """`known` is what the page itself is about."""
    if (action := visit.field("action")) not in ENTRY_KINDS:
        raise InvalidInput("Choose what to post.")
    typed = {name: visit.field(name) for name in ("provider", "month", "amount", "day", "account")} | known
    entry = NewEntry(Request.Kind(action), **typed)
    return request_entry(visit.tenant, visit.actor, entry=entry, reason=visit.field("reason"), key=form_key(visit))


def back_to(visit: Visit, route: str, filters: Filters, standing: Standing) -> HttpResponse:
    """Say what became of the request, on the page that made it."""
    request = standing.request
    dated = f", dated {standing.plan[0].ts}" if standing.plan else ""
    ending = "is sent for approval" if standing.status == PENDING else f"is posted{dated}" if dated else "took effect"
    saying = f"Request {request.seq}, {standing.describe(visit.tenant.currency)}, {ending}."
    return visit.redirect(route, saying=saying, filters=filters)
