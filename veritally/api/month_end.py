"""/v1/months/YYYY-MM/run and /v1/months/YYYY-MM/close"""

from typing import Any

from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers as s
from rest_framework.request import Request
from rest_framework.response import Response

from adjustments.requests import PENDING
from ledger.periods import Periods
from veritally.api import shapes
from veritally.api.access import TenantView
from veritally.api.inputs import Input, Text
from veritally.audit.status import chain_status
from veritally.closing.checklist import checklist
from veritally.closing.close import chains_item, close_month, out_of_turn, record_of
from veritally.closing.findings import TITLES
from veritally.closing.run import Run, post_run, preview_run
from veritally.core.days import parse_month
from veritally.core.text import storable
from veritally.tenants.roles import Permission

_KEY = OpenApiParameter(
    "Idempotency-Key", location=OpenApiParameter.HEADER, description="Repeating it gives the first run, and no other."
)


class RunInput(Input):
    reason = Text(default="")
    expect = Text(help_text="A preview's `preview`. If the journal would differ, nothing is stored.")


class CloseInput(Input):
    waivers = s.DictField(
        child=Text(), default=dict, help_text="Reasons by item, such as `held` or `invoices:openai=25.00`."
    )
    waive = Text(help_text="The reason for every open item that has none of its own.")


class RunLine(s.Serializer):
    month = s.CharField(help_text="That of the posting date.")
    coding, debit, credit = (s.CharField() for _ in range(3))


class RunStep(s.Serializer):
    step, title, amount = (s.CharField() for _ in range(3))
    note, lines = s.CharField(allow_null=True), RunLine(many=True)


class RunPreview(s.Serializer):
    request = s.IntegerField(allow_null=True, help_text="Null, since nothing was stored.")
    month, amount, preview = (s.CharField() for _ in range(3))
    lines, steps = RunLine(many=True), RunStep(many=True)


class RunRequest(shapes.Request):
    steps = RunStep(many=True)


class Finding(s.Serializer):
    key, detail, amounts = s.CharField(), s.CharField(), s.DictField(child=s.CharField())
    provider, month, waiver = (s.CharField(allow_null=True) for _ in range(3))


class ChecklistItem(s.Serializer):
    name, detail, waiver = s.CharField(), s.CharField(), s.CharField(allow_null=True)
    done, blocks, findings = s.BooleanField(), s.BooleanField(), Finding(many=True)


class MonthClose(s.Serializer):
    month, closed, checklist = s.CharField(), s.BooleanField(), ChecklistItem(many=True)
    ready = s.BooleanField(help_text="Whether it can be closed now, with no waiver.")
    not_yet = s.CharField(allow_null=True, help_text="Why it cannot be closed, whatever is waived.")
    trial_balance, heads = shapes.AccountBalance(many=True, required=False), s.DictField(required=False)
    codings = shapes.AccountBalance(many=True, required=False, help_text="The same by segment, if there are any.")
    closed_by, closed_at = (s.CharField(required=False) for _ in range(2))
    decision = s.IntegerField(required=False)


_CLOSED = {"closed": True, "ready": False, "not_yet": None}


class RunView(TenantView):
    post_needs = Permission.PREPARE

    @extend_schema(responses=shapes.answers(RunPreview))
    def get(self, request: Request, month: str) -> Response:
        """What the month-end run would post now, in all and by step."""
        return Response({"request": None} | preview_run(self.reader.whole_books, month).as_json())

    @extend_schema(
        parameters=[_KEY], request=RunInput, responses={200: RunPreview} | shapes.answers(RunRequest, 201, 202)
    )
    def post(self, request: Request, month: str) -> Response:
        """Post the run. The answer is 201 if it posted, 202 if it waits for approval, and 200 if nothing is left."""
        body, key = RunInput.read(request.data), request.headers.get(_KEY.name)
        done = post_run(
            self.tenant, self.actor, month=month, reason=body["reason"], key=key, previewed=body.get("expect")
        )
        if isinstance(done, Run):
            return Response({"request": None} | done.as_json())
        return Response(done.as_json(), status=202 if done.status == PENDING else 201)


class CloseView(TenantView):
    post_needs = Permission.APPROVE

    @extend_schema(responses=shapes.answers(MonthClose))
    def get(self, request: Request, month: str) -> Response:
        """The month's checklist or, once it is closed, the record of its close."""
        month = parse_month(month)
        answer: dict[str, Any] = {"month": month, "checklist": []}
        if Periods(self.reader.whole_books).lock().covers(month):
            record = record_of(self.reader.whole_books, month)
            return Response(answer | _CLOSED | (record.as_json() if record else {}))
        items, refusal = (
            checklist(self.reader.whole_books, month, chains_item(chain_status(self.tenant))),
            out_of_turn(self.reader.whole_books, month),
        )
        ready = not refusal and all(item.state != "open" for item in items)
        answer |= {"closed": False, "ready": ready, "not_yet": refusal and refusal.message}
        return Response(answer | {"checklist": [item.as_json() for item in items]})

    @extend_schema(request=CloseInput, responses=shapes.answers(MonthClose, 201))
    def post(self, request: Request, month: str) -> Response:
        """Close the month. Each open item needs a waiver, and a refusal's `details` hold the checklist."""
        body = CloseInput.read(request.data)
        waivers = dict.fromkeys(TITLES, body["waive"]) if "waive" in body else {}
        waivers |= {storable(item): reason for item, reason in body["waivers"].items()}
        return Response(_CLOSED | close_month(self.tenant, self.actor, month=month, waivers=waivers).as_json(), 201)


ROUTES = [
    path("v1/months/<str:month>/run", RunView.as_view()),
    path("v1/months/<str:month>/close", CloseView.as_view()),
]
