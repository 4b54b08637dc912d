"""The words in which forms state what their page showed."""

from collections import Counter
from collections.abc import Iterable

from adjustments.planning import PlannedMove
from ledger.accounts import Chart
from veritally.closing.models import Invoice
from veritally.core.hashing import fingerprint
from veritally.core.money import cents_text
from veritally.tenants.models import Tenant

MAX_LINES = 50


def amount(cents: int) -> str:
    return cents_text(cents, grouped=True)


def approval(tenant: Tenant) -> dict[str, str]:
    """Whether a request posts at once, as its button says."""
    return {"Approval": "by one person" if tenant.single_person else "by a second person"}


def invoices(entered: Iterable[Invoice]) -> str:
    return ", ".join(f"{each.number} for {amount(each.total_cents)} (no. {each.seq})" for each in entered)


def journal(chart: Chart, plan: Iterable[PlannedMove]) -> dict[str, str]:
    """What each account gives to each other, and when."""
    cents, days = Counter[tuple[str, str]](), set[str]()
    for move in plan:
        cents[move.from_account, move.to_account] += move.amount_cents
        days.add(move.ts)
    dated = {"Dated": ", ".join(sorted(days))}
    if len(cents) > MAX_LINES:  # The form carries these, so a long journal is bound by its digest.
        digest = fingerprint(*sorted(cents.items()))[:12]
        return {"The journal": f"{len(cents):,} lines for {amount(cents.total())} ({digest})"} | dated
    return {f"From {chart.label(a)} to {chart.label(b)}": amount(total) for (a, b), total in cents.items()} | dated
