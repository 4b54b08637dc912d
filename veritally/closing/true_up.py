"""The ledger entries that bring a provider's month to its invoice, asked for by hand or as part of a run."""

from collections import Counter, defaultdict

from django.db.models import Sum

from adjustments.kinds.base import ASK_AGAIN, Plan, RequestKind, Terms, register
from adjustments.models import Move, Outcome, Request
from adjustments.planning import PlannedMove, at_month_end, in_open_period
from adjustments.posting import post_moves
from adjustments.requests import RequestState, active_moves, find_request, posted_reversals
from adjustments.services import submit
from ledger.accounts import Chart
from ledger.metering import EXCHANGE, ProviderMonth
from ledger.models import CLEARING, INVOICE_SOURCE, ROUNDING, USAGE_SOURCE, Position, TrueUpBasis
from ledger.periods import Periods
from ledger.true_ups import Line, post_true_up, posted_since, take_back_true_up
from veritally.closing.accruals import bearers, plan_release, released_since, to_adjustments, to_ledger
from veritally.closing.entries import BillKind, contracts_unposted
from veritally.closing.invoices import parse_provider
from veritally.closing.models import ForeignAmount
from veritally.closing.reconciliation import Reconciliation, reconciliation, reconciliations
from veritally.core.codings import account_of, applied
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
    code = Chart(tenant).coding(account, assets=True) if account else None
    billed = reconciliation(tenant, provider, month).billed_usage
    terms = {"provider": provider, "month": month, "to": code, "billed_usage": cents_text(billed)}
    seen = None if seen_cents is None else str(seen_cents)
    return submit(tenant, actor, kind=TrueUpKind.name, terms=terms, reason=reason, key=key, previewed=seen)


class PostsTrueUps(RequestKind):
    """Its plan may hold true-ups among other moves. Those go to the ledger, and the rest to the adjustments chain."""

    def check(self, tenant: Tenant, terms: Terms, plan: Plan) -> Refused | None:
        bills, lock = _lines(plan), Periods(tenant).lock()
        for month in sorted({month for _, month in bills}):
            for after in reconciliations(tenant, month, plan):
                if (after.provider, month) in bills and after.due:
                    message = (
                        f"The month's spend has changed, so this no longer reaches the invoice from {after.provider}."
                    )
                    return Refused(f"{message} {ASK_AGAIN}", code="changed")
            if not lock.covers(month) and _accrual_changed(tenant, month, plan):  # If closed, a release cancels itself.
                message = "The month's accrual has changed since this true-up was asked for."
                return Refused(f"{message} {ASK_AGAIN}", code="changed")
        return None

    def post(self, write: Recording, request: Request, plan: Plan) -> None:
        for bill, lines in _lines(plan).items():
            post_true_up(write, *bill, lines)
        post_moves(write, Chart(write.tenant), request.seq, to_adjustments(plan))

    def built_upon(self, tenant: Tenant, request: int) -> Refused | None:
        """By a later true-up of the same bill, a reclassification of this one, or the release of its accrual."""
        decision, later = _posted_in(tenant, request), list[int]()
        reversals = posted_reversals(tenant)
        standing = Outcome.of(tenant).exclude(request__in=reversals.values("seq"))
        standing = standing.exclude(request__in=reversals.values("reverses"))
        for provider, month in _trued_up_in(tenant, decision):
            since = TrueUpBasis.of(tenant).filter(provider=provider, month=month, decision__gt=decision)
            later += standing.filter(decision__in=since.values("decision")).values_list("request", flat=True)
            positions = Position.of(tenant).filter(month=month, provider=provider, source=INVOICE_SOURCE)
            moves = active_moves(tenant).filter(position__in=positions.values("seq"), decision__gt=decision)
            later += moves.values_list("request", flat=True)
        if later:
            return Refused(f"Request {max(later)} builds on this true-up. Reverse that one first.", code="moved_on")
        return released_since(tenant, request)

    def plan_reversal(self, tenant: Tenant, original: RequestState) -> Plan:
        """Ledger entries always credit clearing, so these are negative. Offsets may have lowered the true-up."""
        decision = _posted_in(tenant, original.request.seq)
        plan = [
            like._replace(to_account=to, amount_cents=-cents, part=part)
            for bill, like in {(move.provider, move.month): move for move in to_ledger(original.plan)}.items()
            for part, to, cents in posted_since(tenant, *bill, decision)
        ]
        return to_adjustments(super().plan_reversal(tenant, original)) + at_month_end(plan, tenant.today())

    def check_reversal(self, tenant: Tenant, request: int, plan: Plan) -> Refused | None:
        if refusal := self.built_upon(tenant, request):
            return refusal
        now = self.plan_reversal(tenant, find_request(tenant, request))
        if [move._replace(ts="") for move in to_ledger(now)] == [move._replace(ts="") for move in to_ledger(plan)]:
            return None
        return Refused(f"Late spend has since been offset against this true-up. {ASK_AGAIN}", code="changed")

    def post_reversal(self, write: Recording, request: Request, plan: Plan) -> None:
        decision, lines = _posted_in(write.tenant, request.terms["reverses"]), _lines(plan)
        for bill in _trued_up_in(write.tenant, decision):
            take_back_true_up(write, *bill, lines.get(bill, ()), decision=decision)
        post_moves(write, Chart(write.tenant), request.seq, to_adjustments(plan))


