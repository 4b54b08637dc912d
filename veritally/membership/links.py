"""One-time links that an admin passes on by hand, so that no mail server is needed."""

import secrets
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from veritally.chains.writer import tenant_lock
from veritally.core.errors import Forbidden, NotFound, Refused
from veritally.decisions.services import recording
from veritally.membership import members
from veritally.membership.keys import secret_digest
from veritally.tenants.models import Link, Membership, Tenant, User
from veritally.tenants.roles import Actor, Channel, Permission, Role

INVITATION_LIFE = timedelta(days=7)
RESET_LIFE = timedelta(hours=24)


def invite(tenant: Tenant, actor: Actor, *, email: str, role: str) -> str:
    """Return the secret of a link that makes its holder a member."""
    actor.require(Permission.MANAGE)
    email = members.clean_email(email)
    if Membership.of(tenant).filter(user__email=email).exists():
        raise Refused(f"{email} is already a member.")
    return _issue(tenant, actor, email, members.clean_role(role))


def offer_reset(tenant: Tenant, actor: Actor, *, email: str) -> str:
    """Return the secret of a link that sets a member's password."""
    actor.require(Permission.MANAGE)
    user = members.find_member(tenant, email).user
    _check_may_reset(User.objects.get(email=actor.person), user)
    return _issue(tenant, actor, user.email, None)


def withdraw_links(tenant: Tenant, actor: Actor, *, email: str) -> None:
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "link.withdraw") as write:
        write.inputs = {"email": members.clean_email(email)}
        if not Link.of(tenant).filter(**write.inputs).delete()[0]:
            raise NotFound("That link has been used or withdrawn already.")


def open_links(tenant: Tenant) -> QuerySet[Link]:
    return Link.of(tenant).filter(expires_at__gt=timezone.now()).order_by("email")


def find_link(secret: str) -> Link:
    """A link lapses with its issuer's right to issue it."""
    link = Link.all_tenants.filter(digest=secret_digest(secret), expires_at__gt=timezone.now()).first()
    issuer = link and members.actor_in(link.tenant, link.issuer)
    if not (link and issuer and issuer.can(Permission.MANAGE)):
        raise NotFound("This link has been used, withdrawn or has expired. Ask your admin for a new one.")
    return link


def use_link(secret: str, *, signed_in: User | None, password: str) -> User:
    """Spend the link. Someone who has a login already accepts an invitation by being signed in."""
    with tenant_lock(find_link(secret).tenant):
        link = find_link(secret)
        user = members.find_user(link.email)
        if link.role is None:
            user = members.find_member(link.tenant, link.email).user
            _check_may_reset(link.issuer, user)
            members.set_password(user, password)
        elif user is None:
            user = members.create_user(email=link.email, password=password)
        elif user != signed_in:
            raise Forbidden(f"Sign in as {link.email} to accept this invitation.")
        if link.role:
            through = Actor(f"{user.email}, invited by {link.issuer.email}", Role.ADMIN, Channel.PAGE)
            members.set_role(link.tenant, through, user=user, role=link.role)
        else:
            with recording(link.tenant, Actor(user.email, Role.VIEWER, Channel.PAGE), "password.reset") as write:
                write.inputs = {"email": user.email, "link_from": link.issuer.email}
        Link.all_tenants.filter(pk=link.pk).delete()
    return user


def _issue(tenant: Tenant, actor: Actor, email: str, role: str | None) -> str:
    secret = secrets.token_urlsafe(32)
    with recording(tenant, actor, "link.invite" if role else "link.reset") as write:
        Link.of(tenant).filter(email=email).delete()
        Link(
            tenant=tenant,
            email=email,
            role=role,
            digest=secret_digest(secret),
            issuer=User.objects.get(email=actor.person),
            expires_at=timezone.now() + (INVITATION_LIFE if role else RESET_LIFE),
        ).save()
        write.inputs = {"email": email, "role": role}
    return secret


def _check_may_reset(issuer: User, user: User) -> None:
    """Whoever holds a reset link can become the user, so the issuer must already have all the user's access."""
    elsewhere = members.tenants_of(user).exclude(pk__in=members.tenants_of(issuer, role=Role.ADMIN))
    if not issuer.is_operator and (user.is_operator or elsewhere.exists()):
        raise Forbidden(
            f"{user.email} also works in books that you do not administer. "
            "The operator can reset their password with `veritally user password`."
        )
