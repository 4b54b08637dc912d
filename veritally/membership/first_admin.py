"""The link with which the first admin gets in. It works only while there is no operator."""

from datetime import timedelta

from django.core import signing
from django.utils import timezone

from veritally.core.clock import horizon
from veritally.core.errors import NotFound
from veritally.decisions.models import Decision
from veritally.decisions.services import OWN_PREFIX
from veritally.membership import identities
from veritally.membership.logins import LOGIN_CHANGE, change_login, every_tenant_locked, record_in
from veritally.membership.members import admit, clean_email, get_user, set_role
from veritally.membership.oidc import Claims
from veritally.membership.passwords import check_passwords_allowed
from veritally.tenants.models import Tenant, User, proof_of
from veritally.tenants.roles import Actor, Role

_SALT = "veritally.first-admin"


def first_admin_token() -> str | None:
    return None if User.objects.filter(is_operator=True).exists() else signing.dumps(_login_changes(), salt=_SALT)


def _login_changes() -> int:
    """A link names this count, so that a used one does not work again when the last operator goes."""
    return Decision.all_tenants.filter(action=OWN_PREFIX + LOGIN_CHANGE).count()


def check_first_admin_token(token: str) -> None:
    try:
        made_at = signing.loads(token, salt=_SALT, max_age=timedelta(days=1))
        if signing.b62_decode(token.split(":")[-2]) > horizon(timezone.now()).timestamp():
            raise signing.SignatureExpired
    except signing.BadSignature:
        raise NotFound("This link is not valid, or has expired. Start `veritally serve` again for a new one.") from None
    if first_admin_token() is None or made_at != _login_changes():
        raise NotFound("The first admin has been created, so this link is used up.")


def create_first_admin(tenant: Tenant, *, token: str, email: str, password: str) -> User:
    check_passwords_allowed()
    with every_tenant_locked():
        check_first_admin_token(token)
        actor = Actor.on_page(clean_email(email), Role.ADMIN)
        admit(tenant, actor, email=email, role=Role.ADMIN, password=password, operator=True)
    user = get_user(email)
    user.add_proof(proof_of(user.password))
    return user


def create_first_admin_with_identity(tenant: Tenant, *, token: str, claims: Claims) -> None:
    """It is the link that makes them an operator. The provider only says who holds it."""
    with every_tenant_locked():
        check_first_admin_token(token)
        user = identities.new_login(claims)
        identity, actor = identities.attach(user, claims, whole=True), Actor.on_page(user.email, Role.ADMIN)
        set_role(tenant, actor, user=user, role=Role.ADMIN)
        change_login(actor, user, operator=True)
        record_in([tenant], actor, "identity.link", **identity.facts)
