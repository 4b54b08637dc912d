"""Reconciling a month to its invoices: all providers, and one provider's bill."""

from io import BytesIO

from django.http import FileResponse, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase

from adjustments.models import Request
from adjustments.posting import as_adjustments
from adjustments.prepaid import prepaid_balances
from adjustments.requests import request_states, waiting_about
from adjustments.splits import parse_cents
from ledger.accounts import Chart
from veritally.closing import invoices
from veritally.closing.checklist import open_earlier_bills
from veritally.closing.differences import comparisons
from veritally.closing.entries import BILL_KINDS
from veritally.closing.models import Invoice
from veritally.closing.reconciliation import FIGURES, NO_INVOICE, reconciliation, reconciliations
from veritally.closing.tables import reconciliation_table
from veritally.closing.true_up import net_spend, plan_true_up, request_true_up
from veritally.core.errors import NotFound, VeritallyError
from veritally.core.money import cents_text
from veritally.core.text import printable
from veritally.reports.filters import Filters
from veritally.tenants.roles import Permission
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.pages import PageContext, tenant_page
from veritally.web.views.month_end import back_to, form_key, month_context, month_in_view, request_posted_entry, whole
from veritally.web.views.requests import planned_journal


@tenant_page(post=Permission.PREPARE)
def reconciliation_page(page: PageContext) -> HttpResponseBase:
    month, error = month_in_view(page), None
    try:
        if page.field("action") == "invoice":
            return _add_invoice(page, month, page.field("provider"))
        if page.posted:
            return back_to(page, "reconciliation", whole(month), request_posted_entry(page, month=month))
    except VeritallyError as refusal:
        error = refusal
    found = reconciliations(page.tenant, month)
    if wants_download(page):
        return download(page, whole(month), "reconciliation", lambda: reconciliation_table(found))
    return page.render(
        "pages/reconciliation.html",
        "reconciliation",
        error=error,
        downloads=download_links(page, "reconciliation", whole(month)),
        rows=[
            (each, page.url("bill", filters=whole(month, scope={"provider": each.provider})), each.figures.items())
            for each in found
        ],
        earlier=[
            (each, page.url("bill", filters=whole(each.month, scope={"provider": each.provider})))
            for each in open_earlier_bills(page.tenant, month)
        ],
        totals=[(title, sum(each.figures[title] for each in found)) for title in FIGURES],
        **month_context(page, month),
    )


@tenant_page(post=Permission.PREPARE)
def bill_page(page: PageContext) -> HttpResponse:
    tenant, month, provider, error = page.tenant, month_in_view(page), page.filters.scope.get("provider"), None
    if provider is None:
        return HttpResponseRedirect(page.url("reconciliation"))
    try:
        if page.posted:
            return _act(page, provider, month)
    except VeritallyError as refusal:
        error = refusal
    found, credits = reconciliation(tenant, provider, month), prepaid_balances(tenant)[provider]
    due = found.due if found.invoices else {}
    spread = plan_true_up(tenant, found, None) if due and net_spend(tenant, provider, month) else []
    requests = Request.of(tenant).exclude(kind=Request.Kind.RECLASSIFICATION).filter(asked__contains=month)
    spend = Filters(scope={"provider": provider}, usage_month=month)
    return page.render(
        "pages/bill.html",
        "reconciliation",
        error=error,
        bill=found,
        first_step=found.state == NO_INVOICE and not credits,
        waiting=waiting_about(tenant, provider, month, BILL_KINDS),
        due=due,
        due_total=cents_text(sum(due.values())),
        spread=planned_journal(Chart(tenant), as_adjustments(spread)),
        credits=credits,
        drawdown=cents_text(usual) if (usual := min(found.to_draw, credits)) else None,
        to_settle=cents_text(found.to_settle) if found.invoices and found.to_settle else None,
        comparisons=comparisons(tenant, provider, month),
        states=request_states(tenant, (r for r in requests.order_by("-seq") if r.terms.get("provider") == provider)),
        journal_url=page.url("journal", filters=spend),
        back_url=page.url("reconciliation", filters=whole(month)),
        **month_context(page, month),
    )


def _act(page: PageContext, provider: str, month: str) -> HttpResponse:
    tenant, actor, reason = page.tenant, page.actor, page.field("reason")
    here = whole(month, scope={"provider": provider})
    match page.field("action"):
        case "invoice":
            return _add_invoice(page, month, provider)
        case "void":
            voided = invoices.void_invoice(tenant, actor, seq=page.number("seq") or 0, reason=reason)
            return page.redirect("bill", saying=f"Invoice {voided.number} is void.", filters=here)
        case "true-up":
            state = request_true_up(
                tenant, actor, provider=provider, month=month, reason=reason, account=page.field("account") or None,
                key=form_key(page), seen_cents=parse_cents(page.field("seen")),
            )  # fmt: skip
        case _:
            state = request_posted_entry(page, provider=provider, month=month)
    return back_to(page, "bill", here, state)


def _add_invoice(page: PageContext, month: str, provider: str) -> HttpResponse:
    typed = invoices.NewInvoice(provider, month, *map(page.field, ("number", "total", "tax", "credits", "prepaid")))
    upload = page.request.FILES.get("document")
    document = (upload.name or "invoice", upload.open("rb")) if upload else None
    new = invoices.add_invoice(page.tenant, page.actor, invoice=typed, document=document)
    filters = whole(month, scope={"provider": new.provider})
    return page.redirect("bill", saying=f"Invoice {new.number} is entered.", filters=filters)


@tenant_page()
def document(page: PageContext, seq: int) -> FileResponse:
    """Always a download, so that nothing in it can run as one of our pages."""
    invoice = Invoice.of(page.tenant).filter(seq=seq).first()
    if invoice is None:
        raise NotFound(f"There is no invoice {seq}.")
    content, name = BytesIO(invoices.document_of(invoice)), printable(invoice.document_name or "")
    return FileResponse(content, as_attachment=True, filename=name, content_type="application/octet-stream")
