"""Deciding what a charge is, given what its feed knows: new, a duplicate, a restatement, or to be held."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from xxhash import xxh3_64_intdigest

from ledger.positions import Dimensions
from veritally.chains import engine
from veritally.core.hashing import fingerprint
from veritally.core.money import nanos_text
from veritally.core.spelling import vendor_key
from veritally.formats.charges import NO_CHARGE, UNDATED, Charge, ChargeColumns, Skipped
from veritally.formats.vendors.focus import prepaid_in
from veritally.formats.vendors.litellm_calls import CALL, JOB, ONLY_STARTED
from veritally.ingest.booking.times import MINUTE_MS, is_start, same_start, within
from veritally.ingest.held.queue import ANOTHER_CALL, SMALLER, Hold, detail_text
from veritally.ingest.history import imports_not_undone
from veritally.ingest.models import HeldRow, KeyedUsage, Usage, UsageRow
from veritally.pricing.valuing import PRICE, NoPrice, NoRate, Valuer
from veritally.tenants.models import Tenant

# LiteLLM's UI rounds a day's total to four decimals, and its server does not.
_COARSE_NANOS = 10**5
_LONGEST_STREAM_MS = 60 * MINUTE_MS
_REPLY_ID = re.compile(r"(msg|resp|chatcmpl|cmpl|gen)[-_]")
_COLUMNS = (
    "seq", "feed", "effect", "original", "decision", "identity", "day", "position", "nanos", "input_tokens",
    "output_tokens", "detail", "at",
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
    at: str | None = None
    """The instant of the row that gave it its amount."""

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
        self.detail, self.at = detail_text(charge.detail), charge.at
        return more


def identity_keys(tenant: Tenant, feed: str, identities: Iterable[str]) -> list[int]:
    """What a block's rows are found by. It is part of the stored format. Two identities may share a key."""
    seed = xxh3_64_intdigest(f"{tenant.chain_id} {feed}".encode())
    return [xxh3_64_intdigest(identity.encode(), seed) - (1 << 63) for identity in identities]


def _in_blocks(tenant: Tenant, feed: str, identities: list[str], usage: type[UsageRow]) -> list[engine.Row]:
    keys = list(set(identity_keys(tenant, feed, identities)))
    rows = engine.rows_by_key(KeyedUsage, tenant, (*_COLUMNS, "of_book"), "key", keys)
    wanted = set(identities if rows else ())
    return [row[:-1] for row in rows if row[-1] == usage.book and row[_COLUMNS.index("identity")] in wanted]


def known_rows(tenant: Tenant, feed: str, identities: Iterable[str], usage: type[UsageRow] = Usage) -> dict[str, Known]:
    """Those of the identities that the feed holds. One whose rows were all reversed is unknown again."""
    live: dict[int, engine.Row] = {}
    wanted = sorted(identities)
    whole = engine.rows_by_key(usage, tenant, _COLUMNS, "identity", wanted)
    for row in sorted([*whole, *_in_blocks(tenant, feed, wanted, usage)]):
        seq, its_feed, effect, original = row[:4]
        if its_feed == feed and effect == Usage.Effect.REVERSAL:
            live.pop(original, None)
        elif its_feed == feed:
            live[original or seq] = row
    known: dict[str, Known] = {}
    for _, row in sorted(live.items()):
        decision, identity, day, position, nanos, input_tokens, output_tokens, detail, at = row[4:]
        standing = known.setdefault(identity, Known(decision, day, position))
        standing.nanos += int(nanos)
        standing.input_tokens += input_tokens or 0
        standing.output_tokens += output_tokens or 0
        standing.detail, standing.at = detail, at
    return known


