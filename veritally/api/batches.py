"""/v1/batches"""

from typing import Any

from django.http import HttpResponse
from django.urls import path
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers as s
from rest_framework.request import Request
from rest_framework.response import Response

from veritally.api import inputs, shapes
from veritally.api.access import TenantView
from veritally.api.paging import page
from veritally.audit.status import verify_now
from veritally.closing.batches import journals_of, open_months, withdraw_batch
from veritally.closing.erp_files import BatchFile, earlier_batch, make_batch_for
from veritally.closing.erp_journals import Line
from veritally.closing.erp_layouts import LAYOUTS
from veritally.closing.models import Batch, BatchWithdrawal
from veritally.core.days import parse_month
from veritally.core.errors import InvalidInput, NotFound
from veritally.core.money import cents_text
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Permission


@shapes.example(month="2026-06", erp="netsuite")
class BatchInput(inputs.Input):
    month = inputs.Text(help_text="One posting month, as YYYY-MM. The default is all.")
    erp = s.ChoiceField(list(LAYOUTS), required=False, help_text="The default is the one that the batch was made for.")


class BatchWithdrawalInput(inputs.Input):
    reason = inputs.Text(required=True)


class BatchLine(s.Serializer):
    coding, erp_code, erp_name = (s.CharField() for _ in range(3))
    amount = s.CharField(help_text="A debit is positive.")
    provider, vendor = (s.CharField(allow_null=True) for _ in range(2))
    segments = s.DictField(child=s.DictField(), help_text="By segment, the ERP's `name` and `id` for the value.")


class BatchJournal(s.Serializer):
    number, month, date, total = (s.CharField() for _ in range(4))
    ranges = s.DictField(help_text="For each spend chain, the first and the last seq.")
    lines = BatchLine(many=True, required=False, help_text="Left out of the list of batches.")


class ErpBatch(s.Serializer):
    seq = s.IntegerField()
    currency, made_by, made_at = (s.CharField() for _ in range(3))
    erp = s.CharField(allow_null=True, help_text="The one that it was made for.")
    withdrawn = s.CharField(allow_null=True, help_text="The reason, if it was.")
    journals = BatchJournal(many=True)
    warnings = s.ListField(child=s.CharField(), required=False, help_text="Left out of the list of batches.")


def _line(line: Line) -> dict[str, Any]:
    ours = {"coding": line.account, "provider": line.provider or None, "amount": line.amount}
    theirs = {"erp_code": line.erp_code, "erp_name": line.erp_name, "vendor": line.vendor or None}
    return ours | theirs | {"segments": line.segments}


def _listed(reader: Reader, batches: list[Batch], *, lines: bool = False) -> list[dict[str, Any]]:
    withdrawn = dict(reader.of(BatchWithdrawal).values_list("batch", "reason"))
    return [
        {
            "seq": batch.seq,
            "currency": batch.contents["currency"],
            "erp": batch.contents.get("erp"),
            "made_by": batch.made_by,
            "made_at": batch.made_at,
            "withdrawn": withdrawn.get(batch.seq),
            "journals": [
                {"number": j.number(batch.seq), "month": j.month, "date": j.date, "total": cents_text(j.total)}
                | {"ranges": j.ranges}
                | ({"lines": list(map(_line, j.lines))} if lines else {})
                for j in journals_of(batch)
            ],
        }
        for batch in batches
    ]


def _whole(reader: Reader, seq: int) -> dict[str, Any]:
    if (batch := reader.of(Batch).filter(seq=seq).first()) is None:
        raise NotFound(f"There is no batch {seq}.")
    [found] = _listed(reader, [batch], lines=True)
    notes = open_months(reader.whole_books, journals_of(batch))
    notes += BatchFile(batch, found["erp"]).notes if found["erp"] else []
    return found | {"warnings": [note.text for note in notes]}


def _month_and_erp(data: Any) -> tuple[str | None, str | None]:
    given = BatchInput.read(data)
    return parse_month(given["month"]) if "month" in given else None, given.get("erp")


class BatchesView(TenantView):
    post_needs = Permission.PREPARE

    @extend_schema(
        operation_id="batches_list", parameters=[inputs.PageQuery], responses=shapes.answers(shapes.page_of(ErpBatch))
    )
    def get(self, request: Request) -> Response:
        """ERP batches, oldest first, the withdrawn ones included."""
        query = inputs.PageQuery.read(request.query_params)
        return page(request, query, self.reader.of(Batch), lambda shown: _listed(self.reader, shown))

    @extend_schema(request=BatchInput, responses=shapes.answers(ErpBatch, 200, 201))
    def post(self, request: Request) -> Response:
        """Make a batch of what is in none yet: 201. With nothing new the answer is 200, and the latest batch."""
        month, erp = _month_and_erp(request.data)
        made = make_batch_for(self.tenant, self.actor, erp, month, verify_now(self.tenant))
        batch = made or earlier_batch(self.reader.whole_books, month, None)
        return Response(_whole(self.reader, batch.seq), status=201 if made else 200)


class BatchView(TenantView):
    @extend_schema(responses=shapes.answers(ErpBatch))
    def get(self, request: Request, seq: int) -> Response:
        """One batch, with its lines."""
        return Response(_whole(self.reader, seq))


class BatchFileView(TenantView):
    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """A caller may ask for CSV, though errors are JSON."""
        return super().perform_content_negotiation(request, force=True)

    @extend_schema(
        parameters=[BatchInput],
        responses={"default": shapes.Error}
        | {(200, "text/csv"): OpenApiTypes.BINARY, (200, "application/zip"): OpenApiTypes.BINARY},
    )
    def get(self, request: Request, seq: int) -> HttpResponse:
        """The batch as an ERP's CSV, or a ZIP of several if it is past that ERP's line limit."""
        month, erp = _month_and_erp(request.query_params)
        batch = earlier_batch(self.reader.whole_books, month, seq)
        if not (erp := erp or batch.contents.get("erp")):
            raise InvalidInput(f"Say which ERP it is for: {', '.join(LAYOUTS)}.", option="erp")
        file = BatchFile(batch, erp, month)
        headers = {"Content-Disposition": content_disposition_header(True, file.name)}
        return HttpResponse(file.content(), content_type=file.content_type, headers=headers)


class WithdrawBatchView(TenantView):
    post_needs = Permission.APPROVE

    @extend_schema(request=BatchWithdrawalInput, responses=shapes.answers(ErpBatch) | {202: shapes.Request})
    def post(self, request: Request, seq: int) -> Response:
        """Withdraw a batch that the ERP does not hold. Its entries go in the next. Under strict it waits: 202."""
        withdraw_batch(self.tenant, self.actor, seq=seq, **BatchWithdrawalInput.read(request.data))
        return Response(_whole(self.reader, seq))


ROUTES = [
    path("v1/batches", BatchesView.as_view()),
    path("v1/batches/<int:seq>", BatchView.as_view()),
    path("v1/batches/<int:seq>/file", BatchFileView.as_view()),
    path("v1/batches/<int:seq>/withdraw", WithdrawBatchView.as_view()),
]