@register
class TrueUpKind(BillKind, PostsTrueUps):
    name = "true-up"
    preview_differs = "The reconciliation has changed. Check it again."

    def moves(self, tenant: Tenant, terms: Terms) -> Plan:
        if refusal := contracts_unposted(tenant, *_bill(terms)):
            raise refusal
        found = reconciliation(tenant, *_bill(terms))
        moves = plan_true_up(tenant, found, terms["to"])
        if found.billed_usage != cents_from_text(terms["billed_usage"]):
            raise Refused(self.preview_differs, code="preview_differs")
        return moves

    def ask_again(self, tenant: Tenant, state: RequestState) -> None:
        if (now := _shares(self.moves(tenant, state.request.terms))) != (asked := _shares(state.plan)):
            raise Refused(f"The month's spend has moved: this would now post {now}, not {asked}.", code="changed")

    def as_previewed(self, plan: Plan) -> str:
        return str(sum(move.amount_cents for move in to_ledger(plan)))


def _bill(terms: Terms) -> ProviderMonth:
    return terms["provider"], terms["month"]


def _lines(plan: Plan) -> dict[ProviderMonth, list[Line]]:
    lines = defaultdict(list)
    for move in to_ledger(plan):
        lines[move.provider, move.month].append((move.ts, str(move.part), move.to_account, move.amount_cents))
    return dict(lines)


def _shares(plan: Plan) -> str:
    return ", ".join(
        f"{cents_text(m.amount_cents, grouped=True)} of {m.part} to {m.to_account}" for m in to_ledger(plan)
    )


def _accrual_changed(tenant: Tenant, month: str, plan: Plan) -> bool:
    """Whether any of the month's true-ups would now release something else. A run's share their step's name."""
    steps = {move.provider: move.step for move in to_ledger(plan) if move.month == month}
    own, others = list[PlannedMove](), list[PlannedMove]()
    for move in plan:
        is_own = move.month == month and move.provider in steps and move.step == steps[move.provider]
        (own if is_own else others).append(move)
    bills = (bill for bill in reconciliations(tenant, month, others) if bill.provider in steps)
    now = [move._replace(step=steps[bill.provider]) for bill in bills for move in plan_release(tenant, bill)]
    return now != to_adjustments(own)


def _trued_up_in(tenant: Tenant, decision: int) -> list[ProviderMonth]:
    return list(TrueUpBasis.of(tenant).filter(decision=decision).order_by("seq").values_list("provider", "month"))


def _posted_in(tenant: Tenant, request: int) -> int:
    """The decision row."""
    return Outcome.of(tenant).get(request=request).decision


def plan_true_up(tenant: Tenant, found: Reconciliation, account: str | None, so_far: Plan = ()) -> list[PlannedMove]:
    """`found` and the spread are as they stand after `so_far`, the earlier steps of a run."""
    provider, month = found.provider, found.month
    if not found.invoices:
        raise Refused(f"There is no invoice from {provider} for {month}. Enter it first.", code="no_invoice")
    if not found.due:
        raise Refused(f"The books already agree with the invoice from {provider} for {month}.", code="nothing_to_post")
    spend = net_spend(tenant, found, so_far)
    weights = {part: {account: 1} if account else bearers(found, part, spend) for part in found.due}
    if not all(weights.values()):
        raise Refused(f"{provider} has no spend in {month} to spread this over. Choose an account.", code="no_spend")
    if EXCHANGE in weights:
        weights[EXCHANGE] = _on_exchange_account(tenant, weights[EXCHANGE])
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


def _on_exchange_account(tenant: Tenant, weights: dict[str, int]) -> dict[str, int]:
    """The same departments bear it, on an account of its own."""
    account, moved = ForeignAmount.of(tenant).latest("seq").account, Counter[str]()
    for coding, weight in weights.items():
        moved[applied(account, coding)] += weight
    return moved


def net_spend(tenant: Tenant, bill: Reconciliation, so_far: Plan = ()) -> dict[str, int]:
    """The codings that bear the month's usage after reclassifications, and its contracts, with their cents."""
    of_bill = Position.of(tenant).filter(month=bill.month, provider=bill.provider)
    positions = of_bill.filter(source=USAGE_SOURCE)
    net = Counter(dict(positions.values_list("account").annotate(Sum("posted_cents"))))
    net.update(bill.contracts)
    posted = Move.of(tenant).filter(position__in=positions.values("seq")).values_list("from_account", "to_account")
    not_usage = {None, *of_bill.exclude(source=USAGE_SOURCE).values_list("seq", flat=True)}
    planned = (
        (move.from_account, move.to_account, move.amount_cents)
        for move in so_far
        if move.provider == bill.provider and move.month == bill.month and move.position not in not_usage
    )
    for source, target, cents in (*posted.annotate(Sum("amount_cents")), *planned):
        net[source] -= cents
        net[target] += cents
    return {code: cents for code, cents in sorted(net.items()) if cents > 0 and account_of(code) != ROUNDING}
