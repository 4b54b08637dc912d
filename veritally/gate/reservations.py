"""Making reservations, and ending them when their usage arrives."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from veritally.core.batches import batched
from veritally.core.days import instant_text, month_of
from veritally.core.text import quoted
from veritally.decisions.services import Recording
from veritally.gate.answers import Status, answer_states, latest_past
from veritally.gate.models import Answer, Release, Reservation
from veritally.policies.names import plain_name, same_name
from veritally.tenants.models import Tenant

# A gateway stamps a call before it asks the gate, and by its own clock.
CLOCK_SLACK = timedelta(minutes=1)

_PROVIDER_OR_DATE = re.compile(r"^.*/|[-@]20[0-9]{2}-?[0-9]{2}-?[0-9]{2}$")
_BATCH = 500
_NOT_ALLOWED = {
    Status.DENIED: "was denied",
    Status.WAITING: "is still waiting for approval",
    Status.LAPSED: "was never approved",
}


class Booked(NamedTuple):
    """A call that has just become a usage row."""

    seq: int
    nanos: int
    day: str
    at: str | None
    agent: str | None
    model: str | None
    principal: str | None
    reservation: str | None


def reserve(write: Recording, answer: Answer, accounts: Sequence[str], minutes: int) -> Reservation:
    """`accounts` are all that the call could land on. One row names them, so that no other budget counts it twice."""
    expires_at = instant_text(datetime.fromisoformat(write.now) + timedelta(minutes=minutes))
    record = {name: getattr(answer, name) for name in ("agent", "model", "principal")} | {"account": " ".join(accounts)}
    record |= {"answer": answer.seq, "nanos": answer.estimate_nanos, "made_at": write.now, "expires_at": expires_at}
    seq = write.add(Reservation, [record])
    write.result |= {"reserved_until": expires_at}
    return Reservation(tenant=write.tenant, seq=seq, decision=write.decision, **record)


def accounts_in(stored: str) -> list[str]:
    """The inverse of how `reserve` names them. A code holds no space."""
    return stored.split(" ")


def open_reservations(tenant: Tenant, now: str, *, even_ahead: bool = False) -> QuerySet[Reservation]:
    """Found by their expiry, so that the cost is that of recent traffic alone."""
    released = Release.of(tenant).filter(answer=OuterRef("answer"))
    unexpired = Reservation.of(tenant).filter(~Exists(released), expires_at__gt=now)
    return unexpired if even_ahead else unexpired.filter(made_at__lte=latest_past(now))


def number_named(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch("[0-9]{1,15}", text) else None


def settle_named(write: Recording, calls: Sequence[Booked]) -> list[str]:
    """End the reservations that these calls name, expired or not. Returns notes for the sender."""
    notes = []
    for some in batched(calls, _BATCH):
        numbers = {number for call in some if (number := number_named(call.reservation))}
        named = {
            state.answer.seq: state
            for state in answer_states(write.tenant, Answer.of(write.tenant).filter(seq__in=numbers))
        }
        settled: dict[int, tuple[Reservation, Booked]] = {}
        for call in some:
            state = named.get(number_named(call.reservation) or 0)
            if state is None or not (state.reservation or same_name(state.answer.agent, call.agent)):
                wrong = f"There is no reservation {quoted(call.reservation or '')}."
            elif not state.reservation:
                wrong = f"Call {state.answer.seq} {_NOT_ALLOWED[state.status]}, so it should not have been made."
            elif not same_name(state.answer.agent, call.agent):
                wrong = f"Reservation {state.answer.seq} is another agent's, so it stands."
            else:
                if not state.release:
                    settled.setdefault(state.answer.seq, (state.reservation, call))
                continue
            notes.append(f"{wrong} The usage is booked anyway.")
        notes += _release(write, Release.Kind.NAMED, settled.values())
    return notes


def settle_unnamed(write: Recording, reserved: Iterable[Reservation], calls: Iterable[Booked]) -> list[str]:
    """Each call ends the oldest open reservation of its agent and model that was made before it."""
    queues: defaultdict[tuple[str | None, str], list[Reservation]] = defaultdict(list)
    for reservation in sorted(reserved, key=lambda reservation: reservation.seq):
        queues[plain_name(reservation.agent), _plain_model(reservation.model)].append(reservation)
    settled = []
    for call in calls:
        queue = queues.get((plain_name(call.agent), _plain_model(call.model or "")), [])
        for place, reservation in enumerate(queue):
            if not _made_before(write.tenant, reservation, call):
                break
            if None in (call.principal, reservation.principal) or same_name(call.principal, reservation.principal):
                settled.append((queue.pop(place), call))
                break
    return _release(write, Release.Kind.MATCHED, settled)


def _plain_model(model: str) -> str:
    """A caller asks about `openai/gpt-4o`, and the reply says `gpt-4o-2024-08-06`."""
    return _PROVIDER_OR_DATE.sub("", model.casefold())


def _made_before(tenant: Tenant, reservation: Reservation, call: Booked) -> bool:
    earliest = datetime.fromisoformat(reservation.made_at) - CLOCK_SLACK
    if call.at and datetime.fromisoformat(call.at).astimezone(tenant.zone).time() != time():
        return call.at >= instant_text(earliest)
    return call.day >= str(earliest.astimezone(tenant.zone).date())  # A bare date is stored as its midnight.


def _release(write: Recording, kind: Release.Kind, settled: Iterable[tuple[Reservation, Booked]]) -> list[str]:
    """The sender chooses the date, so usage dated out of this month must not hand this month's budget back."""

    def month_at(instant: str) -> str:
        return month_of(datetime.fromisoformat(instant).astimezone(write.tenant.zone).date())

    month, records, notes = month_at(write.now), [], []
    for reservation, call in settled:
        misdated = call.nanos > 0 and call.day[:7] != month and month_at(reservation.made_at) == month
        record = {"answer": reservation.answer, "usage": call.seq, "cost_nanos": call.nanos, "released_at": write.now}
        records.append(record | {"kind": (Release.Kind.MISDATED if misdated else kind).value})
        if misdated:
            notes.append(
                f"Reservation {reservation.answer} was made in {month}, but its usage is dated {call.day}. "
                f"It is booked as dated, and its cost stays reserved against the budgets of {month}."
            )
    write.add(Release, records)
    return notes
