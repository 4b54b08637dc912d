"""What is remembered of how a file was read, and what a later file takes from it. It is stored with the import."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from veritally.core.hashing import fingerprint
from veritally.core.text import printable, storable
from veritally.formats import generic
from veritally.formats.columns import column_key
from veritally.formats.format import TableFormat
from veritally.formats.readers.source import Source
from veritally.formats.titles import currency_in, month_named
from veritally.formats.vendors.bills import ALL_SERVICES
from veritally.ingest.files.options import ImportOptions
from veritally.ingest.history import active_imports
from veritally.tenants.models import Tenant

Kept = dict[str, Any]

# A month, a day and the lines left out are true of one file only, so they are never taken from another.
_OF_A_HEADER = (
    "mapping", "constants", "units", "month_columns", "currency_from", "only", "without", "total_rows", "ignore_total",
    "refunds", "fill_down",
)  # fmt: skip
_SELECTING = ("only", "without", "skip_lines")
_ANSWERED_FIELDS = ("currency", "id", "service")


class Memory:
    """The tenant's standing imports, and the files read before this one in the same import."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant, self._just_read = tenant, list[Kept]()

    def add(self, kept: Kept) -> None:
        self._just_read.append(kept)

    def of_header(self, source: Source, given: ImportOptions) -> Kept:
        """A header that was mapped stays so, even once a later release knows its vendor."""
        if given.afresh or given.format not in (None, source.format.name if source.format is generic.FORMAT else None):
            return {}
        return self._latest("header", header_mark(source.header))

    def of_bill(self, feed: str) -> Kept:
        return self._latest("bill", feed)

    def _latest(self, name: str, value: str) -> Kept:
        if found := [kept for kept in self._just_read if kept.get(name) == value]:
            return found[-1]
        stored = active_imports(self._tenant).filter(options__contains=f'"{name}": ').order_by("-seq")
        return next((k for k in map(json.loads, stored.values_list("options", flat=True)) if k.get(name) == value), {})


def header_mark(header: Sequence[str]) -> str:
    """A sheet that gains a column for each month keeps its mark."""
    titles = (storable(title).strip()[:100] for title in header)
    return fingerprint(*sorted({column_key(title) for title in titles if not month_named(title)} - {""}))


def is_bill(source: Source) -> bool:
    return isinstance(source.format, TableFormat) and source.format.is_bill


def recalled(given: ImportOptions, kept: Kept) -> ImportOptions:
    """What is given now wins. A whole new mapping keeps only the answers to questions."""
    earlier = {name: kept[name] for name in _OF_A_HEADER if name in kept}
    mapping, named = earlier.get("mapping", {}), given.mapping.keys()
    is_whole = bool(named & {"date", "month"} and named & {"cost", "price"})
    if is_whole:
        earlier = {name: value for name, value in earlier.items() if name not in ("only", "without", "month_columns")}
        earlier["mapping"] = {field: title for field, title in mapping.items() if field in _ANSWERED_FIELDS}
        earlier["constants"] = {k: value for k, value in earlier.get("constants", {}).items() if k == "currency"}
    for rivals in ({"date", "month"}, {"cost", "price", "quantity"}):
        if named & rivals:
            earlier["mapping"] = {k: title for k, title in earlier.get("mapping", {}).items() if k not in rivals}
    if any(column_key(given.mapping[k]) != column_key(mapping.get(k, k)) for k in named & {"cost", "price"}):
        earlier["units"] = {what: unit for what, unit in earlier.get("units", {}).items() if what != "cost"}
    changes: dict[str, Any] = {
        name: {**value, **getattr(given, name)} if isinstance(value, dict) else getattr(given, name) or value
        for name, value in earlier.items()
    }
    services = {pattern: wanted for pattern, wanted in kept.get("services", ()) if pattern not in given.services}
    feed = given.feed or (None if is_whole else kept.get("feed"))
    return replace(given, **changes, services=services | dict(given.services), feed=feed)


def recalled_text(given: ImportOptions, options: ImportOptions) -> str | None:
    """What a reader should be told was taken from an earlier file."""
    if all(getattr(given, name) == getattr(options, name) for name in _OF_A_HEADER):
        return None
    particulars = [
        *(f"{field} {value}" for field, value in options.constants.items() if field not in given.constants),
        *(f"{what} in {unit}" for what, unit in options.units.items() if what not in given.units and unit != "ones"),
        *(f"only rows where {title} is {pattern}" for title, pattern in options.only if not given.only),
        *(f"no rows where {title} is {pattern}" for title, pattern in options.without if not given.without),
    ]
    ending = f", with {printable(', '.join(particulars))}" * bool(particulars)
    return f"Its columns are mapped as they were for an earlier file with the same header{ending}."


def to_keep(source: Source, options: ImportOptions, feed: str) -> Kept:
    kept: Kept = {}
    if source.format is generic.FORMAT:
        kept = {name: getattr(options, name) for name in _OF_A_HEADER if getattr(options, name)}
        if "currency" in options.constants or "cost" in options.units:
            kept["currency_said"] = currency_said(source)
        if len(source.sheets) > 1:
            kept["other_sheets"] = sorted(source.sheets.keys() - {source.sheet})
        if kept or options.services or options.afresh:
            kept |= {"header": header_mark(source.header), "mapping": dict(options.mapping), "feed": feed}
    if options.services and (is_bill(source) or "service" in source.findings.fields):
        # "All of this is AI" must not book the whole of a later bill that does show its services.
        ungrouped = {name for name, _ in source.findings.services} == {ALL_SERVICES}
        choices = [
            [ALL_SERVICES if ungrouped and each == "*" else each, wanted] for each, wanted in options.services.items()
        ]
        kept |= {"services": choices} | ({"bill": feed} if is_bill(source) else {})
    if len(source.sheets) > 1:
        kept["sheet"] = storable(source.sheet or "").strip().casefold()
    return kept | {name: getattr(options, name) for name in _SELECTING if getattr(options, name)}


def currency_said(source: Source) -> str | None:
    """The currency that the text around a table, or its sheet's name, gives."""
    return next(filter(None, map(currency_in, [*source.texts, source.sheet or ""])), None)


def select_the_same(earlier: Kept, now: Kept) -> bool:
    """Whether two imports of the same bytes took the same rows from them."""
    now = json.loads(json.dumps(now))
    if any(earlier.get(name) != now.get(name) for name in (*_SELECTING, *now.keys() & {"services"})):
        return False
    if "sheet" in now and "sheet" not in earlier:  # The first release named a sheet only if the user had.
        return bool(earlier.get("mapping", {}) == now.get("mapping", {}))
    return "sheet" not in now or bool(earlier["sheet"] == now["sheet"])
