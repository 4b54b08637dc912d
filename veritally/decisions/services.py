"""Every write goes through `recording`, which appends the decision row that commits it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from django.utils import timezone

from veritally.chains.models import DECISIONS
from veritally.chains.writer import Writer, head_hash, head_seq, tenant_lock
from veritally.core.days import instant_text
from veritally.core.hashing import DECISION_GENESIS, decision_body, decision_hash
from veritally.decisions.models import Decision
from veritally.tenants.models import Tenant
from veritally.tenants.roles import SCHEDULE, Actor

OWN_PREFIX = "veritally."
SPEND_CHAINS = ("ledger", "adjustments")
POLICIES = "policies"
ADOPTION = "access.adopt"


class Recording(Writer):
    """A write in progress. What the service fills in here becomes its decision row."""

    def __init__(self, tenant: Tenant, actor: Actor) -> None:
        super().__init__(tenant)
        self.actor = actor
        self.now = instant_text(timezone.now())
        self.model: str | None = None
        self.inputs: dict[str, Any] = {}
        self.sources: list[dict[str, Any]] = []
        self.result: dict[str, Any] = {}
        self.state: dict[str, Any] = {}
        """New values of what is edited in place (settings, accounts), which verification replays."""
        self.guarded: list[dict[str, Any]] = []
        """What it does that strict mode holds for a second person."""
        self.outcome = "recorded"
        self.reason: str | None = None


@contextmanager
def recording(tenant: Tenant, actor: Actor, action: str, *, only_if_written: bool = False) -> Iterator[Recording]:
    """Take the tenant lock, and commit the block's writes together with their decision row, or neither."""
    with tenant_lock(tenant):
        write = Recording(tenant, actor)
        yield write
        if write.commits() or write.state or not only_if_written:
            append_decision(write, _own_fields(write, action), write.now)
            write.save_heads()
            if tenant.unrecorded_access is not None:
                _adopt_access(tenant, tenant.unrecorded_access)


def _adopt_access(tenant: Tenant, found: dict[str, Any]) -> None:
    """It follows the first write after an upgrade, so that books that are only opened or restored keep their head."""
    Tenant.objects.filter(pk=tenant.pk).update(unrecorded_access=None)
    with recording(tenant, replace(SCHEDULE, label="upgrade"), ADOPTION) as write:
        write.inputs = found
        write.reason = "As found at the upgrade. The earlier release did not record these."


def _own_fields(write: Recording, action: str) -> dict[str, Any]:
    heads = {book: {"seq": head_seq(write.books, book), "hash": head_hash(write.books, book)} for book in SPEND_CHAINS}
    outputs = {"heads": heads, "commits": write.commits(), "state": write.state, "result": write.result}
    return {
        "agent": write.actor.label,
        "action": OWN_PREFIX + action,
        "model": write.model,
        "inputs": write.inputs,
        "sources": write.sources,
        "outputs": outputs | ({"guarded": write.guarded} if write.guarded else {}),
        "confidence": None,
        "decision": write.outcome,
        "decisionReason": write.reason,
    }


def append_decision(write: Writer, fields: Mapping[str, Any], now: str) -> Decision:
    """Chain a row from its nine fields of content. The caller holds the tenant lock, and saves the heads."""
    books = write.books
    seq = head_seq(books, DECISIONS) + 1
    place = {
        "seq": seq,
        "prevHash": head_hash(books, DECISIONS, DECISION_GENESIS),
        "chainId": write.tenant.chain_id,
        "policyVersion": str(head_seq(books, POLICIES)),
        "createdAt": now,
    }
    body = decision_body({**fields, **place})
    row = Decision(
        tenant=write.tenant,
        seq=seq,
        body=body,
        row_hash=decision_hash(body),
        action=fields["action"],
        agent=fields["agent"],
        created_at=now,
    )
    row.save(force_insert=True)
    books[DECISIONS] = {"seq": seq, "hash": row.row_hash}
    return row
