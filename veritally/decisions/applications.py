"""Recording an application's own decisions on the chain."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import rfc8785
from django.utils import timezone

from veritally.chains.models import DECISIONS
from veritally.chains.writer import Writer, head_seq, tenant_lock
from veritally.core.days import instant_text
from veritally.core.errors import InvalidInput, Refused, TooLarge
from veritally.core.text import quoted, required_text
from veritally.decisions.claims import CONTENT_FIELDS, Claim, read_claim, refusal
from veritally.decisions.models import Decision, DecisionNote
from veritally.decisions.services import append_decision
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_DECISIONS = 1000


def record_decisions(
    tenant: Tenant, actor: Actor, *, items: Sequence[Any], key: str | None = None
) -> tuple[list[Decision], int]:
    """Chain the items, all or none. Returns each one's row, and how many of the rows are new.

    An item whose id was seen before adds nothing. `key` gives an id to each item that has none.
    """
    actor.require(Permission.SEND_USAGE)
    if len(items) > MAX_DECISIONS:
        raise TooLarge(f"A request takes at most {MAX_DECISIONS:,} decisions; this one has {len(items):,}.")
    if not items:
        raise InvalidInput("There is no decision to record.")
    claims = [read_claim(number, item) for number, item in enumerate(items, 1)]
    if key is not None:
        key = required_text(key, "idempotency key", 200)
        claims = [replace(claim, key=claim.key or f"{key}#{number}") for number, claim in enumerate(claims, 1)]

    with tenant_lock(tenant):
        write, now = Writer(tenant), instant_text(timezone.now())
        known, rows, notes = _known(tenant, claims), [], []
        for number, claim in enumerate(claims, 1):
            if claim.key in known:
                rows.append(_repeated(known[claim.key], claim))
                continue
            if claim.parent is not None and not 1 <= claim.parent <= head_seq(write.books, DECISIONS):
                raise refusal(number, "parent", f"there is no earlier decision {claim.parent}")
            rows.append(row := append_decision(write, claim.fields, now))
            unhashed = {name: getattr(claim, name) for name in ("key", "parent", "content", "telemetry")}
            notes.append(DecisionNote(tenant=tenant, seq=row.seq, recorded_by=actor.label, **unhashed))
            if claim.key:
                known[claim.key] = row
        DecisionNote.all_tenants.bulk_create(notes)
        write.save_heads()
    return rows, len(notes)


def notes_on(tenant: Tenant, rows: Sequence[Decision]) -> dict[int, DecisionNote]:
    """By seq. Veritally's own rows have none."""
    return {note.seq: note for note in DecisionNote.of(tenant).filter(seq__in=[row.seq for row in rows])}


def _known(tenant: Tenant, claims: Sequence[Claim]) -> dict[str | None, Decision]:
    notes = DecisionNote.of(tenant).filter(key__in=[claim.key for claim in claims if claim.key])
    keys = dict(notes.values_list("seq", "key"))
    return {keys[row.seq]: row for row in Decision.of(tenant).filter(seq__in=keys)}


def _repeated(row: Decision, claim: Claim) -> Decision:
    if rfc8785.dumps({name: row.fields[name] for name in CONTENT_FIELDS}) != rfc8785.dumps(claim.fields):
        raise Refused(
            f"The id {quoted(claim.key or '')} was used for a decision that differs from this one.", code="key_reused"
        )
    return row
