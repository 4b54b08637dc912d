"""Paging by seq, which costs the same however deep the page."""

from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.response import Response

from veritally.chains.models import SqlView

_LAST_SEQ = 2**62


def page(request: Request, query: dict[str, Any], rows: QuerySet[Any], present: Callable[[list[Any]], Any]) -> Response:
    found = _first(rows, query["after"], query["limit"] + 1)
    shown, following = found[: query["limit"]], None
    if len(found) > len(shown):
        parameters = request.query_params.copy()
        parameters["after"] = str(shown[-1].seq)
        following = f"{request.path}?{parameters.urlencode()}"
    return Response({"results": list(present(shown)), "next": following})


def _first(rows: QuerySet[Any], after: int, count: int) -> list[Any]:
    """A view is sorted as it is read, so its rows are sought in ever longer stretches."""
    found, reach = list[Any](), count if issubclass(rows.model, SqlView) else _LAST_SEQ
    while len(found) < count and after < _LAST_SEQ:
        last = min(after + reach, _LAST_SEQ)
        found += rows.filter(rows.model.numbered(after + 1, last)).order_by("seq")[: count - len(found)]
        after, reach = last, reach * 16
    return found
