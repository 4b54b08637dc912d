"""The two verifiers, and /v1/proof, from which the one for Node reads."""

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.http import require_safe
from drf_spectacular.utils import extend_schema
from rest_framework import serializers as s
from rest_framework.request import Request
from rest_framework.response import Response

from veritally.api import inputs, shapes
from veritally.api.access import TenantView
from veritally.api.books import KeylessThrottle
from veritally.audit.status import verify_now
from veritally.core.errors import NotFound
from veritally.core.text import quoted, storable
from veritally.evidence.assembly import VERIFIER, verifier, verifier_page
from veritally.evidence.files import page_of_lines
from veritally.evidence.pack import live_index
from veritally.reports.damage import naming_damage
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Role

DEMO_VISITOR = Actor.with_key("none", Role.VIEWER, None)


class ChainQuery(inputs.Input):
    chain = inputs.Text(help_text="The chain's id. With the demo tenant's, no key is needed.")


class LinesQuery(ChainQuery):
    file = inputs.Text(required=True)
    after = s.IntegerField(default=0, min_value=0, max_value=2**53)


class ChainView(TenantView):
    throttle_classes = [KeylessThrottle]

    def check_permissions(self, request: Request) -> None:
        chain = storable(request.query_params.get("chain", ""))
        self._demo = None if request.auth else Tenant.objects.filter(is_demo=True, chain_id=chain).first()
        if self._demo is None:
            super().check_permissions(request)

    def reader_of(self, chain: str | None) -> Reader:
        reader = Reader(self._demo, DEMO_VISITOR) if self._demo else self.reader
        if chain not in (None, reader.tenant.chain_id):
            raise NotFound(f"This key's tenant has no chain {quoted(chain)}.")
        return reader


class IndexView(ChainView):
    @extend_schema(auth=[{"key": []}, {}], parameters=[ChainQuery], responses=shapes.answers(shapes.Proof))  # type: ignore[list-item]
    def get(self, request: Request) -> Response:
        """Where every book ends at this moment. /v1/proof/lines?file=NAME&after=N gives each file as JSON Lines."""
        reader = self.reader_of(ChainQuery.read(request.query_params).get("chain"))
        with naming_damage(lambda: verify_now(reader.tenant).problems):
            return Response(live_index(reader))


class LinesView(ChainView):
    @extend_schema(exclude=True)
    def get(self, request: Request) -> HttpResponse:
        query = LinesQuery.read(request.query_params)
        reader = self.reader_of(query.get("chain"))
        with naming_damage(lambda: verify_now(reader.tenant).problems):
            return HttpResponse(page_of_lines(reader, query["file"], query["after"]), "application/x-ndjson")


@require_safe
def verifier_file(request: HttpRequest) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{VERIFIER}"'}
    return HttpResponse(verifier(), "text/javascript; charset=utf-8", headers=headers)


@require_safe
def verifier_as_page(request: HttpRequest) -> HttpResponse:
    page, policy = verifier_page()
    return HttpResponse(page, headers={"Content-Security-Policy": f"{policy}; frame-ancestors 'none'"})


ROUTES = [
    path("api/verifier.html", verifier_as_page, name="verifier-page"),
    path("api/verifier", verifier_file, name="verifier"),
    path("v1/proof", IndexView.as_view()),
    path("v1/proof/lines", LinesView.as_view()),
]
