"""The API's one error shape: `{"error": {"code", "message", "details"}}`."""

import logging
from collections.abc import Iterator
from typing import Any

from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.views import exception_handler

from veritally.api.inputs import ImportQuery
from veritally.chains.outages import OUTAGES, explain_outage
from veritally.core.errors import InvalidInput, VeritallyError, Waiting
from veritally.core.text import printable

logger = logging.getLogger(__name__)


def exception_response(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, Waiting):
        return Response(error.as_json(), status=error.http_status)
    if isinstance(error, OUTAGES):
        logger.error("The database or the disk failed", exc_info=error)
        error = explain_outage(error, in_detail=False)
    elif isinstance(error, exceptions.ValidationError):
        field, cause = next(_causes(error.detail, ""))
        error = InvalidInput(f'Field "{field}": {cause}' if field else cause, column=field or None, cause=cause)
    if isinstance(error, VeritallyError):
        return Response(error.as_json(_hint(error)), status=error.http_status)
    response = exception_handler(error, context)
    if response is not None and isinstance(error, exceptions.APIException):
        response.data = VeritallyError(printable(str(error.detail)), code=error.default_code).as_json()
    return response


def _hint(error: VeritallyError) -> str | None:
    """Only an import has options to offer."""
    return f"parameter {error.option}" if error.option in ImportQuery().fields else None


def _causes(detail: Any, field: str) -> Iterator[tuple[str, str]]:
    if isinstance(detail, dict):
        for name, inner in detail.items():
            yield from _causes(inner, field or ("" if name == "non_field_errors" else printable(name)))
    elif isinstance(detail, list):
        for inner in detail:
            yield from _causes(inner, field)
    else:
        yield field, printable(str(detail))
