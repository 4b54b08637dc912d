"""/v1/adjustments and /v1/requests"""

from drf_spectacular.utils import OpenApiParameter, extend_schema
from orjson import Fragment
from rest_framework.request import Request as HttpRequest
from rest_framework.response import Response

from adjustments import services
from adjustments.models import Adjustment, Request
from adjustments.planning import parse_reclassification
from adjustments.requests import PENDING, RequestState, find_request, pending, request_states
from veritally.api import inputs, shapes
from veritally.api.access import TenantView
from veritally.api.paging import page
from veritally.core.dimensions import DIMENSIONS
from veritally.reports.filters import parse_filters
from veritally.reports.queries.journal import adjustments_matching
from veritally.reports.writers.chain_rows import with_fields
from veritally.tenants.roles import Permission

_KEY = OpenApiParameter(
    "Idempotency-Key",
    location=OpenApiParameter.HEADER,
    description="Repeating a request with this key posts nothing more.",
)
_ANSWER = shapes.answers(shapes.Request)
_POSTED_OR_PENDING = shapes.answers(shapes.Request, 201, 202)


def _chain_row(row: Adjustment) -> Fragment:
    unhashed = {name: getattr(row, name) for name in ("seq", "prev_hash", "hash", "request", "decision")}
    return Fragment(with_fields(row.body, **unhashed))


def _submitted(state: RequestState) -> Response:
    return Response(state.as_json(), status=202 if state.status == PENDING else 201)


class AdjustmentsView(TenantView):
    post_needs = Permission.PREPARE

    @extend_schema(parameters=[inputs.FilteredPageQuery], responses=shapes.answers(shapes.page_of(shapes.Adjustment)))
    def get(self, request: HttpRequest) -> Response:
        """Adjustments in chain order, with the fields that were hashed."""
        query = inputs.FilteredPageQuery.read(request.query_params)
        rows = adjustments_matching(self.reader, parse_filters(self.reader, query))
        return page(request, query, rows, lambda shown: map(_chain_row, shown))

    @extend_schema(parameters=[_KEY], request=inputs.ReclassificationInput, responses=_POSTED_OR_PENDING)
    def post(self, request: HttpRequest) -> Response:
        """Reclassify spend. The answer is 201 if it posted, and 202 if it waits for approval."""
        body = inputs.ReclassificationInput.read(request.data)
        scope = {name: body[name] for name in DIMENSIONS if name in body}
        asked = parse_reclassification(
            body["from"],
            body["to"],
            currency=self.tenant.currency,
            months=body.get("month", ()),
            scopes=[scope],
            amount=body.get("amount"),
            day=body.get("date"),
            rule_name=body.get("rule"),
        )
        key = request.headers.get(_KEY.name)
        return _submitted(services.reclassify(self.tenant, self.actor, asked=asked, reason=body["reason"], key=key))


class RequestsView(TenantView):
    @extend_schema(
        operation_id="requests_list",
        parameters=[inputs.RequestPageQuery],
        responses=shapes.answers(shapes.page_of(shapes.Request)),
    )
    def get(self, request: HttpRequest) -> Response:
        """Reclassification requests, oldest first."""
        query = inputs.RequestPageQuery.read(request.query_params)
        rows = pending(self.reader.whole_books) if "status" in query else self.reader.of(Request)
        return page(
            request,
            query,
            rows,
            lambda shown: map(RequestState.as_json, request_states(self.reader.whole_books, shown)),
        )


class RequestView(TenantView):
    @extend_schema(responses=_ANSWER)
    def get(self, request: HttpRequest, seq: int) -> Response:
        """One request, and what became of it."""
        return Response(find_request(self.reader.whole_books, seq).as_json())


class ApproveView(TenantView):
    post_needs = Permission.APPROVE

    @extend_schema(request=inputs.ApprovalInput, responses=_ANSWER)
    def post(self, request: HttpRequest, seq: int) -> Response:
        """Post a waiting request. Nobody approves their own."""
        body = inputs.ApprovalInput.read(request.data)
        return Response(services.approve(self.tenant, self.actor, request=seq, **body).as_json())


class RejectView(TenantView):
    post_needs = Permission.PREPARE

    @extend_schema(request=inputs.RejectionInput, responses=_ANSWER)
    def post(self, request: HttpRequest, seq: int) -> Response:
        """Reject a waiting request with a comment, or withdraw your own."""
        body = inputs.RejectionInput.read(request.data)
        return Response(services.reject(self.tenant, self.actor, request=seq, **body).as_json())


class ReverseView(TenantView):
    post_needs = Permission.PREPARE

    @extend_schema(parameters=[_KEY], request=inputs.ReversalInput, responses=_POSTED_OR_PENDING)
    def post(self, request: HttpRequest, seq: int) -> Response:
        """Undo a posted reclassification with linked adjustments."""
        reason, key = inputs.ReversalInput.read(request.data)["reason"], request.headers.get(_KEY.name)
        return _submitted(services.reverse(self.tenant, self.actor, request=seq, reason=reason, key=key))
