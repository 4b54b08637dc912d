"""Background tasks. Their state lives in the database, so running one twice, or late, does no harm."""

from ledger import posting
from veritally.audit.status import chain_status
from veritally.celery import app
from veritally.tenants.models import Tenant
from veritally.tenants.roles import SCHEDULE


@app.task
def sweep_rounding() -> None:
    for tenant in Tenant.objects.all():
        if posting.unswept(tenant):
            posting.sweep_rounding(tenant, SCHEDULE)


@app.task
def check_chains() -> None:
    for tenant in Tenant.objects.all():
        chain_status(tenant, rewalk=False, patient=True)
