"""The kind of request whose ledger entries bring a provider's month to its invoice."""

from collections import Counter

from django.db.models import Sum

from adjustments.kinds.base import ASK_AGAIN, Plan, Terms, register
from adjustments.models import Move, Outcome, Request
from adjustments.planning import PlannedMove, at_month_end, in_open_period
from adjustments.posting import post_moves
from adjustments.requests import POSTED, RequestState, active_moves, active_requests, find_request, request_states
from adjustments.services import submit
from ledger.accounts import Chart
from ledger.metering import TRUE_UP, invoiced, metered_in
from ledger.models import CLEARING, INVOICE_SOURCE, ROUNDING, USAGE_SOURCE, Position
from ledger.periods import Periods
from ledger.true_ups import Line, post_true_up, posted_since, take_back_true_up
from veritally.closing.accruals import bearers, plan_release, release_changed, release_in, without_release
from veritally.closing.entries import BillKind
from veritally.closing.invoices import parse_provider
from veritally.closing.reconciliation import Reconciliation, reconciliation
from veritally.core.days import month_end_or_today, parse_month
from veritally.core.errors import Refused
from veritally.core.money import apportion, cents_from_text, cents_text, smallest_cents
from veritally.decisions.services import Recording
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
    terms = {"provider": provider, "month": month, "to": code, "billed_usage": cents_text(billed)}
    seen = None if seen_cents is None else str(seen_cents)
    return submit(tenant, actor, kind=TrueUpKind.name, terms=terms, reason=reason, key=key, previewed=seen)


@register
class TrueUpKind(BillKind):
    name = "true-up"
    preview_differs = "The reconciliation has changed. Check it again."

    def moves(self, tenant: Tenant, terms: Terms) -> Plan:
        found = reconciliation(tenant, *_bill(terms))
        moves = plan_true_up(tenant, found, terms["to"])
        if found.billed_usage != cents_from_text(terms["billed_usage"]):
            raise Refused(self.preview_differs, code="preview_differs")
        return moves

    def ask_again(self, tenant: Tenant, state: RequestState) -> None:
        if (now := _shares(self.moves(tenant, state.request.terms))) != (asked := _shares(state.plan)):
            raise Refused(f"The month's spend has moved: this would now post {now}, not {asked}.", code="changed")

    def as_previewed(self, plan: Plan) -> str:
        return str(sum(move.amount_cents for move in without_release(plan)))

    def check(self, tenant: Tenant, terms: Terms, plan: Plan) -> Refused | None:
        provider, month = _bill(terms)
        booked = metered_in(tenant, month).get(provider, 0) + sum(invoiced(tenant, provider, month)[TRUE_UP].values())
        if booked + sum(m.amount_cents for m in plan if m.part == TRUE_UP) == cents_from_text(terms["billed_usage"]):
            return release_changed(tenant, provider, month, plan)
        return Refused(
            f"The month's spend has changed, so this no longer reaches the invoice. {ASK_AGAIN}", code="changed"
        )

    def post(self, write: Recording, request: Request, plan: Plan) -> None:
        post_true_up(write, *_bill(request.terms), _lines(plan))
        post_moves(write, Chart(write.tenant), request.seq, release_in(plan))

    def built_upon(self, tenant: Tenant, request: int) -> Refused | None:
        """By a later true-up of the same bill, or by a reclassification of this one."""
        provider, month = bill = _bill(Request.of(tenant).get(seq=request).terms)
        others = request_states(tenant, active_requests(tenant, self.name).filter(seq__gt=request))
        later = [other.request.seq for other in others if other.status == POSTED and _bill(other.request.terms) == bill]
        positions = Position.of(tenant).filter(month=month, provider=provider, source=INVOICE_SOURCE).values("seq")
        moves = active_moves(tenant).filter(position__in=positions, decision__gt=_posted_in(tenant, request))
        if later := [*later, *moves.values_list("request", flat=True)]:
            return Refused(f"Request {max(later)} builds on this true-up. Reverse that one first.", code="moved_on")
        return None

    def plan_reversal(self, tenant: Tenant, original: RequestState) -> Plan:
        """Ledger entries always credit clearing, so these are negative. Offsets may have lowered the true-up."""
        lines = posted_since(tenant, *_bill(original.request.terms), _posted_in(tenant, original.request.seq))
        plan = [original.plan[-1]._replace(to_account=to, amount_cents=-cents, part=part) for part, to, cents in lines]
        return release_in(super().plan_reversal(tenant, original)) + at_month_end(plan, tenant.today())

    def check_reversal(self, tenant: Tenant, request: int, plan: Plan) -> Refused | None:
        if refusal := self.built_upon(tenant, request):
            return refusal
        now = self.plan_reversal(tenant, find_request(tenant, request))
        if [move._replace(ts="") for move in now] == [move._replace(ts="") for move in plan]:
            return None
        return Refused(f"Late spend has since been offset against this true-up. {ASK_AGAIN}", code="changed")

    def post_reversal(self, write: Recording, request: Request, plan: Plan) -> None:
        decision = _posted_in(write.tenant, request.terms["reverses"])
        take_back_true_up(write, *_bill(request.terms), _lines(plan), decision=decision)
        post_moves(write, Chart(write.tenant), request.seq, release_in(plan))


