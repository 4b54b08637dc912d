"""OTLP's protobuf encoding, turned into the JSON form that `otel` reads."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from veritally.core.errors import InvalidInput
from veritally.formats import size_limits
from veritally.formats.format import Record

_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def records(body: bytes, max_spans: int) -> Iterator[tuple[int, Record]]:
    """One record for each span, so that a large batch is never copied whole."""
    try:
        _check_size(body, ExportTraceServiceRequest.DESCRIPTOR)
        request = ExportTraceServiceRequest.FromString(body)
    except (DecodeError, IndexError, ValueError):
        raise InvalidInput("The body is not an OTLP trace export in protobuf.") from None
    spans = sum(len(scope.spans) for each in request.resource_spans for scope in each.scope_spans)
    size_limits.check_spans(spans, max_spans)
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


def _check_size(body: bytes, descriptor: Any) -> None:
    """Counts messages and repeated values. Raises ValueError or IndexError if the body is not well formed."""
    if len(body) <= 2 * size_limits.MAX_VALUES:
        return
    at, end, fields, count = 0, len(body), descriptor.fields_by_number, 0
    outer: list[tuple[int, Any]] = []
    while at < len(body):
        while at >= end:
            end, fields = outer.pop()
        tag, at = _varint(body, at)
        if tag & 7 == _VARINT:
            _, at = _varint(body, at)
        elif tag & 7 in _FIXED_SIZES:
            at += _FIXED_SIZES[tag & 7]
        elif tag & 7 == _BYTES:
            size, at = _varint(body, at)
            field = fields.get(tag >> 3)
            count += bool(field and (field.message_type or field.is_repeated))
            if count > size_limits.MAX_VALUES:
                raise size_limits.too_many_values()
            if size and field and field.message_type:
                outer.append((end, fields))
                end, fields = at + size, field.message_type.fields_by_number
            else:
                at += size
        else:
            raise ValueError("a wire type that proto3 does not write")


def _varint(body: bytes, at: int) -> tuple[int, int]:
    if body[at] < 128:
        return body[at], at + 1
    value = 0
    for place, byte in enumerate(body[at : at + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, at + place + 1
    raise ValueError("an endless number")


def _attributes(pairs: Iterable[KeyValue]) -> list[Record]:
    return [
        {"key": pair.key, "value": {kind: str(getattr(pair.value, kind))}}
        for pair in pairs
        if (kind := pair.value.WhichOneof("value")) in ("string_value", "int_value", "double_value")
    ]


def response(rejected: int, message: str) -> bytes:
    answer = ExportTraceServiceResponse()
    if rejected or message:
        answer.partial_success.rejected_spans, answer.partial_success.error_message = rejected, message
    return bytes(answer.SerializeToString())


def status(message: str) -> bytes:
    """An error's body: google.rpc.Status. Its message is field 2, as is a partial success's, so that encodes it."""
    return bytes(ExportTracePartialSuccess(error_message=message).SerializeToString())
