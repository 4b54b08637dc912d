"""Guarding writes whose effect shows only once they are made. Under strict they are measured and rolled back."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy

from django.db import connection, transaction

from adjustments.guarding import guard, may_wait, must_wait
from adjustments.kinds.base import ASK_AGAIN, Terms
from adjustments.kinds.guarded import Effect, GuardedKind
from adjustments.models import Request
from adjustments.requests import RequestState
from veritally.chains import engine
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.decisions.services import Recording, recording
from veritally.ingest.result import ImportResult
from veritally.ingest.review.changes import Changes, Commits, HeldTotals
from veritally.ingest.review.grounds import Ground
from veritally.tenants.models import Tenant
from veritally.tenants.roles import SCHEDULE, Actor

_ROWS_TRIED = 10_000
_SECONDS_OF_TRYING = 2


class MeasuredKind(GuardedKind):
    """The request adds `rows` to its terms: about how many records it reads or writes."""

    def after_approval(self, tenant: Tenant, approver: Actor, request: Request) -> None:
        try:
            super().after_approval(tenant, approver, request)
        except (InvalidInput, NotFound, Refused) as error:  # Its hint is for the preparer, not for the approver.
            raise Refused(f"{error.message.removesuffix(ASK_AGAIN).strip()} {ASK_AGAIN}", code=error.code) from None

    def check_waiting(self, tenant: Tenant, waiting: Sequence[RequestState]) -> dict[int, Refused]:
        """Try out the small ones while nobody is writing. Approval itself finds out about the others."""
        found, until = dict[int, Refused](), time.monotonic() + _SECONDS_OF_TRYING
        for request in () if connection.in_atomic_block else (state.request for state in waiting):
            if time.monotonic() < until and request.terms["rows"] <= _ROWS_TRIED:
                try:
                    self._try_out(tenant, request)
                except Refused as refusal:
                    found[request.seq] = refusal
        return found

    def _try_out(self, tenant: Tenant, request: Request) -> None:
        with engine.unless_busy(), transaction.atomic():
            if Tenant.objects.select_for_update(skip_locked=True, no_key=True).filter(pk=tenant.pk).first():
                self.after_approval(tenant, SCHEDULE, request)
            transaction.set_rollback(True)


class Review:
    """The writes of one action. Under strict they are approved as one. Otherwise each has its own mark."""

    def __init__(self, tenant: Tenant, actor: Actor, kind: type[GuardedKind], title: str) -> None:
        """Make it under the tenant lock. The title is an order, such as "Undo import 3"."""
        self.tenant, self.actor, self._kind, self._title = tenant, actor, kind, title
        self._as_one = tenant.strict or actor.approval is not None
        self._commits: list[Commits] = []
        self._grounds: set[Ground] = set()
        self.dropped = HeldTotals()
        """Held rows that go with no record of their own."""

    def note(self, write: Recording, result: ImportResult, title: str | None = None) -> None:
        """Call it when the write has posted. With no grounds and no true-up, nothing is looked up."""
        commits, grounds = write.commits(), set(result.grounds)
        if result.offsets_true_up and self._changes([commits], HeldTotals()).shifted:
            grounds.add(Ground.SHIFTS)
        if self._as_one:
            self._commits.append(commits)
            self._grounds |= grounds
        elif grounds:
            effect = self._changes([commits], self.dropped).effect(title or self._title, grounds)
            guard(write, self._kind, {}, effect=effect)

    @property
    def waits(self) -> bool:
        return bool(self._grounds) and must_wait(self.tenant, self.actor)

    def effect(self) -> Effect:
        """Ask before the writes are rolled back."""
        return self._changes(self._commits, self.dropped).effect(self._title, self._grounds)

    def conclude(self, terms: Terms, reason: str = "", effect: Effect | None = None) -> None:
        """Make the request if one is needed. If this carries one out, refuse any effect but the approved one."""
        if self.waits or self.actor.approval is not None:
            with recording(self.tenant, self.actor, "request.carry_out") as write:
                write.inputs = {"request": self.actor.approval}
                terms = {"rows": sum(map(_records, self._commits))} | terms
                guard(write, self._kind, terms, reason=reason, effect=effect or self.effect())

    def _changes(self, writes: list[Commits], held: HeldTotals) -> Changes:
        changes = Changes(self.tenant, held=deepcopy(held))
        for commits in writes:
            changes.add(commits)
        return changes


def _records(commits: Commits) -> int:
    return max((int(run["last"] - run["first"]) + 1 for run in commits.values()), default=0)


@contextmanager
def reviewed(
    tenant: Tenant, actor: Actor, kind: type[MeasuredKind], title: str, terms: Terms, reason: str = ""
) -> Iterator[Review]:
    """The tenant lock, for a block that becomes a request if its writes need a second person."""
    with may_wait(tenant):
        review = Review(tenant, actor, kind, title)
        yield review
        review.conclude(terms, reason)
