"""Reconciling a month to its invoices: all providers, and one provider's bill."""

from io import BytesIO

from django.http import FileResponse, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.urls import path

from adjustments.kinds.reclassification import ReclassificationKind
from adjustments.models import Request
from adjustments.posting import as_adjustments
from adjustments.prepaid import prepaid_balances
from adjustments.requests import request_states
from ledger.accounts import Chart
from veritally.closing import invoices
from veritally.closing.checklist import open_earlier_bills
from veritally.closing.differences import comparisons
from veritally.closing.entries import contracts_unposted
from veritally.closing.models import Invoice
from veritally.closing.reconciliation import NO_INVOICE, figure_titles, reconciliation, reconciliations
from veritally.closing.tables import reconciliation_table
from veritally.closing.true_up import spread_true_up
from veritally.closing.waiting import waiting_on_bills
from veritally.core.errors import NotFound
from veritally.core.money import cents_text
from veritally.core.text import printable
from veritally.reports.filters import Filters
from veritally.tenants.roles import Permission
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.filters import month_context, month_in_view, whole
from veritally.web.forms.base import submit
from veritally.web.forms.invoices import InvoiceForm, InvoiceGridForm, InvoiceListForm, VoidInvoiceForm
from veritally.web.forms.month_end import AccrualForm, DrawdownForm, SettlementForm, TrueUpForm
from veritally.web.pages import PageContext, tenant_page
from veritally.web.views.requests import planned_journal

_UNKNOWN = "Choose what to post."


@tenant_page(post=Permission.PREPARE)
def reconciliation_page(page: PageContext) -> HttpResponseBase:
    month = month_in_view(page)
    if done := submit(page, InvoiceGridForm, InvoiceListForm, InvoiceForm, AccrualForm, unknown=_UNKNOWN, month=month):
        return done
    found = reconciliations(page.reader.whole_books, month)
    if wants_download(page):
        return download(page, whole(month), "reconciliation", lambda: reconciliation_table(found))
    titles = figure_titles(found)
    return page.render(
        "pages/reconciliation.html",
        "reconciliation",
        downloads=download_links(page, "reconciliation", whole(month)),
        rows=[
            (
                each,
                page.url("bill", filters=whole(month, scope={"provider": each.provider})),
                [(title, each.figures[title]) for title in titles],
            )
            for each in found
        ],
        earlier=[
            (each, page.url("bill", filters=whole(each.month, scope={"provider": each.provider})))
            for each in open_earlier_bills(page.reader.whole_books, month)
        ],
        totals=[(title, sum(each.figures[title] for each in found)) for title in titles],
        invoice_form=InvoiceForm(page),
        grid=InvoiceGridForm(page),
        list_form=InvoiceListForm(page),
        accrual_form=AccrualForm(page, bills=found),
        **month_context(page, month),
    )


@tenant_page(post=Permission.PREPARE)
def bill_page(page: PageContext) -> HttpResponse:
    tenant, month, provider = page.tenant, month_in_view(page), page.filters.scope.get("provider")
    if provider is None:
        return HttpResponseRedirect(page.url("reconciliation"))
    offered = (InvoiceForm, VoidInvoiceForm, TrueUpForm, SettlementForm, DrawdownForm)
    if done := submit(page, *offered, unknown=_UNKNOWN, month=month, provider=provider):
        return done
    found, credits = (
        reconciliation(page.reader.whole_books, provider, month),
        prepaid_balances(page.reader.whole_books)[provider],
    )
    due, to_settle = (found.due, found.to_settle) if found.invoices else ({}, 0)
    spread, usual = spread_true_up(page.reader.whole_books, found), min(found.to_draw, credits)
    if run_first := contracts_unposted(page.reader.whole_books, provider, month):
        due, usual = {}, 0
    requests = page.reader.of(Request).exclude(kind=ReclassificationKind.name).filter(asked__contains=month)
    spend = Filters(scope={"provider": provider}, usage_month=month)
    return page.render(
        "pages/bill.html",
        "reconciliation",
        bill=found,
        first_step=found.state == NO_INVOICE and not credits,
        waiting=waiting_on_bills(page.reader.whole_books, month).get(provider),
        due=due,
        run_first=run_first,
        spread=planned_journal(Chart(tenant), as_adjustments(spread)),
        credits=credits,
        invoices=[
            (invoice, found.foreign.get(invoice.seq), VoidInvoiceForm(page, bill=found, seq=invoice.seq))
            for invoice in found.invoices
        ],
        invoice_form=InvoiceForm(page),
        true_up_form=TrueUpForm(page, bill=found, spread=spread),
        drawdown_form=usual and DrawdownForm(page, bill=found, amount=cents_text(usual)),
        settlement_form=to_settle and SettlementForm(page, bill=found, amount=cents_text(to_settle)),
        comparisons=comparisons(page.reader.whole_books, provider, month),
        states=request_states(
            page.reader.whole_books, (r for r in requests.order_by("-seq") if r.terms.get("provider") == provider)
        ),
        journal_url=page.url("journal", filters=spend),
        back_url=page.url("reconciliation", filters=whole(month)),
        **month_context(page, month),
    )


@tenant_page()
def document(page: PageContext, seq: int) -> FileResponse:
    """Always a download, so that nothing in it can run as one of our pages."""
    invoice = page.reader.of(Invoice).filter(seq=seq).first()
    if invoice is None:
        raise NotFound(f"There is no invoice {seq}.")
    content, name = BytesIO(invoices.document_of(invoice)), printable(invoice.document_name or "")
    return FileResponse(content, as_attachment=True, filename=name, content_type="application/octet-stream")


ROUTES = [
    path("reconciliation", reconciliation_page, name="reconciliation"),
    path("reconciliation/provider", bill_page, name="bill"),
    path("invoices/<int:seq>/document", document, name="invoice-document"),
]
