"""The last steps of a month-end run: true-ups within the tolerance, and then drawdowns."""

from collections.abc import Sequence

from adjustments.planning import PlannedMove
from adjustments.prepaid import overdrawn, prepaid_balances
from adjustments.steps import PlannedStep
from ledger.models import CLEARING, PREPAID
from ledger.periods import Periods
from veritally.closing.models import Invoice
from veritally.closing.prepayments import Prepayments
from veritally.closing.reconciliation import Reconciliation, reconciliations
from veritally.closing.true_up import plan_true_up
from veritally.closing.waiting import still_waiting, waiting_on_bills
from veritally.core.days import month_end_or_today
from veritally.core.errors import Refused
from veritally.core.money import figure_text
from veritally.core.text import quoted
from veritally.tenants.models import Tenant


def plan_steps(tenant: Tenant, month: str, so_far: Sequence[PlannedMove]) -> list[PlannedStep]:
    """For the month's bills, and for those of closed months that hold up its close, such as an invoiced accrual."""
    from veritally.closing.checklist import open_earlier_bills  # The checklist asks what a run would post.

    lock, credits = Periods(tenant).lock(), prepaid_balances(tenant)
    earlier = [bill for bill in open_earlier_bills(tenant, month) if lock.covers(bill.month)]
    bills = [*earlier, *reconciliations(tenant, month, so_far)]
    waiting = {each: waiting_on_bills(tenant, each, runs=False) for each in {bill.month for bill in bills}}
    true_ups, drawdowns, drawn = [], [], list[PlannedMove]()
    for bill in bills:
        name = bill.provider if bill.month == month else f"{bill.provider} {bill.month}"
        request = waiting[bill.month].get(bill.provider)
        blocked = request and still_waiting(request, bill.provider, bill.month)
        if bill.invoices and bill.due:
            moves, note = ([], blocked) if blocked else _true_up(tenant, bill, so_far)
            true_ups.append(_step("true-up", name, moves, note))
        if bill.to_draw > 0 and (bill.invoices or credits[bill.provider]):
            moves, note = ([], blocked) if blocked else _drawdown(tenant, bill, credits[bill.provider], drawn)
            drawdowns.append(_step("drawdown", name, moves, note))
            drawn += moves
            credits[bill.provider] -= sum(move.amount_cents for move in moves)
    return true_ups + drawdowns


def _step(kind: str, about: str, moves: Sequence[PlannedMove], note: str | None) -> PlannedStep:
    name = f"{kind} {about}"
    return PlannedStep(name, f"{kind.capitalize()}: {about}", [move._replace(step=name) for move in moves], note)


def _true_up(
    tenant: Tenant, bill: Reconciliation, so_far: Sequence[PlannedMove]
) -> tuple[list[PlannedMove], str | None]:
    if abs(bill.unexplained) > (tolerance := tenant.tolerance_cents or 0):
        amount, limit = (figure_text(cents, tenant.currency) for cents in (abs(bill.unexplained), tolerance))
        if paid_ahead := _paid_ahead(tenant, bill):
            cause = f"Invoice {quoted(paid_ahead.number)} equals a contract's payment or a top-up, which is prepaid"
            return [], f"{cause}. If it is that invoice, void it here: a true-up would expense it twice."
        way = "more" if bill.unexplained > 0 else "less"
        why = f"which is over the tolerance of {limit}" if tolerance else "and no tolerance is set"
        return [], f"The invoice is {amount} {way} than the books have, {why}. Check it, and post its true-up yourself."
    try:
        return plan_true_up(tenant, bill, None, so_far), None
    except Refused as refusal:
        return [], refusal.message


def _paid_ahead(tenant: Tenant, bill: Reconciliation) -> Invoice | None:
    if bill.unexplained <= 0:
        return None
    paid = Prepayments(tenant)
    found = (each for each in bill.invoices if paid.has(bill.provider, bill.month, each.total_cents, each.tax_cents))
    return next(found, None)


def _drawdown(
    tenant: Tenant, bill: Reconciliation, credits: int, drawn: Sequence[PlannedMove]
) -> tuple[list[PlannedMove], str | None]:
    cents = min(bill.to_draw, credits)
    short = f"Prepaid credits fall {figure_text(bill.to_draw - cents, tenant.currency)} short. Enter any top-up."
    if cents <= 0:
        return [], short
    day = max(month_end_or_today(bill.month, tenant.today()).isoformat(), Periods(tenant).lock().first_open_day)
    move = PlannedMove(None, bill.month, bill.provider, None, None, None, day, PREPAID, CLEARING, cents)
    if refusal := overdrawn(tenant, [*drawn, move]):
        return [], refusal.message
    return [move], short if cents < bill.to_draw else None
