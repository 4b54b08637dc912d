"""Having a large import's charges prepared while its files are still being read, and keeping that up to date.

What was prepared holds for as long as nobody else writes a row with one of its identities, or changes a price.
A run of charges for which that has happened is prepared again or, under the lock, booked in the ordinary way.
"""

import pickle
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, Self

from django.db import DatabaseError, connection, transaction

from veritally import scratch
from veritally.blocks.clearing import clear_abandoned_blocks, delete_unpublished
from veritally.chains import engine
from veritally.chains.processes import InThisProcess, cores, other_processes
from veritally.chains.writer import Books, head_seq, read_heads, tenant_lock
from veritally.core.batches import batched
from veritally.decisions.services import Recording
from veritally.ingest.booking.matching import identity_keys
from veritally.ingest.feeds import feed_name
from veritally.ingest.loading.keys import repeated_keys, store_keys
from veritally.ingest.loading.pieces import GIVEN, Piece, put
from veritally.ingest.loading.preparing import Claim, Job, Prepared, Run, begin_helping, prepare
from veritally.ingest.loading.publishing import HelpersDigest, forget_digests
from veritally.ingest.models import UsageRow
from veritally.ingest.staging import Extent, Staged
from veritally.ingest.tables import MEASURED, tables_of
from veritally.pricing.models import Term
from veritally.tenants.models import Tenant

LARGE = 20_000
"""Fewer calls than this are booked under the lock, which takes less time than starting a process."""

_TRIES = 3


