"""One-time links that an admin passes on by hand, so that no mail server is needed."""

import secrets
from datetime import timedelta

from django.utils import timezone

from veritally.chains.writer import tenant_lock
from veritally.core.errors import Forbidden, NotFound, Refused
from veritally.core.limits import Limit
from veritally.decisions.services import recording
from veritally.membership import members
from veritally.membership.keys import secret_digest
from veritally.membership.logins import every_tenant_locked
from veritally.membership.passwords import set_member_password
from veritally.tenants.models import Link, Membership, Tenant, User, proof_of
from veritally.tenants.roles import Actor, Channel, Permission, Role, check_limit

INVITATION_LIFE = timedelta(days=7)
RESET_LIFE = timedelta(hours=24)


def invite(tenant: Tenant, actor: Actor, *, email: str, role: str, segments: Limit | None = None) -> str:
    """Return the secret of a link that makes its holder a member."""
    actor.require(Permission.MANAGE)
    email = members.clean_email(email)
    if Membership.of(tenant).filter(user__email=email).exists():
        raise Refused(f"{email} is already a member.")
    if members.clean_role(role) != Role.ADMIN:
        members.refuse_operator(members.find_user(email))
    check_limit(role, segments or {})
    return _issue(tenant, actor, email, members.clean_role(role), segments or {})


def offer_reset(tenant: Tenant, actor: Actor, *, email: str) -> str:
    """Return the secret of a link that sets a member's password."""
    actor.require(Permission.MANAGE)
    member = members.find_member(tenant, email)
    _check_may_reset(User.objects.get(email=actor.person), member)
    return _issue(tenant, actor, member.user.email, None, {})


def withdraw_links(tenant: Tenant, actor: Actor, *, email: str) -> None:
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "link.withdraw") as write:
        write.inputs = {"email": members.clean_email(email)}
        if not Link.of(tenant).filter(**write.inputs).delete()[0]:
            raise NotFound("That link has been used or withdrawn already.")


def open_links(tenant: Tenant) -> list[Link]:
    return [link for link in Link.of(tenant).select_related("issuer").order_by("email") if _works(link)]


def find_link(secret: str) -> Link:
    link = Link.all_tenants.filter(digest=secret_digest(secret)).first()
    if not (link and _works(link)):
        raise NotFound("This link has been used, withdrawn or has expired. Ask your admin for a new one.")
    return link


def _works(link: Link) -> bool:
    """A link lapses with its issuer's right to issue it, and a reset link with its member."""
    issuer = members.actor_in(link.tenant, link.issuer)
    has_use = link.role or Membership.of(link.tenant).filter(user__email=link.email).exists()
    return bool(link.expires_at > timezone.now() and issuer and issuer.can(Permission.MANAGE) and has_use)


def needs_sign_in(link: Link) -> bool:
    """Whether it invites a login with a password of its own, which no tenant's admin chose."""
    return link.role is not None and not members.needs_password(link.tenant, members.find_user(link.email))


def use_link(secret: str, *, signed_in: User | None, password: str) -> User:
    """Spend the link. Returns the user, with the proof of the password that opens its tenant and of no other."""
    link = find_link(secret)
    with tenant_lock(link.tenant) if link.role else every_tenant_locked():
        link = find_link(secret)
        _check_switched_on(members.find_user(link.email))
        if link.role:
            _join(link, link.role, signed_in, password)
        else:
            _reset(link, password)
        Link.all_tenants.filter(pk=link.pk).delete()
        member = members.find_member(link.tenant, link.email)
    member.user.proofs = frozenset({proof_of(member.password or member.user.password)})
    return member.user


def _join(link: Link, role: str, signed_in: User | None, password: str) -> None:
    user = members.find_user(link.email) or members.create_user(email=link.email, password=None)
    has_own = needs_sign_in(link)
    if has_own and not is_invitee(link, signed_in):
        raise Forbidden(f"Sign in as {link.email} to accept this invitation.")
    through = Actor(f"{user.email}, invited by {link.issuer.email}", Role.ADMIN, Channel.PAGE)
    members.set_role(
        link.tenant, through, user=user, role=role, password=None if has_own else password, segments=link.segments
    )


def is_invitee(link: Link, signed_in: User | None) -> bool:
    return signed_in is not None and signed_in.email == link.email and signed_in.has_proved(signed_in.password)


def _reset(link: Link, password: str) -> None:
    member, holder = members.find_member(link.tenant, link.email), Actor(link.email, Role.VIEWER, Channel.PAGE)
    _check_may_reset(link.issuer, member)
    if member.user.is_operator:
        members.set_password(member.user, password, by=holder, link_from=link.issuer.email)
        return
    with recording(link.tenant, holder, "password.reset") as write:
        set_member_password(member, password)
        write.inputs = {"email": link.email, "link_from": link.issuer.email}


def _issue(tenant: Tenant, actor: Actor, email: str, role: str | None, segments: Limit) -> str:
    secret = secrets.token_urlsafe(32)
    with recording(tenant, actor, "link.invite" if role else "link.reset") as write:
        _check_switched_on(members.find_user(email))
        Link.of(tenant).filter(email=email).delete()
        Link(
            tenant=tenant,
            email=email,
            role=role,
            segments=segments,
            digest=secret_digest(secret),
            issuer=User.objects.get(email=actor.person),
            expires_at=timezone.now() + (INVITATION_LIFE if role else RESET_LIFE),
        ).save()
        write.inputs = {"email": email, "role": role} | ({"segments": segments} if segments else {})
    return secret


def _check_switched_on(user: User | None) -> None:
    if user and not user.is_active:
        raise Refused(f"The login {user.email} is switched off. An operator can switch it on again.")


def _check_may_reset(issuer: User, member: Membership) -> None:
    """A password that also opens other tenants is replaced only by someone who administers those too."""
    user = member.user
    if own := Membership.of(member.tenant).filter(user=issuer).values_list("password", flat=True).first():
        issuer.proofs = frozenset({proof_of(own)})  # They may have come in with no more than that.
    shared = user.has_usable_password() and not member.password
    elsewhere = members.tenants_of(user).exclude(pk__in=members.tenants_of(issuer, role=Role.ADMIN))
    if not issuer.operates and (user.is_operator or (shared and elsewhere.exists())):
        raise Forbidden(
            f"{user.email} also works in books that you do not administer. An operator can reset their password.",
            command="user password",
        )
