"""Forms whose answer shows a secret.

Such a page cannot redirect, since the secret is stored nowhere. A reload therefore sends the form again, and the
token in the form is how the second sending is known.
"""

import secrets

from veritally.core.hashing import fingerprint
from veritally.web.pages import PageContext

_SESSION_KEY = "sent_forms"
_REMEMBERED = 100


def new_token() -> str:
    return secrets.token_hex(16)


def already_sent(page: PageContext) -> bool:
    return _token(page) in page.request.session.get(_SESSION_KEY, ())


def remember_sent(page: PageContext) -> None:
    if token := _token(page):
        session = page.request.session
        session[_SESSION_KEY] = [*session.get(_SESSION_KEY, ()), token][-_REMEMBERED:]


def _token(page: PageContext) -> str:
    """One page has many forms, so the token goes with what was asked and for whom."""
    token = page.field("once")
    return token and fingerprint(token, *map(page.field, ("action", "email", "name", "role")))
