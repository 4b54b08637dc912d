"""What someone with the database can do and leave every hash right."""

from contextlib import contextmanager

from veritally.chains import guards
from veritally.chains.models import Heads
from veritally.chains.writer import read_heads
from veritally.core.hashing import DECISION_GENESIS, decision_body, decision_hash
from veritally.decisions.models import Decision


@contextmanager
def unguarded():
    guards.remove_guards()
    yield
    guards.install_guards()


def _move_head(tenant):
    last = Decision.of(tenant).latest("seq")
    Heads.of(tenant).update(books=read_heads(tenant) | {"decisions": {"seq": last.seq, "hash": last.row_hash}})


def cut_last_decision(tenant):
    """Consistent if that row committed no records."""
    with unguarded():
        Decision.of(tenant).latest("seq").delete()
    _move_head(tenant)


def rewrite_first_decision(tenant):
    previous = DECISION_GENESIS
    with unguarded():
        for row in Decision.of(tenant).order_by("seq"):
            row.agent = "someone else" if row.seq == 1 else row.agent
            row.body = decision_body(row.fields | {"agent": row.agent, "prevHash": previous})
            row.row_hash = previous = decision_hash(row.body)
            row.save()
    _move_head(tenant)


def append_decision(tenant, action, **fields):
    """A row as an application or the gate would write it, with nothing but the hash rule between."""
    last = Decision.of(tenant).latest("seq")
    outputs = last.fields["outputs"] | {"commits": {}, "state": {}} if action.startswith("veritally.") else None
    fields = (
        last.fields | {"seq": last.seq + 1, "prevHash": last.row_hash, "action": action, "outputs": outputs} | fields
    )
    body = decision_body(fields)
    copies = {"action": action, "agent": fields["agent"], "created_at": fields["createdAt"]}
    Decision(tenant=tenant, seq=last.seq + 1, body=body, row_hash=decision_hash(body), **copies).save()
    _move_head(tenant)
