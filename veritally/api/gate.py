"""/v1/gate. No route approves: that is for a person, on a page."""

from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from veritally.api import control_shapes, inputs, shapes
from veritally.api.access import TenantView
from veritally.gate import services
from veritally.gate.answers import find_answer
from veritally.gate.calls import parse_call
from veritally.tenants.roles import Permission

_KEY = OpenApiParameter(
    "Idempotency-Key",
    location=OpenApiParameter.HEADER,
    description="Asking again with this key reserves nothing more, and answers as GET /v1/gate/{seq} would.",
)
_ANSWER = shapes.answers(control_shapes.GateAnswer)


class GateView(TenantView):
    post_needs = Permission.SEND_USAGE

    @extend_schema(parameters=[_KEY], request=inputs.GateInput, responses=_ANSWER)
    def post(self, request: Request) -> Response:
        """Ask before a call. Go ahead only on a 200 whose `decision` is allow."""
        inputs.Input.read(request.query_params)
        call = parse_call(**inputs.GateInput.read(request.data))
        return Response(services.ask(self.tenant, self.actor, call=call, key=request.headers.get(_KEY.name)).as_json())


class AnswerView(TenantView):
    def check_permissions(self, request: Request) -> None:
        if not self.actor.can(Permission.SEND_USAGE):
            super().check_permissions(request)

    @extend_schema(responses=_ANSWER)
    def get(self, request: Request, seq: int) -> Response:
        """Where an answer stands now. Poll it while `decision` is needs_approval. An ingest key sees only its own."""
        return Response(find_answer(self.tenant, self.actor, seq).as_json())


class ReleaseView(TenantView):
    post_needs = Permission.SEND_USAGE

    @extend_schema(request=None, responses=_ANSWER)
    def post(self, request: Request, seq: int) -> Response:
        """Give back the reservation of a call that was not made."""
        return Response(services.release(self.tenant, self.actor, answer=seq).as_json())


ROUTES = [
    path("v1/gate", GateView.as_view()),
    path("v1/gate/<int:seq>", AnswerView.as_view()),
    path("v1/gate/<int:seq>/release", ReleaseView.as_view()),
]
