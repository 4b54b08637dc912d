"""One-time links that an admin passes on by hand, so that no mail server is needed."""

import secrets
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from veritally.chains.writer import tenant_lock
from veritally.core.clock import is_recent
from veritally.core.errors import Forbidden, NotFound, Refused
from veritally.core.limits import Limit
from veritally.decisions.services import recording
from veritally.membership import identities, members
from veritally.membership.keys import secret_digest
from veritally.membership.logins import every_tenant_locked, own_actor
from veritally.membership.oidc import Claims
from veritally.membership.passwords import check_passwords_allowed, set_member_password
from veritally.tenants.models import Link, Membership, Tenant, User, identity_proof, proof_of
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
    members.refuse_role_from_groups(member)
    if not settings.SSO_REQUIRED:  # Then it replaces no password, and links an identity for this tenant alone.
        _check_may_reset(User.objects.get(email=actor.person), member)
    return _issue(tenant, actor, member.user.email, None, {})


def withdraw_links(tenant: Tenant, actor: Actor, *, email: str) -> None:
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "link.withdraw") as write:
        write.inputs = {"email": members.clean_email(email)}
        if not Link.of(tenant).filter(**write.inputs).delete()[0]:
            raise NotFound("That link has been used or withdrawn already.")


def open_links(tenant: Tenant) -> list[Link]:
    """With those made while the clock was ahead: they work when that time comes, unless an admin withdraws them."""
    unexpired = Link.of(tenant).filter(expires_at__gt=timezone.now())
    return [link for link in unexpired.select_related("issuer").order_by("email") if _stands(link)]


def find_link(secret: str) -> Link:
    return _working_link(secret_digest(secret))


def _working_link(digest: str) -> Link:
    link = Link.all_tenants.filter(digest=digest).first()
    if not (link and _works(link)):
        raise NotFound("This link has been used, withdrawn or has expired. Ask your admin for a new one.")
    return link


def _works(link: Link) -> bool:
    life = INVITATION_LIFE if link.role else RESET_LIFE
    return is_recent(link.expires_at - life, life, timezone.now()) and _stands(link)


def _stands(link: Link) -> bool:
    """A link lapses with its issuer's right to issue it, and a reset link with its member."""
    issuer = members.actor_in(link.tenant, link.issuer)
    has_use = link.role or Membership.of(link.tenant).filter(user__email=link.email).exists()
    return bool(issuer and issuer.can(Permission.MANAGE) and has_use)


def needs_sign_in(link: Link) -> bool:
    """Whether it invites a login with a password of its own, which no tenant's admin chose."""
    return link.role is not None and not members.needs_password(link.tenant, members.find_user(link.email))


def use_link(secret: str, *, signed_in: User | None, password: str) -> User:
    """Spend the link. Returns the user, with the proof of the password that opens its tenant and of no other."""
    check_passwords_allowed()
    link = find_link(secret)
    with tenant_lock(link.tenant) if link.role else every_tenant_locked():
        link = find_link(secret)
        _check_switched_on(members.find_user(link.email))
        held = signed_in.proofs if signed_in and needs_sign_in(link) else None
        if link.role:
            _join(link, link.role, signed_in, password)
        else:
            _reset(link, password)
        Link.all_tenants.filter(pk=link.pk).delete()
        member = members.find_member(link.tenant, link.email)
    member.user.proofs = held or frozenset({proof_of(member.password or member.user.password)})
    return member.user


def use_link_with_identity(digest: str, claims: Claims) -> None:
    """Spend the link, so that the identity opens its tenant and no other."""
    with every_tenant_locked():
        link = _working_link(digest)
        user = members.find_user(link.email) or members.create_user(email=link.email, password=None)
        _check_switched_on(user)
        identity = identities.attach(user, claims, whole=False)
        if link.role:
            members.set_role(link.tenant, _invitee(link), user=user, role=link.role, segments=link.segments)
        with recording(link.tenant, own_actor(user), "identity.link") as write:
            identities.tie(identity, [members.find_member(link.tenant, link.email)])
            write.inputs = identity.facts | {"link_from": link.issuer.email}
        Link.all_tenants.filter(pk=link.pk).delete()


def _invitee(link: Link) -> Actor:
    return Actor(f"{link.email}, invited by {link.issuer.email}", Role.ADMIN, Channel.PAGE)


def _join(link: Link, role: str, signed_in: User | None, password: str) -> None:
    user = members.find_user(link.email) or members.create_user(email=link.email, password=None)
    has_own = needs_sign_in(link)
    if has_own and not is_invitee(link, signed_in):
        raise Forbidden(f"Sign in as {link.email} to accept this invitation.")
    members.set_role(
        link.tenant,
        _invitee(link),
        user=user,
        role=role,
        password=None if has_own else password,
        segments=link.segments,
    )


def is_invitee(link: Link, signed_in: User | None) -> bool:
    return signed_in is not None and signed_in.email == link.email and signed_in.is_whole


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
    own = Membership.of(member.tenant).filter(user=issuer).first()
    ways_in = [proof_of(own.password)] if own and own.password else []
    ways_in += [identity_proof(own.identity_id)] if own and own.identity_id else []
    for proof in ways_in or [""]:  # They may have come in with no more than any one of these.
        issuer.proofs = frozenset({proof}) if proof else None
        _check_reach(issuer, member)


def _check_reach(issuer: User, member: Membership) -> None:
    user = member.user
    shared = user.has_usable_password() and not member.password
    elsewhere = members.tenants_of(user).exclude(pk__in=members.tenants_of(issuer, role=Role.ADMIN))
    if not issuer.operates and (user.is_operator or (shared and elsewhere.exists())):
        raise Forbidden(
            f"{user.email} also works in books that you do not administer. An operator can reset their password.",
            command="user password",
        )