def replaced_identities(
    tenant: Tenant, feed: str, identities: Iterable[str], usage: type[UsageRow] = Usage
) -> set[str]:
    """Those whose rows another record of the same days has replaced."""
    rows = engine.rows_by_key(usage, tenant, ("feed", "effect", "identity", "decision"), "identity", sorted(identities))
    reversed_by = {(identity, decision) for *kind, identity, decision in rows if kind == [feed, Usage.Effect.REVERSAL]}
    if not reversed_by:
        return set()
    replacing = set(imports_not_undone(tenant).filter(overlap="replace").values_list("decision", flat=True))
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

    def again(self, charge: Charge, earlier: Known, booked: Dimensions) -> Charge | Hold | Skipped | Repeat:
        """The same for a charge whose identity is known."""
        is_job = charge.detail and charge.detail.get(CALL) == JOB
        if charge.day != earlier.day and not (is_job or _spans_midnight(charge, earlier)):
            if UNDATED in (charge.detail or ()):
                return Repeat.DUPLICATE
            return conflict(charge, ANOTHER_CALL, f"Its id is already booked on {earlier.day}.")
        if not (charge.bucket or is_job) and (name := _differing(charge, booked)):
            return conflict(charge, ANOTHER_CALL, f"Its id is already booked with another {name}.")
        if not charge.nanos and (paid := prepaid_in(charge.detail)):
            return self._purchase(charge, earlier, sum(paid.values()))
        if charge.nanos == earlier.nanos and charge.currency == self.currency:
            return Repeat.DUPLICATE
        return self._by_amount(charge, earlier)

    def _purchase(self, charge: Charge, earlier: Known, nanos: int) -> Charge | Hold | Repeat:
        """A commitment's purchase is no spend, so its amount is in its detail."""
        held = sum(prepaid_in(json.loads(earlier.detail or "{}")).values())
        if not earlier.nanos and 2 * abs(nanos - held) <= self.step:
            return Repeat.DUPLICATE
        if self.accept_smaller or (not earlier.nanos and nanos > held):
            return self._valued(charge, None)
        if earlier.nanos:
            booked = f"It buys a commitment, and is booked as spend of {nanos_text(earlier.nanos)}."
            return conflict(charge, SMALLER, f"{booked} Accept it to hold the purchase as prepaid instead.")
        return conflict(charge, SMALLER, f"It is already held at {nanos_text(held)}. This may be an older export.")

    def _by_amount(self, charge: Charge, earlier: Known) -> Charge | Hold | Repeat:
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
        if (charge.output_tokens or 0) < earlier.output_tokens and is_streamed(charge, earlier):
            return Repeat.DUPLICATE
        why = "It was an estimate." if PRICE in terms and charge.nanos is not None else "This may be an older export."
        return conflict(charge, SMALLER, f"It is already booked at {nanos_text(earlier.nanos)}, which is more. {why}")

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


def is_streamed(charge: Charge, earlier: Known) -> bool:
    """Whether the two are one reply, logged at two points as it streamed: minutes apart, with the same prompt."""
    if charge.bucket or not (charge.input_tokens and earlier.input_tokens) or is_start(charge):
        return False
    if not within(charge.at, earlier.at, _LONGEST_STREAM_MS):
        return False
    more_in, more_out = charge.input_tokens - earlier.input_tokens, (charge.output_tokens or 0) - earlier.output_tokens
    if not _REPLY_ID.match(charge.identity or ""):
        return charge.at != earlier.at and not more_in
    # The prompt grows too when the vendor runs a tool along the way. Another cost for one instant is a correction.
    return more_in * more_out >= 0 and (charge.at != earlier.at or charge.nanos is None)


def _spans_midnight(charge: Charge, earlier: Known) -> bool:
    if charge.at is None:
        return False
    return same_start(charge.at, earlier.at) if is_start(charge) else is_streamed(charge, earlier)


def _differing(charge: Charge, booked: Dimensions) -> str | None:
    if charge.provider != booked.provider and vendor_key(charge.provider) != vendor_key(booked.provider):
        return "provider"
    return "model" if charge.model != booked.model else "agent" if charge.agent != booked.agent else None


def conflict(charge: Charge, kind: str, message: str) -> Hold:
    return Hold(charge, HeldRow.Reason.CONFLICT, message, kind)


def as_another_call(charge: Charge) -> Charge:
    """A row that a person has said is a different call from the one booked under its id."""
    mark = fingerprint(charge.day, charge.provider, charge.model, charge.agent)[:8]
    return charge._replace(identity=f"{charge.identity} ({mark})")


def are_plain(columns: ChargeColumns, currency: str) -> bool:
    """Whether all are single calls with a cost in the books' currency, and nothing to price or keep beside it."""
    has_detail = any(columns.detail) and columns.detail.count(ONLY_STARTED) < len(columns.detail)
    needs_more = any(columns.bucket) or has_detail or None in columns.nanos
    return not needs_more and {*columns.currency} == {currency}
