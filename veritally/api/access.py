"""Who is calling, and whether their role allows the route."""

import time
from typing import Any, ClassVar

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.core.cache import cache
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated, Throttled
from rest_framework.request import Request
from rest_framework.views import APIView

from veritally.membership.keys import find_key
from veritally.tenants.models import ApiKey, Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Permission

NO_KEY = "Send an API key as `Authorization: Bearer KEY`."


def key_in(authorization: str) -> ApiKey:
    """The key that an Authorization header names."""
    scheme, _, secret = authorization.partition(" ")
    key = find_key(secret.strip(), even_expired=True) if scheme.lower() == "bearer" else None
    if key is None:
        raise AuthenticationFailed(f"That key is unknown or revoked. {NO_KEY}")
    if key.expired:
        raise AuthenticationFailed(f"That key expired at the end of {key.expires_on}. An admin can make a new one.")
    return key


def count_request(key: ApiKey) -> None:
    """Each key has its own allowance in each minute, in each server process."""
    minute, second = divmod(int(time.time()), 60)
    name = f"requests:{key.pk}:{minute}"
    cache.add(name, 0, timeout=120)
    if cache.incr(name) > settings.REQUESTS_PER_MINUTE:
        raise Throttled(60 - second, f"A key makes at most {settings.REQUESTS_PER_MINUTE:,} requests a minute.")


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, ApiKey] | None:
        header = request.headers.get("Authorization")
        return (AnonymousUser(), key_in(header)) if header else None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class KeyScheme(OpenApiAuthenticationExtension):
    target_class, name = KeyAuthentication, "key"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class TenantView(APIView):
    """A route that works in the tenant of the caller's key."""

    authentication_classes = [KeyAuthentication]
    get_needs: ClassVar[Permission] = Permission.READ
    post_needs: ClassVar[Permission] = Permission.MANAGE

    @property
    def key(self) -> ApiKey:
        if not isinstance(self.request.auth, ApiKey):
            raise NotAuthenticated(NO_KEY)
        return self.request.auth

    @property
    def tenant(self) -> Tenant:
        return self.key.tenant

    @property
    def actor(self) -> Actor:
        return self.key.actor

    @property
    def reader(self) -> Reader:
        return Reader(self.tenant, self.actor)

    def check_throttles(self, request: Request) -> None:
        super().check_throttles(request)
        if isinstance(request.auth, ApiKey):
            count_request(request.auth)

    def check_permissions(self, request: Request) -> None:
        posting = request.method == "POST" and hasattr(self, "post")
        self.actor.require(self.post_needs if posting else self.get_needs)
