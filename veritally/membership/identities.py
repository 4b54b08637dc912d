"""Who a provider's sign-in is. An identity is its issuer and subject, and is never matched to a login by email.

Like a password, it opens only what was open to whoever linked it: one tenant, if that was through a tenant's link.
"""

import logging

from django.conf import settings

from veritally.core.errors import Forbidden, NotFound, Refused
from veritally.core.text import printable
from veritally.membership import groups, members
from veritally.membership.logins import every_tenant_locked, own_actor, record_in, tenants_of
from veritally.membership.oidc import Claims
from veritally.tenants.models import Identity, Membership, User
from veritally.tenants.roles import Actor

logger = logging.getLogger(__name__)


def find_identity(claims: Claims) -> Identity | None:
    return Identity.objects.filter(issuer=settings.OIDC_ISSUER, subject=claims.subject).first()


def identities_given(user: User) -> list[Identity]:
    """Those that open what this session opens."""
    tied = {member.identity_id for member in user.memberships()}
    linked = Identity.objects.filter(user=user, issuer=settings.OIDC_ISSUER)
    return [each for each in linked if each.pk in tied or (each.whole and user.is_whole)]


def sign_in(claims: Claims) -> User:
    """Bring the roles that come from groups up to date. Returns the user, with this identity's proof."""
    identity = find_identity(claims) or _first_visit(claims)
    user = identity.user
    if claims.email == user.email and not identity.email_matched:
        identity.email_matched = True
        identity.save(update_fields=["email_matched"])
    groups.follow(identity, claims.groups)
    if not user.is_active:
        raise Forbidden(f"The login {user.email} is switched off. An operator can switch it on again.")
    user.proofs = frozenset({identity.proof})
    if not tenants_of(user).exists():
        raise Forbidden("You have no role here, or none any more. Ask an admin.")
    return user


def _first_visit(claims: Claims) -> Identity:
    """A group makes a new login, but never claims one that exists."""
    if not claims.groups:
        logger.warning(
            "A first sign-in came with no %s claim. For roles from groups, check VERITALLY_OIDC_GROUPS_CLAIM and "
            "VERITALLY_OIDC_SCOPES.",
            settings.OIDC_GROUPS_CLAIM,
        )
        raise Forbidden(f"The provider knows you, but named no groups, so you have no role here. {_HOW_TO_LINK}")
    if not groups.tenants_mapping(claims.groups):
        logger.warning("No group of a first sign-in has a role: %s", printable(", ".join(sorted(claims.groups)))[:500])
        raise Forbidden(f"The provider knows you, but none of your groups has a role here. {_HOW_TO_LINK}")
    with every_tenant_locked():
        return find_identity(claims) or attach(new_login(claims), claims, whole=False)


_HOW_TO_LINK = "Ask an admin for a link or, if you have a password, sign in with it and link under Your login."


def new_login(claims: Claims) -> User:
    if not claims.email:
        raise Forbidden("The provider gave no verified email, which a new login needs. Ask an admin for a link.")
    if members.find_user(claims.email):
        raise Forbidden(f"There is a login {claims.email}, and this sign-in is not linked to it. {_HOW_TO_LINK}")
    return members.create_user(email=claims.email, password=None)


def attach(user: User, claims: Claims, *, whole: bool) -> Identity:
    """The caller holds every tenant's lock, and has made sure that this is the login's holder."""
    identity = find_identity(claims) or Identity(user=user, issuer=settings.OIDC_ISSUER, subject=claims.subject)
    if identity.user != user:
        raise Refused(f"You are signed in at the provider as {identity.user.email}, which is another login here.")
    identity.whole |= whole
    identity.save()
    return identity


def link(user: User, claims: Claims) -> None:
    """Let the identity open all that the user's session opens."""
    with every_tenant_locked():
        identity = attach(user, claims, whole=user.is_whole)
        tie(identity, [member for member in user.memberships() if not member.groups])
        record_in(tenants_of(user), own_actor(user), "identity.link", **identity.facts)


def tie(identity: Identity, opened: list[Membership]) -> None:
    Membership.all_tenants.filter(pk__in=[member.pk for member in opened]).update(identity=identity)


def unlink(actor: Actor, user: User) -> None:
    """End the login's identities, with their sessions and the roles that their groups gave."""
    with every_tenant_locked():
        if not (linked := list(Identity.objects.filter(user=user))):
            raise NotFound(f"{user.email} is not linked to single sign-on.")
        for identity in linked:
            record_in(tenants_of(user), actor, "identity.unlink", **identity.facts)
            groups.follow(identity, frozenset(), actor)
            identity.delete()
