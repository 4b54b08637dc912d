"""The call that the gate is asked about."""

import re
from dataclasses import dataclass
from decimal import Decimal

from veritally.core.errors import InvalidInput
from veritally.core.money import to_nanos
from veritally.core.text import MAX_NAME_CHARS, quoted, storable
from veritally.formats.providers import canonical_provider
from veritally.policies.names import plain_name

_ESTIMATE = re.compile(r"([0-9]{1,40}(\.[0-9]{0,60})?|\.[0-9]{1,60})([eE][+-]?[0-9]{1,3})?")


@dataclass(frozen=True)
class Call:
    agent: str
    model: str
    estimate_nanos: int
    principal: str | None = None
    provider: str | None = None
    gl: str | None = None


def parse_call(
    *,
    agent: str,
    model: str,
    estimate: str,
    principal: str | None = None,
    provider: str | None = None,
    gl: str | None = None,
) -> Call:
    """A call from the text that any interface is given."""
    return Call(
        _name(agent, "agent"),
        _name(model, "model"),
        _estimate_nanos(estimate),
        _name(principal, "principal") if principal else None,
        canonical_provider(_name(provider, "provider")) if provider else None,
        _name(gl, "gl") if gl else None,
    )


def _name(text: str, what: str) -> str:
    """Kept as it was sent, as usage keeps it. Budgets and reservations compare its plain form."""
    if len(text) > MAX_NAME_CHARS or not plain_name(text):
        raise InvalidInput(f"The {what} must be a name of 1 to {MAX_NAME_CHARS} characters.", column=what)
    return storable(text)


def _estimate_nanos(text: str) -> int:
    try:
        if not _ESTIMATE.fullmatch(text.strip()):
            raise ValueError("is not an amount of zero or more. Write it like 0.25, in the books' currency")
        return to_nanos(Decimal(text.strip()))
    except ValueError as error:
        raise InvalidInput(f"The estimate {quoted(text)} {error}.", column="estimate") from None
