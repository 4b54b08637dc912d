"""The last few bound forms that took effect for a signed-in browser, so that a double click is known as one."""

from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

_KEY, _KEPT = "sendings", 20


class Sending:
    """Use it under the tenant lock. It reads the session anew, as the first click may have ended only just now."""

    def __init__(self, request: HttpRequest) -> None:
        files = [(name, file.name, file.size) for name, each in request.FILES.lists() for file in each]
        # Each showing of a page has its own CSRF token, which is part of this.
        content = ascii((request.path, sorted(request.POST.lists()), files))
        self._digest = salted_hmac(__name__, content, algorithm="sha256").hexdigest()
        self._session = SessionStore(request.session.session_key)

    @property
    def led_to(self) -> str | None:
        """The address that it went on to, if this very form has been sent before."""
        return dict[str, str](self._session.get(_KEY, [])).get(self._digest)

    def remember(self, address: str) -> None:
        earlier = self._session.get(_KEY, [])
        if self._session.session_key:  # Unless what the form did has signed its sender out.
            self._session[_KEY] = [*earlier, (self._digest, address)][-_KEPT:]
            self._session.save()
