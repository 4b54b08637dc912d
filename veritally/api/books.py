"""/v1/entries, /v1/balances, /v1/verify and /healthz"""

from django.db import connection
from drf_spectacular.utils import extend_schema
from orjson import Fragment
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.throttling import AnonRateThrottle
from rest_framework.views import APIView

from ledger.models import Entry
from veritally import heartbeat
from veritally.api import inputs, shapes
from veritally.api.access import TenantView
from veritally.api.paging import page
from veritally.audit.brief import shown_to
from veritally.audit.status import chain_status, verify_now
from veritally.reports.filters import parse_filters
from veritally.reports.queries.balances import balances_json, parse_split
from veritally.reports.queries.journal import entries_matching
from veritally.reports.writers.chain_rows import with_fields
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Permission


def _chain_row(row: Entry, *, limited: bool) -> Fragment:
    """With the hashes on both sides of someone else's entry, a guess at it could be tested."""
    prev_hash, hash = (None, None) if limited else (row.prev_hash, row.hash)
    return Fragment(with_fields(row.body, prev_hash=prev_hash, hash=hash, provider=row.provider, decision=row.decision))


class EntriesView(TenantView):
    get_needs = Permission.READ_OWN

    @extend_schema(parameters=[inputs.FilteredPageQuery], responses=shapes.answers(shapes.page_of(shapes.Entry)))
    def get(self, request: Request) -> Response:
        """Ledger entries in chain order, with the fields that were hashed."""
        query = inputs.FilteredPageQuery.read(request.query_params)
        return page(
            request,
            query,
            entries_matching(self.reader, parse_filters(self.reader, query)),
            lambda rows: (_chain_row(row, limited=bool(self.actor.segments)) for row in rows),
        )


class BalancesView(TenantView):
    get_needs = Permission.READ_OWN

    @extend_schema(parameters=[inputs.BalancesQuery], responses=shapes.answers(shapes.Balances))
    def get(self, request: Request) -> Response:
        """The trial balance, beside the chains' status."""
        query = inputs.BalancesQuery.read(request.query_params)
        balances = balances_json(
            self.reader, parse_filters(self.reader, query), parse_split(self.reader, query.get("by"))
        )
        return Response(balances | {"verification": shown_to(self.actor, chain_status(self.tenant)).as_json()})


class KeylessThrottle(AnonRateThrottle):
    rate = "120/min"

    def get_cache_key(self, request: Request, view: APIView) -> str | None:
        return None if request.auth else super().get_cache_key(request, view)


class VerifyView(TenantView):
    throttle_classes = [KeylessThrottle]

    def check_permissions(self, request: Request) -> None:
        self._demo = None if request.auth else Tenant.objects.filter(is_demo=True).first()
        if self._demo is None:
            super().check_permissions(request)

    @extend_schema(auth=[{"key": []}, {}], responses=shapes.answers(shapes.Verification))  # type: ignore[list-item]
    def get(self, request: Request) -> Response:
        """Walk all three chains from the start. Without a key, this answers for the demo tenant."""
        inputs.Input.read(request.query_params)
        return Response(verify_now(self._demo or self.tenant).report)


class HealthView(APIView):
    authentication_classes = permission_classes = ()

    @extend_schema(responses=shapes.answers(shapes.Health))
    def get(self, request: Request) -> Response:
        """Whether the server can reach its database, and whether background work is late."""
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
        late = heartbeat.lateness()
        return Response({"status": "ok"} | ({"background": "late", "message": late} if late else {}))
