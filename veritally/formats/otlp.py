"""OTLP's protobuf encoding, turned into the JSON form that `otel` reads."""

from collections.abc import Iterable, Iterator

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from veritally.core.errors import InvalidInput
from veritally.formats.crowding import check_protobuf, check_spans
from veritally.formats.format import Record


def records(body: bytes, max_spans: int) -> Iterator[tuple[int, Record]]:
    """One record for each span, so that a large batch is never copied whole."""
    try:
        check_protobuf(body, ExportTraceServiceRequest.DESCRIPTOR)
        request = ExportTraceServiceRequest.FromString(body)
    except (DecodeError, IndexError, ValueError):
        raise InvalidInput("The body is not an OTLP trace export in protobuf.") from None
    check_spans(sum(len(scope.spans) for each in request.resource_spans for scope in each.scope_spans), max_spans)
    for number, resource in enumerate(request.resource_spans, 1):
        about = {"attributes": _attributes(each for each in resource.resource.attributes if each.key == "service.name")}
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            fields = {
                "traceId": span.trace_id.hex(),
                "spanId": span.span_id.hex(),
                "parentSpanId": span.parent_span_id.hex(),
                "startTimeUnixNano": span.start_time_unix_nano or None,
                "endTimeUnixNano": span.end_time_unix_nano or None,
                "attributes": _attributes(span.attributes),
            }
            yield number, {"resource": about, "scopeSpans": [{"spans": [fields]}]}


def _attributes(pairs: Iterable[KeyValue]) -> list[Record]:
    return [
        {"key": pair.key, "value": {kind: str(getattr(pair.value, kind))}}
        for pair in pairs
        if (kind := pair.value.WhichOneof("value")) in ("string_value", "int_value", "double_value")
    ]


def response(rejected: int, message: str) -> bytes:
    answer = ExportTraceServiceResponse()
    if rejected:
        answer.partial_success.rejected_spans, answer.partial_success.error_message = rejected, message
    return bytes(answer.SerializeToString())


def status(message: str) -> bytes:
    """An error's body: google.rpc.Status. Its message is field 2, as is a partial success's, so that encodes it."""
    return bytes(ExportTracePartialSuccess(error_message=message).SerializeToString())
