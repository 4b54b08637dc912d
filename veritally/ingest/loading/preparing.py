"""Matching, pricing and storing one run of staged charges with no lock held, usually in another process.

It settles only what is beyond doubt: a new call, which goes into an unpublished block, and a call that is booked
already just as it is given. Every other charge is left for the booking to decide under the lock.
"""

import marshal
import pickle
from array import array
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from django.db import transaction

from ledger.models import USAGE_SOURCE
from ledger.positions import Dimensions
from veritally.blocks.models import SPAN, Block, Row
from veritally.chains import engine
from veritally.formats.charges import NO_CHARGE, Charge, ChargeColumns
from veritally.formats.charges import SPAN as IN_A_TRACE
from veritally.formats.generic import RESERVATION
from veritally.ingest.booking.calls import may_be_job
from veritally.ingest.booking.matching import Known, Matcher, Repeat, are_plain, identity_keys, known_rows
from veritally.ingest.held.queue import details_as_stored
from veritally.ingest.loading.pieces import PREPARED, Piece, put
from veritally.ingest.models import Usage
from veritally.ingest.result import ImportResult
from veritally.ingest.tables import Tables
from veritally.ingest.terms_used import TermsUsed
from veritally.pricing.valuing import Valuer
from veritally.tenants.models import Tenant

Caller = tuple[str, str | None, str | None, str | None, str | None]
"""A charge's provider, model, agent, principal and gl."""

_MEETS_OTHER_ROWS = {NO_CHARGE, IN_A_TRACE, RESERVATION}
# JSON escapes every control character, so this one can only be ours.
_NUMBER_TO_COME = b"\x01"


class Claim(NamedTuple):
    """What one import has to itself."""

    number: int
    folder: Path


class Job(NamedTuple):
    tenant: int
    tables: Tables
    feed: str


@dataclass
class Prepared:
    block: int | None = None
    callers: list[Caller] = field(default_factory=list)
    nanos: list[int] = field(default_factory=list)
    """The block's total for each caller."""
    rows: int = 0
    places: bytes = b""
    """For each row of the block, the index of its caller, in two bytes."""
    template: Piece = field(init=False, repr=False, compare=False)
    """The block's rows as a digest takes them, with `%d` for each one's seq, decision and position."""
    least_nanos: int = 0
    tally: ImportResult = field(default_factory=ImportResult)
    terms: TermsUsed = field(default_factory=TermsUsed)
    coded_again: Counter[tuple[Caller, str]] = field(default_factory=Counter)
    """The duplicates that give a `gl`, by their caller and the account that they are booked to."""
    left: list[int] = field(default_factory=list)
    """The indexes of the charges that are still to decide."""


class Run(NamedTuple):
    charges: Piece
    repeated: frozenset[int]
    """Those of its keys that more than one charge of the import has."""


def prepare(claim: Claim, job: Job, runs: Sequence[Run], terms: int) -> list[tuple[Piece, Piece]]:
    """Gives each one's `Prepared`, pickled, and its keys. `terms` changes with any price or rate."""
    each = (_prepare(claim, job, run.charges.read(), run.repeated, terms) for run in runs)
    return [
        (put(claim.folder / PREPARED, pickle.dumps(done)), put(claim.folder / PREPARED, keys)) for done, keys in each
    ]


def _prepare(claim: Claim, job: Job, packed: bytes, repeated: Collection[int], terms: int) -> tuple[Prepared, bytes]:
    tenant, matcher = _set_up(claim, job.tenant, terms)
    columns, prepared = ChargeColumns(*marshal.loads(packed)), Prepared()
    identified = [index for index, identity in enumerate(columns.identity) if identity]
    identities = [columns.identity[index] for index in identified]
    keys = identity_keys(tenant, job.feed, identities)
    with engine.snapshot():
        known = known_rows(tenant, job.feed, set(identities), job.tables.usage)
    rows: Sequence[int] = range(len(columns.line))
    if known or repeated or not are_plain(columns, tenant.currency):
        doubled = {index for index, key in zip(identified, keys, strict=True) if key in repeated}
        new = _sifted(prepared, columns, doubled, known, _booked_to(tenant, job.tables, known), matcher)
        rows, columns = list(new), ChargeColumns.of(list(new.values())) if new else columns
    stored = dict(zip(rows, _store(claim, job, prepared, columns), strict=True)) if rows else {}
    return prepared, array("q", [*keys, *map(stored.get, identified, repeat(0))]).tobytes()


