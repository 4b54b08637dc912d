"""The demo's past months: those closed and sent to the ERP, and the last, which is ready for its run."""

from collections.abc import Sequence
from datetime import timedelta
from io import BytesIO

from adjustments.planning import parse_reclassification
from adjustments.services import reclassify
from ledger.metering import metered_in
from ledger.models import UNALLOCATED
from veritally import scratch
from veritally.closing.close import close_month
from veritally.closing.entries import (
    NewEntry,
    SettlementKind,
    TopUpKind,
    request_entry,
)
from veritally.closing.erp_files import export_batch
from veritally.closing.invoices import NewInvoice, add_invoice
from veritally.closing.run import post_run
from veritally.closing.true_up import request_true_up
from veritally.core.days import first_day, last_day
from veritally.core.money import cents_text
from veritally.demo.company import UNMETERED
from veritally.ingest.files.options import ImportOptions
from veritally.ingest.files.services import import_files
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor

_PREPAID = "openrouter"
# How far each invoice is above its export. All are within the tolerance, so the run trues them up.
_INVOICED_MORE_CENTS = {"anthropic": 212, "cursor": 27, "openai": 0}


def seed_month_ends(tenant: Tenant, actor: Actor, *, closed: Sequence[str], ready: str) -> None:
    months = [*closed, ready]
    used_cents = sum(metered_in(tenant, month)[_PREPAID] for month in months)
    credits = cents_text((used_cents // 100_000 + 2) * 100_000)
    top_up = NewEntry(TopUpKind.name, _PREPAID, amount=credits, day=str(first_day(months[0])))
    request_entry(tenant, actor, entry=top_up, reason="Credits bought by card")
    for agent, targets, reason in (
        ("eval-harness", ["6100/RESEARCH"], "Model evaluation is research"),
        ("hack-week", ["6000/ENG=70%", "6000/PLATFORM=30%"], "Shared by the teams that took part"),
    ):
        asked = parse_reclassification(UNALLOCATED, targets, months=months, scopes=[{"agent": agent}])
        reclassify(tenant, actor, asked=asked, reason=reason)
    for month in months:
        metered = metered_in(tenant, month)
        for provider, cents in _INVOICED_MORE_CENTS.items():
            _invoice(tenant, actor, provider, month, metered[provider] + cents)
        if month != ready:
            _close(tenant, actor, month)
    with scratch.folder() as folder:
        late = folder / "late-batch-job.csv"
        row = f"b1,{last_day(closed[-1])},anthropic,claude-sonnet-4-5,Sales copilot,1.85"
        late.write_text(f"id,date,provider,model,agent,cost\n{row}\n")
        import_files(tenant, actor, files=[(late.name, late)], options=ImportOptions(feed="anthropic"))


def _close(tenant: Tenant, actor: Actor, month: str) -> None:
    """With what follows a close: the ERP's file, the bills' booking, and the invoice that is always late."""
    post_run(tenant, actor, month=month)
    close_month(tenant, actor, month=month)
    export_batch(tenant, actor, "netsuite", month, None)
    for provider in _INVOICED_MORE_CENTS:
        settlement = NewEntry(SettlementKind.name, provider, month, day=str(last_day(month) + timedelta(days=12)))
        request_entry(tenant, actor, entry=settlement, reason="Booked by accounts payable")
    _invoice(tenant, actor, UNMETERED, month, 39_900)
    request_true_up(tenant, actor, provider=UNMETERED, month=month, account="6100/ENG", reason="The accrual's bill")


def _invoice(tenant: Tenant, actor: Actor, provider: str, month: str, total_cents: int) -> None:
    number, total = f"SAMPLE-{provider.upper()}-{month}", cents_text(total_cents)
    document = BytesIO(f"Sample invoice {number}, for {total} {tenant.currency}. It is not real.\n".encode())
    add_invoice(tenant, actor, invoice=NewInvoice(provider, month, number, total), document=(f"{number}.txt", document))
