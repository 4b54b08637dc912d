"""The link with which the first admin gets in. It works only while there is no operator."""

from datetime import timedelta

from django.core import signing

from veritally.chains.writer import tenant_lock
from veritally.core.errors import NotFound
from veritally.membership.members import create_user, set_role
from veritally.tenants.models import Tenant, User
from veritally.tenants.roles import Actor, Role

_SALT = "veritally.first-admin"


def first_admin_token() -> str | None:
    return None if User.objects.filter(is_operator=True).exists() else signing.dumps(0, salt=_SALT)


def check_first_admin_token(token: str) -> None:
    try:
        signing.loads(token, salt=_SALT, max_age=timedelta(days=1))
    except signing.BadSignature:
        raise NotFound("This link is not valid, or has expired. Start `veritally serve` again for a new one.") from None
    if first_admin_token() is None:
        raise NotFound("The first admin has been created, so this link is used up.")


def create_first_admin(tenant: Tenant, *, token: str, email: str, password: str) -> User:
    with tenant_lock(tenant):
        check_first_admin_token(token)
        user = create_user(email=email, password=password, operator=True)
        set_role(tenant, Actor.on_page(user.email, Role.ADMIN), user=user, role=Role.ADMIN)
    return user
