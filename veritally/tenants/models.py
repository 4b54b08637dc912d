"""Tenants, the users who work in them, and API keys."""

import hashlib
import uuid
from datetime import date
from typing import Any, ClassVar, Self
from zoneinfo import ZoneInfo

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.hashers import check_password
from django.db import models, transaction
from django.dispatch import Signal
from django.utils import timezone

from veritally.tenants.roles import MEMBER_ROLES, Actor, Role

superuser_wanted = Signal()
"""Asks that a new `user` be made an operator, which takes decision rows that this layer cannot write."""


def new_chain_id() -> str:
    return str(uuid.uuid4())


class Tenant(models.Model):
    SETTINGS = ("slug", "name", "currency", "time_zone", "single_person", "approval_threshold_cents", "is_demo")
    LATER_SETTINGS = {"strict": False, "tolerance_cents": None, "fiscal_start": 1, "require_second_factor": False}
    """Those that older decision chains never recorded, with the value that they have until one does."""

    slug = models.SlugField(unique=True)
    name = models.CharField(max_length=200)
    chain_id = models.CharField(max_length=36, unique=True, default=new_chain_id, editable=False)
    currency = models.CharField(max_length=3, default="USD")
    time_zone = models.CharField(max_length=64, default="UTC")
    single_person = models.BooleanField(default=True)
    approval_threshold_cents = models.BigIntegerField(null=True, blank=True)
    strict = models.BooleanField(default=False)
    tolerance_cents = models.BigIntegerField(null=True, blank=True)
    """The month-end run trues up a difference from an invoice that is no larger."""
    fiscal_start = models.PositiveSmallIntegerField(default=1)
    """The number of the fiscal year's first month."""
    require_second_factor = models.BooleanField(default=False, db_default=False)
    is_demo = models.BooleanField(default=False)
    unrecorded_access = models.JSONField(null=True, editable=False)
    """What an earlier release never recorded about access, as found at the upgrade, until the next write records it."""

    class Meta:
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.name

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    def today(self) -> date:
        return timezone.localdate(timezone=self.zone)

    def state(self) -> dict[str, Any]:
        """The settings as the decision chain records them. Money is a string there."""
        values = {name: getattr(self, name) for name in (*self.SETTINGS, *self.LATER_SETTINGS)}
        values |= {name: str(cents) for name, cents in values.items() if name.endswith("_cents") and cents is not None}
        return {f"setting {name}": value for name, value in values.items()}


class TenantOwned(models.Model):
    """There is no `objects`: a query starts from `of(tenant)`, or says that it spans `all_tenants`."""

    posting_date: ClassVar[str | None] = None
    """The column, if any, that may not fall in a closed period. The database sees to that."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="+")

    all_tenants: ClassVar[models.Manager[Self]] = models.Manager()

    class Meta:
        abstract = True

    @classmethod
    def of(cls, tenant: Tenant) -> models.QuerySet[Self]:
        return cls.all_tenants.filter(tenant=tenant)


def proof_of(stored_password: str) -> str:
    """What a session keeps to show that it was given this password."""
    return hashlib.sha256(stored_password.encode()).hexdigest()


def identity_proof(pk: int) -> str:
    return proof_of(f"identity {pk}")


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(email=(username or "").strip().lower())

    @transaction.atomic
    def create_superuser(self, email: str, password: str | None = None) -> "User":
        user = self.model(email=email.strip().lower())
        user.set_password(password)
        user.save()
        superuser_wanted.send(self.model, user=user)
        return user


class User(AbstractBaseUser):
    USERNAME_FIELD = "email"

    email = models.EmailField(unique=True)
    is_active = models.BooleanField(default=True)
    is_operator = models.BooleanField(default=False, help_text="Runs this installation and sees every tenant.")

    objects: ClassVar[UserManager] = UserManager()
    proofs: frozenset[str] | None = None
    """The passwords, identities and factors that they gave, which limit what they open. None in a command."""

    class Meta:
        ordering = ["email"]

    @property
    def is_staff(self) -> bool:
        """Whether Django admin opens for this user. A tenant's admins see only their own tenants there."""
        return self.operates or any(member.role == Role.ADMIN for member in self.memberships())

    @property
    def operates(self) -> bool:
        return self.is_operator and self.is_whole

    @property
    def is_whole(self) -> bool:
        """Whether they gave the login's own password or its like, and not just what one tenant's link set up."""
        if self.proofs is None or self.has_proved(self.password) or self.link_proof in self.proofs:
            return True
        return any(each.proof in self.proofs for each in Identity.objects.filter(user=self, whole=True))

    @property
    def link_proof(self) -> str:
        """Of an operator's link. A new password ends it."""
        return proof_of(f"operator link {self.password}")

    def add_proof(self, *proofs: str) -> None:
        self.proofs = frozenset({*(self.proofs or ()), *proofs})

    def has_proved(self, stored_password: str) -> bool:
        return self.proofs is None or proof_of(stored_password) in self.proofs

    def opens(self, member: "Membership") -> bool:
        if self.proofs is None or (member.identity_id and identity_proof(member.identity_id) in self.proofs):
            return True
        if member.groups:  # A password would be a way round the provider, which alone knows if they are still in them.
            return False
        return self.has_proved(member.password) if member.password else self.is_whole

    def memberships(self) -> list["Membership"]:
        return [member for member in Membership.all_tenants.filter(user=self) if self.opens(member)]

    def check_password(self, raw_password: str) -> bool:
        """Any of the login's passwords signs in. Which ones matched is kept in `proofs`."""
        others = self._member_passwords()
        matched = {stored for stored in others if check_password(raw_password, stored)}
        if (self.has_usable_password() or not others) and super().check_password(raw_password):
            matched.add(self.password)
        self.proofs = frozenset(map(proof_of, matched))
        return bool(matched)

    def _member_passwords(self) -> set[str]:
        return set(filter(None, Membership.all_tenants.filter(user=self).values_list("password", flat=True)))