@lru_cache(maxsize=1)
def _set_up(claim: Claim, pk: int, terms: int) -> tuple[Tenant, Matcher]:
    tenant = Tenant.objects.get(pk=pk)
    return tenant, Matcher(Valuer(tenant), tenant.currency)


def begin_helping() -> None:
    """For a process that does nothing else."""
    engine.commit_lazily()
    engine.spare_memory()


def _booked_to(tenant: Tenant, tables: Tables, known: dict[str, Known]) -> dict[int, Dimensions]:
    positions = tables.positions.of(tenant).filter(seq__in={row.position for row in known.values()})
    found = positions.values_list("seq", "month", "provider", "account", "agent", "principal", "model")
    return {seq: Dimensions._make((month, USAGE_SOURCE, *rest, None)) for seq, month, *rest in found}


def _sifted(
    prepared: Prepared,
    columns: ChargeColumns,
    doubled: set[int],
    known: dict[str, Known],
    booked_to: dict[int, Dimensions],
    matcher: Matcher,
) -> dict[int, Charge]:
    """The new calls by index, with their amounts. The others are counted as duplicates, or left."""
    new, tally = {}, prepared.tally
    for index, charge in enumerate(columns.charges()):
        row = known.get(charge.identity) if charge.identity else None
        if index in doubled or charge.bucket or may_be_job(charge) or _MEETS_OTHER_ROWS & (charge.detail or {}).keys():
            prepared.left.append(index)
        elif row is None and isinstance(valued := matcher.new(charge), Charge):
            new[index] = valued
            prepared.terms.count(valued, tally)
        elif row and row.at == charge.at and matcher.again(charge, row, booked_to[row.position]) is Repeat.DUPLICATE:
            tally.duplicates += charge.rows
            tally.known_nanos += row.nanos
            if charge.gl:
                caller = (charge.provider, charge.model, charge.agent, charge.principal, charge.gl)
                prepared.coded_again[caller, booked_to[row.position].account] += 1
        else:
            prepared.left.append(index)
    return new


def _store(claim: Claim, job: Job, prepared: Prepared, columns: ChargeColumns) -> range:
    """Returns the ids of the rows."""
    numbers: dict[Any, int] = {}
    callers = zip(columns.provider, columns.model, columns.agent, columns.principal, columns.gl, strict=True)
    places = [numbers.setdefault(caller, len(numbers)) for caller in callers]
    prepared.rows, prepared.places = len(places), array("H", places).tobytes()
    prepared.callers, prepared.nanos = list(numbers), [0] * len(numbers)
    for place, nanos in zip(places, columns.nanos, strict=True):
        prepared.nanos[place] += nanos
    prepared.tally.accepted, prepared.least_nanos = sum(columns.rows), min(columns.nanos)

    day, details, number = columns.day[0], details_as_stored(columns.detail), orjson.Fragment(_NUMBER_TO_COME)
    committed = zip(
        repeat(number), repeat(number), repeat(job.feed), columns.identity, repeat(0),
        repeat(Usage.Effect.CHARGE.value), repeat(None), repeat(number), repeat(day), columns.at,
        map(str, columns.nanos), columns.input_tokens, columns.output_tokens, columns.item, details,
    )  # fmt: skip
    template = orjson.dumps(list(committed)).replace(b"%", b"%%").replace(_NUMBER_TO_COME, b"%d")
    prepared.template = put(claim.folder / PREPARED, template)

    own = {
        name: getattr(columns, name) for name in ("identity", "at", "nanos", "input_tokens", "output_tokens", "item")
    }
    with transaction.atomic(savepoint=False):
        block = Block(tenant_id=job.tenant, load=claim.number, book=job.tables.usage.book, feed=job.feed, day=day)
        block.save(force_insert=True)
        prepared.block, first = block.pk, block.pk * SPAN
        ids = range(first, first + len(details))
        engine.insert_columns(Row, {"id": ids, "caller": [first + p for p in places], "detail": details} | own)
    return ids
