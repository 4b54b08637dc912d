"""Checking members, roles, keys and operators against the decision rows that gave and ended their access."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from veritally.audit.records import MALFORMED
from veritally.audit.report import Problem
from veritally.core.limits import role_text
from veritally.core.text import printable
from veritally.decisions.models import Decision
from veritally.decisions.services import ADOPTION, OWN_PREFIX
from veritally.membership.keys import key_seal
from veritally.membership.logins import LOGIN_CHANGE
from veritally.membership.roster import roster
from veritally.tenants.models import ApiKey, GroupRole, Membership, Tenant

_OPENINGS = ("tenant.create", ADOPTION)
_CHANGES = ("member.set", "member.remove", "key.create", "key.revoke", "group.set", "group.remove", LOGIN_CHANGE)


def access_problems(tenant: Tenant) -> list[Problem]:
    """Call it once the decision chain is known to be intact."""
    try:
        recorded = Recorded(tenant)
        for row in recorded.rows:
            recorded.follow(row)
    except MALFORMED:
        return [Problem("wrong_access", "A record of access is not in a form that this version of Veritally writes.")]
    differences = (
        *_members(tenant, recorded),
        *_logins(tenant, recorded),
        *_keys(tenant, recorded),
        *_groups(tenant, recorded),
    )
    return [Problem("wrong_access", printable(difference)) for difference in differences]


class AccessRow(NamedTuple):
    seq: int
    at: str
    by: str
    action: str
    inputs: dict[str, Any]
    result: dict[str, Any]
    reason: str | None


def _rows(tenant: Tenant) -> Iterator[AccessRow]:
    actions = [OWN_PREFIX + action for action in (*_OPENINGS, *_CHANGES)]
    for body in Decision.of(tenant).filter(action__in=actions).order_by("seq").values_list("body", flat=True):
        row = json.loads(body)
        action, result = row["action"].removeprefix(OWN_PREFIX), row["outputs"]["result"]
        yield AccessRow(
            row["seq"], row["createdAt"], row["agent"], action, row["inputs"], result, row["decisionReason"]
        )


class Recorded:
    """Who has access according to the chain, as far as its `rows` have been followed."""

    def __init__(self, tenant: Tenant) -> None:
        self.rows = list(_rows(tenant))
        # Only the first opening counts, so nothing can be adopted twice. No earlier release's row says what it says.
        self.opening = next((row for row in self.rows if row.action in _OPENINGS and "operators" in row.inputs), None)
        opening = self.opening.inputs if self.opening else tenant.unrecorded_access or {}
        self.operators = dict.fromkeys(opening.get("operators", ()), True)
        self.active = dict.fromkeys(opening.get("switched_off", ()), False)
        self.members: dict[str, dict[str, Any]] = {}
        self.groups: dict[str, str] = {}
        self.keys: dict[str, dict[str, Any]] = {}
        self._seals = dict(opening.get("key_seals", {}))

    def follow(self, row: AccessRow) -> None:
        action, inputs, result = row.action, row.inputs, row.result
        if action == "member.set":
            self.members[inputs["email"]] = _with_role_text(inputs)
        elif action == "group.set":
            self.groups[inputs["group"]] = role_text(inputs["role"], inputs["segments"])
        elif action == "group.remove":
            self.groups.pop(inputs["group"], None)
        elif action == "member.remove":
            self.members.pop(inputs["email"], None)
        elif action == "key.create":
            self.keys[inputs["prefix"]] = {"seal": self._seals.get(inputs["prefix"]), "revoked": False}
            self.keys[inputs["prefix"]] |= _with_role_text(inputs)
        for name, facts in (("operator", self.operators), ("active", self.active)):
            if name in inputs:
                facts[inputs["email"]] = inputs[name]
        for prefix in [inputs["prefix"]] if action == "key.revoke" else result.get("keys_revoked", ()):
            self.keys.setdefault(prefix, {})["revoked"] = True


def _with_role_text(inputs: dict[str, Any]) -> dict[str, Any]:
    return inputs | {"text": role_text(inputs["role"], inputs.get("segments", {})) + _source(inputs.get("groups"))}


def _differs(who: str, stored: str, recorded: str) -> Iterator[str]:
    if stored != recorded:
        yield f"{who} is {stored} in the database, but {recorded} in the decision chain."


def _stored_role(role: str, segments: Any) -> str:
    """Text where a list belongs would read the same, and select other values."""
    is_limit = isinstance(segments, dict) and all(
        isinstance(codes, list) and all(isinstance(code, str) for code in codes) for codes in segments.values()
    )
    return role_text(role, segments) if is_limit else f"{role}, with a damaged limit"


def _members(tenant: Tenant, recorded: Recorded) -> Iterator[str]:
    members = Membership.of(tenant).values_list("user__email", "role", "segments", "groups")
    stored = {email: _stored_role(role, segments) + _source(groups) for email, role, segments, groups in members}
    given = {email: member["text"] for email, member in recorded.members.items()}
    for email in sorted(stored | given, key=str):
        yield from _differs(email, *(roles.get(email, "not a member") for roles in (stored, given)))


def _source(groups: Any) -> str:
    return f", from the groups {json.dumps(groups, ensure_ascii=False)}" if groups else ""


def _groups(tenant: Tenant, recorded: Recorded) -> Iterator[str]:
    stored = {each.group: _stored_role(each.role, each.segments) for each in GroupRole.of(tenant)}
    for group in sorted(stored | recorded.groups, key=str):
        sides = (roles.get(group, "without a role") for roles in (stored, recorded.groups))
        yield from _differs(f"The group {group}", *sides)


def _logins(tenant: Tenant, recorded: Recorded) -> Iterator[str]:
    people = roster(tenant)
    operators = {person.email for person in people if person.operator}
    for email in sorted(operators.union(recorded.operators), key=str):
        sides = email in operators, recorded.operators.get(email)
        yield from _differs(email, *("an operator" if side else "not an operator" for side in sides))
    for person in people:
        sides = person.active, recorded.active.get(person.email, True)
        yield from _differs(person.email, *("switched on" if side else "switched off" for side in sides))


def _keys(tenant: Tenant, recorded: Recorded) -> Iterator[str]:
    """A key that is revoked on both sides opens nothing, so revoking one that was tampered with settles it."""
    unseen = dict(recorded.keys)
    for key in ApiKey.of(tenant).select_related("owner").order_by("pk"):
        facts, who, revoked = unseen.pop(key.prefix, None), f"The key {key}", key.revoked_at is not None
        if facts is None:
            yield from () if revoked else [f"{who} is in the database, but not in the decision chain."]
            continue
        yield from _differs(who, *("revoked" if side else "in use" for side in (revoked, facts["revoked"])))
        if revoked or facts["revoked"]:
            continue
        yield from _differs(who, _stored_role(key.role, key.segments), facts["text"])
        last_days = key.expires_on, facts.get("expires_on")
        yield from _differs(who, *(f"valid through {day}" if day else "valid for ever" for day in last_days))
        yield from _differs(who, f"named {key.name}", f"named {facts['name']}")
        yield from _differs(who, *(f"owned by {owner or 'nobody'}" for owner in (key.actor.person, facts["owner"])))
        if key_seal(key.digest) != facts["seal"]:
            yield f"{who} has another secret in the database than the one that the decision chain records."
    for prefix, facts in unseen.items():
        if not facts["revoked"]:
            yield f"The key {facts['name']} ({prefix}) is in the decision chain, but not in the database."
