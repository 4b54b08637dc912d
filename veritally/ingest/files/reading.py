"""Reading one file into staged charges, before the tenant lock is taken. What is in doubt is asked, not guessed."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from django.db.models import QuerySet

from ledger.accounts import Chart
from veritally.core.errors import InvalidInput
from veritally.core.money import nanos_text
from veritally.core.text import storable
from veritally.formats import generic
from veritally.formats.charges import Charge, Findings
from veritally.formats.columns import Cells, SegmentNames
from veritally.formats.format import Format
from veritally.formats.readers.opening import open_source
from veritally.formats.readers.source import Source
from veritally.formats.vendors.bills import ServiceUnknown
from veritally.ingest.feeds import feed_name
from veritally.ingest.files import doubts
from veritally.ingest.files.doubts.rows import empty_dates, hidden_service
from veritally.ingest.files.doubts.sheets import has_charges
from veritally.ingest.files.doubts.table import Table
from veritally.ingest.files.memory import Kept, Memory, is_bill, recalled, recalled_text, select_the_same, to_keep
from veritally.ingest.files.options import EVERY_SHEET, ImportOptions
from veritally.ingest.files.preview import FilePreview, preview_of
from veritally.ingest.files.questions import Answer, FileTotal, Question, asking, total_of
from veritally.ingest.files.relevance import options_used
from veritally.ingest.history import active_imports
from veritally.ingest.models import Import
from veritally.ingest.spellings import Spellings
from veritally.ingest.staging import Staged
from veritally.pricing import list_prices
from veritally.tenants.models import Tenant


@dataclass
class ReadFile:
    name: str
    sha256: str
    format: Format
    feed: str
    options: Kept
    """What to remember for later files."""
    header: list[str]
    findings: Findings
    staged: Staged
    given: ImportOptions
    preview: FilePreview
    used: set[str] = field(default_factory=set)
    """The options that bore on it."""

    @property
    def description(self) -> dict[str, Any]:
        """What an import's result says of its file."""
        source: dict[str, Any] = {"file": self.name, "format": self.format.name, "feed": self.feed}
        source |= dict(zip(("first_day", "last_day"), self.staged.period or (None, None), strict=True))
        if self.format is generic.FORMAT:
            source |= {"columns": [storable(title).strip()[:100] for title in self.header[:200]]}
            source |= {"mapping": self.options.get("mapping", {})}
        return source

    def earlier_imports(self, tenant: Tenant) -> QuerySet[Import]:
        """The standing imports of these same rows."""
        earlier = active_imports(tenant).filter(sha256=self.sha256)
        same = [
            seq
            for seq, kept in earlier.values_list("seq", "options")
            if select_the_same(json.loads(kept), self.options)
        ]
        return earlier.filter(seq__in=same)

    @property
    def services(self) -> list[dict[str, Any]]:
        """A cloud bill's services: those booked, then the largest."""
        found = sorted(self.findings.services.items(), key=lambda item: (not item[1].booked_rows, -abs(item[1].nanos)))
        return [
            {
                "name": name, "currency": currency, "rows": service.rows, "total": nanos_text(service.nanos),
                "booked_rows": service.booked_rows, "booked_total": nanos_text(service.booked_nanos),
            }
            for (name, currency), service in found
        ]  # fmt: skip


@dataclass
class FileReader:
    tenant: Tenant
    memory: Memory
    spellings: Spellings
    key: str
    """Which file of the import this is, and which member or sheet of it."""
    name: str
    path: Path
    on_progress: Callable[[int], None]
    on_preview: Callable[[FilePreview], None]
    """It is called also when the file is refused."""
    on_start: Callable[[Staged, str, bool | None], None] = lambda staged, feed, measure: None
    sheets_left_out: Sequence[str] = ()

    @cached_property
    def sha256(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @cached_property
    def _segments(self) -> list[SegmentNames]:
        return Chart(self.tenant).names_in_files()

    def read(
        self, given: ImportOptions, staged: Staged, on_bill_line: Callable[[Charge, Cells], None] | None
    ) -> ReadFile:
        with self.opened(given) as (source, options, kept):
            source.on_charge = on_bill_line if is_bill(source) else None
            table = Table(self.tenant, source, given, options, kept)
            if text := recalled_text(given, options):
                source.findings.note("mapping_remembered", text)
            try:
                self._ask(doubts.before_reading(table), given)
                self.on_start(staged, options.feed or source.format.feed, given.measure)
                staged.take(self.spellings.applied(source.rows_and_runs()))
            except ServiceUnknown as unknown:
                self._ask([hidden_service(unknown)], given)
                raise
            except InvalidInput:
                self._ask(empty_dates(table), given)
                raise
            finally:
                self.on_preview(preview := preview_of(self.key, self.name, source, given, options))
            feed = feed_name(options.feed or source.format.feed)
            file = ReadFile(
                self.name, self.sha256, source.format, feed, to_keep(source, options, feed), source.header,
                source.findings, staged, given, preview, options_used(source, given),
            )  # fmt: skip
            # The same file again books nothing, so there is nothing to ask.
            if given.overlap or given.replaces or not file.earlier_imports(self.tenant).exists():
                self._ask(doubts.after_reading(table), given)
        self.memory.add(file.options)
        if staged.has_unpriced:
            list_prices.load()
        return file

    @contextmanager
    def opened(self, given: ImportOptions) -> Iterator[tuple[Source, ImportOptions, Kept]]:
        """The source, the options that it is read with, and what was remembered for it."""
        with ExitStack() as stack:

            def open(options: ImportOptions) -> Source:
                conventions = replace(options.conventions(self.tenant, self.name), segments=self._segments)
                return stack.enter_context(
                    open_source(self.path, conventions, options.chosen_format(), self.on_progress)
                )

            source = open(given)
            kept = self.memory.of_header(source, given)
            if not kept and is_bill(source):
                kept = {
                    "services": self.memory.of_bill(feed_name(given.feed or source.format.feed)).get("services", ())
                }
            options = recalled(given, kept)
            yield source if replace(options, feed=given.feed) == given else open(options), options, kept

    def _ask(self, questions: Iterable[Question], given: ImportOptions) -> None:
        def total_under(answer: Answer) -> FileTotal | None:
            try:
                return total_of(
                    self.tenant,
                    (row for source in self.sheets(given.given(answer.parameters)) for row in source.rows()),
                )
            except InvalidInput:
                return None

        for question in questions:
            if refusal := asking(question, total_under):
                raise refusal

    def sheets(self, given: ImportOptions) -> Iterator[Source]:
        for name in self.sheet_names(given):
            with self.opened(replace(given, sheet=name)) as (source, _, _):
                yield source

    def sheet_names(self, given: ImportOptions) -> list[str | None]:
        """The sheets to read. None stands for whichever the file has."""
        if given.sheet != EVERY_SHEET:
            return [given.sheet]
        with self.opened(replace(given, sheet=None)) as (source, _, _):
            tables = [name for name, sheet in source.sheets.items() if sheet.known or has_charges(sheet, source)]
            left_out = source.sheets.keys() - set(tables)
            self.sheets_left_out = [name for name in source.sheets if name in left_out]
            return [*tables] or [source.sheet]
