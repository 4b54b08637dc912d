"""Roles, what each may do, and who is acting."""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Self

from django.db import models

from veritally.core.errors import Forbidden, InvalidInput
from veritally.core.limits import Limit, limit_text


class Role(models.TextChoices):
    VIEWER = "viewer"
    PREPARER = "preparer"
    APPROVER = "approver"
    ADMIN = "admin"
    INGEST = "ingest"


MEMBER_ROLES = (Role.VIEWER, Role.PREPARER, Role.APPROVER, Role.ADMIN)


class Permission(Enum):
    """The value completes the sentence "This role cannot ..."."""

    READ = "read the books"
    READ_OWN = "read their own spend"
    """All that a viewer with a limit has. To ask for it, rather than READ, opens a page, route or tool to them."""
    SEND_USAGE = "send usage or ask the gate"
    PREPARE = "import or reclassify"
    APPROVE = "approve, close or reopen"
    MANAGE = "change accounts, rules, members, keys or settings"


_READING = frozenset({Permission.READ, Permission.READ_OWN})
PERMISSIONS: dict[str, frozenset[Permission]] = {
    Role.VIEWER: _READING,
    Role.PREPARER: _READING | {Permission.SEND_USAGE, Permission.PREPARE},
    Role.APPROVER: _READING | {Permission.SEND_USAGE, Permission.PREPARE, Permission.APPROVE},
    Role.ADMIN: frozenset(Permission),
    Role.INGEST: frozenset({Permission.SEND_USAGE}),
}


def check_limit(role: str, segments: Limit) -> None:
    if segments and role != Role.VIEWER:
        raise InvalidInput(f"Only a viewer can be limited to segment values. The {role} role takes no limit.")


class Channel(Enum):
    PAGE = "page"
    KEY = "key"
    COMMAND = "command line"
    MCP = "MCP"
    SCHEDULE = "schedule"


@dataclass(frozen=True)
class Actor:
    label: str
    """How the decision chain names them."""
    role: str
    channel: Channel
    person: str | None = None
    """The email of whoever answers for the action: the user, or a key's owner."""
    approval: int | None = None
    """The approved request that this action carries out."""
    segments: Limit = field(default_factory=dict, hash=False)
    """The segment values that a viewer is limited to. Empty means no limit."""

    @classmethod
    def on_page(cls, email: str, role: str, segments: Limit | None = None) -> Self:
        return cls(email, role, Channel.PAGE, email, segments=segments or {})

    @classmethod
    def with_key(cls, name: str, role: str, owner: str | None, segments: Limit | None = None) -> Self:
        return cls(f"key {name}", role, Channel.KEY, owner, segments=segments or {})

    def at_command_line(self) -> Self:
        return replace(self, label=f"{self.label} (command line)", channel=Channel.COMMAND)

    def through_mcp(self) -> Self:
        return replace(self, label=f"{self.label} (MCP)", channel=Channel.MCP)

    def can(self, permission: Permission) -> bool:
        return permission in PERMISSIONS[self.role] and (not self.segments or permission is Permission.READ_OWN)

    def require(self, permission: Permission) -> None:
        if permission not in PERMISSIONS[self.role]:
            lacking = Permission.READ if permission is Permission.READ_OWN else permission
            raise Forbidden(f"The {self.role} role cannot {lacking.value}.")
        if not self.can(permission):
            raise self.beyond_limit()

    @property
    def limit_text(self) -> str:
        return limit_text(self.segments)

    def beyond_limit(self, why: str = "This covers the whole books, so it is closed to you.") -> Forbidden:
        return Forbidden(f"Your access is limited to {self.limit_text}. {why}", code="limited")

    def require_signed_in(self, what: str) -> None:
        """An agent may hold a key or a shell, but not a person's session."""
        if self.channel != Channel.PAGE or self.person is None:
            raise Forbidden(f"{what} on its page, by a person who is signed in.", code="person_needed")


COMMAND_LINE = Actor("command line", Role.ADMIN, Channel.COMMAND)
SCHEDULE = Actor("schedule", Role.ADMIN, Channel.SCHEDULE)
