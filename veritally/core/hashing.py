"""The hash rules. Stored chains depend on every byte here: add a rule, never edit one."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from json.encoder import encode_basestring as _quoted
from typing import Any

import orjson
import rfc8785

from veritally.core.money import cents_as_js

GENESIS = "GENESIS"
DECISION_GENESIS = "0" * 64
DECISION_DOMAIN = "vaspera-mesh-ledger-v2\n"
CLEARING_GL = "2000 · AI Spend Clearing"
DECISION_FIELDS = (
    "seq", "prevHash", "chainId", "agent", "action", "model", "inputs", "sources", "outputs",
    "confidence", "decision", "decisionReason", "policyVersion", "createdAt",
)  # fmt: skip


def gl_label(code: str, name: str) -> str:
    """The middle dot keeps a Latin-1 body from ever being valid UTF-8, so no two bodies share bytes."""
    return f"{code} · {name}"


@lru_cache(maxsize=8192)
def _string(text: str | None) -> str:
    return json.dumps(text, ensure_ascii=False)


@lru_cache(maxsize=8192, typed=True)
def _amount_and_lines(cents: int, debit_gl: str, credit_gl: str) -> str:
    amount = cents_as_js(cents)
    return (
        f'"amount":{amount},"lines":[{{"gl":{_string(debit_gl)},"debit":{amount},"credit":0}},'
        f'{{"gl":{_string(credit_gl)},"debit":0,"credit":{amount}}}]'
    )


def entry_body(
    seq: int,
    ts: str,
    source: str,
    model: str | None,
    agent: str | None,
    principal: str | None,
    policy: str | None,
    amount_cents: int,
    gl: str,
    attributed: int,
) -> str:
    """A ledger entry's body as `JSON.stringify` writes it. Names vary too much for a cache to pay."""
    return (
        f'{{"seq":{seq},"ts":{_string(ts)},"source":{_quoted(source)},'
        f'"model":{"null" if model is None else _quoted(model)},'
        f'"agent":{"null" if agent is None else _quoted(agent)},'
        f'"principal":{"null" if principal is None else _quoted(principal)},'
        f'"policy":{"null" if policy is None else _quoted(policy)},'
        f"{_amount_and_lines(amount_cents, gl, CLEARING_GL)},"
        f'"attributed":{"true" if attributed else "false"}}}'
    )


def adjustment_body(ts: str, agent: str | None, amount_cents: int, debit_gl: str, credit_gl: str) -> str:
    """An adjustment's body as `JSON.stringify` writes it."""
    return (
        f'{{"type":"adjustment","ts":{_string(ts)},"agent":{_string(agent)},'
        f"{_amount_and_lines(amount_cents, debit_gl, credit_gl)}}}"
    )


def link_hash(prev_hash: str, body: str) -> str:
    """The ledger's and the adjustments' rule: Latin-1 bytes, or UTF-8 if any character is above U+00FF."""
    text = f"{prev_hash}|{body}"
    try:
        data = text.encode("latin-1")
    except UnicodeEncodeError:
        data = text.encode()
    return hashlib.sha256(data).hexdigest()


def decision_body(fields: Mapping[str, Any]) -> str:
    """The 14 hashed fields of a decision row in RFC 8785 form. Integers past 2^53 raise ValueError."""
    return rfc8785.dumps({name: fields[name] for name in DECISION_FIELDS}).decode()


def decision_hash(body: str) -> str:
    return hashlib.sha256((DECISION_DOMAIN + body).encode()).hexdigest()


class RecordDigest:
    """SHA-256 of a run of records, written as one compact JSON array of arrays and fed in any batches."""

    def __init__(self) -> None:
        self._sha = hashlib.sha256(b"[")
        self._separator = b""

    def update(self, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self.update_written(orjson.dumps(rows))

    def update_written(self, rows: bytes) -> None:
        """One or more rows, as a JSON array."""
        self._sha.update(self._separator)
        self._sha.update(memoryview(rows)[1:-1])
        self._separator = b","

    def hexdigest(self) -> str:
        closed = self._sha.copy()
        closed.update(b"]")
        return closed.hexdigest()


def fingerprint(*values: Any) -> str:
    """128 bits that stand for a list of JSON values, for use as a look-up key."""
    return hashlib.sha256(orjson.dumps(values)).hexdigest()[:32]
