"""The exchange with the OpenID provider. Nothing here runs until an operator names one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.http import HttpRequest
from joserfc.errors import JoseError

from veritally.core.errors import Forbidden, InvalidInput, Unavailable
from veritally.core.text import printable, quoted, storable

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS, _CLOCK_LEEWAY_SECONDS = 10, 60


@dataclass(frozen=True)
class Claims:
    """What the provider vouches for."""

    subject: str
    email: str
    """Empty where it gives none, or says that it is unverified."""
    groups: frozenset[str]


def _client() -> Any:
    """A new one each time, so that the provider's addresses and keys are never out of date."""
    return OAuth().register(
        "provider",
        client_id=settings.OIDC_CLIENT_ID,
        client_secret=settings.OIDC_CLIENT_SECRET,
        server_metadata_url=f"{settings.OIDC_ISSUER}/.well-known/openid-configuration",
        client_kwargs={
            "scope": settings.OIDC_SCOPES,
            "code_challenge_method": "S256",
            "default_timeout": _TIMEOUT_SECONDS,
        },
    )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except requests.RequestException as error:
        logger.warning("The sign-in provider failed: %s", printable(str(error)))
        raise Unavailable("The sign-in provider cannot be reached. Try again, or tell your operator.") from None
    # Authlib meets a malformed answer with Python's own errors.
    except (AuthlibBaseError, JoseError, ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        logger.warning("The sign-in provider's answer was refused: %s", printable(str(error))[:500])
        raise Forbidden("The sign-in provider's answer was not accepted. The server's log says why.") from None


def begin(request: HttpRequest, callback: str, purpose: dict[str, Any]) -> str:
    """The provider's address to go to. The session keeps `purpose` with the state, the nonce and the PKCE verifier."""
    with _explained():
        client = _client()
        asked = client.create_authorization_url(callback)
        client.save_authorize_data(request, redirect_uri=callback, purpose=purpose, **asked)
    return str(asked["url"])


def finish(request: HttpRequest) -> tuple[Claims, dict[str, Any]]:
    """Check the provider's answer, which works once. Returns it with the purpose that `begin` was given."""
    client = _client()
    begun = client.framework.get_state_data(request.session, request.GET.get("state"))
    if begun is None:
        raise InvalidInput("This sign-in has been used, has expired or was begun in another browser. Start again.")
    if error := request.GET.get("error"):
        raise Forbidden(f"The provider did not sign you in. It says {quoted(storable(error))}.")
    with _explained():
        token = client.authorize_access_token(request, leeway=_CLOCK_LEEWAY_SECONDS)
        if not token.get("id_token"):
            raise ValueError("it has no ID token")
        facts = dict(token["userinfo"])
        if settings.OIDC_GROUPS_CLAIM in facts.get("_claim_names", ()):
            raise Forbidden("You are in too many groups for the provider to list them. Tell your operator.")
        lacking = {"email", settings.OIDC_GROUPS_CLAIM} - facts.keys()
        if lacking and client.server_metadata.get("userinfo_endpoint"):
            facts = dict(client.userinfo(token=token)) | facts
        return _claims(facts), begun["purpose"]


def _claims(facts: dict[str, Any]) -> Claims:
    subject, email, groups = facts["sub"], facts.get("email"), facts.get(settings.OIDC_GROUPS_CLAIM) or []
    if not (isinstance(subject, str) and 0 < len(subject) <= 255 and subject == storable(subject)):
        raise ValueError("its subject is not a text of up to 255 characters")
    if not isinstance(groups, str | list):
        raise ValueError(f"its {settings.OIDC_GROUPS_CLAIM} claim is neither a text nor a list")
    is_usable = isinstance(email, str) and facts.get("email_verified", True) in (True, "true")
    names = frozenset(storable(str(name)) for name in ([groups] if isinstance(groups, str) else groups))
    return Claims(subject, storable(str(email)).strip().lower() if is_usable else "", names)
