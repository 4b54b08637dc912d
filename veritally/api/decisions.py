"""/v1/decisions and /v1/policies"""

from collections.abc import Sequence
from typing import Any

from django.urls import path
from drf_spectacular.utils import OpenApiExample, OpenApiParameter, PolymorphicProxySerializer, extend_schema
from orjson import Fragment
from rest_framework.request import Request
from rest_framework.response import Response

from veritally.api import control_shapes, inputs, shapes
from veritally.api.access import TenantView
from veritally.api.paging import page
from veritally.api.wire import MAX_BODY_BYTES, body_of
from veritally.core.errors import NotFound
from veritally.decisions.applications import notes_on, record_decisions
from veritally.decisions.models import Decision, DecisionNote
from veritally.formats.json_text import load_json
from veritally.gate.policy import version_json
from veritally.policies.models import PolicyVersion
from veritally.policies.versions import find_version
from veritally.reports.writers.chain_rows import with_fields
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Permission

_KEY = OpenApiParameter(
    "Idempotency-Key", location=OpenApiParameter.HEADER, description="Stands in for the `id` of items that have none."
)
_PAGE = shapes.page_of(control_shapes.DecisionRow)
_ONE_OR_MANY = PolymorphicProxySerializer(
    "Decisions", [control_shapes.DecisionItem(), control_shapes.DecisionItem(many=True)], None, many=False
)
_EXAMPLE = OpenApiExample(
    "Example", {"agent": "support", "action": "refund", "decision": "approved"}, request_only=True
)
_RECORDED = PolymorphicProxySerializer("RecordedDecisions", [control_shapes.DecisionRow(), _PAGE], None, many=False)


def _chain_rows(tenant: Tenant, rows: Sequence[Decision]) -> list[Fragment]:
    notes = notes_on(tenant, rows)
    return [Fragment(with_fields(row.body, rowHash=row.row_hash, **_unhashed(notes.get(row.seq)))) for row in rows]


def _unhashed(note: DecisionNote | None) -> dict[str, Any]:
    if note is None:
        return {}
    return {
        "id": note.key,
        "parent": note.parent,
        "content": note.content,
        "telemetry": note.telemetry and Fragment(note.telemetry),
        "recordedBy": note.recorded_by,
    }


class DecisionsView(TenantView):
    post_needs = Permission.SEND_USAGE

    @extend_schema(
        parameters=[_KEY], request=_ONE_OR_MANY, examples=[_EXAMPLE], responses=shapes.answers(_RECORDED, 200, 201)
    )
    def post(self, request: Request) -> Response:
        """Chain one decision or an array of them, all or none. The answer is 200 if all were recorded before."""
        inputs.Input.read(request.query_params)
        with body_of(request, MAX_BODY_BYTES) as file:
            body = load_json(file.read())
        many = isinstance(body, list)
        rows, new = record_decisions(
            self.tenant, self.actor, items=body if many else [body], key=request.headers.get(_KEY.name)
        )
        shown = _chain_rows(self.tenant, rows)
        return Response({"results": shown, "next": None} if many else shown[0], status=201 if new else 200)

    @extend_schema(
        operation_id="decisions_list", parameters=[inputs.DecisionPageQuery], responses=shapes.answers(_PAGE)
    )
    def get(self, request: Request) -> Response:
        """The decision chain in order, each row as it was hashed."""
        query = inputs.DecisionPageQuery.read(request.query_params)
        rows = self.reader.of(Decision).filter(**{name: query[name] for name in ("action", "agent") if name in query})
        return page(request, query, rows, lambda shown: _chain_rows(self.tenant, shown))


class DecisionView(TenantView):
    @extend_schema(responses=shapes.answers(control_shapes.DecisionRow))
    def get(self, request: Request, seq: int) -> Response:
        """One row of the decision chain."""
        if rows := _chain_rows(self.tenant, list(self.reader.of(Decision).filter(seq=seq))):
            return Response(rows[0])
        raise NotFound(f"There is no decision {seq}.")


class PoliciesView(TenantView):
    @extend_schema(
        operation_id="policies_list",
        parameters=[inputs.PageQuery],
        responses=shapes.answers(shapes.page_of(control_shapes.PolicyListing)),
    )
    def get(self, request: Request) -> Response:
        """The policy's versions, oldest first, with the decision row that published each."""
        query, versions = inputs.PageQuery.read(request.query_params), self.reader.of(PolicyVersion).defer("document")
        return page(request, query, versions, lambda rows: ({"version": r.seq, "decision": r.decision} for r in rows))


class PolicyView(TenantView):
    @extend_schema(responses=shapes.answers(control_shapes.Policy))
    def get(self, request: Request, seq: int) -> Response:
        """The rules and the gate's limits in the version that a row's `policyVersion` names."""
        return Response(version_json(find_version(self.tenant, seq)))


ROUTES = [
    path("v1/decisions", DecisionsView.as_view()),
    path("v1/decisions/<int:seq>", DecisionView.as_view()),
    path("v1/policies", PoliciesView.as_view()),
    path("v1/policies/<int:seq>", PolicyView.as_view()),
]
