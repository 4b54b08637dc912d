"""/v1/usage"""

from collections.abc import Iterator
from typing import Any

from drf_spectacular.utils import OpenApiExample, PolymorphicProxySerializer, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from ledger.models import Position
from veritally.api import inputs, shapes
from veritally.api.access import TenantView
from veritally.api.paging import page
from veritally.api.wire import MAX_BODY_BYTES, body_of
from veritally.core.money import nanos_text
from veritally.formats.json_text import load_json
from veritally.ingest.live import record_usage
from veritally.ingest.models import Usage
from veritally.pricing.valuing import PRICE
from veritally.reports.filters import parse_filters
from veritally.tenants.roles import Permission

_ONE_OR_MANY = PolymorphicProxySerializer("Usage", [shapes.UsageItem(), shapes.UsageItem(many=True)], None, many=False)
_CALL = {"id": "req-1", "date": "2026-06-01", "provider": "openai", "model": "gpt-4o", "agent": "bot", "cost": "12.50"}


class UsageView(TenantView):
    post_needs = Permission.SEND_USAGE

    @extend_schema(
        parameters=[inputs.FeedQuery],
        request=_ONE_OR_MANY,
        examples=[OpenApiExample("Example", _CALL, request_only=True)],
        responses=shapes.answers(shapes.UsageResult),
    )
    def post(self, request: Request) -> Response:
        """Book one call or an array of them, all or none. The answer comes after they are committed."""
        query = inputs.FeedQuery.read(request.query_params)
        with body_of(request, MAX_BODY_BYTES) as body:
            items = load_json(body.read())
        return Response(record_usage(self.tenant, self.actor, body=items, **query).as_json())

    @extend_schema(parameters=[inputs.UsagePageQuery], responses=shapes.answers(shapes.page_of(shapes.UsageRow)))
    def get(self, request: Request) -> Response:
        """Exact usage as stored. A restatement or a reversal is a row of its own, holding the difference."""
        query = inputs.UsagePageQuery.read(request.query_params)
        return page(
            request, query, self.reader.of(Usage).filter(parse_filters(self.reader, query).period("day")), self._present
        )

    def _present(self, rows: list[Usage]) -> Iterator[dict[str, Any]]:
        positions = self.reader.of(Position).filter(seq__in={row.position for row in rows})
        names = ("provider", "model", "agent", "principal", "account")
        dimensions = {
            seq: dict(zip(names, values, strict=True)) for seq, *values in positions.values_list("seq", *names)
        }
        for row in rows:
            yield {
                "seq": row.seq,
                "decision": row.decision,
                "feed": row.feed,
                "id": None if row.bucket else row.identity,
                "effect": row.effect,
                "date": row.day,
                "timestamp": row.at,
                **dimensions.get(row.position, {}),
                "item": row.item,
                "cost": nanos_text(row.nanos),
                "input_tokens": row.input_tokens,
                "output_tokens": row.output_tokens,
                "estimate": PRICE in (facts := row.facts),
                "detail": facts,
            }
