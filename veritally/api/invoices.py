"""/v1/invoices and a month's reconciliation"""

from django.urls import path
from drf_spectacular.utils import PolymorphicProxySerializer, extend_schema
from rest_framework import serializers as s
from rest_framework.request import Request
from rest_framework.response import Response

from veritally.api import inputs, shapes
from veritally.api.access import TenantView
from veritally.api.inputs import Text
from veritally.api.paging import page
from veritally.closing import invoices
from veritally.closing.reconciliation import active_invoices, invoices_json, reconciliations
from veritally.core.days import parse_month
from veritally.core.errors import InvalidInput
from veritally.tenants.roles import Permission


class InvoiceQuery(inputs.PageQuery):
    month = Text(help_text="The service month, as YYYY-MM.")
    provider = Text()


@shapes.example(provider="openai", month="2026-06", number="INV-9", total="30.00")
class InvoiceInput(inputs.Input):
    month = Text(required=True, help_text="The service month, as YYYY-MM.")
    provider, number = Text(required=True), Text(required=True)
    total = Text(required=True, help_text="What there is to pay. A credit note's is negative.")
    tax, credits, prepaid = (Text() for _ in range(3))
    currency = Text(help_text="That of the four amounts. The default is the books'.")
    booked = Text(help_text="The total as accounts payable booked it, in the books' currency.")
    rate = Text(help_text="Instead of `booked`. The default is the tenant's rate on the month's last day.")


class OriginalAmounts(s.Serializer):
    currency, rate, total, tax, credits, prepaid = (s.CharField() for _ in range(6))


class Invoice(s.Serializer):
    invoice = s.IntegerField()
    provider, month, number, total, tax, credits, prepaid = (s.CharField() for _ in range(7))
    document_name, document_sha256 = (s.CharField(allow_null=True) for _ in range(2))
    original = OriginalAmounts(required=False, help_text="For an invoice in another currency.")


class Invoices(s.Serializer):
    invoices = Invoice(many=True)


class Bill(Invoices):
    provider, month, state, metered, true_up, tax, credits, prepaid = (s.CharField() for _ in range(8))
    unexplained, settled, drawn, accrued, against_accrual, in_clearing, invoice = (s.CharField() for _ in range(7))
    contracts, commitments, exchange_difference = (
        s.CharField(required=False, help_text="Left out when it is zero.") for _ in range(3)
    )


class Reconciliation(s.Serializer):
    month, currency, providers = s.CharField(), s.CharField(), Bill(many=True)


_ONE_OR_MANY = PolymorphicProxySerializer(
    "InvoiceOrInvoices", [InvoiceInput, InvoiceInput(many=True)], None, many=False
)
_OR_WAITING = {202: shapes.Request}


class InvoicesView(TenantView):
    post_needs = Permission.PREPARE

    @extend_schema(parameters=[InvoiceQuery], responses=shapes.answers(shapes.page_of(Invoice)))
    def get(self, request: Request) -> Response:
        """The invoices that stand, oldest first."""
        query = InvoiceQuery.read(request.query_params)
        rows = active_invoices(self.reader.whole_books)
        if "month" in query:
            rows = rows.filter(month=parse_month(query["month"]))
        if "provider" in query:
            rows = rows.filter(provider=invoices.parse_provider(self.reader.whole_books, query["provider"]))
        return page(request, query, rows, lambda shown: invoices_json(self.reader.whole_books, shown))

    @extend_schema(request=_ONE_OR_MANY, responses=shapes.answers(Invoices, 201) | _OR_WAITING)
    def post(self, request: Request) -> Response:
        """Enter one invoice, or an array of them: all or none. Under strict, a credit note makes it wait (202)."""
        if not isinstance(body := request.data, list):
            new = invoices.NewInvoice(**InvoiceInput.read(body))
            entered = [invoices.add_invoice(self.tenant, self.actor, invoice=new)]
        else:
            invoices.require_few_enough(len(body))
            items = {f"Item {number}": _item(number, item) for number, item in enumerate(body, 1)}
            if not items:
                raise InvalidInput("Give at least one invoice.")
            entered = invoices.add_invoices(self.tenant, self.actor, invoices=items)
        return Response({"invoices": invoices_json(self.reader.whole_books, entered)}, status=201)


def _item(number: int, item: object) -> invoices.NewInvoice:
    if not isinstance(item, dict):
        raise InvalidInput(f"Item {number}: An invoice is a JSON object.")
    try:
        return invoices.NewInvoice(**InvoiceInput.read(item))
    except s.ValidationError as error:
        faults = error.detail if isinstance(error.detail, dict) else {}
        raise s.ValidationError({f"Item {number}, {name}": fault for name, fault in faults.items()}) from None


class VoidView(TenantView):
    post_needs = Permission.PREPARE

    @extend_schema(request=inputs.ReversalInput, responses=shapes.answers(Invoice) | _OR_WAITING)
    def post(self, request: Request, seq: int) -> Response:
        """Void a mistaken invoice. What was posted for it stays. Under strict it waits for a second person (202)."""
        voided = invoices.void_invoice(self.tenant, self.actor, seq=seq, **inputs.ReversalInput.read(request.data))
        return Response(invoices_json(self.reader.whole_books, [voided])[0])


class ReconciliationView(TenantView):
    @extend_schema(responses=shapes.answers(Reconciliation))
    def get(self, request: Request, month: str) -> Response:
        """Each provider's service month against its invoices."""
        month = parse_month(month)
        bills = [bill.as_json() for bill in reconciliations(self.reader.whole_books, month)]
        return Response({"month": month, "currency": self.tenant.currency, "providers": bills})


ROUTES = [
    path("v1/invoices", InvoicesView.as_view()),
    path("v1/invoices/<int:seq>/void", VoidView.as_view()),
    path("v1/months/<str:month>/reconciliation", ReconciliationView.as_view()),
]
