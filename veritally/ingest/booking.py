"""Booking staged charges: each becomes a usage row, is passed over, or is held."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import compress, count, repeat
from operator import attrgetter

from ledger.attribution import attribute
from ledger.models import USAGE_SOURCE
from ledger.positions import Dimensions, OpenPosition
from ledger.posting import MAX_POSITION_UNITS, Posting
from veritally.core.errors import InvalidInput, TooLarge
from veritally.core.money import NANOS_PER_UNIT
from veritally.core.text import counted
from veritally.formats.charges import Charge, ChargeColumns, Skipped
from veritally.formats.vendors.nesting import INSIDE_OR_AROUND
from veritally.ingest.feed_days import note_spend
from veritally.ingest.history import open_held_rows
from veritally.ingest.holding import ANOTHER_CALL, Hold, detail_text, hold_rows, settle_superseded, were_dismissed
from veritally.ingest.known import Known, known_rows, replaced_identities
from veritally.ingest.matching import Matcher, Repeat, as_another_call
from veritally.ingest.models import HeldRow, Usage
from veritally.ingest.result import ImportResult
from veritally.ingest.spans import without_counted
from veritally.ingest.staging import Staged
from veritally.policies.rules import current_rules
from veritally.pricing.valuing import PRICE, Valuer

_CHARGE, _RESTATEMENT = Usage.Effect.CHARGE.value, Usage.Effect.RESTATEMENT.value


class Booking:
    def __init__(
        self,
        posting: Posting,
        feed: str,
        result: ImportResult,
        *,
        live: bool = False,
        step: int = 1,
        accept_smaller: bool = False,
    ) -> None:
        self._posting, self._write, self._feed, self._result, self._live = posting, posting.write, feed, result, live
        tenant = self._write.tenant
        self._matcher = Matcher(Valuer(tenant), tenant.currency, step, accept_smaller)
        self._rules = current_rules(tenant)
        self._dimensions = lru_cache(maxsize=1 << 15)(self._attribute)
        self._nanos_by_position: defaultdict[OpenPosition, int] = defaultdict(int)
        self._repeated_ids = 0

    def book(self, staged: Staged, on_progress: Callable[[int], None] = lambda rows: None) -> None:
        write, feed = self._write, self._feed
        for day in staged.days:
            self._posting.positions.turn_to(day[:7])
            self._nanos_by_position.clear()
            any_waiting = (
                HeldRow.book in write.books and open_held_rows(write.tenant).filter(feed=feed, day=day).exists()
            )
            for batch in staged.batches(day):
                charges = without_counted(write, feed, batch) if staged.has_spans else batch
                self._skip(INSIDE_OR_AROUND, len(batch) - len(charges))
                in_the_books, holds = self._book_batch(day, charges)
                if any_waiting:
                    settle_superseded(write, feed, day, in_the_books)
                self._hold(holds)
                on_progress(len(batch))
            providers = {position.dimensions.provider for position, nanos in self._nanos_by_position.items() if nanos}
            note_spend(write, feed, day, providers, buckets=day in staged.bucket_days, live=self._live)
            self._posting.post_day(day, self._nanos_by_position)
        if self._repeated_ids and not self._live:
            self._result.notes.append(
                f"{counted(self._repeated_ids, 'row')} had the id of an earlier row here and a larger amount, so only "
                "the larger is booked. If they are separate charges, give each its own id, or remove the id column."
            )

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

    def _book_batch(self, day: str, batch: list[Charge]) -> tuple[list[Charge], list[Hold]]:
        """Returns the charges with an identity that are now in the books, and those to hold."""
        write, result, positions, matcher = self._write, self._result, self._posting.positions, self._matcher
        feed, currency, month = self._feed, write.tenant.currency, day[:7]
        if not batch:
            return [], []
        columns = ChargeColumns.of(batch)
        identities = set(columns.identity) - {None, ""}
        known = known_rows(write.tenant, feed, identities)
        # A file is asked about such days. A sender's retry cannot be, and must not bring the spend back.
        replaced = replaced_identities(write.tenant, feed, identities - known.keys()) if self._live else set()
        positions.load({row.position for row in known.values() if row.day == day})
        callers = list(zip(columns.provider, columns.model, columns.agent, columns.principal, columns.gl, strict=True))
        placed = {caller: self._dimensions(month, caller) for caller in dict.fromkeys(callers)}
        usable = {caller: dimensions for caller, dimensions in placed.items() if isinstance(dimensions, Dimensions)}
        positions.look_up(usable.values())
        all_new = not (known or replaced) and len(identities) == len(batch) - columns.identity.count(None)
        if all_new and len(usable) == len(placed) and _are_plain(columns, currency):
            opened = {caller: positions.open(dimensions) for caller, dimensions in usable.items()}
            self._accept(day, columns, list(map(opened.__getitem__, callers)))
            return list(compress(batch, columns.identity)), []

        rows: list[tuple[object, ...]] = []
        in_the_books: list[Charge] = []
        holds: list[Hold] = []
        first_seq = write.next_seq(Usage)
        for given, dimensions in zip(batch, map(placed.__getitem__, callers), strict=True):
            identity = given.identity
            earlier = known.get(identity) if identity else None
            charge: Charge | Hold | Skipped | Repeat = given
            if earlier:
                booked = positions.numbered(earlier.position).dimensions if earlier.day == day else None
                charge = matcher.again(given, earlier, booked)
            elif identity in replaced:
                charge = Repeat.DUPLICATE
            elif given.nanos is None or given.detail or given.currency != currency:
                charge = matcher.new(given)

            if not isinstance(charge, Charge):
                if isinstance(charge, Hold):
                    holds.append(charge)
                elif isinstance(charge, Skipped):
                    self._skip(charge.reason, given.rows)
                else:
                    result.duplicates += given.rows
                    result.known_nanos += earlier.nanos if earlier and earlier.decision != write.decision else 0
                    in_the_books.append(given)
                continue

            nanos, tokens_in, tokens_out = charge.nanos or 0, charge.input_tokens, charge.output_tokens
            detail = detail_text(charge) if charge.detail else None
            if earlier:
                effect, position = _RESTATEMENT, positions.numbered(earlier.position)
                if earlier.decision == write.decision:
                    self._repeated_ids += not charge.bucket
                else:
                    result.known_nanos += earlier.nanos
                nanos, tokens_in, tokens_out = _restate(earlier, charge, detail)
                result.restated += charge.rows
            elif isinstance(dimensions, str):
                holds.append(Hold(given, HeldRow.Reason.NO_ACCOUNT, dimensions))
                continue
            else:
                effect, position = _CHARGE, positions.open(dimensions)
                if identity:
                    known[identity] = Known(
                        write.decision, day, position.seq, nanos, tokens_in or 0, tokens_out or 0, detail
                    )
                result.accepted += charge.rows
            if identity:
                in_the_books.append(given)
            if charge.detail and PRICE in charge.detail:
                result.estimated, result.estimated_nanos = (
                    result.estimated + charge.rows,
                    result.estimated_nanos + nanos,
                )
            if charge.bucket and abs(nanos) > MAX_POSITION_UNITS * NANOS_PER_UNIT:
                raise TooLarge(f"Line {charge.line}: this row and its like add up to over {MAX_POSITION_UNITS:,}.")
            self._nanos_by_position[position] += nanos
            rows.append(
                (
                    first_seq + len(rows), write.decision, feed, identity, int(charge.bucket), effect, None,
                    position.seq, day, charge.at, str(nanos), tokens_in, tokens_out, charge.item, detail,
                )
            )  # fmt: skip
        write.append(Usage, rows)
        return in_the_books, holds

    def _accept(self, day: str, columns: ChargeColumns, positions: list[OpenPosition]) -> None:
        """What the loop above does with a new charge that states its cost, a column at a time."""
        write, nanos_by_position = self._write, self._nanos_by_position
        for position, nanos in zip(positions, columns.nanos, strict=True):
            nanos_by_position[position] += nanos
        self._result.accepted += sum(columns.rows)
        rows = zip(
            count(write.next_seq(Usage)), repeat(write.decision), repeat(self._feed), columns.identity, repeat(0),
            repeat(_CHARGE), repeat(None), map(attrgetter("seq"), positions), repeat(day), columns.at,
            map(str, columns.nanos), columns.input_tokens, columns.output_tokens, columns.item, repeat(None),
        )  # fmt: skip
        write.append(Usage, list(rows))

    def _hold(self, holds: list[Hold]) -> None:
        """Queue the rows, except those that a person has settled before."""
        tenant, result = self._write.tenant, self._result
        apart = [as_another_call(hold.charge).identity if hold.lacks == ANOTHER_CALL else None for hold in holds]
        booked_apart = known_rows(tenant, self._feed, set(filter(None, apart)))
        waiting = []
        for hold, identity, dismissed in zip(holds, apart, were_dismissed(tenant, self._feed, holds), strict=True):
            rows = hold.charge.rows
            if identity in booked_apart:
                result.duplicates += rows
            elif dismissed and hold.reason == HeldRow.Reason.CONFLICT:
                self._skip("a conflict that was dismissed before", rows)
            else:
                # A row's second charge counts as a row once it is held, so that it shows.
                result.rows += not rows
                result.held_reasons[hold.reason.value] += rows or 1
                waiting.append(hold)
        hold_rows(self._write, self._feed, waiting)

    def _skip(self, reason: str, rows: int) -> None:
        if rows:
            self._result.skipped_reasons[reason] += rows


def _are_plain(columns: ChargeColumns, currency: str) -> bool:
    """Whether all are single calls with a cost in the books' currency, and nothing to price or keep beside it."""
    return not (any(columns.bucket) or any(columns.detail) or None in columns.nanos) and {*columns.currency} == {
        currency
    }


def _restate(earlier: Known, charge: Charge, detail: str | None) -> tuple[int, int | None, int | None]:
    """Bring a known row up to the charge, and return the differences in money and tokens."""
    more_nanos = (charge.nanos or 0) - earlier.nanos
    more_in = None if charge.input_tokens is None else charge.input_tokens - earlier.input_tokens
    more_out = None if charge.output_tokens is None else charge.output_tokens - earlier.output_tokens
    earlier.nanos += more_nanos
    earlier.input_tokens += more_in or 0
    earlier.output_tokens += more_out or 0
    earlier.detail = detail
    return more_nanos, more_in, more_out
