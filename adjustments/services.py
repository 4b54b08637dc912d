"""Making, approving and reversing requests. Every interface obeys the rules here."""

import json
from collections.abc import Sequence

from adjustments.kinds.base import Plan, Terms, kind_named
from adjustments.kinds.reclassification import ReclassificationKind
from adjustments.kinds.reversal import ReversalKind
from adjustments.models import Outcome, Request
from adjustments.obstacles import obstacle, obstacles
from adjustments.planning import (
    PlannedMove,
    Reclassification,
    amount_of,
    cleaned,
    in_open_period,
    plan_reclassification,
)
from adjustments.requests import PENDING, RequestState, find_request
from ledger.accounts import Chart
from ledger.periods import Periods
from veritally.chains import engine
from veritally.chains.writer import tenant_lock
from veritally.core.errors import Forbidden, Refused
from veritally.core.money import cents_text
from veritally.core.text import MAX_REASON_CHARS, required_text
from veritally.decisions.services import Recording, recording
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission


def preview(tenant: Tenant, asked: Reclassification) -> tuple[Reclassification, list[PlannedMove]]:
    """The request as it would be stored, and what it would move."""
    with engine.snapshot():
        chart = Chart(tenant)
        asked = cleaned(chart, asked)
        return asked, plan_reclassification(tenant, chart, asked)


def reclassify(
    tenant: Tenant,
    actor: Actor,
    *,
    asked: Reclassification,
    reason: str,
    key: str | None = None,
    previewed: str | None = None,
    proposal: bool = False,
) -> RequestState:
    """Post a reclassification, or queue it for approval. Repeating a `key` returns the first request.

    A `proposal` is an agent's: whatever its size and the tenant's mode, it waits for a person who is signed in.
    """
    terms = cleaned(Chart(tenant), asked).as_json() | ({"proposal": True} if proposal else {})
    return submit(
        tenant, actor, kind=ReclassificationKind.name, terms=terms, reason=reason, key=key, previewed=previewed
    )


def reverse(tenant: Tenant, actor: Actor, *, request: int, reason: str, key: str | None = None) -> RequestState:
    """Undo a posted request with linked entries the other way, dated in an open period."""
    actor.require(Permission.PREPARE)
    original = find_request(tenant, request).request
    kept = ("provider", "month", "rule", "steps")
    about = {name: value for name, value in original.terms.items() if name in kept and value}
    terms = {"reverses": request, "of": original.kind} | about
    return submit(tenant, actor, kind=ReversalKind.name, terms=terms, reason=reason, key=key)


def approve(
    tenant: Tenant, actor: Actor, *, request: int, comment: str = "", digest: str | None = None
) -> RequestState:
    """Post a waiting request exactly as it was made. `digest` is the content that the approver saw."""
    actor.require(Permission.APPROVE)
    with tenant_lock(tenant):
        with recording(tenant, actor, "request.approve") as write:
            state = _waiting(write, request)
            if digest is not None and digest != state.digest:
                raise Refused("That is not the content of this request. Look at it again.", code="content_differs")
            if state.request.terms.get("proposal"):
                actor.require_signed_in("An agent's proposal is approved")
            own = actor.person == state.request.person
            if not tenant.single_person:
                require_person(actor)
                if own:
                    raise Forbidden("Nobody approves their own request. Ask another approver.", code="own_request")
            if refusal := obstacles(tenant, [state]).get(request):
                raise refusal
            state.kind.post(write, state.request, state.plan)
            _conclude(write, request, Outcome.Kind.SELF_APPROVED if own else Outcome.Kind.APPROVED, comment)
        state.kind.after_approval(tenant, actor, state.request)
    return find_request(tenant, request)


def reject(tenant: Tenant, actor: Actor, *, request: int, comment: str) -> RequestState:
    """Turn a waiting request down. Whoever made it may withdraw it this way."""
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, "request.reject") as write:
        requester = _waiting(write, request).request.person
        own = requester is not None and requester == actor.person
        if not own:
            actor.require(Permission.APPROVE)
            required_text(comment, "comment on a rejection", MAX_REASON_CHARS)
        _conclude(write, request, Outcome.Kind.WITHDRAWN if own else Outcome.Kind.REJECTED, comment)
    return find_request(tenant, request)


