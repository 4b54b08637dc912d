"""/v1/imports, /v1/webhooks/litellm and /v1/traces"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from veritally import scratch
from veritally.api import inputs, shapes
from veritally.api.access import TenantView
from veritally.api.paging import page
from veritally.api.wire import body_of
from veritally.core.errors import InvalidInput
from veritally.formats.readers import otlp
from veritally.ingest.files.options import REPEATABLE, ImportOptions
from veritally.ingest.files.services import import_files, results_json
from veritally.ingest.history import history_json
from veritally.ingest.live import record_litellm_events, record_spans
from veritally.ingest.models import HeldRow, Import
from veritally.tenants.roles import Permission

# A callback's 512 events carry their prompts.
MAX_CALLBACK_BYTES = 512 << 20
MAX_TRACES_BYTES = 64 << 20

_PROTOBUF = "application/x-protobuf"
_FOR_THE_SENDER = ("unreadable", "usage_not_read", "more_usage_not_read", "total_not_explained")


class ImportsView(TenantView):
    post_needs = Permission.PREPARE

    @extend_schema(
        parameters=[inputs.ImportQuery],
        request={"application/octet-stream": OpenApiTypes.BINARY},
        responses=shapes.answers(shapes.ImportResult) | {202: shapes.Request},
    )
    def post(self, request: Request) -> Response:
        """Import the body, or a form's one file, as `veritally import` would. The answer comes after it commits.

        It is 202 if the file waits for a second person.
        """
        query = inputs.ImportQuery.read(request.query_params)
        name, dry_run, expect = query.pop("name"), query.pop("dry_run"), query.pop("expect", None) or None
        lists = [(option, query.pop(option, "").split("|")) for option in REPEATABLE]
        options = ImportOptions(measure=query.pop("measure", None)).given([*query.items(), *lists])
        with _saved(request, name) as file:
            results = import_files(
                self.tenant, self.actor, files=[file], options=options, dry_run=dry_run, expect=expect
            )
        return Response(results_json(results, dry_run=dry_run))

    @extend_schema(parameters=[inputs.PageQuery], responses=shapes.answers(shapes.page_of(shapes.ImportRow)))
    def get(self, request: Request) -> Response:
        """The history of files, pulls, retries and undos."""
        query = inputs.PageQuery.read(request.query_params)
        return page(request, query, self.reader.of(Import), lambda rows: history_json(self.reader.whole_books, rows))


@contextmanager
def _saved(request: Request, name: str) -> Iterator[tuple[str, Path]]:
    sent: Any = request._request
    if request.content_type.startswith("multipart/form-data"):
        files = [file for _, some in sent.FILES.lists() for file in some]
        if len(files) != 1:
            raise InvalidInput("Send one file in the form, or the file itself as the body.")
        sent, name = files[0], files[0].name
    with scratch.file() as file:
        shutil.copyfileobj(sent, file)
        file.flush()
        yield name[:255], Path(file.name)


class LiteLlmView(TenantView):
    post_needs = Permission.SEND_USAGE

    @extend_schema(
        parameters=[inputs.FeedQuery], request=OpenApiTypes.ANY, responses=shapes.answers(shapes.UsageResult)
    )
    def post(self, request: Request) -> Response:
        """LiteLLM's generic API callback: an array of events, JSON Lines, or one. An unreadable event is held."""
        query = inputs.FeedQuery.read(request.query_params)
        with body_of(request, MAX_CALLBACK_BYTES) as body:
            return Response(record_litellm_events(self.tenant, self.actor, body=body, **query).as_json())


class TracesView(TenantView):
    post_needs = Permission.SEND_USAGE

    @property
    def protobuf(self) -> bool:
        return "protobuf" in self.request.content_type

    @extend_schema(
        parameters=[inputs.FeedQuery],
        request={"application/json": OpenApiTypes.OBJECT, _PROTOBUF: OpenApiTypes.BINARY},
        responses=shapes.answers(shapes.TraceAnswer),
    )
    def post(self, request: Request) -> HttpResponse:
        """OTLP over HTTP. The answer is OTLP's, in the request's encoding."""
        query = inputs.FeedQuery.read(request.query_params)
        with body_of(request, MAX_TRACES_BYTES) as body:
            result = record_spans(self.tenant, self.actor, body=body, protobuf=self.protobuf, **query)
        warnings = [note.text for note in result.notes if note.code in _FOR_THE_SENDER]
        rejected, message = result.held_reasons[HeldRow.Reason.UNREADABLE], " ".join(warnings)
        if self.protobuf:
            return HttpResponse(otlp.response(rejected, message), content_type=_PROTOBUF)
        return Response(
            {"partialSuccess": {"rejectedSpans": str(rejected), "errorMessage": message}} if rejected or message else {}
        )

    def handle_exception(self, exc: Exception) -> Any:
        response = super().handle_exception(exc)
        if not self.protobuf:
            return response
        body, headers = otlp.status(response.data["error"]["message"]), dict(response.headers)
        return HttpResponse(body, status=response.status_code, headers=headers | {"Content-Type": _PROTOBUF})