@dataclass
class _Run:
    """One extent, as it was last sent to be prepared."""

    staged: Staged
    extent: Extent
    job: Job
    sent: tuple[Future[list[tuple[Piece, Piece]]], int] | None = None
    indexed: bool = False

    @property
    def pieces(self) -> tuple[Piece, Piece]:
        """What was prepared, and the keys. It waits for the helper."""
        if self.sent is None:
            raise RuntimeError("the run was not sent")
        return self.sent[0].result()[self.sent[1]]

    @property
    def keys(self) -> Sequence[int]:
        keys_and_rows = array("q", self.pieces[1].read())
        return keys_and_rows[: len(keys_and_rows) // 2]


class Load:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant, self._stack = tenant, ExitStack()
        self._runs: dict[tuple[Staged, Extent], _Run] = {}
        self._unsent_calls, self._started, self._terms_changed = 0, False, False
        self._helper: Executor = InThisProcess()
        self._repeated, self._changed = set[int](), set[int]()
        self._seen: Books = {}

    def __enter__(self) -> Self:
        if not connection.in_atomic_block:
            clear_abandoned_blocks()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def watch(self, staged: Staged, feed: str, measure: bool | None) -> None:
        """Prepare its calls as they are staged, for the feed that they will most likely go to."""
        if engine.REHEARSAL.get() or not connection.in_atomic_block:  # Otherwise the caller has the lock already.
            staged.on_calls = partial(self._add, staged, self._job(feed, measure))

    def finish(self, files: Sequence[tuple[Staged, str, bool | None]]) -> None:
        """These are to be booked, each in this feed."""
        if not self._started:
            return
        jobs = {staged: self._job(feed, measure) for staged, feed, measure in files}
        self._runs = {place: run for place, run in self._runs.items() if run.staged in jobs}
        for run in self._runs.values():
            run.staged.on_calls, run.staged.load = None, self
            if run.job != jobs[run.staged]:
                run.job, run.sent = jobs[run.staged], None
        self._send([run for run in self._runs.values() if run.sent is None])
        self._repeated = self._helper.submit(repeated_keys, [run.pieces[1] for run in self._runs.values()]).result()
        self._send(self._with_any(self._repeated))

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """The tenant lock. If much was written while it waited for that, it lets go again to catch up."""
        for tries_left in reversed(range(_TRIES)):
            if self._started:
                self._catch_up()
            with transaction.atomic(), tenant_lock(self._tenant):
                if self._started:
                    if tries_left and self._is_far_behind(read_heads(self._tenant)):
                        continue
                    self._note_changes(read_heads(self._tenant))
                yield
                return

    def join(self, write: Recording, usage: type[UsageRow]) -> None:
        """Call it before the write has any usage."""
        write.digests[usage.book] = HelpersDigest(self._helper, self._claim, write.decision)

    def note_own_rows(self, books: Books) -> None:
        """Such as the reversals of what a file replaces. Its own blocks share no identity."""
        self._note_changes(books, whole_only=True)

    def prepared(self, staged: Staged, extent: Extent, feed: str, usage: type[UsageRow]) -> Prepared | None:
        """Unless it no longer holds."""
        run = self._runs.get((staged, extent))
        if run is None or self._terms_changed or (run.job.feed, run.job.tables.usage) != (feed, usage):
            return None
        if self._changed and not self._changed.isdisjoint(run.keys):
            return None
        found: Prepared = pickle.loads(run.pieces[0].read())
        return found

    def _job(self, feed: str, measure: bool | None) -> Job:
        feed = feed_name(feed)
        return Job(self._tenant.pk, MEASURED if measure else tables_of(self._tenant, feed), feed)

    def _add(self, staged: Staged, job: Job, extent: Extent, calls: int) -> None:
        self._runs[staged, extent] = _Run(staged, extent, job)
        self._unsent_calls += calls
        if self._unsent_calls >= LARGE:
            if not self._started:
                self._start()
            self._send([run for run in self._runs.values() if run.sent is None and not run.staged.closed])
            self._unsent_calls = 0

    def _start(self) -> None:
        stack, rehearsing = self._stack, bool(engine.REHEARSAL.get())
        number = next(number for number in count(1) if stack.enter_context(engine.claim(number)))
        self._claim = Claim(number, stack.enter_context(scratch.folder()))
        stack.callback(forget_digests, self._claim)
        if not rehearsing:  # A rehearsal's tables belong to this connection, and go with it.
            stack.callback(self._clear)
            stack.enter_context(engine.sparing_memory())
            self._helper = stack.enter_context(other_processes(min(1, cores() - 1), begin_helping))
        self._seen, self._started = read_heads(self._tenant), True

    def _clear(self) -> None:
        with suppress(DatabaseError):  # What is left counts for nothing, and goes with the next import.
            delete_unpublished(self._claim.number)

    def _send(self, runs: Sequence[_Run]) -> None:
        by_job = defaultdict[Job, list[_Run]](list)
        for run in runs:
            by_job[run.job].append(run)
        for job, some in ((job, some) for job, of_job in by_job.items() for some in batched(of_job, 20)):
            given = [
                Run(put(self._claim.folder / GIVEN, run.staged.packed(run.extent)), self._repeated_in(run))
                for run in some
            ]
            coming = self._helper.submit(prepare, self._claim, job, given, head_seq(self._seen, Term.book))
            for index, run in enumerate(some):
                run.sent, run.indexed = (coming, index), False

    def _repeated_in(self, run: _Run) -> frozenset[int]:
        return frozenset(self._repeated.intersection(run.keys) if self._repeated else ())

    def _with_any(self, keys: set[int]) -> list[_Run]:
        return [run for run in self._runs.values() if keys and not keys.isdisjoint(run.keys)]

    def _catch_up(self) -> None:
        self._note_changes(read_heads(self._tenant))
        self._send(list(self._runs.values()) if self._terms_changed else self._with_any(self._changed))
        self._changed, self._terms_changed = set(), False
        new = [run for run in self._runs.values() if not run.indexed]
        self._helper.submit(store_keys, [run.pieces[1] for run in new]).result()
        for run in new:
            run.indexed = True
        engine.give_way()

    def _is_far_behind(self, books: Books) -> bool:
        used = {job.tables.usage.book for job in self._jobs()}
        behind = max((head_seq(books, book) - head_seq(self._seen, book) for book in used), default=0)
        return behind > LARGE or books.get(Term.book) != self._seen.get(Term.book)

    def _note_changes(self, books: Books, *, whole_only: bool = False) -> None:
        for job in self._jobs():
            usage = job.tables.usage
            since = (head_seq(self._seen, usage.book) + 1, head_seq(books, usage.book))
            whole, every = usage.stored_whole(self._tenant), usage.of(self._tenant)
            rows = whole.filter(seq__range=since) if whole_only else every.filter(usage.numbered(*since))
            identities = rows.filter(feed=job.feed, identity__isnull=False).values_list("identity", flat=True)
            for some in batched(identities.iterator(5000), 5000):
                self._changed.update(identity_keys(self._tenant, job.feed, some))
        self._terms_changed |= books.get(Term.book) != self._seen.get(Term.book)
        self._seen = {book: dict(head) for book, head in books.items()}

    def _jobs(self) -> set[Job]:
        return {run.job for run in self._runs.values()}
