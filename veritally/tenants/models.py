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
    LATER_SETTINGS = {"strict": False, "tolerance_cents": None, "fiscal_start": 1}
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
    """The passwords that they gave, which limit what they open. None where nobody is signing in, as in a command."""

    class Meta:
        ordering = ["email"]

    @property
    def is_staff(self) -> bool:
        """Whether Django admin opens for this user. A tenant's admins see only their own tenants there."""
        return self.operates or any(member.role == Role.ADMIN for member in self.memberships())

    @property
    def operates(self) -> bool:
        """An operator's reach takes the login's own password, not one that was set for a tenant."""
        return self.is_operator and self.has_proved(self.password)

    def has_proved(self, stored_password: str) -> bool:
        return self.proofs is None or proof_of(stored_password) in self.proofs

    def opens(self, member: "Membership") -> bool:
        return self.has_proved(member.password or self.password)

    def memberships(self) -> list["Membership"]:
        return [member for member in Membership.all_tenants.filter(user=self) if self.opens(member)]

    def standing_proofs(self) -> frozenset[str]:
        return frozenset(map(proof_of, {self.password, *self._member_passwords()}))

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


class Membership(TenantOwned):
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    role = models.CharField(max_length=16, choices=[(role.value, role.label) for role in MEMBER_ROLES])
    password = models.CharField(max_length=128, null=True, editable=False)
    """The hash of a password for this tenant alone. Where there is one, it takes the place of the login's own."""
    segments = models.JSONField(default=dict, db_default={}, editable=False)
    """A viewer's `Limit`."""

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
