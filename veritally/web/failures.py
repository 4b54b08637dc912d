"""The answers for requests that reach no view."""

import sys

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from veritally.chains.outages import OUTAGES, explain_outage
from veritally.core.errors import Forbidden, InvalidInput, NotFound, VeritallyError


def failure(request: HttpRequest, error: VeritallyError, status: int | None = None) -> HttpResponse:
    status = status or error.http_status
    if request.path.startswith(("/v1/", "/healthz")):
        return JsonResponse(error.as_json(), status=status)
    return render(request, "outside/failure.html", {"message": error.message}, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        return failure(request, InvalidInput("This host name is not in the server's VERITALLY_ALLOWED_HOSTS."))
    return failure(request, InvalidInput("The request is malformed, or has too many parts."))


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return failure(request, Forbidden("Your role does not allow this."))


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    return failure(request, Forbidden("This form has expired. Go back, reload the page and try again."))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return failure(request, NotFound("There is nothing at this address."))


def server_error(request: HttpRequest) -> HttpResponse:
    if isinstance(error := sys.exception(), OUTAGES):
        return failure(request, explain_outage(error, in_detail=False))
    return failure(request, VeritallyError("Something went wrong. The server's log says what.", code="server_error"))
