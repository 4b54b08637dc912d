"""Reopening the latest closed month: a kind of request that moves no money."""

from adjustments.kinds.base import ASK_AGAIN, Plan, RequestKind, Terms, register
from adjustments.models import Request
from adjustments.requests import pending
from ledger.periods import Periods, reopen_latest
from veritally.core.errors import Refused
from veritally.decisions.services import Recording
from veritally.tenants.models import Tenant


@register
class ReopeningKind(RequestKind):
    name = "reopening"
    irreversible = "reopened a month. Close the month again instead."
    verb, approved = "reopen", "Approved. The month is open again."

    def describe(self, request: Request, currency: str) -> str:
        return f"a reopening of {request.terms['month']}"

    def plan(self, tenant: Tenant, terms: Terms) -> Plan:
        latest = Periods(tenant).latest
        if latest is None or latest.month < terms["month"]:
            raise Refused(f"{terms['month']} is not closed.", code="not_closed")
        if latest.seq != terms["close"]:
            raise Refused(f"Months reopen in reverse order. Reopen {latest.month} first.", code="out_of_order")
        if waiting := pending(tenant).filter(kind=self.name).first():
            raise Refused(f"Request {waiting.seq} to reopen a month is already waiting for approval.")
        return []

    def check(self, tenant: Tenant, terms: Terms, plan: Plan) -> Refused | None:
        if (latest := Periods(tenant).latest) and latest.seq == terms["close"]:
            return None
        return Refused(f"{terms['month']} is no longer the latest month closed. {ASK_AGAIN}", code="out_of_order")

    def post(self, write: Recording, request: Request, plan: Plan) -> None:
        reopen_latest(write, request.reason)
