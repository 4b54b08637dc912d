"""Reconciling a month to its invoices: all providers, and one provider's bill."""

from io import BytesIO

from django.http import FileResponse, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase

from adjustments.models import Request
from adjustments.posting import as_adjustments
from adjustments.prepaid import prepaid_balances
from adjustments.requests import standings, waiting_about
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
from veritally.tenants.roles import Power
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.month_end import back_to, form_key, month_context, month_in_view, request_posted_entry, whole
from veritally.web.requests import planned_journal
from veritally.web.visit import Visit, page


@page(post=Power.PREPARE)
def reconciliation_page(visit: Visit) -> HttpResponseBase:
    month, error = month_in_view(visit), None
    try:
        if visit.field("action") == "invoice":
            return _add_invoice(visit, month, visit.field("provider"))
        if visit.posted:
            return back_to(visit, "reconciliation", whole(month), request_posted_entry(visit, month=month))
    except VeritallyError as refusal:
        error = refusal
    found = reconciliations(visit.tenant, month)
    if wants_download(visit):
        return download(visit, whole(month), "reconciliation", lambda: reconciliation_table(found))
    return visit.render(
        "pages/reconciliation.html",
        "reconciliation",
        error=error,
        downloads=download_links(visit, "reconciliation", whole(month)),
        rows=[
            (each, visit.url("bill", filters=whole(month, scope={"provider": each.provider})), each.figures.items())
            for each in found
        ],
        earlier=[
            (each, visit.url("bill", filters=whole(each.month, scope={"provider": each.provider})))
            for each in open_earlier_bills(visit.tenant, month)
        ],
        totals=[(title, sum(each.figures[title] for each in found)) for title in FIGURES],
        **month_context(visit, month),
    )


@page(post=Power.PREPARE)
def bill_page(visit: Visit) -> HttpResponse:
    tenant, month, provider, error = visit.tenant, month_in_view(visit), visit.filters.scope.get("provider"), None
    if provider is None:
        return HttpResponseRedirect(visit.url("reconciliation"))
    try:
        if visit.posted:
            return _act(visit, provider, month)
    except VeritallyError as refusal:
        error = refusal
    found, credits = reconciliation(tenant, provider, month), prepaid_balances(tenant)[provider]
    due = found.due if found.invoices else {}
    spread = plan_true_up(tenant, found, None) if due and net_spend(tenant, provider, month) else []
    requests = Request.of(tenant).exclude(kind=Request.Kind.RECLASSIFICATION).filter(asked__contains=month)
    spend = Filters(scope={"provider": provider}, usage_month=month)
    return visit.render(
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
        standings=standings(tenant, (r for r in requests.order_by("-seq") if r.terms.get("provider") == provider)),
        journal_url=visit.url("journal", filters=spend),
        back_url=visit.url("reconciliation", filters=whole(month)),
        **month_context(visit, month),
    )


def _act(visit: Visit, provider: str, month: str) -> HttpResponse:
    tenant, actor, reason = visit.tenant, visit.actor, visit.field("reason")
    here = whole(month, scope={"provider": provider})
    match visit.field("action"):
        case "invoice":
            return _add_invoice(visit, month, provider)
        case "void":
            voided = invoices.void_invoice(tenant, actor, seq=visit.number("seq") or 0, reason=reason)
            return visit.redirect("bill", saying=f"Invoice {voided.number} is void.", filters=here)
        case "true-up":
            standing = request_true_up(
                tenant, actor, provider=provider, month=month, reason=reason, account=visit.field("account") or None,
                key=form_key(visit), seen_cents=parse_cents(visit.field("seen")),
            )  # fmt: skip
        case _:
            standing = request_posted_entry(visit, provider=provider, month=month)
    return back_to(visit, "bill", here, standing)


def _add_invoice(visit: Visit, month: str, provider: str) -> HttpResponse:
    typed = invoices.NewInvoice(provider, month, *map(visit.field, ("number", "total", "tax", "credits", "prepaid")))
    upload = visit.request.FILES.get("document")
    document = (upload.name or "invoice", upload.open("rb")) if upload else None
    new = invoices.add_invoice(visit.tenant, visit.actor, invoice=typed, document=document)
    filters = whole(month, scope={"provider": new.provider})
    return visit.redirect("bill", saying=f"Invoice {new.number} is entered.", filters=filters)


@page()
def document(visit: Visit, seq: int) -> FileResponse:
    """Always a download, so that nothing in it can run as one of our pages."""
    invoice = Invoice.of(visit.tenant).filter(seq=seq).first()
    if invoice is None:
        raise NotFound(f"There is no invoice {seq}.")
    content, name = BytesIO(invoices.document_of(invoice)), printable(invoice.document_name or "")
    return FileResponse(content, as_attachment=True, filename=name, content_type="application/octet-stream")
