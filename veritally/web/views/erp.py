"""ERP batches, and the settings and account mapping behind them."""

from functools import partial
from io import BytesIO

from django.http import FileResponse, HttpResponse
from django.urls import path

from veritally.closing.batches import journals_of, open_months, unbatched
from veritally.closing.erp_files import LAYOUTS, earlier_batch
from veritally.closing.models import Batch, BatchWithdrawal
from veritally.tenants.roles import Permission
from veritally.web.filters import whole_month
from veritally.web.forms.base import submit
from veritally.web.forms.erp import BatchForm, ErpSetupForm, WithdrawBatchForm
from veritally.web.pager import newest_first
from veritally.web.pages import PageContext, tenant_page

PAGE_BATCHES = 24


@tenant_page(post=Permission.PREPARE)
def erp_page(page: PageContext) -> HttpResponse:
    if done := submit(page, ErpSetupForm, WithdrawBatchForm, BatchForm):
        return done
    withdrawn = dict(page.reader.of(BatchWithdrawal).values_list("batch", "reason"))
    pager = newest_first(page, page.reader.of(Batch), PAGE_BATCHES, partial(page.url, "erp"))
    return page.render(
        "pages/erp.html",
        "erp",
        unbatched=[
            (
                journal,
                open_months(page.reader.whole_books, [journal]),
                BatchForm(page, month=journal.month, journals=[journal]),
            )
            for journal in unbatched(page.reader.whole_books, singly=True)
        ],
        batches=[
            (
                batch,
                journals,
                open_months(page.reader.whole_books, journals),
                withdrawn.get(batch.seq),
                WithdrawBatchForm(page, seq=batch.seq),
            )
            for batch in pager.rows
            for journals in [journals_of(batch)]
        ],
        pager=pager,
        layouts=LAYOUTS,
        setup_form=ErpSetupForm(page),
    )


@tenant_page()
def batch_download(page: PageContext, seq: int) -> FileResponse:
    kind, month = page.choice("for", LAYOUTS, "quickbooks"), whole_month(page.filters)
    _, content = earlier_batch(page.reader.whole_books, kind, month, seq)
    name = "-".join(filter(None, [page.tenant.slug, "batch", str(seq), month, kind]))
    return FileResponse(
        BytesIO(content), as_attachment=True, filename=f"{name}.csv", content_type="text/csv; charset=utf-8"
    )


ROUTES = [
    path("erp", erp_page, name="erp"),
    path("erp/<int:seq>", batch_download, name="batch"),
]
