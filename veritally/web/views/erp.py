"""ERP batches, and the settings and account mapping behind them."""

from functools import partial
from io import BytesIO

from django.http import FileResponse, HttpResponse

from ledger.accounts import Chart
from ledger.models import PAYABLE
from veritally.audit.status import chain_status
from veritally.closing.batches import find_batch, journals_of, make_batch, unbatched, withdraw_batch
from veritally.closing.erp_files import LAYOUTS, batch_file
from veritally.closing.erp_setup import change_setup, current_setup
from veritally.closing.models import Batch, BatchWithdrawal
from veritally.core.days import parse_month
from veritally.core.errors import Refused, VeritallyError
from veritally.tenants.roles import Permission
from veritally.web.pager import newest_first
from veritally.web.pages import PageContext, tenant_page
from veritally.web.query import whole_month

PAGE_BATCHES = 24
_DATE_ORDERS = {
    "": "Month first, but day first for Xero",
    "mdy": "06/30/2026",
    "dmy": "30/06/2026",
    "ymd": "2026-06-30",
}


@tenant_page(post=Permission.PREPARE)
def erp_page(page: PageContext) -> HttpResponse:
    tenant, error = page.tenant, None
    try:
        if page.posted:
            return page.redirect("erp", saying=_act(page))
    except VeritallyError as refusal:
        error = refusal
    setup, withdrawn = current_setup(tenant), dict(BatchWithdrawal.of(tenant).values_list("batch", "reason"))
    pager = newest_first(page, Batch.of(tenant), PAGE_BATCHES, partial(page.url, "erp"))
    typed = page.request.POST if page.field("action") == "setup" else {}
    return page.render(
        "pages/erp.html",
        "erp",
        error=error,
        unbatched=unbatched(tenant),
        batches=[(batch, journals_of(batch), withdrawn.get(batch.seq)) for batch in pager.rows],
        pager=pager,
        layouts=LAYOUTS,
        date_orders=_DATE_ORDERS.items(),
        setup=typed or setup,
        retyping=bool(typed),
        mapping=[
            (account, *(typed.get(f"{n}-{code}", setup.mapping.get(code, {}).get(n, "")) for n in ("code", "name")))
            for code, account in Chart(tenant).accounts.items()
            if code != PAYABLE
        ],
    )


def _act(page: PageContext) -> str:
    tenant, actor = page.tenant, page.actor
    match page.field("action"):
        case "setup":
            accounts = {
                code: {name: page.field(f"{name}-{code}") for name in ("code", "name")}
                for code in Chart(tenant).accounts
                if f"code-{code}" in page.request.POST
            }
            names = ("start", "date_order", "tax_rate", "subsidiary", "netsuite_by_name")
            change_setup(tenant, actor, accounts=accounts, **{name: page.field(name) for name in names})
            return "Saved, for batches made from now on."
        case "withdraw":
            withdraw_batch(tenant, actor, seq=page.number("seq") or 0, reason=page.field("reason"))
            return "The batch is withdrawn. Its entries go in the next one."
    month, status = parse_month(page.field("month")), chain_status(tenant, patient=True)
    if batch := make_batch(tenant, actor, month=month, status=status):
        return f"Batch {batch.seq} is made. Download it for your ERP."
    raise Refused(f"Everything in {month} is already in a batch.")


@tenant_page()
def batch_download(page: PageContext, seq: int) -> FileResponse:
    kind, month = page.choice("for", LAYOUTS, "quickbooks"), whole_month(page.filters)
    content = batch_file(find_batch(page.tenant, seq, month), kind, month)
    name = "-".join(filter(None, [page.tenant.slug, "batch", str(seq), month, kind]))
    return FileResponse(
        BytesIO(content), as_attachment=True, filename=f"{name}.csv", content_type="text/csv; charset=utf-8"
    )
