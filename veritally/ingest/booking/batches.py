"""Booking staged charges: each becomes a usage row, is passed over, or is held."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache, partial
from itertools import compress, count, groupby, repeat
from operator import attrgetter, itemgetter

from ledger.attribution import Attribution
from ledger.models import USAGE_SOURCE
from ledger.positions import Dimensions, OpenPosition, make_dimensions
from ledger.posting import MAX_POSITION_UNITS, Posting
from veritally.core.errors import InvalidInput, Note, TooLarge
from veritally.core.money import NANOS_PER_UNIT
from veritally.core.text import counted
from veritally.formats.charges import Charge, ChargeColumns, Skipped
from veritally.formats.vendors.nesting import INSIDE_OR_AROUND
from veritally.ingest.booking.calls import Calls
from veritally.ingest.booking.matching import (
    Known,
    Matcher,
    Repeat,
    are_plain,
    as_another_call,
    is_streamed,
    known_rows,
    replaced_identities,
)
from veritally.ingest.booking.other_accounts import OtherAccounts
from veritally.ingest.booking.spans import without_counted
from veritally.ingest.booking.times import is_start
from veritally.ingest.held.queue import (
    ANOTHER_CALL,
    SMALLER,
    Hold,
    detail_text,
    details_as_stored,
    hold_rows,
    settle_smaller,
    settle_superseded,
    were_dismissed,
)
from veritally.ingest.history import open_held_rows
from veritally.ingest.loading.preparing import Caller
from veritally.ingest.loading.publishing import publish_block
from veritally.ingest.models import HeldRow, Import, Usage, UsageRow
from veritally.ingest.overlap.feed_days import note_spend
from veritally.ingest.result import ImportResult
from veritally.ingest.review.grounds import Ground
from veritally.ingest.review.screen import Screen
from veritally.ingest.staging import Extent, Staged
from veritally.ingest.terms_used import TermsUsed
from veritally.pricing.valuing import Valuer

_CHARGE, _RESTATEMENT = Usage.Effect.CHARGE.value, Usage.Effect.RESTATEMENT.value
_CALLER = ("provider", "model", "agent", "principal", "gl")
_Row = tuple[Charge, str, OpenPosition]
"""What a usage row adds, its effect, and where it goes."""


class Booking:
    usage: type[UsageRow] = Usage

    def __init__(
        self,
        posting: Posting,
        feed: str,
        result: ImportResult,
        *,
        live: bool = False,
        step: int = 1,
        accept_smaller: bool = False,
        current: bool = False,
        screen: Screen | None = None,
    ) -> None:
        """`current` rows are what their provider says now, as in a pull, and cannot be an older export's."""
        self._posting, self._write, self._feed, self._result, self._live = posting, posting.write, feed, result, live
        tenant = self._write.tenant
        self._matcher = Matcher(Valuer(tenant), tenant.currency, step, accept_smaller)
        self._attribution = Attribution(tenant, posting.chart)
        self._deciding = [name for name in _CALLER if name in {"provider", "gl", *self._attribution.dimensions_used}]
        self._coding = lru_cache(maxsize=1 << 15)(self._attribute)
        self._nanos_by_day = defaultdict[str, defaultdict[OpenPosition, int]](lambda: defaultdict(int))
        self._current, self._terms, self._repeated_ids, self._screen = current, TermsUsed(), 0, screen
        self._other_accounts = OtherAccounts()
        self._unknown_values: set[str] = set()

    def book(self, staged: Staged, on_progress: Callable[[int], None] = lambda rows: None) -> None:
        write, feed = self._write, self._feed
        if staged.load:
            staged.load.note_own_rows(write.books)
        for day in staged.days:
            self._posting.positions.turn_to(day[:7])
            self._nanos_by_day.clear()
            calls = Calls(self._posting, feed, day, self.usage)
            any_waiting = (
                HeldRow.book in write.books and open_held_rows(write.tenant).filter(feed=feed, day=day).exists()
            )
            for batch in staged.batches(day, partial(self._adopt, staged, day, any_waiting, on_progress)):
                charges = without_counted(write, feed, batch) if staged.has_spans else batch
                self._skip(INSIDE_OR_AROUND, len(batch) - len(charges))
                in_the_books, holds = self._book_batch(day, charges, calls)
                if any_waiting:
                    settle_superseded(write, feed, day, in_the_books)
                self._hold(holds)
                on_progress(len(batch))
            for its_day, added in sorted(self._nanos_by_day.items()):  # A restatement takes its row's day.
                providers = {position.dimensions.provider for position, nanos in added.items() if nanos}
                note_spend(
                    write,
                    feed,
                    its_day,
                    providers,
                    buckets=its_day in staged.bucket_days,
                    live=self._live,
                    booked=self.usage is Usage,
                )
                self._posting.post_day(its_day, added)
                self._result.days.add(its_day)
        self._result.notes += self._other_accounts.notes() + self._value_notes()
        if not self._live:
            self._add_notes()

    def _value_notes(self) -> list[Note]:
        causes = sorted(self._unknown_values)
        if not (causes and HeldRow.Reason.NO_ACCOUNT.value in self._result.held_reasons):
            return []
        more = f" {counted(len(causes) - 5, 'more value is', 'more values are')} unknown too." if causes[5:] else ""
        text = f"{' '.join(causes[:5])}{more} Such rows are held. Add the value, then try the held rows again."
        return [Note("unknown_value", text, command="segment add")]

    def _add_notes(self) -> None:
        self._result.notes += self._terms.notes(self._write.tenant)
        if self._repeated_ids:
            self._result.note(
                "repeated_ids",
                f"{counted(self._repeated_ids, 'row')} had the id of an earlier row here and a larger amount, so only "
                "the larger is booked. If they are separate charges, give each its own id, or remove the id column.",
            )

    def _attribute(self, day: str, deciding: tuple[str | None, ...]) -> tuple[str, str | None] | str:
        """The coding and the policy of new spend, or why it has none. Callers that no rule tells apart share it."""
        values = dict.fromkeys(_CALLER) | dict(zip(self._deciding, deciding, strict=True))
        try:
            return self._attribution.of(values, day, values["gl"])
        except InvalidInput as error:
            if "value" in error.details:
                self._unknown_values.add(error.message)
            return error.message

    def _placed(self, day: str, callers: Collection[Caller]) -> list[Dimensions | str]:
        """The position that each one's new spend goes to, or why it has none."""
        month, since = day[:7], self._attribution.unchanged_since(day)
        codings = map(self._coding, repeat(since), map(itemgetter(*map(_CALLER.index, self._deciding)), callers))
        return [
            coding
            if isinstance(coding, str)
            else make_dimensions((month, USAGE_SOURCE, provider, coding[0], agent, principal, model, coding[1]))
            for (provider, model, agent, principal, _), coding in zip(callers, codings, strict=True)
        ]

    def _adopt(
        self, staged: Staged, day: str, any_waiting: bool, on_progress: Callable[[int], None], extent: Extent
    ) -> list[int] | None:
        """Book what was prepared of these charges, and give the indexes of the rest. With None, all are still to do."""
        load = None if self._screen or self._current or staged.has_spans else staged.load
        if not (prepared := load and load.prepared(staged, extent, self._feed, self.usage)):
            return None
        placed = [each for each in self._placed(day, prepared.callers) if isinstance(each, Dimensions)]
        if len(placed) < len(prepared.callers):
            return None
        if placed:
            self._posting.positions.look_up(placed)
            positions, added = list(map(self._posting.positions.open, placed)), self._nanos_by_day[day]
            for position, nanos in zip(positions, prepared.nanos, strict=True):
                added[position] += nanos
            publish_block(self._write, self.usage, prepared, [position.seq for position in positions])
        self._result.add_counts(prepared.tally)
        self._terms.update(prepared.terms)
        self._note_refund(prepared.least_nanos)
        for (caller, booked), rows in prepared.coded_again.items():
            self._other_accounts.compare(caller[-1] or "", self._placed(day, [caller])[0], booked, rows)
        if any_waiting:
            left, charges = set(prepared.left), staged.columns(extent).charges()
            booked_now = [charge for index, charge in enumerate(charges) if charge.identity and index not in left]
            settle_superseded(self._write, self._feed, day, booked_now)
        on_progress(prepared.tally.accepted + prepared.tally.duplicates)
        return prepared.left

    def _book_batch(self, day: str, batch: list[Charge], calls: Calls) -> tuple[list[Charge], list[Hold]]:
        """Returns the charges with an identity that are now in the books, and those to hold."""
        if not batch:
            return [], []
        tenant, positions, columns = self._write.tenant, self._posting.positions, ChargeColumns.of(batch)
        identities = set(columns.identity) - {None, ""}
        known = known_rows(tenant, self._feed, identities, self.usage)
        # A file is asked about such days. A sender's retry cannot be, and must not bring the spend back.
        replaced = (
            replaced_identities(tenant, self._feed, identities - known.keys(), self.usage)
            if self._live and Import.book in self._write.books
            else set()
        )
        callers = list(zip(columns.provider, columns.model, columns.agent, columns.principal, columns.gl, strict=True))
        distinct = dict.fromkeys(callers)
        placed = dict(zip(distinct, self._placed(day, distinct), strict=True))
        usable = {caller: dimensions for caller, dimensions in placed.items() if isinstance(dimensions, Dimensions)}
        positions.look_up(usable.values())
        all_new = not (known or replaced) and len(identities) == len(batch) - columns.identity.count(None)
        plain = all_new and len(usable) == len(placed) and are_plain(columns, tenant.currency)
        if plain and (self._screen is None or self._screen.passes_all(day, columns.nanos, usable.values())):
            self._note_refund(min(columns.nanos))
            opened = {caller: positions.open(dimensions) for caller, dimensions in usable.items()}
            self._result.accepted += sum(columns.rows)
            self._store(day, columns, repeat(_CHARGE), list(map(opened.__getitem__, callers)))
            return list(compress(batch, columns.identity)), []
        positions.load({row.position for row in known.values()})
        calls.turn_to(columns, known)
        return self._book_each(zip(batch, map(placed.__getitem__, callers), strict=True), calls, known, replaced)

    def _book_each(
        self,
        batch: Iterable[tuple[Charge, Dimensions | str]],
        calls: Calls,
        known: dict[str, Known],
        replaced: set[str],
    ) -> tuple[list[Charge], list[Hold]]:
        """The same, a charge at a time, for a batch in which some need matching, pricing or holding."""
        rows: list[_Row] = []
        in_the_books: list[Charge] = []
        holds: list[Hold] = []
        settled: dict[str | None, int] = {}  # The booked rows given an amount anew, and how many holds came before.
        for given, dimensions in batch:
            charge = calls.identified(given)
            if isinstance(charge, Hold):
                holds.append(charge)
                continue
            earlier = known.get(charge.identity) if charge.identity else None
            outcome = Repeat.DUPLICATE if given.identity in replaced else self._matched(charge, earlier)
            if self._screen and isinstance(outcome, Charge):
                outcome = self._screened(self._screen, charge, outcome, earlier, dimensions) or outcome
            if isinstance(outcome, Hold):
                holds.append(outcome)
                continue
            if isinstance(outcome, Skipped):
                self._skip(outcome.reason, given.rows)
                continue
            if earlier and given.gl:
                booked = self._posting.positions.numbered(earlier.position).dimensions
                self._other_accounts.compare(given.gl, dimensions, booked.account)
            if earlier and (self._current or not isinstance(outcome, Repeat)):
                settled[charge.identity] = len(holds)
            if isinstance(outcome, Repeat):
                self._result.duplicates += given.rows
                self._result.known_nanos += earlier.nanos if earlier and earlier.decision != self._write.decision else 0
            elif earlier:
                rows.append(self._restated(outcome, earlier))
            elif isinstance(dimensions, Dimensions):
                rows.append(self._accepted(outcome, dimensions, known))
            else:
                holds.append(Hold(charge, HeldRow.Reason.NO_ACCOUNT, dimensions))
                continue
            if given.identity:
                in_the_books.append(given)
        for day, of_day in groupby(rows, key=lambda row: row[0].day):
            charges, effects, positions = zip(*of_day, strict=True)
            self._store(day, ChargeColumns.of(charges), effects, positions)
        return in_the_books, self._without_outdated(holds, settled)

    def _without_outdated(self, holds: list[Hold], settled: dict[str | None, int]) -> list[Hold]:
        """A smaller amount waits only until its booked row is given another."""
        settle_smaller(self._write, self._feed, list(settled))
        kept = []
        for place, hold in enumerate(holds):
            if hold.lacks == SMALLER and place < settled.get(hold.charge.identity, 0):
                self._skip("a smaller amount that a later row replaces", hold.charge.rows)
            else:
                kept.append(hold)
        return kept

    def _matched(self, charge: Charge, earlier: Known | None) -> Charge | Hold | Skipped | Repeat:
        if earlier is None:
            return self._matcher.new(charge)
        return self._matcher.again(charge, earlier, self._posting.positions.numbered(earlier.position).dimensions)

    def _screened(
        self, screen: Screen, charge: Charge, valued: Charge, earlier: Known | None, dimensions: Dimensions | str
    ) -> Hold | None:
        place = self._posting.positions.numbered(earlier.position).dimensions if earlier else dimensions
        nanos = (valued.nanos or 0) - (earlier.nanos if earlier else 0)
        return None if isinstance(place, str) else screen.hold(charge, nanos, place, is_new=earlier is None)

    def _note_refund(self, nanos: int) -> None:
        if nanos < 0:
            self._result.grounds.add(Ground.NEGATIVE)

    def _accepted(self, charge: Charge, dimensions: Dimensions, known: dict[str, Known]) -> _Row:
        position = self._posting.positions.open(dimensions)
        if charge.identity:
            amounts = (charge.nanos or 0, charge.input_tokens or 0, charge.output_tokens or 0)
            known[charge.identity] = Known(
                self._write.decision, charge.day, position.seq, *amounts, detail_text(charge.detail), charge.at
            )
        self._result.accepted += charge.rows
        self._note_refund(charge.nanos or 0)
        return self._counted(charge), _CHARGE, position

    def _restated(self, charge: Charge, earlier: Known) -> _Row:
        if earlier.decision == self._write.decision:
            self._repeated_ids += not (charge.bucket or is_streamed(charge, earlier))
        else:
            self._result.known_nanos += earlier.nanos
        self._result.restated += charge.rows
        difference = self._counted(earlier.raise_to(charge))
        return difference._replace(day=earlier.day), _RESTATEMENT, self._posting.positions.numbered(earlier.position)

    def _counted(self, charge: Charge) -> Charge:
        nanos = charge.nanos or 0
        if charge.bucket and abs(nanos) > MAX_POSITION_UNITS * NANOS_PER_UNIT:
            raise TooLarge(f"Line {charge.line}: this row and its like add up to over {MAX_POSITION_UNITS:,}.")
        self._terms.count(charge, self._result)
        return charge

    def _store(
        self, day: str, columns: ChargeColumns, effects: Iterable[str], positions: Sequence[OpenPosition]
    ) -> None:
        """Append a usage row for each charge, and add its amount to its position."""
        write, nanos_by_position = self._write, self._nanos_by_day[day]
        for position, nanos in zip(positions, columns.nanos, strict=True):
            nanos_by_position[position] += nanos
        details = details_as_stored(columns.detail)
        rows = zip(
            count(write.next_seq(self.usage)), repeat(write.decision), repeat(self._feed), columns.identity,
            map(int, columns.bucket), effects, repeat(None), map(attrgetter("seq"), positions), repeat(day), columns.at,
            map(str, columns.nanos), columns.input_tokens, columns.output_tokens, columns.item, details,
        )  # fmt: skip
        write.append(self.usage, list(rows))

    def _hold(self, holds: list[Hold]) -> None:
        """Queue the rows, except those that a person has settled before."""
        if not holds:
            return
        tenant, result = self._write.tenant, self._result
        apart = [
            as_another_call(hold.charge).identity if hold.lacks == ANOTHER_CALL and not is_start(hold.charge) else None
            for hold in holds
        ]  # Where the start tells calls apart, it has already been tried.
        booked_apart = known_rows(tenant, self._feed, set(filter(None, apart)), self.usage)
        waiting = []
        for hold, identity, dismissed in zip(holds, apart, were_dismissed(tenant, self._feed, holds), strict=True):
            rows = hold.charge.rows
            if identity in booked_apart:
                result.duplicates += rows
            elif dismissed and hold.reason in HeldRow.ACCEPTABLE:
                what = "conflict" if hold.reason == HeldRow.Reason.CONFLICT else "row"
                self._skip(f"a {what} that was dismissed before", rows)
            else:
                # A row's second charge counts as a row once it is held, so that it shows.
                result.rows += not rows
                result.held_reasons[hold.reason.value] += rows or 1
                waiting.append(hold)
        hold_rows(self._write, self._feed, waiting)

    def _skip(self, reason: str, rows: int) -> None:
        if rows:
            self._result.skipped_reasons[reason] += rows
