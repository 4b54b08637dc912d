"""Deciding what a charge is, given what its feed knows: new, a duplicate, a restatement, or to be held."""

import json
from dataclasses import dataclass
from enum import Enum

from ledger.positions import Dimensions
from veritally.core.hashing import fingerprint
from veritally.core.money import nanos_text
from veritally.formats.charges import NO_CHARGE, UNDATED, Charge, Skipped
from veritally.ingest.holding import ANOTHER_CALL, SMALLER, Hold
from veritally.ingest.known import Known
from veritally.ingest.models import HeldRow
from veritally.pricing.valuing import PRICE, NoPrice, NoRate, Valuer

# LiteLLM's UI rounds a day's total to four decimals, and its server does not.
_COARSE_NANOS = 10**5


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
