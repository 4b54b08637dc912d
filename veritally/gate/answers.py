"""Where the gate's answers stand."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from veritally.chains import engine
from veritally.core.clock import horizon
from veritally.core.days import instant_text
from veritally.core.errors import NotFound
from veritally.core.money import nanos_text
from veritally.gate.models import Answer, Release, Reservation, Ruling, Verdict
from veritally.policies.limits import Mode
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

RULING_WINDOW = timedelta(hours=24)


def latest_past(now: str) -> str:
    """What is dated after this was made while the clock was set ahead, and has ended."""
    return instant_text(horizon(datetime.fromisoformat(now)))


class Status(StrEnum):
    RESERVED = "reserved"
    SETTLED = "settled"
    RELEASED = "released"
    EXPIRED = "expired"
    WAITING = "waiting"
    LAPSED = "lapsed"
    DENIED = "denied"


_ENDINGS = {
    Status.SETTLED: "It was allowed, and its usage has arrived. Ask again for another call.",
    Status.RELEASED: "It was allowed, and the reservation was given back. Ask again.",
    Status.EXPIRED: "It was allowed, but the reservation has expired. Ask again.",
    Status.LAPSED: "Nobody ruled on it within a day. Ask again.",
}


@dataclass(frozen=True)
class AnswerState:
    """An answer with what became of it, as of `now`."""

    answer: Answer
    ruling: Ruling | None
    reservation: Reservation | None
    release: Release | None
    now: str

    @property
    def ruling_due(self) -> str:
        return instant_text(datetime.fromisoformat(self.answer.asked_at) + RULING_WINDOW)

    @property
    def open_to_ruling(self) -> bool:
        return not (self.ruling or self.reservation) and self._is_between(self.answer.asked_at, self.ruling_due)

    def _is_between(self, start: str, end: str) -> bool:
        return start <= latest_past(self.now) and self.now < end

    @property
    def status(self) -> Status:
        if self.release:
            return Status.RELEASED if self.release.kind == Release.Kind.UNUSED else Status.SETTLED
        if self.reservation:
            is_open = self._is_between(self.reservation.made_at, self.reservation.expires_at)
            return Status.RESERVED if is_open else Status.EXPIRED
        if self.ruling or self.answer.verdict == Verdict.DENY:
            return Status.DENIED
        return Status.WAITING if self.open_to_ruling else Status.LAPSED

    @property
    def decision(self) -> Verdict:
        """What the caller may do now. An allow lasts only as long as its reservation."""
        if self.status == Status.RESERVED or self.answer.mode == Mode.MONITOR:
            return Verdict.ALLOW
        return Verdict.NEEDS_APPROVAL if self.status == Status.WAITING else Verdict.DENY

    @property
    def reason(self) -> str:
        if self.decision == Verdict.DENY and self.status in _ENDINGS:
            return _ENDINGS[self.status]
        if self.ruling:
            return f"{self.ruling.get_kind_display()} by {self.ruling.ruled_by}: {self.ruling.reason}"
        return self.answer.reason

    @property
    def let_through(self) -> bool:
        """Whether it was allowed only because the gate was monitoring."""
        return self.answer.mode == Mode.MONITOR and self.answer.verdict != Verdict.ALLOW

    def as_json(self) -> dict[str, Any]:
        answer, ruling, reservation = self.answer, self.ruling, self.reservation
        cost = self.release.cost_nanos if self.release else None
        waits_until = self.ruling_due if self.status == Status.WAITING else None
        return {
            "id": answer.seq,
            "decision": self.decision.value,
            "reason": self.reason,
            "status": self.status.value,
            "reservation": reservation and answer.seq,
            "expires_at": reservation.expires_at if reservation else waits_until,
            "row": answer.decision,
            **{name: getattr(answer, name) for name in ("mode", "verdict", "policy_version", "asked_at")},
            **{name: getattr(answer, name) for name in ("agent", "model", "principal", "provider", "account")},
            "estimate": nanos_text(answer.estimate_nanos),
            "cost": None if cost is None else nanos_text(cost),
            "ruling": ruling and ruling.kind,
            "ruled_by": ruling and ruling.ruled_by,
            "ruled_at": ruling and ruling.ruled_at,
        }


def answer_states(tenant: Tenant, answers: Iterable[Answer]) -> list[AnswerState]:
    with engine.snapshot():
        answers, now = list(answers), instant_text(timezone.now())
        seqs = [answer.seq for answer in answers]
        rulings = {row.answer: row for row in Ruling.of(tenant).filter(answer__in=seqs)}
        reservations = {row.answer: row for row in Reservation.of(tenant).filter(answer__in=seqs)}
        releases = {row.answer: row for row in Release.of(tenant).filter(answer__in=seqs)}
    return [AnswerState(a, rulings.get(a.seq), reservations.get(a.seq), releases.get(a.seq), now) for a in answers]


def find_answer(tenant: Tenant, actor: Actor, seq: int) -> AnswerState:
    """Whoever cannot read the books finds only what they asked themselves."""
    answers = Answer.of(tenant).filter(seq=seq)
    if found := answer_states(tenant, answers if actor.can(Permission.READ) else answers.filter(asked_by=actor.label)):
        return found[0]
    raise NotFound(f"There is no gate answer {seq}.")


def waiting(tenant: Tenant) -> QuerySet[Answer]:
    return Answer.of(tenant).filter(
        ~Exists(Ruling.of(tenant).filter(answer=OuterRef("seq"))),
        verdict=Verdict.NEEDS_APPROVAL,
        mode=Mode.ENFORCING,
        asked_at__gt=instant_text(timezone.now() - RULING_WINDOW),
        asked_at__lte=instant_text(horizon(timezone.now())),
    )
