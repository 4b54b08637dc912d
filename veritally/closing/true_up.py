"""Asking for the entries that bring a provider's month to its invoice."""

from collections import Counter

from django.db.models import Sum

from adjustments.models import Move, Request
from adjustments.planning import PlannedMove, in_open_period
from adjustments.requests import RequestState
from adjustments.services import submit
from ledger.accounts import Chart
from ledger.models import CLEARING, ROUNDING, USAGE_SOURCE, Position
from ledger.periods import Periods
from veritally.closing.entries import refuse_if_waiting
from veritally.closing.invoices import parse_provider
from veritally.closing.reconciliation import Reconciliation, reconciliation
from veritally.core.days import month_end_or_today, parse_month
from veritally.core.errors import Refused
from veritally.core.money import apportion, cents_text
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor


def request_true_up(
    tenant: Tenant,
    actor: Actor,
    *,
    provider: str,
    month: str,
    reason: str,
    account: str | None = None,
    key: str | None = None,
    seen_cents: int | None = None,
) -> RequestState:
    """With no `account`, it is spread in proportion to net spend. `seen_cents` is the amount that the user saw."""
    provider, month = parse_provider(tenant, provider), parse_month(month)
    code = Chart(tenant).expense(account).code if account else None
    billed = reconciliation(tenant, provider, month).billed_usage

    def plan() -> list[PlannedMove]:
        refuse_if_waiting(tenant, provider, month)
        found = reconciliation(tenant, provider, month)
        moves = plan_true_up(tenant, found, code)
        if found.billed_usage != billed or seen_cents not in (None, sum(found.due.values())):
            raise Refused("The reconciliation has changed. Check it again.", code="preview_differs")
        return moves

    terms = {"provider": provider, "month": month, "to": code, "billed_usage": cents_text(billed)}
    return submit(tenant, actor, kind=Request.Kind.TRUE_UP, terms=terms, reason=reason, key=key, make_plan=plan)


def plan_true_up(tenant: Tenant, found: Reconciliation, account: str | None) -> list[PlannedMove]:
    provider, month = found.provider, found.month
    if not found.invoices:
        raise Refused(f"There is no invoice from {provider} for {month}. Enter it first.", code="no_invoice")
    if not found.due:
        raise Refused(f"The books already agree with the invoice from {provider} for {month}.", code="nothing_to_post")
    weights = {account: 1} if account else net_spend(tenant, provider, month)
    if not weights:
        raise Refused(f"{provider} has no spend in {month} to spread this over. Choose an account.", code="no_spend")
    day = month_end_or_today(month, tenant.today()).isoformat()
    plan = [
        PlannedMove(None, month, provider, None, None, None, day, CLEARING, code, share, part)
        for part, cents in found.due.items()
        for code, share in zip(weights, apportion(cents, list(weights.values())), strict=True)
        if share
    ]
    return in_open_period(plan, Periods(tenant).lock())


def net_spend(tenant: Tenant, provider: str, month: str) -> dict[str, int]:
    """The accounts that bear the month's usage after reclassifications, with their cents."""
    positions = Position.of(tenant).filter(month=month, provider=provider, source=USAGE_SOURCE)
    net = Counter(dict(positions.values_list("account").annotate(Sum("posted_cents"))))
    moves = Move.of(tenant).filter(position__in=positions.values("seq")).values_list("from_account", "to_account")
    for source, target, cents in moves.annotate(Sum("amount_cents")):
        net[source] -= cents
        net[target] += cents
    return {code: cents for code, cents in sorted(net.items()) if cents > 0 and code != ROUNDING}
