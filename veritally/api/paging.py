"""Paging by seq, which costs the same however deep the page."""

from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.response import Response


def page(request: Request, query: dict[str, Any], rows: QuerySet[Any], present: Callable[[list[Any]], Any]) -> Response:
    found = list(rows.filter(seq__gt=query["after"]).order_by("seq")[: query["limit"] + 1])
    shown, following = found[: query["limit"]], None
    if len(found) > len(shown):
        parameters = request.query_params.copy()
        parameters["after"] = str(shown[-1].seq)
        following = f"{request.path}?{parameters.urlencode()}"
    return Response({"results": list(present(shown)), "next": following})
