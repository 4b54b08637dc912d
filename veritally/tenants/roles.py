"""Roles, what each may do, and who is acting."""

from dataclasses import dataclass
from enum import Enum

from django.db import models

from veritally.core.errors import Forbidden


class Role(models.TextChoices):
    VIEWER = "viewer"
    PREPARER = "preparer"
    APPROVER = "approver"
    ADMIN = "admin"
    INGEST = "ingest"


MEMBER_ROLES = (Role.VIEWER, Role.PREPARER, Role.APPROVER, Role.ADMIN)


class Power(Enum):
    """The value completes the sentence "This role cannot ..."."""

    READ = "read the books"
    SEND_USAGE = "send usage or ask the gate"
    PREPARE = "import or reclassify"
    APPROVE = "approve, close or reopen"
    MANAGE = "change accounts, rules, members, keys or settings"


POWERS: dict[str, frozenset[Power]] = {
    Role.VIEWER: frozenset({Power.READ}),
    Role.PREPARER: frozenset({Power.READ, Power.SEND_USAGE, Power.PREPARE}),
    Role.APPROVER: frozenset({Power.READ, Power.SEND_USAGE, Power.PREPARE, Power.APPROVE}),
    Role.ADMIN: frozenset(Power),
    Role.INGEST: frozenset({Power.SEND_USAGE}),
}


@dataclass(frozen=True)
class Actor:
    label: str
    """How the decision chain names them."""
    role: str
    person: str | None = None
    """The email of whoever answers for the action: the user, or a key's owner."""

    def can(self, power: Power) -> bool:
        return power in POWERS[self.role]

    def require(self, power: Power) -> None:
        if not self.can(power):
            raise Forbidden(f"The {self.role} role cannot {power.value}.")


COMMAND_LINE = Actor("command line", Role.ADMIN)
SCHEDULE = Actor("schedule", Role.ADMIN)
