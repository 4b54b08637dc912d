"""Background tasks. Their state lives in the database, so running one twice, or late, does no harm."""

from ledger import posting
from veritally.anchors.services import anchor_every_tenant
from veritally.audit.status import chain_status
from veritally.background import run_soon
from veritally.celery import app
from veritally.ingest.files import uploads
from veritally.pulls import services as pulls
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


@app.task
def anchor_chains() -> None:
    anchor_every_tenant()


@app.task
def work_on_upload(upload_id: str) -> None:
    uploads.work_on(upload_id)


@app.task
def resume_uploads() -> None:
    """Pick up what a lost message or a killed worker left."""
    for upload_id in uploads.unfinished_uploads():
        run_soon(work_on_upload, str(upload_id))
    uploads.clear_old_uploads()


@app.task
def start_pulls() -> None:
    for pull_id in pulls.due_pulls():
        run_soon(run_pull, str(pull_id))


@app.task
def run_pull(pull_id: str) -> None:
    pulls.run_if_due(int(pull_id))
