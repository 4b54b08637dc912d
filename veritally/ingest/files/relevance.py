"""An option that bears on none of the files is never ignored: its user believes that it did something."""

from collections.abc import Iterable

from veritally.core.errors import InvalidInput, Note
from veritally.core.patterns import matches
from veritally.core.text import quoted
from veritally.formats import generic
from veritally.formats.charges import UNDATED, Charge
from veritally.formats.readers.source import Source
from veritally.ingest.files.options import ImportOptions

_ONLY_GENERIC = "It is a vendor's own export, whose columns are known, so {} cannot apply."
# For each field of the options: its parameter, and why it cannot apply.
_REFUSED = {
    "sheet": ("sheet", "It is not a workbook, so it has no sheet to choose."),
    "mapping": ("map", _ONLY_GENERIC.format("a mapping")),
    "constants": ("set", _ONLY_GENERIC.format("a value for a field")),
    "units": ("unit", _ONLY_GENERIC.format("a unit")),
    "month_columns": ("month_columns", _ONLY_GENERIC.format("months as columns")),
    "refunds": ("refunds", _ONLY_GENERIC.format("a choice of refunds")),
    "fill_down": ("fill_down", _ONLY_GENERIC.format("filling down")),
    "month": ("month", "Its rows have dates of their own, so a month cannot apply."),
    "services": ("include_service", "It has no services to choose among. A table needs a column of them."),
}
# These say how to read what some files leave unsaid, and a script may well give them for every file.
_NOTED = {
    "date": "The day that was given is not used: its rows have dates of their own.",
    "encoding": "The encoding that was given is not used: only a CSV file needs one.",
}


def options_used(source: Source, given: ImportOptions) -> set[str]:
    """Fields of the options, and each pattern that matched one of its services."""
    services = {name for name, _ in source.findings.services}
    used = {f"service {pattern}" for pattern in given.services if any(matches(pattern, name) for name in services)}
    details = [row.detail or {} for each in source.sample for row in each.read if isinstance(row, Charge)]
    is_generic, noted = source.format is generic.FORMAT, {note.code for note in source.findings.notes}
    dateless = is_generic and not source.findings.fields.keys() & {"date", "month"}
    bore = {
        "sheet": source.sheet is not None,
        "services": bool(services) or not details,
        "month": dateless or "period_from_month" in noted,
        "date": dateless or any(UNDATED in detail for detail in details) or not source.titles,
        "encoding": source.is_text,
    }
    return used | {name for name in (*_REFUSED, *_NOTED) if bore.get(name, is_generic)}


def check_used(given: ImportOptions, used: Iterable[str]) -> list[Note]:
    used = set(used)
    for name, (option, cause) in _REFUSED.items():
        if getattr(given, name) and name not in used:
            raise InvalidInput(cause, code="option_not_used", option=option)
    for pattern in given.services:
        if f"service {pattern}" not in used:
            raise InvalidInput(f"It has no service {quoted(pattern)}. A dry run lists those it has.", option="dry_run")
    return [Note("option_not_used", text) for name, text in _NOTED.items() if getattr(given, name) and name not in used]
