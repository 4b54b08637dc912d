"""Usage meeting the gate's reservations, so that a call never counts as both reserved and spent."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet

from ledger.models import UNALLOCATED, Position
from veritally.core.batches import batched
from veritally.core.codings import account_of
from veritally.core.errors import Note
from veritally.decisions.services import Recording
from veritally.formats.charges import Charge, Skipped
from veritally.formats.generic import RESERVATION
from veritally.formats.own_values import folded, unfolded
from veritally.formats.providers import UNKNOWN
from veritally.gate.models import Answer
from veritally.gate.reservations import Booked, number_named, open_reservations, settle_named, settle_unnamed
from veritally.ingest.models import Usage
from veritally.policies.names import plain_name, same_name
from veritally.tenants.models import Tenant

MAX_NOTES = 10

_BATCH = 500
_NAMES_ONE = Q(detail__contains=f'"{RESERVATION}":')


def completed_from_gate(tenant: Tenant, rows: Iterable[Charge | Skipped]) -> Iterator[Charge | Skipped]:
    """A call that names its reservation takes from it whatever it leaves out, and so is spent where it was reserved."""
    for some in batched(rows, _BATCH):
        numbers = [
            number_named(row.detail.get(RESERVATION)) if isinstance(row, Charge) and row.detail else None
            for row in some
        ]
        if not any(numbers):
            yield from some
            continue
        answers = {answer.seq: answer for answer in Answer.of(tenant).filter(seq__in=set(filter(None, numbers)))}
        for row, number in zip(some, numbers, strict=True):
            yield _completed(row, answers[number]) if isinstance(row, Charge) and number in answers else row


def settle_reservations(write: Recording) -> list[Note]:
    """End the reservations of the calls that this write has booked. Returns notes for whoever sent them."""
    tenant, added = write.tenant, write.commits().get(Usage.book)
    if not added or Answer.book not in write.books:
        return []
    span, is_call = (added["first"], added["last"]), Q(bucket=False, original=None)
    naming = Usage.stored_whole(tenant).filter(_NAMES_ONE, is_call, seq__range=span)  # No block has such a call.
    notes = settle_named(write, [call for some in _booked(tenant, naming) for call in some])
    if agents := list(open_reservations(tenant, write.now).values_list("agent", flat=True).distinct()):
        # No reservation lasts over a day. As an exclusion, the day does not draw SQLite away from the index on seq.
        too_old = Q(day__lt=datetime.fromisoformat(write.now).date() - timedelta(days=2))
        calls = Usage.of(tenant).filter(Usage.numbered(*span), is_call)
        unnamed = calls.filter(effect=Usage.Effect.CHARGE, nanos__gte=0).exclude(_NAMES_ONE | too_old)
        for some in _booked(tenant, unnamed):
            callers = {plain_name(call.agent) for call in some}
            spellings = [agent for agent in agents if plain_name(agent) in callers]
            notes += settle_unnamed(write, open_reservations(tenant, write.now).filter(agent__in=spellings), some)
    return [Note("reservation", text) for text in dict.fromkeys(notes)][:MAX_NOTES]


def _completed(charge: Charge, answer: Answer) -> Charge:
    if charge.agent is not None and not same_name(charge.agent, answer.agent):
        return charge
    return charge._replace(
        agent=charge.agent or answer.agent,
        model=charge.model or answer.model,
        principal=charge.principal or answer.principal,
        provider=answer.provider if charge.provider == UNKNOWN and answer.provider else charge.provider,
        gl=_gl(charge.gl or "", answer),
    )


def _gl(own: str, answer: Answer) -> str | None:
    """The answer's account stands even if it is renamed, unless it was only where the call would have waited."""
    typed, values = unfolded(own)
    if typed or not answer.gl:
        return own or None
    is_settled = account_of(answer.gl) and account_of(answer.account) != UNALLOCATED
    return folded(answer.account if is_settled else answer.gl, tuple(values))


def _booked(tenant: Tenant, calls: QuerySet[Usage]) -> Iterator[list[Booked]]:
    for some in batched(calls.order_by("seq").iterator(_BATCH), _BATCH):
        positions = Position.of(tenant).filter(seq__in={row.position for row in some})
        callers = {seq: caller for seq, *caller in positions.values_list("seq", "agent", "model", "principal")}
        yield [
            Booked._make((row.seq, row.nanos, str(row.day), row.at, *callers[row.position], row.facts.get(RESERVATION)))
            for row in some
        ]
