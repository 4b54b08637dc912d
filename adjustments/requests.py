"""Where requests stand."""

import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Q, QuerySet

from adjustments.kinds.base import RequestKind, kind_named
from adjustments.models import Move, Outcome, Request
from adjustments.planning import PlannedMove, in_open_period
from adjustments.posting import PlannedAdjustment, as_adjustments
from adjustments.steps import PlannedStep, steps_in
from ledger.periods import Lock, Periods
from veritally.core.errors import NotFound
from veritally.core.money import cents_text
from veritally.policies.rules import Rule
from veritally.tenants.models import Tenant

PENDING, POSTED, REVERSED = "pending", "posted", "reversed"


@dataclass(frozen=True)
class RequestState:
    """A request with what became of it."""

    request: Request
    outcome: Outcome | None
    reversed_by: int | None
    lock: Lock
    """As it was when the request was decided, or as it is now. A month may close while a request waits."""

    @property
    def kind(self) -> RequestKind:
        return kind_named(self.request.kind)

    @property
    def subject(self) -> RequestKind:
        """Its kind or, for a reversal, the kind that it reverses."""
        return kind_named(self.request.terms.get("of", self.request.kind))

    @property
    def reclassifies(self) -> bool:
        return self.kind.reclassifies

    @property
    def effect(self) -> str | None:
        """What a guarded write will do, in place of a journal."""
        effect = self.request.terms.get("effect")
        return str(effect["sentence"]) if effect else None

    @property
    def movements(self) -> dict[str, Any] | None:
        found: dict[str, Any] | None = self.request.terms.get("effect", {}).get("movements")
        return found

    @property
    def reversible(self) -> bool:
        return self.status == POSTED and not self.kind.irreversible

    @property
    def status(self) -> str:
        if self.outcome is None:
            return PENDING
        if self.outcome.kind not in Outcome.POSTED:
            return self.outcome.kind
        return REVERSED if self.reversed_by else POSTED

    @property
    def approval(self) -> str | None:
        return self.outcome.kind if self.outcome and self.outcome.kind in Outcome.POSTED else None

    @property
    def approver(self) -> str | None:
        return approver_of(self.outcome) if self.outcome else None

    @cached_property
    def plan(self) -> list[PlannedMove]:
        return in_open_period([PlannedMove(*move) for move in json.loads(self.request.plan)], self.lock)

    @property
    def adjustments(self) -> list[PlannedAdjustment]:
        return as_adjustments(self.plan)

    @cached_property
    def steps(self) -> list[PlannedStep]:
        return steps_in(self.plan, self.request.terms)

    @cached_property
    def rules(self) -> list[Rule]:
        return self.kind.rules(self)

    @property
    def digest(self) -> str:
        """Stands for the exact content, to which an approval binds."""
        request = self.request
        content = json.dumps([request.seq, request.kind, request.asked, request.plan, request.reason])
        return hashlib.sha256(content.encode()).hexdigest()

    def describe(self, currency: str) -> str:
        return self.kind.describe(self.request, currency)

    def as_json(self) -> dict[str, Any]:
        request, outcome = self.request, self.outcome
        return {
            "request": request.seq,
            "kind": request.kind,
            "status": self.status,
            "approval": self.approval,
            "amount": cents_text(request.amount_cents),
            "reason": request.reason,
            "requested_by": request.requested_by,
            "requested_at": request.requested_at,
            "decided_by": outcome and outcome.decided_by,
            "decided_at": outcome and outcome.decided_at,
            "comment": outcome and outcome.comment,
            "reverses": request.reverses,
            "reversed_by": self.reversed_by,
            "digest": self.digest,
            "asked": request.terms,
            "adjustments": [
                {
                    "date": planned.ts,
                    "month": planned.month,
                    "agent": planned.agent,
                    "from": planned.from_account,
                    "to": planned.to_account,
                    "amount": cents_text(planned.amount_cents),
                }
                for planned in self.adjustments
            ],
        } | ({"steps": [step.as_json() for step in self.steps]} if self.steps else {})


def approver_of(outcome: Outcome) -> str | None:
    """Nobody approves a request that posts for being below the threshold."""
    return outcome.decided_by if outcome.kind in (Outcome.Kind.APPROVED, Outcome.Kind.SELF_APPROVED) else None


def pending(tenant: Tenant) -> QuerySet[Request]:
    return Request.of(tenant).exclude(seq__in=Outcome.of(tenant).values("request"))


def requests_about(tenant: Tenant, kinds: Collection[str]) -> QuerySet[Request]:
    """The requests of these kinds, and their reversals."""
    originals = Request.of(tenant).filter(kind__in=kinds).values("seq")
    return Request.of(tenant).filter(Q(kind__in=kinds) | Q(reverses__in=originals))


def posted_reversals(tenant: Tenant) -> QuerySet[Request]:
    posted = Outcome.of(tenant).filter(kind__in=Outcome.POSTED).values("request")
    return Request.of(tenant).filter(reverses__isnull=False, seq__in=posted)


def active_moves(tenant: Tenant) -> QuerySet[Move]:
    """The moves of requests that have not been reversed."""
    reversals = posted_reversals(tenant)
    return (
        Move.of(tenant).exclude(request__in=reversals.values("seq")).exclude(request__in=reversals.values("reverses"))
    )


def active_requests(tenant: Tenant, kind: str) -> QuerySet[Request]:
    """Those that wait, or are posted and not reversed."""
    turned_down = Outcome.of(tenant).exclude(kind__in=Outcome.POSTED).values("request")
    requests = Request.of(tenant).filter(kind=kind).exclude(seq__in=turned_down)
    return requests.exclude(seq__in=posted_reversals(tenant).values("reverses"))


def request_states(tenant: Tenant, requests: Iterable[Request]) -> list[RequestState]:
    requests = list(requests)
    seqs = [request.seq for request in requests]
    span = (min(seqs, default=0), max(seqs, default=0))
    outcomes = {outcome.request: outcome for outcome in Outcome.of(tenant).filter(request__range=span)}
    reversed_by = dict(posted_reversals(tenant).filter(reverses__range=span).values_list("reverses", "seq"))
    periods, found = Periods(tenant), []
    for request in requests:
        outcome = outcomes.get(request.seq)
        lock = periods.lock(before_decision=outcome.decision if outcome else None)
        found.append(RequestState(request, outcome, reversed_by.get(request.seq), lock))
    return found


def find_request(tenant: Tenant, seq: int) -> RequestState:
    found = request_states(tenant, Request.of(tenant).filter(seq=seq))
    if not found:
        raise NotFound(f"There is no request {seq}.")
    return found[0]
