"""The guard of strict mode. `adjustments.kinds.guarded` says how a service uses it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from django.db import transaction

from adjustments.kinds.base import Terms
from adjustments.kinds.guarded import Effect, GuardedKind, changed_effect
from adjustments.models import Request
from adjustments.requests import RequestState, find_request, pending
from adjustments.services import submit
from veritally.chains.writer import tenant_lock
from veritally.core.errors import Waiting
from veritally.decisions.services import Recording
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor

NO_REASON = "No reason was given."


class _Stopped(Exception):
    """Unwinds a write as far as `may_wait`."""

    def __init__(self, actor: Actor, kind: str, terms: Terms, reason: str) -> None:
        super().__init__(f"{kind} was guarded outside may_wait")
        self.actor, self.kind, self.terms, self.reason = actor, kind, terms, reason


def must_wait(tenant: Tenant, actor: Actor) -> bool:
    return tenant.strict and actor.approval is None


def guard(
    write: Recording, kind: type[GuardedKind], terms: Terms, *, reason: str = "", effect: Effect | None = None
) -> None:
    """Mark the write and let it go on, or turn it into a request."""
    tenant, actor, handler = write.tenant, write.actor, kind()
    if (effect := effect or handler.effect(tenant, terms)) is None:
        raise TypeError(f"{kind.name} has no effect of its own, and was given none")
    if must_wait(tenant, actor):
        raise _Stopped(actor, kind.name, terms | {"effect": effect.as_asked()}, reason.strip() or NO_REASON)
    if actor.approval is not None:
        approved = Request.of(tenant).get(seq=actor.approval)
        if approved.kind == kind.name and (refusal := changed_effect(approved.terms, effect)):
            raise refusal
    mark(write, kind, effect)


def mark(write: Recording, kind: type[GuardedKind], effect: Effect) -> None:
    """For the close to list. On its own, it is for a write that need not wait even under strict."""
    write.guarded.append(effect.as_json() | {"kind": kind.name, "request": write.actor.approval})


@contextmanager
def may_wait(tenant: Tenant) -> Iterator[None]:
    """The tenant lock, for a block in which a write may become a request. It may be nested."""
    waiting = None
    with tenant_lock(tenant):
        try:
            with transaction.atomic() if tenant.strict else nullcontext():
                try:
                    yield
                except Waiting as stored:  # Left to rise, it would roll its own request back.
                    waiting = stored
        except _Stopped as stopped:
            tenant.refresh_from_db()
            state = _request(tenant, stopped)
            waiting = Waiting(state.request.seq, stopped.terms["effect"]["sentence"], state.as_json())
    if waiting:
        raise waiting


def _request(tenant: Tenant, stopped: _Stopped) -> RequestState:
    """Asking again for what already waits makes no second request."""
    actor, asked = stopped.actor, json.dumps(stopped.terms, ensure_ascii=False)
    if same := pending(tenant).filter(kind=stopped.kind, asked=asked, person=actor.person).first():
        return find_request(tenant, same.seq)
    return submit(tenant, actor, kind=stopped.kind, terms=stopped.terms, reason=stopped.reason, key=None)
