"""Every write goes through `recording`, which appends the decision row that commits it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.utils import timezone

from veritally.chains.models import DECISIONS
from veritally.chains.writer import Writer, head_hash, head_seq, tenant_lock
from veritally.core.days import instant_text
from veritally.core.hashing import DECISION_GENESIS, decision_body, decision_hash
from veritally.decisions.models import Decision
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor

OWN_PREFIX = "veritally."
SPEND_CHAINS = ("ledger", "adjustments")
POLICIES = "policies"


class Recording(Writer):
    """A write in progress. What the service fills in here becomes its decision row."""

    def __init__(self, tenant: Tenant, actor: Actor) -> None:
        super().__init__(tenant)
        self.actor = actor
        self.now = instant_text(timezone.now())
        self.inputs: dict[str, Any] = {}
        self.sources: list[dict[str, Any]] = []
        self.result: dict[str, Any] = {}
        self.state: dict[str, Any] = {}
        """New values of what is edited in place (settings, accounts), which verification replays."""
        self.outcome = "recorded"
        self.reason: str | None = None


@contextmanager
def recording(tenant: Tenant, actor: Actor, action: str, *, only_if_written: bool = False) -> Iterator[Recording]:
    """Take the tenant lock, and commit the block's writes together with their decision row, or neither."""
    with tenant_lock(tenant):
        write = Recording(tenant, actor)
        yield write
        if write.commits() or write.state or not only_if_written:
            _append_decision(write, OWN_PREFIX + action)


def _append_decision(write: Recording, action: str) -> None:
    books = write.books
    body = decision_body(
        {
            "seq": write.decision,
            "prevHash": head_hash(books, DECISIONS, DECISION_GENESIS),
            "chainId": write.tenant.chain_id,
            "agent": write.actor.label,
            "action": action,
            "model": None,
            "inputs": write.inputs,
            "sources": write.sources,
            "outputs": {
                "heads": {
                    book: {"seq": head_seq(books, book), "hash": head_hash(books, book)} for book in SPEND_CHAINS
                },
                "commits": write.commits(),
                "state": write.state,
                "result": write.result,
            },
            "confidence": None,
            "decision": write.outcome,
            "decisionReason": write.reason,
            "policyVersion": str(head_seq(books, POLICIES)),
            "createdAt": write.now,
        }
    )
    row = Decision(
        tenant=write.tenant,
        seq=write.decision,
        body=body,
        row_hash=decision_hash(body),
        action=action,
        agent=write.actor.label,
        created_at=write.now,
    )
    row.save(force_insert=True)
    books[DECISIONS] = {"seq": row.seq, "hash": row.row_hash}
    write.save_heads()
