"""Deciding what a charge is, given what its feed knows: new, a duplicate, a restatement, or to be held."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from ledger.positions import Dimensions
from veritally.chains import engine
from veritally.core.hashing import fingerprint
from veritally.core.money import nanos_text
from veritally.formats.charges import NO_CHARGE, UNDATED, Charge, Skipped
from veritally.ingest.held.queue import ANOTHER_CALL, SMALLER, Hold, detail_text
from veritally.ingest.history import standing_imports
from veritally.ingest.models import HeldRow, Usage
from veritally.pricing.valuing import PRICE, NoPrice, NoRate, Valuer
from veritally.tenants.models import Tenant

# LiteLLM's UI rounds a day's total to four decimals, and its server does not.
_COARSE_NANOS = 10**5
_COLUMNS = (
    "seq", "feed", "effect", "original", "decision", "identity", "day", "position", "nanos", "input_tokens",
    "output_tokens", "detail",
)  # fmt: skip


@dataclass(slots=True)
class Known:
    """A row as it stands, restatements included."""

    decision: int
    day: str
    position: int
    nanos: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    detail: str | None = None

    def raise_to(self, charge: Charge) -> Charge:
        """Bring the row up to the charge. Returns the charge with the differences as its money and tokens."""
        more = charge._replace(
            nanos=(charge.nanos or 0) - self.nanos,
            input_tokens=None if charge.input_tokens is None else charge.input_tokens - self.input_tokens,
            output_tokens=None if charge.output_tokens is None else charge.output_tokens - self.output_tokens,
        )
        self.nanos += more.nanos or 0
        self.input_tokens += more.input_tokens or 0
        self.output_tokens += more.output_tokens or 0
        self.detail = detail_text(charge.detail)
        return more


def known_rows(tenant: Tenant, feed: str, identities: Iterable[str]) -> dict[str, Known]:
    """Those of the identities that the feed holds. One whose rows were all reversed is unknown again."""
    live: dict[int, engine.Row] = {}
    for row in sorted(engine.rows_by_key(Usage, tenant, _COLUMNS, "identity", sorted(identities))):
        seq, its_feed, effect, original = row[:4]
        if its_feed == feed and effect == Usage.Effect.REVERSAL:
            live.pop(original, None)
        elif its_feed == feed:
            live[original or seq] = row
    known: dict[str, Known] = {}
    for _, row in sorted(live.items()):
        decision, identity, day, position, nanos, input_tokens, output_tokens, detail = row[4:]
        standing = known.setdefault(identity, Known(decision, day, position))
        standing.nanos += int(nanos)
        standing.input_tokens += input_tokens or 0
        standing.output_tokens += output_tokens or 0
        standing.detail = detail
    return known


def replaced_identities(tenant: Tenant, feed: str, identities: Iterable[str]) -> set[str]:
    """Those whose rows another record of the same days has replaced."""
    rows = engine.rows_by_key(Usage, tenant, ("feed", "effect", "identity", "decision"), "identity", sorted(identities))
    reversed_by = {(identity, decision) for *kind, identity, decision in rows if kind == [feed, Usage.Effect.REVERSAL]}
    if not reversed_by:
        return set()
    replacing = set(standing_imports(tenant).filter(overlap="replace").values_list("decision", flat=True))
    return {identity for identity, decision in reversed_by if decision in replacing}


class Repeat(Enum):
    DUPLICATE = "duplicate"


@dataclass(frozen=True)
class Matcher:
    valuer: Valuer
    currency: str
    step: int = 1
    """What a vendor file's amounts are rounded to. A copy saved with fewer decimals restates nothing."""
    accept_smaller: bool = False

    def new(self, charge: Charge) -> Charge | Hold | Skipped:
        """The charge with its amount in the books' currency."""
        if charge.detail and NO_CHARGE in charge.detail:
            return Skipped(charge.detail[NO_CHARGE])
        return self._valued(charge, None)

    def again(self, charge: Charge, earlier: Known, booked: Dimensions | None) -> Charge | Hold | Skipped | Repeat:
        """The same for a charge whose identity is known. `booked` is None if that is on another day."""
        if booked is None:
            if UNDATED in (charge.detail or ()):
                return Repeat.DUPLICATE
            return _conflict(charge, ANOTHER_CALL, f"Its id is already booked on {earlier.day}.")
        for name in () if charge.bucket else ("provider", "model", "agent"):
            if getattr(booked, name) != getattr(charge, name):
                return _conflict(charge, ANOTHER_CALL, f"Its id is already booked with another {name}.")
        if charge.nanos == earlier.nanos and charge.currency == self.currency:
            return Repeat.DUPLICATE
        terms = json.loads(earlier.detail or "{}")
        if charge.nanos is None and PRICE not in terms:  # A cost that the source gave outranks an estimate.
            return Repeat.DUPLICATE
        valued = self._valued(charge, terms)
        if isinstance(valued, Hold):
            return valued
        more = (valued.nanos or 0) - earlier.nanos
        if more == 0 or (valued is charge and charge.nanos and 2 * abs(more) <= self.step):
            return Repeat.DUPLICATE
        finer = charge.bucket and earlier.nanos % _COARSE_NANOS == 0 and -2 * more <= _COARSE_NANOS
        if more > 0 or finer or self.accept_smaller:
            return valued
        why = "It was an estimate." if PRICE in terms and charge.nanos is not None else "This may be an older export."
        return _conflict(charge, SMALLER, f"It is already booked at {nanos_text(earlier.nanos)}, which is more. {why}")

    def _valued(self, charge: Charge, terms: dict[str, object] | None) -> Charge | Hold:
        if charge.nanos is not None and charge.currency == self.currency:
            return charge
        try:
            return self.valuer.value(charge, terms)
        except NoPrice as why:
            return Hold(charge, HeldRow.Reason.NO_PRICE, str(why), (charge.detail or {}).get("tier"))
        except NoRate as currency:
            message = f"It is {'priced ' * (charge.nanos is None)}in {currency}, and the books are in {self.currency}."
            return Hold(charge, HeldRow.Reason.NO_RATE, message, str(currency))


def _conflict(charge: Charge, kind: str, message: str) -> Hold:
    return Hold(charge, HeldRow.Reason.CONFLICT, message, kind)


def as_another_call(charge: Charge) -> Charge:
    """A row that a person has said is a different call from the one booked under its id."""
    mark = fingerprint(charge.day, charge.provider, charge.model, charge.agent)[:8]
    return charge._replace(identity=f"{charge.identity} ({mark})")
