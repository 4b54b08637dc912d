"""Reading an application's decision, so that what is hashed is exactly what it sent."""

import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import rfc8785

from veritally.core.errors import InvalidInput, TooLarge
from veritally.core.hashing import DECISION_FIELDS
from veritally.core.text import MAX_NAME_CHARS, MAX_REASON_CHARS, quoted, storable
from veritally.decisions.services import OWN_PREFIX

MAX_DEPTH = 32
MAX_BYTES = 64 << 10
MAX_INTEGER = 2**53 - 1

SERVER_FIELDS = ("seq", "prevHash", "chainId", "policyVersion", "createdAt")
CONTENT_FIELDS = tuple(name for name in DECISION_FIELDS if name not in SERVER_FIELDS)
_KNOWN = (*CONTENT_FIELDS, "id", "parent", "content", "telemetry")
_TEXT_CHARS = {
    **dict.fromkeys(("agent", "action", "model", "decision", "id"), MAX_NAME_CHARS),
    **dict.fromkeys(("decisionReason", "content"), MAX_REASON_CHARS),
}


@dataclass(frozen=True)
class Claim:
    fields: dict[str, Any]
    """The nine hashed fields that an application gives."""
    key: str | None
    parent: int | None
    content: str | None
    telemetry: str | None


def refusal(number: int, field: str, cause: str) -> InvalidInput:
    return InvalidInput(f"Item {number}, field {quoted(field)}: {cause}.", line=number, column=field[:60], cause=cause)


def read_claim(number: int, item: Any) -> Claim:
    """`item` is parsed JSON whose fractions are Decimals."""
    if not isinstance(item, dict):
        raise InvalidInput(f"Item {number}: it must be a JSON object.", line=number)
    values: dict[str, Any] = dict.fromkeys(_KNOWN)
    for name in (*item, *(name for name in ("agent", "action") if name not in item)):
        try:
            values[name] = _field(name, item.get(name))
        except ValueError as cause:
            raise refusal(number, storable(name), str(cause)) from None
    if len(rfc8785.dumps(values)) > MAX_BYTES:
        raise TooLarge(
            f"Item {number} is over {MAX_BYTES >> 10} KB. Keep the content elsewhere, and send its hash and address.",
            line=number,
        )
    telemetry = None if values["telemetry"] is None else rfc8785.dumps(values["telemetry"]).decode()
    fields = {name: values[name] for name in CONTENT_FIELDS}
    return Claim(fields, values["id"] or None, values["parent"], values["content"], telemetry)


def _field(name: str, value: Any) -> Any:
    if name in (*SERVER_FIELDS, "rowHash"):
        raise ValueError("the server sets it, so leave it out")
    if name not in _KNOWN:
        raise ValueError(f"it is not known here. The names known are: {', '.join(_KNOWN)}")
    if name in _TEXT_CHARS and value is not None:
        if not isinstance(value, str):
            raise ValueError("it must be text")
        if len(value) > _TEXT_CHARS[name]:
            raise ValueError(f"it is longer than {_TEXT_CHARS[name]:,} characters")
    if name in ("agent", "action") and not (value or "").strip():
        raise ValueError("it is required")
    if name == "action" and _passes_for_ours(value):
        raise ValueError(f'actions that begin with "{OWN_PREFIX}", or look as if they do, are reserved')
    if name == "confidence" and value is not None and type(value) not in (int, Decimal):
        raise ValueError("it must be a number")
    if name == "parent" and value is not None and type(value) is not int:
        raise ValueError("it must be the seq of an earlier decision")
    return _hashable(value, 1)


def _passes_for_ours(action: str) -> bool:
    """Whatever the case, spacing, accents and invisible marks, and with look-alikes for some of the letters."""
    seen = "".join(char for char in unicodedata.normalize("NFKD", action).casefold() if char.isalnum() or char == ".")
    if seen.encode("ascii", "ignore").startswith(OWN_PREFIX.encode()):
        return True
    start = seen[: len(OWN_PREFIX)]
    same = sum(char == ours for char, ours in zip(start, OWN_PREFIX, strict=False))
    return same > 1 and same + sum(not char.isascii() for char in start) == len(OWN_PREFIX)


def _hashable(value: Any, depth: int) -> Any:
    if isinstance(value, dict | list) and depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, list):
        return [_hashable(inner, depth + 1) for inner in value]
    if isinstance(value, dict):
        cleaned = {storable(name): _hashable(inner, depth + 1) for name, inner in value.items()}
        if len(cleaned) < len(value):
            raise ValueError("two of its keys differ only in characters that cannot be stored")
        return cleaned
    if isinstance(value, str):
        return storable(value)
    return value if value is None or isinstance(value, bool) else _number(Decimal(value))


def _number(value: Decimal) -> float:
    """RFC 8785 writes every number as a double. One that a double would alter is refused, never rounded."""
    if not value.is_finite():
        raise ValueError(f"{value} is not a JSON number")
    if value.copy_abs() > MAX_INTEGER:
        raise ValueError(f"{quoted(str(value))} is past 2^53 - 1, which JSON cannot keep exact. Send it as a string")
    if Decimal(repr(float(value))) != value:
        raise ValueError(f"{quoted(str(value))} has more digits than JSON can keep exact. Send it as a string")
    return int(value) if value == int(value) else float(value)