def _bill(terms: Terms) -> tuple[str, str]:
    return terms["provider"], terms["month"]


def _lines(plan: Plan) -> list[Line]:
    return [(move.ts, str(move.part), move.to_account, move.amount_cents) for move in without_release(plan)]


def _shares(plan: Plan) -> str:
    return ", ".join(f"{cents_text(cents, grouped=True)} of {part} to {to}" for _, part, to, cents in _lines(plan))


def _posted_in(tenant: Tenant, request: int) -> int:
    """The decision row."""
    return Outcome.of(tenant).get(request=request).decision


def plan_true_up(tenant: Tenant, found: Reconciliation, account: str | None) -> list[PlannedMove]:
    provider, month = found.provider, found.month
    if not found.invoices:
        raise Refused(f"There is no invoice from {provider} for {month}. Enter it first.", code="no_invoice")
    if not found.due:
        raise Refused(f"The books already agree with the invoice from {provider} for {month}.", code="nothing_to_post")
    spend = net_spend(tenant, provider, month)
    weights = {part: {account: 1} if account else bearers(found, part, spend) for part in found.due}
    if not all(weights.values()):
        raise Refused(f"{provider} has no spend in {month} to spread this over. Choose an account.", code="no_spend")
    day = month_end_or_today(month, tenant.today()).isoformat()
    plan = [
        PlannedMove(None, month, provider, None, None, None, day, CLEARING, code, share, part)
        for part, cents in found.due.items()
        for code, share in zip(
            weights[part], apportion(cents, list(weights[part].values()), smallest_cents(tenant.currency)), strict=True
        )
        if share
    ]
    return plan_release(tenant, found) + in_open_period(plan, Periods(tenant).lock())


def spread_true_up(tenant: Tenant, found: Reconciliation) -> list[PlannedMove]:
    """What a true-up with no account would post, if one can."""
    try:
        return plan_true_up(tenant, found, None)
    except Refused:
        return []


def net_spend(tenant: Tenant, provider: str, month: str) -> dict[str, int]:
    """The accounts that bear the month's usage after reclassifications, with their cents."""
    positions = Position.of(tenant).filter(month=month, provider=provider, source=USAGE_SOURCE)
    net = Counter(dict(positions.values_list("account").annotate(Sum("posted_cents"))))
    moves = Move.of(tenant).filter(position__in=positions.values("seq")).values_list("from_account", "to_account")
    for source, target, cents in moves.annotate(Sum("amount_cents")):
        net[source] -= cents
        net[target] += cents
    return {code: cents for code, cents in sorted(net.items()) if cents > 0 and code != ROUNDING}
