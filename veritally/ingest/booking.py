"""Deciding what each charge is (new, a duplicate, a restatement, or to be held) and booking it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ledger.attribution import attribute
from ledger.positions import Dimensions, OpenPosition
from ledger.posting import MAX_POSITION_UNITS, USAGE_SOURCE, Posting
from veritally.core.errors import InvalidInput, TooLarge
from veritally.core.money import NANOS_PER_UNIT, nanos_text
from veritally.formats.charges import Charge
from veritally.ingest.known import Known, known_rows
from veritally.ingest.models import HeldRow, Usage
from veritally.ingest.result import ImportResult
from veritally.ingest.staging import Staged
from veritally.policies.rules import current_rules

_CHARGE, _RESTATEMENT = Usage.Effect.CHARGE.value, Usage.Effect.RESTATEMENT.value
_CALLER = slice(Charge._fields.index("provider"), Charge._fields.index("gl") + 1)


class Hold(NamedTuple):
    charge: Charge
    reason: HeldRow.Reason
    message: str


class Booking:
    def __init__(
        self, posting: Posting, feed: str, result: ImportResult, on_held: Callable[[Sequence[Hold]], None]
    ) -> None:
        self._posting, self._write, self._feed = posting, posting.write, feed
        self._result, self._on_held = result, on_held
        self._rules = current_rules(self._write.tenant)
        self._dimensions = lru_cache(maxsize=1 << 15)(self._attribute)

    def book(self, staged: Staged, on_progress: Callable[[int], None] = lambda rows: None) -> None:
        for day in staged.days:
            self._posting.positions.turn_to(day[:7])
            nanos_by_position: defaultdict[OpenPosition, int] = defaultdict(int)
            for batch in staged.batches(day):
                self._book_batch(day, batch, nanos_by_position)
                on_progress(len(batch))
            self._posting.post_day(day, nanos_by_position)

    def _attribute(
        self, month: str, caller: tuple[str, str | None, str | None, str | None, str | None]
    ) -> Dimensions | str:
        """The position that new spend goes to, or why it has none."""
        provider, model, agent, principal, gl = caller
        values = {"provider": provider, "model": model, "agent": agent, "principal": principal}
        try:
            account, policy = attribute(self._posting.chart, self._rules, values, gl)
        except InvalidInput as error:
            return error.message
        return Dimensions(month, USAGE_SOURCE, provider, account, agent, principal, model, policy)

    def _book_batch(self, day: str, batch: list[Charge], nanos_by_position: defaultdict[OpenPosition, int]) -> None:
        write, result, positions = self._write, self._result, self._posting.positions
        feed, currency, month = self._feed, write.tenant.currency, day[:7]
        known = known_rows(write.tenant, feed, {charge.identity for charge in batch if charge.identity})
        positions.load({row.position for row in known.values() if row.day == day})
        placed = [self._dimensions(month, charge[_CALLER]) for charge in batch]
        positions.look_up({dimensions for dimensions in placed if isinstance(dimensions, Dimensions)})

        rows: list[tuple[object, ...]] = []
        holds: list[Hold] = []
        first_seq = write.next_seq(Usage)
        for charge, dimensions in zip(batch, placed, strict=True):
            identity, nanos = charge.identity, charge.nanos
            tokens_in, tokens_out = charge.input_tokens, charge.output_tokens
            earlier = known.get(identity) if identity else None
            if earlier and (conflict := self._conflict(charge, earlier)):
                holds.append(Hold(charge, HeldRow.Reason.CONFLICT, conflict))
                continue
            if nanos is not None and charge.currency != currency:
                message = f"It is in {charge.currency}, and the books are in {currency}."
                holds.append(Hold(charge, HeldRow.Reason.NO_RATE, message))
                continue
            if earlier and nanos in (None, earlier.nanos):
                result.duplicates += charge.rows
                continue
            if nanos is None:
                holds.append(Hold(charge, HeldRow.Reason.NO_PRICE, "It has no cost."))
                continue
            if earlier:
                effect, position = _RESTATEMENT, positions.numbered(earlier.position)
                nanos, tokens_in, tokens_out = _restate(earlier, charge, nanos)
                result.restated += charge.rows
            elif isinstance(dimensions, str):
                holds.append(Hold(charge, HeldRow.Reason.NO_ACCOUNT, dimensions))
                continue
            else:
                effect, position = _CHARGE, positions.open(dimensions)
                if identity:
                    known[identity] = Known(day, position.seq, nanos, tokens_in or 0, tokens_out or 0)
                result.accepted += charge.rows
            if charge.bucket and abs(nanos) > MAX_POSITION_UNITS * NANOS_PER_UNIT:
                raise TooLarge(f"Line {charge.line}: this row and its like add up to over {MAX_POSITION_UNITS:,}.")
            nanos_by_position[position] += nanos
            rows.append(
                (
                    first_seq + len(rows), write.decision, feed, identity, int(charge.bucket), effect, None,
                    position.seq, day, charge.at, str(nanos), tokens_in, tokens_out, charge.item, None,
                )
            )  # fmt: skip
        write.append(Usage, rows)
        for hold in holds:
            result.held_reasons[hold.reason.value] += hold.charge.rows
        self._on_held(holds)

    def _conflict(self, charge: Charge, earlier: Known) -> str | None:
        if earlier.day != charge.day:
            return f"Its id is already booked on {earlier.day}."
        if not charge.bucket:
            booked = self._posting.positions.numbered(earlier.position).dimensions
            for name in ("provider", "model", "agent"):
                if getattr(booked, name) != getattr(charge, name):
                    return f"Its id is already booked with another {name}."
        same_currency = charge.currency == self._write.tenant.currency
        if same_currency and charge.nanos is not None and charge.nanos < earlier.nanos:
            return f"It is already booked at {nanos_text(earlier.nanos)}, which is more. This may be an older export."
        return None


def _restate(earlier: Known, charge: Charge, nanos: int) -> tuple[int, int | None, int | None]:
    """Bring a known row up to the charge, and return the differences in money and tokens."""
    more_nanos = nanos - earlier.nanos
    more_in = None if charge.input_tokens is None else charge.input_tokens - earlier.input_tokens
    more_out = None if charge.output_tokens is None else charge.output_tokens - earlier.output_tokens
    earlier.nanos = nanos
    earlier.input_tokens += more_in or 0
    earlier.output_tokens += more_out or 0
    return more_nanos, more_in, more_out
