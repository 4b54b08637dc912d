"""What should be true of a month before it is closed."""

from collections import Counter
from dataclasses import replace

from adjustments.models import Move
from adjustments.planning import amount_of
from adjustments.position_balances import Selection, position_balances
from adjustments.requests import RequestState, pending, request_states
from adjustments.steps import sort_of
from ledger.metering import unswept
from ledger.models import ACCRUED, UNALLOCATED
from ledger.periods import Periods
from veritally.closing.findings import Finding, Item, waived_before
from veritally.closing.missing import lapsed_accruals, silent_vendors
from veritally.closing.models import Invoice
from veritally.closing.reconciliation import Reconciliation, reconciliations
from veritally.closing.run import Run, posted_runs, run_due, waiting_run
from veritally.contracts.ties import prepaid_tie, untied
from veritally.core.days import first_day, last_day, month_of
from veritally.core.money import cents_text, round_to_cents
from veritally.core.text import counted
from veritally.ingest.history import open_held_rows
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import trial_balance
from veritally.reports.queries.late import late_entries
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader


def checklist(tenant: Tenant, month: str, chains: Item, run: Run | None = None) -> list[Item]:
    """`chains` is the caller's, since a close walks them in full and a page cannot. A page has the `run` at hand."""
    items = [chains, *(check(tenant, month) for check in (_rounding, _approvals, _held, _unallocated, _invoices))]
    run = run or run_due(tenant, month)
    items += [*_run(tenant, run), *_contracts(tenant, run)]
    missing = {"silent": silent_vendors(tenant, month), "accruals": lapsed_accruals(tenant, month)}
    return items + [Item.of(name, found, blocks=tenant.strict) for name, found in missing.items() if found]


def _run(tenant: Tenant, run: Run) -> list[Item]:
    if run.failed:
        finding = Finding.of("run", f"The run cannot be worked out. {run.failed}", {})
    elif run.plan:
        cents = run.amount_cents
        detail = f"The month-end run has {cents_text(cents, grouped=True)} left to post."
        finding = Finding.of("run", detail, {"Left for the month-end run": cents})
    else:
        used = run.standing or posted_runs(tenant, run.month)
        return [Item("run", True, "The run has nothing left to post.")] if used and not _waits(tenant, run) else []
    return [Item.of("run", [finding], blocks=tenant.strict or run.standing)]


def _waits(tenant: Tenant, run: Run) -> bool:
    """The check of approvals then says so."""
    return waiting_run(tenant, run.month) is not None


def _contracts(tenant: Tenant, run: Run) -> list[Item]:
    """What the run would put right is the run's item."""
    due = any(step.moves and sort_of(step.name) in ("contract", "commitment") for step in run.steps)
    if due or _waits(tenant, run) or not (tie := prepaid_tie(tenant, run.month)).balances:
        return []
    findings = [
        Finding.of(
            f"contracts:{name}",
            f"{name}: {cents_text(books, grouped=True)} is prepaid in the books, and "
            f"{cents_text(schedule, grouped=True)} by the schedule.",
            {f"Prepaid beyond the schedule of {name}": books - schedule},
        )
        for name, schedule, books in untied(tenant, run.month)
    ]
    tied = f"{cents_text(tie.in_account, grouped=True)} is prepaid, as the schedules have it."
    return [Item.of("contracts", findings) if findings else Item("contracts", True, tied)]


def _rounding(tenant: Tenant, month: str) -> Item:
    due = [cents for _, usage_month, cents in unswept(tenant) if usage_month <= month]
    detail = f"Closing posts {cents_text(sum(due))} of rounding first." if due else "No rounding is left to post."
    return Item("rounding", True, detail)


def _approvals(tenant: Tenant, month: str) -> Item:
    states = request_states(tenant, pending(tenant).order_by("seq"))
    if not (waiting := [state for state in states if _first_month(state) <= month]):
        return Item("approvals", True, "No request for this month is waiting.")
    cents = sum(map(_size, waiting))
    seqs = [str(state.request.seq) for state in waiting]
    some = ", ".join(seqs[:10]) + (f" and {len(seqs) - 10:,} more" if seqs[10:] else "")
    worth = f", for {cents_text(cents, grouped=True)}" if cents else ""
    detail = f"Requests {some} are waiting{worth}." if seqs[1:] else f"Request {some} is waiting{worth}."
    return Item.of("approvals", [Finding.of("approvals", detail, {"Waiting for approval": cents})])


