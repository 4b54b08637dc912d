"""What one person did alone, for whoever closes the month to look over."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Q

from adjustments.kinds.base import every_kind, kind_named
from adjustments.kinds.guarded import GuardedKind
from adjustments.models import Outcome, Request
from ledger.periods import Periods
from veritally.core.days import month_of
from veritally.core.money import cents_from_text, cents_text
from veritally.decisions.models import Decision
from veritally.decisions.services import OWN_PREFIX
from veritally.membership.logins import LOGIN_CHANGE
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Role

_MODE = "setting single_person"
_SETTINGS = ("tenant.create", "tenant.change")
_APPROVERS = (Role.APPROVER, Role.ADMIN)


@dataclass(frozen=True)
class Act:
    decision: int
    who: str
    when: str
    what: str
    cents: int = 0
    reason: str | None = None
    foreign: tuple[tuple[str, int], ...] = ()
    """The cents in each other currency."""

    @property
    def amounts_text(self) -> str:
        own = [cents_text(self.cents, grouped=True)] * bool(self.cents)
        return " and ".join([*own, *(f"{cents_text(cents, grouped=True)} {code}" for code, cents in self.foreign)])

    def as_json(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("decision", "who", "when", "what", "reason")}
        foreign = {code: cents_text(cents) for code, cents in self.foreign}
        return facts | {"amount": cents_text(self.cents)} | ({"foreign": foreign} if foreign else {})


def acted_alone(tenant: Tenant, month: str) -> list[Act]:
    """Oldest first: guarded writes and requests that nobody else approved, and new ways to approve."""
    periods = Periods(tenant)
    acts = [*_guarded_writes(tenant, periods, month), *_requests(tenant, month), *_approvers(tenant, periods, month)]
    return sorted(acts, key=lambda act: act.decision)


def always_single_person(tenant: Tenant) -> bool:
    """Then everything was done alone, and the list tells nobody anything new."""
    return all(row.fields["outputs"]["state"].get(_MODE, True) for row in _rows(tenant, *_SETTINGS))


def _rows(tenant: Tenant, *actions: str) -> list[Decision]:
    return list(Decision.of(tenant).filter(action__in=[OWN_PREFIX + action for action in actions]).order_by("seq"))


def _bears_on(tenant: Tenant, periods: Periods, row: Decision, months: Sequence[str], month: str) -> bool:
    """What concerns a closed month lands in the first open one. What names no month concerns all that were open."""
    lock = periods.lock(before_decision=row.seq)
    if months:
        return month in months or (lock.first_open_day.startswith(month) and any(map(lock.covers, months)))
    day = datetime.fromisoformat(row.created_at).astimezone(tenant.zone).date()
    return not lock.covers(month) and month <= month_of(day)


def _guarded_writes(tenant: Tenant, periods: Periods, month: str) -> Iterator[Act]:
    own = set(Outcome.of(tenant).filter(kind=Outcome.Kind.SELF_APPROVED).values_list("request", flat=True))
    rows = Decision.of(tenant).filter(action__startswith=OWN_PREFIX).exclude(action=f"{OWN_PREFIX}gate")
    for row in rows.filter(body__contains='"guarded":[').iterator():
        for mark in row.fields["outputs"].get("guarded", ()):
            alone = mark["request"] is None or mark["request"] in own
            if alone and _bears_on(tenant, periods, row, mark["months"], month):
                cents, reason = cents_from_text(mark["amount"]), row.fields["decisionReason"]
                foreign = tuple((code, cents_from_text(text)) for code, text in mark.get("foreign", {}).items())
                yield Act(row.seq, row.agent or "", row.created_at, mark["sentence"], cents, reason, foreign)


def _requests(tenant: Tenant, month: str) -> Iterator[Act]:
    unapproved = Outcome.of(tenant).filter(kind__in=Outcome.UNAPPROVED)
    outcomes = {outcome.request: outcome for outcome in unapproved}
    guarded = [name for name, kind in every_kind().items() if isinstance(kind, GuardedKind)]
    requests = Request.of(tenant).filter(seq__in=unapproved.values("request")).exclude(kind__in=guarded)
    # A plan may be very long, so the database looks in it for the month, as a usage month or in a date.
    about = Q(plan__contains=f'"{month}') | Q(asked__contains=f'"month": "{month}"')
    for request in requests.filter(about).defer("plan"):
        outcome, description = outcomes[request.seq], kind_named(request.kind).describe(request, tenant.currency)
        what = f"Request {request.seq}, {description}, {outcome.kind}."
        yield Act(
            outcome.decision, request.requested_by, outcome.decided_at, what, request.amount_cents, request.reason
        )


def _approvers(tenant: Tenant, periods: Periods, month: str) -> Iterator[Act]:
    """Nothing can tell a colleague from an admin's second address, so each new way to approve is shown."""
    single_person, approvers = True, set[str]()
    for row in _rows(tenant, *_SETTINGS, "member.set", "member.remove", "link.reset", "key.create", LOGIN_CHANGE):
        single_person = row.fields["outputs"]["state"].get(_MODE, single_person)
        what = _way_to_approve(row, approvers)
        if what and not single_person and _bears_on(tenant, periods, row, (), month):
            yield Act(row.seq, row.agent or "", row.created_at, what)


def _way_to_approve(row: Decision, approvers: set[str]) -> str | None:
    """It keeps `approvers` up to date."""
    action, inputs = row.action.removeprefix(OWN_PREFIX), row.fields["inputs"]
    email, approves = inputs.get("email"), inputs.get("role") in _APPROVERS
    if action == LOGIN_CHANGE and inputs.get("operator"):
        return f"Make {email} an operator, who is an admin of every tenant."
    if action == "link.reset" and email in approvers:
        return f"Make a link that sets the password of {email}."
    if action == "key.create" and approves and inputs["owner"] not in (None, (row.agent or "").split(" ")[0]):
        return f"Make a key that approves as {inputs['owner']}."
    if action == "member.set" and approves and email not in approvers:
        approvers.add(email)
        return f"Give {email} the {inputs['role']} role."
    if action.startswith("member.") and not approves:
        approvers.discard(email)
    return None