def posts_at_once(
    tenant: Tenant, actor: Actor, plan: Sequence[PlannedMove], *, makes_rule: bool
) -> Outcome.Kind | None:
    """Why this plan needs no second person, if it does not.

    Refunds count towards its size. A rule has no limit, and a plan without amounts, such as a reopening, no size.
    """
    if tenant.single_person:
        return Outcome.Kind.SELF_APPROVED
    size_cents = sum(map(abs, amount_of(plan)))
    small = 0 < size_cents < (tenant.approval_threshold_cents or 0) and not makes_rule
    if small and tenant.strict:
        small = size_cents + _posted_unapproved(tenant, actor, plan) < (tenant.approval_threshold_cents or 0)
    return Outcome.Kind.BELOW_THRESHOLD if small else None


def _posted_unapproved(tenant: Tenant, actor: Actor, plan: Sequence[PlannedMove]) -> int:
    """What this person has moved alone in the plan's months. A move is in its spend's month and in its date's."""
    months = {month for move in plan for month in (move.month, move.ts[:7])}
    unapproved = Outcome.of(tenant).filter(kind__in=Outcome.UNAPPROVED).values("request")
    earlier = Request.of(tenant).filter(person=actor.person, seq__in=unapproved).values_list("plan", flat=True)
    moves = (PlannedMove(*move) for stored in earlier.iterator() for move in json.loads(stored))
    return sum(map(abs, amount_of([move for move in moves if months & {move.month, move.ts[:7]}])))


def submit(
    tenant: Tenant,
    actor: Actor,
    *,
    kind: str,
    terms: Terms,
    reason: str,
    key: str | None,
    previewed: str | None = None,
    plan: Plan | None = None,
) -> RequestState:
    """Record a request, and post it if it needs no second person. A plan other than the one `previewed` is refused.

    A caller that has held the lock since it worked out the `plan` may hand it over.
    """
    actor.require(Permission.PREPARE)
    reason = required_text(reason, "reason", MAX_REASON_CHARS)
    key = None if key is None else required_text(key, "idempotency key", 200)
    handler = kind_named(kind)
    with tenant_lock(tenant):
        if not tenant.single_person:
            require_person(actor)
        if key and (earlier := Request.of(tenant).filter(key=key).first()):
            if (earlier.kind, earlier.terms, earlier.reason) != (kind, terms, reason):
                raise Refused(f"This key was used for request {earlier.seq}, which differs.", code="key_reused")
            return find_request(tenant, earlier.seq)
        plan = in_open_period(handler.plan(tenant, terms) if plan is None else plan, Periods(tenant).lock())
        if previewed is not None and previewed != handler.as_previewed(plan):
            raise Refused(handler.preview_differs, code="preview_differs")
        if refusal := obstacle(tenant, handler, terms, plan):
            raise refusal
        with recording(tenant, actor, handler.name) as write:
            cents = handler.amount(terms, plan)
            record = {
                "kind": handler.name,
                "key": key,
                "asked": json.dumps(terms, ensure_ascii=False),
                "plan": json.dumps(plan, ensure_ascii=False, separators=(",", ":")),
                "amount_cents": cents,
                "reverses": terms.get("reverses"),
                "reason": reason,
                "requested_by": actor.label,
                "person": actor.person,
                "requested_at": write.now,
            }
            seq = write.add(Request, [record])
            write.inputs, write.outcome = terms, PENDING
            write.result = {"request": seq, "amount": cents_text(cents)}
            sized = plan if kind_named(terms.get("of", kind)).sized_by_plan else []
            outcome = posts_at_once(tenant, actor, sized, makes_rule=bool(terms.get("rule")))
            if outcome and not terms.get("proposal"):
                handler.post(write, Request.of(tenant).get(seq=seq), plan)
                _conclude(write, seq, outcome, "")
            write.reason = reason
        return find_request(tenant, seq)


def require_person(actor: Actor) -> None:
    if actor.person is None:
        raise Forbidden(
            "This tenant needs a second person's approval, so it must know who you are. "
            "Use a key that has an owner, or name the member that you act as.",
            option="as",
            code="person_needed",
        )


def _waiting(write: Recording, request: int) -> RequestState:
    state = find_request(write.tenant, request)
    if state.status != PENDING:
        raise Refused(f"Request {request} is already {state.status}.", code="already_decided")
    write.inputs = {"request": request, "digest": state.digest}
    return state


def _conclude(write: Recording, request: int, kind: Outcome.Kind, comment: str) -> None:
    write.outcome = kind.value
    write.reason = required_text(comment, "comment", MAX_REASON_CHARS) if comment.strip() else None
    record = {"request": request, "kind": kind.value, "comment": write.reason}
    write.add(Outcome, [record | {"decided_by": write.actor.label, "decided_at": write.now}])
