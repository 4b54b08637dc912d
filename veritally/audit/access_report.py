"""Who could do what, from when to when, and who granted and ended it, as the decision chain has it."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from veritally.audit.access import AccessRow, Recorded
from veritally.core.days import instant_text
from veritally.core.limits import limit_text
from veritally.decisions.services import ADOPTION
from veritally.reports.table import Column, Kind, Table
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import PERMISSIONS, Permission, Role

MEMBER, OPERATOR, KEY = "Member", "Operator", "Key"
_COLUMNS = (
    *map(Column, ("Who", "Kind", "Role", "Limited to", "Could", "From (UTC)", "Granted by")),
    Column("Granted in row", Kind.COUNT),
    *map(Column, ("Until (UTC)", "Ended by")),
    Column("Ended in row", Kind.COUNT),
    *map(Column, ("Why it ended", "Groups", "Key owner", "Key valid through", "Note")),
)
_FOUND = "Found at the upgrade. The earlier release did not record since when, or who granted it."


class Access(NamedTuple):
    who: str
    role: str
    limit: str = ""
    groups: str = ""
    owner: str | None = None
    expires_on: str | None = None

    @property
    def could(self) -> str:
        if self.limit:
            return Permission.READ_OWN.value
        granted = PERMISSIONS.get(self.role, frozenset()) - {Permission.READ_OWN}
        return "; ".join(each.value for each in Permission if each in granted)


class Event(NamedTuple):
    at: str | None = None
    by: str | None = None
    seq: int | None = None


@dataclass
class Period:
    kind: str
    access: Access
    start: Event
    end: Event = Event()  # noqa: RUF009 (a tuple)
    why: str | None = None
    note: str | None = None

    def cells(self) -> tuple[Any, ...]:
        access = self.access
        return (
            access.who, self.kind, access.role, access.limit, access.could, *self.start, *self.end, self.why,
            access.groups, access.owner, access.expires_on, self.note,
        )  # fmt: skip


def access_table(reader: Reader, expired: dict[str, str] | None = None) -> Table:
    """A row for each stretch of unchanged access. One that is still in force has no end."""
    tenant = reader.whole_books
    expired = expiries(tenant) if expired is None else expired
    periods = sorted(_History(tenant).periods, key=lambda period: (period.kind == KEY, period.access.who))
    return Table("Access", _COLUMNS, [_with_expiry(period, expired).cells() for period in periods])


def expiries(tenant: Tenant) -> dict[str, str]:
    """When each day ended that was a key's last."""
    days = {date.fromisoformat(day) for row in Recorded(tenant).rows if (day := row.inputs.get("expires_on"))}
    past = sorted(day for day in days if day < tenant.today())
    return {str(day): instant_text(datetime.combine(day + timedelta(1), time(), tenant.zone)) for day in past}


def _with_expiry(period: Period, ends: dict[str, str]) -> Period:
    if not (expired := ends.get(period.access.expires_on or "")):
        return period
    return period if period.end.at and period.end.at < expired else replace(period, end=Event(expired), why="Expired")


class _History:
    """Watches the replay that verification makes, and notes each change. The verifier's access.mjs does the same."""

    def __init__(self, tenant: Tenant) -> None:
        self.periods: list[Period] = []
        self._open: dict[tuple[str, str], Period] = {}
        self._recorded = recorded = Recorded(tenant)
        opening = recorded.opening
        opened = Event(opening.at, opening.by, opening.seq) if opening else Event()
        self._before_upgrade = opening is None or opening.action == ADOPTION
        found_off = list(recorded.active)
        for email in recorded.operators:
            self._note(OPERATOR, email, Event(seq=opened.seq) if self._before_upgrade else opened, "")
        for period in self.periods:
            period.note = _FOUND if self._before_upgrade else "An operator already when the tenant was created."
        for row in recorded.rows:
            # The row that adopts what was found comes just after the first write of the new release.
            if opening and row.seq >= opening.seq - 1:
                self._upgrade(found_off, Event(row.at, seq=opening.seq))
            recorded.follow(row)
            self._follow(row)
        self._upgrade(found_off, Event())

    def _upgrade(self, found_off: list[str], event: Event) -> None:
        if self._before_upgrade:
            self._before_upgrade = False
            for email in found_off:
                for kind in (MEMBER, OPERATOR):
                    self._note(kind, email, event, "Found switched off at the upgrade. Since when is not recorded")

    def _follow(self, row: AccessRow) -> None:
        event, inputs = Event(row.at, row.by, row.seq), row.inputs
        if email := inputs.get("email"):
            why = {"member.set": "Role changed", "member.remove": row.reason or "Removed"}.get(row.action)
            why = why or ("Login switched off" if inputs.get("active") is False else "No longer an operator")
            for kind in (MEMBER, OPERATOR):
                self._note(kind, email, event, why)
        if prefix := inputs.get("prefix"):
            self._note(KEY, prefix, event, "Revoked")
        for prefix in row.result.get("keys_revoked", ()):
            self._note(KEY, prefix, event, "Its owner's access ended or narrowed")

    def _note(self, kind: str, name: str, event: Event, why: str) -> None:
        access, period = self._access(kind, name), self._open.get((kind, name))
        if access == (period and period.access):
            return
        if period:
            same_role = access and access.role == period.access.role
            changed = "Limit changed" if access and access.limit != period.access.limit else "Groups changed"
            period.end, period.why = event, changed if same_role else why
            del self._open[kind, name]
        if access:
            self._open[kind, name] = Period(kind, access, event)
            self.periods.append(self._open[kind, name])

    def _access(self, kind: str, name: str) -> Access | None:
        recorded = self._recorded
        if kind == KEY:
            if (key := recorded.keys[name])["revoked"]:
                return None
            limit = limit_text(key.get("segments", {}))
            return Access(f"{key['name']} ({name})", key["role"], limit, "", key["owner"], key.get("expires_on"))
        if not (self._before_upgrade or recorded.active.get(name, True)):
            return None
        if kind == OPERATOR:
            return Access(name, Role.ADMIN.value) if recorded.operators.get(name) else None
        if (member := recorded.members.get(name)) is None:
            return None
        return Access(name, member["role"], limit_text(member.get("segments", {})), ", ".join(member.get("groups", ())))