class Identity(models.Model):
    """Someone at an OpenID provider."""

    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    issuer = models.TextField()
    subject = models.CharField(max_length=255)
    whole = models.BooleanField(default=False)
    """Whether it opens all that the login's own password does. If not, it opens the memberships that name it."""
    email_matched = models.BooleanField(default=False)
    """Whether the provider has ever given the login's email for it."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_login_per_identity")]

    @property
    def proof(self) -> str:
        return identity_proof(self.pk)

    @property
    def facts(self) -> dict[str, str]:
        return {"email": self.user.email, "issuer": self.issuer, "subject": self.subject}


class SecondFactor(models.Model):
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    whole = models.BooleanField()
    """Whether it guards all the login's passwords. If not, it guards those of the memberships that name it."""
    sealed_key = models.TextField()
    last_step = models.BigIntegerField()
    """The half minute of the last code that was taken, so that none works twice."""
    recovery_digests = models.JSONField(default=list)
    failures = models.PositiveIntegerField(default=0)
    locked_until = models.DateTimeField(null=True)

    @property
    def proof(self) -> str:
        return proof_of(self.sealed_key)


class OperatorLink(models.Model):
    user = models.OneToOneField(User, models.PROTECT, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()


class GroupRole(TenantOwned):
    """The role that the provider's group gives in a tenant."""

    group = models.CharField(max_length=255)
    role = models.CharField(max_length=16)
    segments = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "group"], name="one_role_per_group")]


class Membership(TenantOwned):
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    role = models.CharField(max_length=16, choices=[(role.value, role.label) for role in MEMBER_ROLES])
    password = models.CharField(max_length=128, null=True, editable=False)
    """The hash of a password for this tenant alone. Where there is one, it takes the place of the login's own."""
    segments = models.JSONField(default=dict, db_default={}, editable=False)
    """A viewer's `Limit`."""
    groups = models.JSONField(default=list, db_default=[], editable=False)
    """The provider's groups that the role comes from. Empty where an admin gave it."""
    identity = models.ForeignKey(Identity, models.SET_NULL, null=True, editable=False, related_name="+")
    factor = models.ForeignKey(SecondFactor, models.SET_NULL, null=True, editable=False, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="one_role_per_member")]

    def __str__(self) -> str:
        return f"{self.user} in {self.tenant}"

    @property
    def actor(self) -> Actor:
        return Actor.on_page(self.user.email, self.role, self.segments)


class ApiKey(TenantOwned):
    """Only a key's SHA-256 is kept. Keys are 256 random bits, so a slow hash would add nothing."""

    name = models.CharField(max_length=200)
    role = models.CharField(max_length=16, choices=Role.choices)
    prefix = models.CharField(max_length=16)
    digest = models.CharField(max_length=64, unique=True)
    owner = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)
    segments = models.JSONField(default=dict, editable=False)
    """A viewer's `Limit`, which is never wider than its owner's."""
    expires_on = models.DateField(null=True)
    """The last day on which it works, in the tenant's time zone."""

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix})"

    @property
    def actor(self) -> Actor:
        return Actor.with_key(str(self), self.role, self.owner.email if self.owner else None, self.segments)

    @property
    def expired(self) -> bool:
        return self.expires_on is not None and self.expires_on < self.tenant.today()


class Link(TenantOwned):
    """A one-time invitation or password reset. Like a key, it is kept only as a hash."""

    email = models.EmailField()
    role = models.CharField(max_length=16, null=True, help_text="The role offered. None for a password reset.")
    digest = models.CharField(max_length=64, unique=True)
    issuer = models.ForeignKey(User, models.PROTECT, related_name="+")
    expires_at = models.DateTimeField()
    segments = models.JSONField(default=dict, editable=False)
