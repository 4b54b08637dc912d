"""Ending a session that is not used.

The time of the last request is kept in a signed cookie, so that reading a page never waits for the database's writer.
Without that cookie the time counts from signing in, so dropping it gains nothing.
"""

import time
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.models import Session
from django.http import HttpRequest, HttpResponse

from veritally.core.clock import is_recent

_COOKIE, _SINCE = "last_active", "signed_in_at"


def start(request: HttpRequest) -> None:
    request.session[_SINCE] = int(time.time())


def is_polling(request: HttpRequest) -> bool:
    """Pages use htmx only to ask for progress."""
    return request.method == "GET" and "HX-Request" in request.headers


def has_lapsed(request: HttpRequest) -> bool:
    if auth.SESSION_KEY not in request.session:
        return False
    last, now = (datetime.fromtimestamp(moment, UTC) for moment in (_last_active(request), time.time()))
    return not is_recent(last, timedelta(minutes=settings.IDLE_MINUTES), now)


def _last_active(request: HttpRequest) -> float:
    key = request.session.session_key or ""
    if noted := request.get_signed_cookie(_COOKIE, None, salt=key) or request.session.get(_SINCE):
        return int(noted)
    stored = Session.objects.filter(pk=key).first()  # One from an earlier release counts from when it was saved.
    return stored.expire_date.timestamp() - settings.SESSION_COOKIE_AGE if stored else 0


def note_activity(request: HttpRequest, response: HttpResponse) -> None:
    if (key := request.session.session_key) and not is_polling(request):
        response.set_signed_cookie(
            _COOKIE,
            str(int(time.time())),
            salt=key,
            max_age=settings.IDLE_MINUTES * 60,
            secure=settings.SESSION_COOKIE_SECURE,
            httponly=True,
            samesite="Lax",
        )
