"""Cost that a month probably lacks: a vendor that has gone silent, and an accrual that no invoice followed."""

from collections import Counter

from adjustments.models import Move
from ledger.models import ACCRUED
from ledger.periods import Periods
from veritally.closing.findings import Finding, waived_before
from veritally.closing.reconciliation import reconciliations
from veritally.core.days import add_months
from veritally.core.money import cents_text
from veritally.tenants.models import Tenant


def silent_vendors(tenant: Tenant, month: str) -> list[Finding]:
    """Those billed last month that have no usage, invoice or accrual in this one."""
    before, latest = add_months(month, -1), Periods(tenant).latest
    # A month with nothing in it is locked without a checklist of its own, so this one looks past it.
    while not (bills := reconciliations(tenant, before)) and latest and latest.month < before:
        before = add_months(before, -1)
    billed = {each.provider: each.total + each.prepaid if each.invoices else each.expected for each in bills}
    heard = {each.provider for each in reconciliations(tenant, month)}
    return [
        Finding.about(
            "silent",
            provider,
            month,
            f"{cents_text(cents, grouped=True)} in {before}, and nothing in {month}",
            {"Last billed, with nothing since": cents},
        )
        for provider, cents in billed.items()
        if cents > 0 and provider not in heard
    ]


def lapsed_accruals(tenant: Tenant, month: str) -> list[Finding]:
    """Earlier months' accruals that are neither invoiced nor waived, as far as no later accrual carries them on."""
    accrued = Move.of(tenant).filter(position=None, from_account=ACCRUED, month__lte=month)
    carried, findings = Counter[str](), []
    for each in sorted(set(accrued.values_list("month", flat=True)), reverse=True):
        for bill in reconciliations(tenant, each):
            if (cents := bill.awaits_invoice - carried[bill.provider]) <= 0:
                continue
            carried[bill.provider] += cents
            if each < month:
                part = "" if cents == bill.accrued else f"{cents_text(cents, grouped=True)} of "
                fault = f"{part}the accrual of {cents_text(bill.accrued, grouped=True)} reversed with no invoice"
                findings.append(Finding.about("accruals", bill.provider, each, fault, {"Reversed accrual": cents}))
    waived = waived_before(tenant)
    return [each for each in sorted(findings, key=lambda finding: finding.key) if not waived(each)]
