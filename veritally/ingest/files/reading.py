"""Reading a file into staged charges, before the tenant lock is taken."""

import hashlib
import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from django.db.models import QuerySet

from veritally.core.errors import InvalidInput
from veritally.core.money import nanos_text
from veritally.core.patterns import matches
from veritally.core.text import quoted, storable
from veritally.formats import generic
from veritally.formats.charges import Findings
from veritally.formats.columns import Conventions
from veritally.formats.format import Format, TableFormat
from veritally.formats.readers.opening import open_source
from veritally.formats.readers.source import Source
from veritally.ingest.feeds import feed_name
from veritally.ingest.files.options import ImportOptions, header_mark, remembered
from veritally.ingest.history import standing_imports
from veritally.ingest.models import Import
from veritally.ingest.staging import Staged
from veritally.pricing import list_prices
from veritally.tenants.models import Tenant


@dataclass(frozen=True)
class ReadFile:
    name: str
    sha256: str
    format: Format
    feed: str
    options: dict[str, Any]
    """What to remember for later files."""
    header: list[str]
    findings: Findings
    staged: Staged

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
        earlier = standing_imports(tenant).filter(sha256=self.sha256)
        if "services" in self.options or self.options.get("sheet"):  # Another part of the same file.
            return earlier.filter(options=json.dumps(self.options))
        return earlier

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


def read_file(
    tenant: Tenant, name: str, path: Path, options: ImportOptions, staged: Staged, on_progress: Callable[[int], None]
) -> ReadFile:
    if not path.is_file():
        raise InvalidInput("This is not a regular file." if path.exists() else "There is no such file.")
    conventions, feed = replace(options.conventions(tenant), file_name=name), options.feed
    kept: dict[str, Any] = {}
    with ExitStack() as stack:

        def open(conventions: Conventions) -> Source:
            return stack.enter_context(open_source(path, conventions, options.chosen_format(), on_progress))

        source, earlier = _with_remembered_mapping(tenant, conventions, open)
        if earlier:
            source.findings.note(
                "mapping_remembered", "Its columns are mapped as they were for an earlier file with the same header."
            )
        feed = feed_name(feed or earlier.get("feed") or source.format.feed)
        if source.format is generic.FORMAT and (mapping := earlier.get("mapping") or conventions.mapping):
            kept = {"header": header_mark(source.header), "mapping": dict(mapping), "feed": feed}
        is_bill = isinstance(source.format, TableFormat) and source.format.is_bill
        if is_bill:
            before = remembered(tenant, bill=feed).get("services", [])
            services = {pattern: wanted for pattern, wanted in before if pattern not in options.services}
            if services := services | dict(options.services):
                source, kept = open(replace(conventions, services=services)), {"bill": feed}
                kept["services"] = list(map(list, services.items()))
        if options.sheet:
            kept["sheet"] = storable(options.sheet).strip().casefold()
        staged.take(source.rows())
    for pattern in options.services if is_bill else ():
        if not any(matches(pattern, service) for service, _ in source.findings.services):
            raise InvalidInput(f"It has no service {quoted(pattern)}. A dry run lists those it has.", option="dry_run")
    if staged.has_unpriced:
        list_prices.load()
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return ReadFile(name, sha256, source.format, feed, kept, source.header, source.findings, staged)


def _with_remembered_mapping(
    tenant: Tenant, conventions: Conventions, open: Callable[[Conventions], Source]
) -> tuple[Source, dict[str, Any]]:
    """The source, and the options of the earlier import whose mapping it takes."""
    try:
        source = open(conventions)
    except InvalidInput as error:
        header = error.details.get("columns")
        if conventions.mapping or not header or not (earlier := remembered(tenant, header=header_mark(header))):
            raise
    else:
        unmapped = source.format is generic.FORMAT and not conventions.mapping
        if not (earlier := remembered(tenant, header=header_mark(source.header)) if unmapped else {}):
            return source, {}
    return open(replace(conventions, mapping=earlier["mapping"])), earlier
