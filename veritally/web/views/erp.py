"""ERP batches, and the settings and account mapping behind them."""

from functools import partial
from io import BytesIO
from typing import NamedTuple

from django.http import FileResponse, HttpResponse
from django.urls import path

from veritally.closing.batches import journals_of, open_months, unbatched
from veritally.closing.erp_files import BatchFile, earlier_batch
from veritally.closing.erp_journals import Journal
from veritally.closing.erp_layouts import LAYOUTS
from veritally.closing.erp_setup import active_batches
from veritally.closing.models import Batch, BatchWithdrawal
from veritally.core.days import add_months
from veritally.core.errors import Note
from veritally.reports.filters import Filters
from veritally.tenants.roles import Permission
from veritally.web.filters import whole, whole_month
from veritally.web.forms.base import submit
from veritally.web.forms.erp import BatchForm, ErpSetupForm, MonthBatchForm, WithdrawBatchForm
from veritally.web.pager import newest_first
from veritally.web.pages import PageContext, tenant_page

PAGE_BATCHES = 24


class Downloads(NamedTuple):
    """A batch's links by the ERP's title: for the one that it was made for, and for the others."""

    seq: int
    chosen: dict[str, str]
    others: dict[str, str]
    notes: list[Note]


def _downloads(page: PageContext, batch: Batch, month: str | None = None) -> Downloads:
    erp, filters = batch.contents.get("erp"), whole(month) if month else Filters()
    links = {
        each.title: page.url("batch", batch.seq, filters=filters, **{"for": name}) for name, each in LAYOUTS.items()
    }
    notes = [note for name in ([erp] if erp else LAYOUTS) for note in BatchFile(batch, name, month).notes]
    chosen = {LAYOUTS[erp].title: links.pop(LAYOUTS[erp].title)} if erp else {}
    return Downloads(batch.seq, chosen, links, notes)


class ErpStep(NamedTuple):
    """One month's way to the ERP, for parts/erp_step.html."""

    due: Journal | None
    form: MonthBatchForm | None
    made: list[Downloads]
    next_month: str
    next_url: str

    @property
    def done(self) -> bool:
        return bool(self.made) and not self.due


def erp_step(page: PageContext, month: str) -> ErpStep:
    due = unbatched(page.reader.whole_books, month)
    batches = active_batches(page.reader.whole_books)
    made = [_downloads(page, batch, month) for batch in batches if journals_of(batch, month)]
    form, after = MonthBatchForm(page, month=month, journals=due) if due else None, add_months(month, 1)
    return ErpStep(due[0] if due else None, form, made, after, page.url("close", filters=whole(after)))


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
                _downloads(page, batch),
                withdrawn.get(batch.seq),
                WithdrawBatchForm(page, seq=batch.seq),
            )
            for batch in pager.rows
            for journals in [journals_of(batch)]
        ],
        pager=pager,
        setup_form=ErpSetupForm(page),
    )


@tenant_page()
def batch_download(page: PageContext, seq: int) -> FileResponse:
    erp, month = page.choice("for", LAYOUTS, "quickbooks"), whole_month(page.filters)
    file = BatchFile(earlier_batch(page.reader.whole_books, month, seq), erp, month)
    return FileResponse(BytesIO(file.content()), as_attachment=True, filename=file.name, content_type=file.content_type)


ROUTES = [
    path("erp", erp_page, name="erp"),
    path("erp/<int:seq>", batch_download, name="batch"),
]