def _size(state: RequestState) -> int:
    gross = 0 if state.steps else sum(map(abs, amount_of(state.plan)))
    return gross or abs(state.request.amount_cents)


def _first_month(state: RequestState) -> str:
    """That which a request would change. It is empty if the request bears on any."""
    months = [move.ts[:7] for move in state.plan] or state.request.terms.get("effect", {}).get("months", ())
    return min(months, default="")


def _held(tenant: Tenant, month: str) -> Item:
    rows, nanos = 0, Counter[str]()
    held = open_held_rows(tenant).filter(day__lte=last_day(month))
    for currency, amount in held.values_list("currency", "nanos").iterator():
        rows += 1
        if amount is not None:
            nanos[currency] += amount
    if not rows:
        return Item("held", True, "No row is held.")
    cents = {currency: round_to_cents(amount) for currency, amount in sorted(nanos.items())}
    worth = " and ".join(f"{cents_text(amount, grouped=True)} {currency}" for currency, amount in cents.items())
    detail = f"{counted(rows, 'row is', 'rows are')} held, and not in the books{worth and f': {worth}'}."
    return Item.of("held", [Finding.of("held", detail, {f"Held in {name}": each for name, each in cents.items()})])


def _unallocated(tenant: Tenant, month: str) -> Item:
    [balance] = trial_balance(Reader.unrestricted(tenant), Filters(end=last_day(month), account=UNALLOCATED))
    if cents := balance.closing:
        detail = f"{cents_text(cents, grouped=True)} is on {balance.label} at the month's end."
    elif left := position_balances(tenant, Selection(UNALLOCATED, (month,))):
        cents = sum(abs(each.cents) for each in left)
        detail = (
            f"{balance.label} nets to zero, but still holds charges and refunds of {cents_text(cents, grouped=True)}."
        )
    else:
        return Item("unallocated", True, f"Nothing is on {balance.label}.")
    return Item.of("unallocated", [Finding.of("unallocated", detail, {"Unallocated": cents})])


def _invoices(tenant: Tenant, month: str) -> Item:
    found = [*open_earlier_bills(tenant, month), *reconciliations(tenant, month)]
    if findings := [_difference(each) for each in found if each.fault]:
        return Item.of("invoices", findings)
    return Item("invoices", True, "Every provider's month is invoiced, prepaid or accrued.")


def _difference(bill: Reconciliation) -> Finding:
    return Finding.about("invoices", bill.provider, bill.month, str(bill.fault), bill.open_amounts)


def open_earlier_bills(tenant: Tenant, month: str) -> list[Reconciliation]:
    """Those of earlier months that have changed since the latest close, if only by an invoiced accrual's reversal.

    What a close waived stays waived, at that amount.
    """
    latest = Periods(tenant).latest
    late = late_entries(Reader.unrestricted(tenant), Filters(first_day(month), last_day(month)))
    touched = {(provider, month_of(day)) for provider, day in late.values_list("provider", "usage_day").distinct()}
    moves = Move.of(tenant).filter(position=None)
    for rows in (Invoice.of(tenant), moves):
        touched.update(rows.filter(decision__gt=latest.decision if latest else 0).values_list("provider", "month"))
    accruals = moves.filter(from_account=ACCRUED, month__gte=latest.month if latest else "")
    reversing = set(accruals.values_list("provider", "month"))
    bills = [
        replace(each, seen_later=True)
        for earlier in sorted({earlier for _, earlier in touched | reversing if earlier < month})
        for each in reconciliations(tenant, earlier)
        if (each.provider, earlier) in (touched | reversing if each.against_accrual else touched)
    ]
    waived = waived_before(tenant)
    return [each for each in bills if each.fault and not waived(_difference(each))]
