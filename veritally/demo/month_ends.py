"""The demo's two past months: one closed and sent to the ERP, and one ready to close."""

from datetime import timedelta
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings

from adjustments.planning import parse_reclassification
from adjustments.position_balances import Selection, position_balances
from adjustments.services import reclassify
from ledger.metering import metered_in
from ledger.models import UNALLOCATED
from veritally.closing.close import close_month
from veritally.closing.entries import (
    AccrualKind,
    DrawdownKind,
    NewEntry,
    SettlementKind,
    TopUpKind,
    request_entry,
)
from veritally.closing.erp_files import export_batch
from veritally.closing.invoices import NewInvoice, add_invoice
from veritally.closing.true_up import request_true_up
from veritally.core.days import first_day, last_day
from veritally.core.money import cents_text, divide
from veritally.ingest.files.options import ImportOptions
from veritally.ingest.files.services import import_files
from veritally.ingest.overlap.finding import Choice
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor

_PREPAID, _UNMETERED = "openrouter", "github"


def seed_month_ends(tenant: Tenant, actor: Actor, *, closed: str, ready: str) -> None:
    def enter(entry: NewEntry, reason: str) -> None:
        request_entry(tenant, actor, entry=entry, reason=reason)

    two_months = sum(metered_in(tenant, month)[_PREPAID] for month in (closed, ready))
    credits = cents_text((two_months // 100_000 + 2) * 100_000)
    enter(NewEntry(TopUpKind.name, _PREPAID, amount=credits, day=str(first_day(closed))), "Credits bought by card")
    for month in (closed, ready):
        if position_balances(tenant, Selection(UNALLOCATED, (month,))):
            asked = parse_reclassification(UNALLOCATED, ["6000"], months=[month])
            reclassify(tenant, actor, asked=asked, reason="General use, with no single owner")
        for provider, cents in metered_in(tenant, month).items():
            if provider != _PREPAID:
                _invoice(tenant, actor, provider, month, cents)
        enter(NewEntry(DrawdownKind.name, _PREPAID, month), "The month's usage")
        enter(NewEntry(AccrualKind.name, _UNMETERED, month, "380.00", account="6100"), "Coding assistant, by last bill")
        if month == closed:
            close_month(tenant, actor, month=closed)
            export_batch(tenant, actor, "quickbooks", closed, None)
            for provider in sorted(metered_in(tenant, closed).keys() - {_PREPAID}):
                day = str(last_day(closed) + timedelta(days=12))
                enter(NewEntry(SettlementKind.name, provider, closed, day=day), "Booked by accounts payable")
    add_invoice(tenant, actor, invoice=NewInvoice(_UNMETERED, closed, f"SAMPLE-{closed}", "399.00"))
    request_true_up(tenant, actor, provider=_UNMETERED, month=closed, account="6100", reason="The bill for the accrual")
    with TemporaryDirectory(dir=settings.DATA_FOLDER) as folder:
        late = Path(folder, "late-batch-job.csv")
        late.write_text(
            f"id,date,provider,model,agent,cost\nb1,{last_day(closed)},openai,gpt-5,Support assistant,4.20\n"
        )
        import_files(tenant, actor, files=[(late.name, late)], options=ImportOptions(overlap=Choice.POST))


def _invoice(tenant: Tenant, actor: Actor, provider: str, month: str, metered_cents: int) -> None:
    number, total = f"SAMPLE-{provider.upper()}-{month}", cents_text(metered_cents + divide(metered_cents, 125))
    document = BytesIO(f"Sample invoice {number}, for {total} {tenant.currency}. It is not real.\n".encode())
    add_invoice(tenant, actor, invoice=NewInvoice(provider, month, number, total), document=(f"{number}.txt", document))
    request_true_up(tenant, actor, provider=provider, month=month, reason="Usage that the export leaves out")
