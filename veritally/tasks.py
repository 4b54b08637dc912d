"""Background tasks. Their state lives in the database, so running one twice, or late, does no harm."""

import functools
import logging
import time
from collections.abc import Callable

from django.conf import settings

from ledger import posting
from veritally.alerts import deliveries
from veritally.anchors.network import Network
from veritally.anchors.services import anchor
from veritally.audit.rounds import keep_checking
from veritally.background import run_soon
from veritally.blocks.clearing import clear_abandoned_blocks
from veritally.celery import app
from veritally.closing.walks import walk_if_asked
from veritally.decisions.words import index_words
from veritally.ingest.files import uploads
from veritally.pulls import services as pulls
from veritally.tenants.models import Tenant
from veritally.tenants.roles import SCHEDULE

logger = logging.getLogger(__name__)


def _for_each_tenant(what: str, work: Callable[[Tenant], object]) -> None:
    """One tenant's failure is logged, and holds up no other's work."""
    for tenant in Tenant.objects.all():
        try:
            work(tenant)
        except Exception:
            logger.exception("%s %s failed", what, tenant.slug)


@app.task
def sweep_rounding() -> None:
    _for_each_tenant("Sweeping", lambda tenant: posting.unswept(tenant) and posting.sweep_rounding(tenant, SCHEDULE))


@app.task
def check_chains() -> None:
    _for_each_tenant("Walking", walk_if_asked)  # What a lost message or a killed worker left.
    _for_each_tenant("Checking", keep_checking)
    _for_each_tenant("Indexing the log of", index_words)


@app.task
def walk_chains(slug: str) -> None:
    walk_if_asked(Tenant.objects.get(slug=slug))


@app.task
def anchor_chains() -> None:
    def stamp(tenant: Tenant) -> None:
        for warning in anchor(tenant, SCHEDULE, network=network).warnings:
            logger.warning("Anchoring %s: %s", tenant.slug, warning)

    if settings.ANCHORING:
        network = Network()
        _for_each_tenant("Anchoring", stamp)


@app.task
def work_on_upload(upload_id: str) -> None:
    uploads.work_on(upload_id)


@app.task
def resume_uploads() -> None:
    """Pick up what a lost message or a killed worker left."""
    for upload_id in uploads.unfinished_uploads():
        run_soon(work_on_upload, str(upload_id))
    uploads.clear_old_uploads()
    _clear_blocks_once(int(time.monotonic()) // 60)


@functools.lru_cache(maxsize=1)
def _clear_blocks_once(minute: int) -> None:
    clear_abandoned_blocks()


@app.task
def start_pulls() -> None:
    for pull_id in pulls.due_pulls():
        run_soon(run_pull, str(pull_id))


@app.task
def run_pull(pull_id: str) -> None:
    pulls.run_if_due(int(pull_id))


@app.task
def check_alerts() -> None:
    _for_each_tenant("Checking alerts for", deliveries.queue_alerts)


@app.task
def send_alerts() -> None:
    _for_each_tenant("Sending alerts for", deliveries.send_due)
