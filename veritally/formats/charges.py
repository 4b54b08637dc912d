"""What every parser produces."""

from typing import NamedTuple


class Charge(NamedTuple):
    """One call or bill line. It never holds prompt or completion text."""

    line: int
    day: str
    at: str | None
    identity: str | None
    bucket: bool
    """True when the identity stands for a vendor's period and dimensions, not for an id."""
    provider: str
    model: str | None
    agent: str | None
    principal: str | None
    gl: str | None
    currency: str
    nanos: int | None
    """None when the source gives no price."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    item: str | None = None
    rows: int = 1
    """How many rows of the file were summed into this charge."""


class Skipped(NamedTuple):
    """A row that is not a charge, and why."""

    reason: str
