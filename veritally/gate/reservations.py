"""Making reservations, and ending them when their usage arrives."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from veritally.core.days import instant_text
from veritally.core.text import quoted
from veritally.decisions.services import Recording
from veritally.gate.models import Answer, Release, Reservation
from veritally.tenants.models import Tenant

# A gateway stamps a call before it asks the gate, and by its own clock.
CLOCK_SLACK = timedelta(minutes=1)

_PROVIDER_OR_DATE = re.compile(r"^.*/|[-@]20[0-9]{2}-?[0-9]{2}-?[0-9]{2}$")
_BATCH = 500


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


def reserve(write: Recording, answer: Answer, minutes: int) -> None:
    expires_at = instant_text(datetime.fromisoformat(write.now) + timedelta(minutes=minutes))
    record = {name: getattr(answer, name) for name in ("agent", "model", "principal", "account")}
    record |= {"answer": answer.seq, "nanos": answer.estimate_nanos, "made_at": write.now, "expires_at": expires_at}
    write.add(Reservation, [record])
    write.result |= {"reserved_until": expires_at}


def open_reservations(tenant: Tenant, now: str) -> QuerySet[Reservation]:
    """Found by their expiry, so that the cost is that of recent traffic alone."""
    released = Release.of(tenant).filter(answer=OuterRef("answer"))
    return Reservation.of(tenant).filter(~Exists(released), expires_at__gt=now)


def number_named(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch("[0-9]{1,15}", text) else None


def settle_named(write: Recording, calls: Sequence[Booked]) -> list[str]:
    """End the reservations that these calls name, expired or not. Returns a note on each name that is wrong."""
    notes = []
    for some in (calls[start : start + _BATCH] for start in range(0, len(calls), _BATCH)):
        numbers = {number for call in some if (number := number_named(call.reservation))}
        agents = dict(Reservation.of(write.tenant).filter(answer__in=numbers).values_list("answer", "agent"))
        ended = set(Release.of(write.tenant).filter(answer__in=numbers).values_list("answer", flat=True))
        settled: dict[int, Booked] = {}
        for call in some:
            number = number_named(call.reservation)
            if number is None or number not in agents:
                notes.append(f"There is no reservation {quoted(call.reservation or '')}. The usage is booked anyway.")
            elif agents[number] != call.agent:
                notes.append(f"Reservation {number} is another agent's, so it stands. The usage is booked anyway.")
            elif number not in ended:
                settled.setdefault(number, call)
        _release(write, Release.Kind.NAMED, settled)
    return notes


def settle_unnamed(write: Recording, standing: Iterable[Reservation], calls: Iterable[Booked]) -> None:
    """Each call ends the oldest standing reservation of its agent and model that was made before it."""
    queues: defaultdict[tuple[str | None, str], list[Reservation]] = defaultdict(list)
    for reservation in sorted(standing, key=lambda reservation: reservation.seq):
        queues[reservation.agent, _plain_model(reservation.model)].append(reservation)
    settled = {}
    for call in calls:
        queue = queues.get((call.agent, _plain_model(call.model or "")), [])
        for place, reservation in enumerate(queue):
            if not _made_before(write.tenant, reservation, call):
                break
            if None in (call.principal, reservation.principal) or call.principal == reservation.principal:
                settled[queue.pop(place).answer] = call
                break
    _release(write, Release.Kind.MATCHED, settled)


def _plain_model(model: str) -> str:
    """A caller asks about `openai/gpt-4o`, and the reply says `gpt-4o-2024-08-06`."""
    return _PROVIDER_OR_DATE.sub("", model.casefold())


def _made_before(tenant: Tenant, reservation: Reservation, call: Booked) -> bool:
    earliest = datetime.fromisoformat(reservation.made_at) - CLOCK_SLACK
    if call.at and datetime.fromisoformat(call.at).astimezone(tenant.zone).time() != time():
        return call.at >= instant_text(earliest)
    return call.day >= str(earliest.astimezone(tenant.zone).date())  # A bare date is stored as its midnight.


def _release(write: Recording, kind: Release.Kind, calls: dict[int, Booked]) -> None:
    shared = {"kind": kind.value, "released_at": write.now}
    write.add(Release, [shared | {"answer": n, "usage": c.seq, "cost_nanos": c.nanos} for n, c in calls.items()])
