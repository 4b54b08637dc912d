"""Verifying a tenant's books: the three chains, and every fact that their decision rows commit."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

from django.db import connection

from ledger.models import Account, Position, Segment, SegmentValue
from veritally.audit.access import access_problems
from veritally.audit.anchors import check_anchors
from veritally.audit.origins import origin_of, origin_of_usage
from veritally.audit.position_totals import Amounts, PositionTotals
from veritally.audit.records import MALFORMED, BookReader
from veritally.audit.report import Place, Problem, Report, walks_from
from veritally.audit.summaries import (
    balance_problems,
    block_problems,
    budget_problems,
    position_problems,
)
from veritally.chains import engine, sharing
from veritally.chains.guards import unguarded_tables
from veritally.chains.models import DECISIONS, Document, Record, record_models
from veritally.chains.writer import Books, head_seq, read_heads
from veritally.core.hashing import DECISION_FIELDS, decision_body, decision_hash
from veritally.core.text import printable
from veritally.decisions.models import Decision
from veritally.decisions.services import OWN_PREFIX, SPEND_CHAINS
from veritally.ingest.models import Usage
from veritally.tenants.models import Tenant

Progress = Callable[[int, int], None]
"""Takes the work done and all the work, in plain records."""

_MANY_ROWS = 50_000
# A decision row costs as much to check as thirty other records, an invoice's file more.
_WEIGHTS = {DECISIONS: 30, "invoices": 300}
_DECISION_COLUMNS = ("seq", "body", "row_hash", "action", "agent", "created_at")


def verify(tenant: Tenant, *, since: Books | None = None, progress: Progress | None = None) -> Report:
    """Check everything, or with `since`, only the rows added after those heads. Only long work tells its progress."""
    long = cost(read_heads(tenant)) - cost(since or {}) > _MANY_ROWS
    # Other connections would not see an open transaction's rows.
    apart = long and not connection.in_atomic_block
    with sharing.helpers() if apart else nullcontext() as helpers, engine.snapshot():
        tenant, progress = Tenant.objects.get(pk=tenant.pk), progress if long else None
        return _Verification(tenant, since or {}, whole=since is None, helpers=helpers, progress=progress).run()


def verify_slice(tenant: Tenant, place: Place, records: int) -> Report:
    """Take a walk from the start about `records` further. The slice that reaches the end checks the totals too.

    A digest cannot be stored half made, so the records of one decision row are never split.
    """
    with engine.snapshot():
        walk = _Verification(Tenant.objects.get(pk=tenant.pk), place.books, whole=True, state=place.state)
        return walk.run(pause_after=records)


def cost(books: Books) -> int:
    """The work of checking the books through these heads, in plain records."""
    return sum(head_seq(books, book) * _WEIGHTS.get(book, 1) for book in books)


def guard_problems() -> list[Problem]:
    if not (tables := unguarded_tables()):
        return []
    message = f"The database's guard is missing on {', '.join(tables)}. `veritally migrate` puts it back."
    return [Problem("missing_guard", message)]


def _found_by(check: Callable[[Tenant], Iterator[Problem]], tenant: Tenant) -> list[Problem]:
    return list(check(tenant))


class _Verification:
    def __init__(
        self,
        tenant: Tenant,
        start: Books,
        *,
        whole: bool,
        state: dict[str, Any] | None = None,
        helpers: sharing.Helpers | None = None,
        progress: Progress | None = None,
    ) -> None:
        walks, heads = walks_from(start), read_heads(tenant)
        self._tenant, self._whole, self._decisions = tenant, whole, walks[DECISIONS]
        self._report, self._helpers, self._progress = Report(walks, heads), helpers or sharing.Helpers(), progress
        self._spent, self._read, self._to_read = 0, 0, cost(heads) - cost(start)
        self._readers = {
            model.book: BookReader(model, tenant, seqs, walks.get(model.book), self._helpers, self._note_page)
            for model in record_models()
            for seqs in [range(head_seq(start, model.book) + 1, head_seq(heads, model.book) + 1)]
        }
        positions = head_seq(heads, Position.book)
        self._totals = PositionTotals(positions) if whole and helpers and 0 < positions <= PositionTotals.MOST else None
        checks = [balance_problems, block_problems, budget_problems] if whole else []
        self._sums = [self._begin(check) for check in checks + [position_problems] * (whole and not self._totals)]
        self._mismatches: dict[str, tuple[int, dict[str, Any]]] = {}
        """For each book, the first decision row whose commit it fails, and that commit."""
        self._state: dict[str, tuple[Any, int]] = dict(state or {})
        """The last recorded value of each setting and account, and the decision row that recorded it."""

    def run(self, pause_after: int | None = None) -> Report:
        report, decisions = self._report, self._decisions
        first, last = decisions.seq, head_seq(report.books, DECISIONS)
        for fields in self._intact_decisions():
            if fields["action"].startswith(OWN_PREFIX):
                self._follow(fields["seq"], fields["outputs"])
            self._spent += _WEIGHTS[DECISIONS]
            self._count(DECISIONS, 1)
            if pause_after is not None and self._spent >= pause_after and decisions.seq < last:
                return self._pause(first)
        report.anchors = check_anchors(self._tenant, first)
        decisions.expect_end(max(1, decisions.seq, last))
        # Once the decision chain is broken, nothing vouches for the rows after the break.
        trusted = decisions.first_broken_seq is None
        surplus = [reader for reader in self._readers.values() if trusted and reader.has_more()]
        for reader in self._readers.values():
            reader.finish()
        for book in SPEND_CHAINS:
            report.walks[book].expect_end(self._readers[book].seq if trusted else head_seq(report.books, book))
        self._blame_decisions()
        if trusted:
            report.problems += self._uncommitted(surplus)
        if report.valid:
            report.problems += self._wrong_heads()
        if report.valid and self._whole:
            self._check_state()
            report.problems += access_problems(self._tenant)
            report.problems += [problem for found in self._sums for problem in found()]
            if self._totals and (doubted := self._totals.first_in_doubt()) is not None:
                report.problems += position_problems(self._tenant, doubted)
            self._check_documents()
        report.problems += guard_problems()
        self._trace()
        return report

    def _begin(self, check: Callable[[Tenant], Iterator[Problem]]) -> Callable[[], Iterable[Problem]]:
        """Each check is one statement, so it sees the books at one moment on any connection."""
        return self._helpers.begin(partial(_found_by, check, self._tenant))

    def _note_page(self, model: type[Record], rows: int, amounts: Amounts | None) -> None:
        if self._totals:
            self._totals.add(model, amounts)
        self._count(model.book, rows)

    def _count(self, book: str, rows: int) -> None:
        self._read += rows * _WEIGHTS.get(book, 1)
        if self._progress:
            self._progress(min(self._read, self._to_read), self._to_read)

    def _pause(self, first: int) -> Report:
        report, decisions = self._report, self._decisions
        for reader in self._readers.values():
            reader.close()
        report.anchors = check_anchors(self._tenant, first, decisions.seq)
        self._blame_decisions()
        books = {book: reader.head for book, reader in self._readers.items()}
        report.paused_at = Place(books | {DECISIONS: {"seq": decisions.seq, "hash": decisions.hash}}, self._state)
        return report

    def _intact_decisions(self) -> Iterator[dict[str, Any]]:
        walk = self._decisions
        for page in engine.pages(Decision, self._tenant, _DECISION_COLUMNS, walk.seq, size=200):
            for seq, body, row_hash, *copies in page:
                try:
                    fields = json.loads(body)
                    copied = [fields[name] for name in ("action", "agent", "createdAt")]
                    faithful = (fields["seq"], copied, decision_body(fields)) == (seq, copies, body)
                except MALFORMED:
                    fields, faithful = dict.fromkeys(DECISION_FIELDS) | {"prevHash": walk.hash}, False
                if faithful and fields["chainId"] != self._tenant.chain_id:
                    walk.fail(seq, "belongs to another tenant's chain")
                if not walk.step(seq, fields["prevHash"], row_hash, decision_hash(body) if faithful else None):
                    return
                yield fields

    def _follow(self, seq: int, outputs: dict[str, Any]) -> None:
        try:
            for book, commit in outputs["commits"].items():
                self._spent += (commit["last"] - commit["first"] + 1) * _WEIGHTS.get(book, 1)
                if not self._readers[book].matches(commit):
                    self._mismatches.setdefault(book, (seq, {name: commit[name] for name in ("first", "last")}))
            self._state |= {key: (value, seq) for key, value in outputs["state"].items()}
        except MALFORMED:
            self._decisions.fail(seq, "is not in a form that this version of Veritally writes")

    def _blame_decisions(self) -> None:
        """Name the decision row whose records changed, unless their own chain names the very row."""
        blamed = [
            (seq, book, commit)
            for book, (seq, commit) in self._mismatches.items()
            if not (book in SPEND_CHAINS and self._report.walks[book].first_broken_seq is not None)
        ]
        for seq, book, commit in blamed:
            span = commit["first"] if commit["first"] == commit["last"] else f"{commit['first']} to {commit['last']}"
            self._decisions.fail(seq, f"committed records that were since changed or removed ({book} {span})")

    def _trace(self) -> None:
        """Say where each chain's broken row came from. The decision chain tells, as the row itself may be gone."""
        report, blamed = self._report, self._decisions.first_broken_seq
        if blamed is not None:
            report.origins[DECISIONS] = origin_of(self._tenant, blamed)
        for book, (seq, commit) in self._mismatches.items():
            if book in SPEND_CHAINS and (walk := report.walks[book]).first_broken_seq is not None:
                if commit["first"] <= walk.seq + 1 <= commit["last"]:
                    report.origins[book] = origin_of(self._tenant, seq)
            elif book == Usage.book and seq == blamed:
                report.origins[DECISIONS] = origin_of_usage(self._tenant, seq, commit["first"], commit["last"])

    def _uncommitted(self, surplus: list[BookReader]) -> Iterator[Problem]:
        for reader in surplus:
            if not reader.model.chained and reader.model.book not in self._mismatches:
                message = f"No decision row commits the {reader.model.book} records after number {reader.seq}."
                yield Problem("uncommitted_record", message)

    def _wrong_heads(self) -> Iterator[Problem]:
        """The next write continues from the stored heads, so they must be where the books really end."""
        found: Books = {book: {"seq": reader.seq} for book, reader in self._readers.items()}
        found |= {book: {"seq": walk.seq, "hash": walk.hash} for book, walk in self._report.walks.items()}
        if {book: head for book, head in found.items() if head["seq"]} != self._report.books:
            yield Problem("wrong_heads", "The stored chain heads are not where the books end.")

    def _check_documents(self) -> None:
        for model in (model for model in record_models() if model.book in self._report.books):
            if column := model.attachment:
                for decision, sha256 in (
                    model.of(self._tenant).exclude(**{column: None}).values_list("decision", column)
                ):
                    if Document.intact(self._tenant, sha256) is None:
                        self._decisions.fail(decision, "committed a document that was since changed or removed")

    def _check_state(self) -> None:
        current = self._tenant.state()
        for model in (Account, Segment, SegmentValue):
            for row in model.of(self._tenant):
                current |= row.state()
        for key, (value, seq) in self._state.items():
            if key not in current or current.pop(key) != value:
                self._decisions.fail(seq, f"recorded {printable(key)}, which was since changed outside Veritally")
        unrecorded = {f"setting {name}": value for name, value in Tenant.LATER_SETTINGS.items()}
        if self._decisions.first_broken_seq is None:
            for key in (key for key, value in current.items() if (key, value) not in unrecorded.items()):
                self._report.problems.append(
                    Problem("uncommitted_record", printable(f"No decision row records {key}."))
                )
